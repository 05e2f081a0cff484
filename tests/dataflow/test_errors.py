"""Designs that are refused, and runs that cannot finish."""

import _thread
import textwrap
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, int32
from alluvion.memory import Layout

NAMES = {"allo": allo, "df": df, "Stream": Stream, "int32": int32, "Layout": Layout}


def region(*bodies, streams="a: Stream[int32, 2]; b: Stream[int32, 2]", mapping=1):
    """A schedule with one kernel for each body, named `k0`, `k1` and so on."""
    lines = ["@df.region()", "def top(X: int32[8], Y: int32[8]):", f"    {streams}"]
    for number, body in enumerate(bodies):
        lines += [f"    @df.kernel(mapping=[{mapping}], args=[X, Y])"]
        lines += [f"    def k{number}(x: int32[8], y: int32[8]):", textwrap.indent(body, " " * 8)]
    return allo.customize("\n".join(lines), global_vars=NAMES)


@pytest.fixture(params=["interpreter", "simulator"])
def target(request):
    return request.param


def run(schedule, target, x=range(8)):
    y = np.zeros(8, np.int32)
    schedule.build(target)(np.array(x, np.int32), y)
    return y


LANES = "a: Stream[int32, 2][4]"


@pytest.mark.parametrize(
    ("bodies", "options", "message"),
    [
        (["a.put(1)", "a.put(2)", "a.get()"], {}, "`a` has two writers, `k0_0` and `k1_0`"),
        (["a.put(1)", "a.get()", "a.empty()"], {}, "`a` has two readers"),
        (["a.put(1)"], {}, "`k0_0` writes the stream `a`, but no kernel reads it"),
        (["y[0] = b.get()"], {}, "reads the stream `b`, but no kernel writes it"),
        (
            ["a[df.get_pid() // 2].put(1)"],
            {"streams": LANES, "mapping": 2},
            r"`a\[0\]` has two writers, `k0_0` and `k0_1`",
        ),
        (
            ["for n in range(4): a[n].put(1)", "for n in range(3): a[n].get()"],
            {"streams": LANES},
            r"`a\[3\]`, but no kernel reads",
        ),
        (["y[3] = 1", "x[0] = y[3]"], {}, r"`k0_0` and `k1_0` race: both use `Y\[3\]`"),
        (["for n in range(5): y[3 * df.get_pid() + n] = 1"], {"mapping": 2}, r"race.*`Y\[3\]`"),
        (["a[4].put(1)"], {"streams": LANES}, "index 4 is out of range"),
        (["a.put(1)"], {"streams": LANES}, "needs one stream"),
        (["a.putt(1)"], {}, "did you mean `put`"),
        (["a.put(x)"], {}, "expected one int32"),
        (["y[0] = a + 1"], {}, r"found a `Stream\[int32, 2\]`"),
        (["c: Stream[int32, 2]"], {}, "declared in the body of a region"),
        (["pass"], {"streams": "a: Stream[int32, 0]"}, "depth and sizes"),
        (["pass"], {"streams": "a: Stream[int32, 2][1 << 20, 1 << 20]"}, "a region may have"),
        (["pass"], {"streams": "a: Stream[int32, 2]; a.put(1)"}, "only the kernels"),
        (["pass"], {"streams": "i = df.get_pid()"}, "only be called in the body of a `@df.kernel`"),
        (["pass"], {"mapping": 0}, "`mapping` needs sizes of at least 1"),
        (["df.scatter(x, a[:])"], {"streams": LANES}, "one row for each of the 4 streams"),
    ],
)
def test_refused(bodies, options, message):
    with pytest.raises(allo.CompileError, match=message) as caught:
        region(*bodies, **options)
    assert caught.value.line is not None


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("int32[4]", r"expected a whole `int32\[4\]`"),
        ("int32[8] @ [Layout.Shard(0)]", "does not divide evenly among 3"),
        ("int32[8] @ [Layout.Shard(1)]", "names an axis"),
        ("int32[8] @ [Layout.Replicate] * 2", "unsupported operand"),
        ("int32[8] @ [1]", "one `Shard` or `Replicate` for each dimension"),
    ],
)
def test_bad_arguments(parameter, message):
    source = f"""
        @df.region()
        def top(X: int32[8]):
            @df.kernel(mapping=[3], args=[X])
            def k(x: {parameter}):
                pass
    """
    with pytest.raises(allo.CompileError, match=message):
        allo.customize(source, global_vars=NAMES)


def test_a_region_does_not_run_as_python():
    @df.region()
    def top():
        @df.kernel()
        def k():
            pass

    with pytest.raises(RuntimeError, match="df.build"):
        top()


def test_wiring_sees_through_conditions_counters_and_tables(target):
    source = "i = df.get_pid()\nfor n in range(2):\n    a[[[3, 0], [1, 2]][i][n]].put(10 * i + n)"
    sink = "i = df.get_pid()\nfor n in range(4):\n    if n % 2 == i:\n        y[n] = a[n].get()"
    y = run(region(source, sink, streams=LANES, mapping=2), target)
    assert_array_equal(y[:4], [1, 10, 11, 0])


def test_sharing_that_data_decides_is_checked_as_it_runs(target):
    schedule = region("y[x[df.get_pid()]] += 1 + y[7]", mapping=2)
    assert_array_equal(run(schedule, target, [5, 2] * 4), [0, 0, 1, 0, 0, 1, 0, 0])
    for clash in ([4, 4], [0, 7]):
        with pytest.raises(allo.RaceError, match=rf"both use `Y\[{clash[1]}\]`"):
            run(schedule, target, clash * 4)


@pytest.mark.parametrize(
    ("bodies", "fragments"),
    [
        (
            ["b.put(a.get())", "a.put(b.get())"],
            ["cycle k0_0 -> k1_0 -> k0_0", "`k0_0` at line 6 waits to get from `a`", "not help"],
        ),
        (
            ["for n in range(9): a.put(n)\nb.put(0)", "b.get()\nfor n in range(9): a.get()"],
            ["put into `a`, which is full at depth 2", "finishes with `a` at depth 9"],
        ),
        (
            ["for n in range(x[5]): a.put(n)\nb.put(0)", "b.get()\nfor n in range(5): a.get()"],
            ["more depth would help: a deeper `a`"],
        ),
        (
            ["for n in range(9): a.put(n)\nb.put(0)", "b.get()\nfor n in range(10): a.get()"],
            ["not help: a kernel would then wait for an item that never comes"],
        ),
        (["a.put(1)", "a.get()\na.get()"], ["writer `k0_0` has finished", "more items are read"]),
        (["for n in range(x[4]): a.put(n)", "a.get()"], ["reader `k1_0` has finished", "hide"]),
        (["while True: a.put(1)", "a.get()"], ["reader `k1_0` has finished"]),
        (["if x[0]: a.put(1)", "while a.empty(): pass"], ["keeps polling `a`", "forever"]),
    ],
)
def test_deadlock_reports(target, bodies, fragments):
    with pytest.raises(allo.DeadlockError) as caught:
        run(region(*bodies), target)
    for fragment in fragments:
        assert fragment in str(caught.value)


def test_a_kernel_that_polls_until_it_gives_up_is_not_stuck(target):
    patient = "while a.empty() and y[0] < 30000: y[0] += 1"
    assert run(region("if x[0]: a.put(1)", patient), target)[0] == 30000


def test_depths_are_checked_for_runs_far_too_long_to_replay():
    body = "for m, n in allo.grid(10**6, 10**6): {}\n"
    late = [body.format("a.put(n)") + "for n in range(3): a.put(n)\nb.put(0)"]
    late += [body.format("a.get()") + "b.get()\nfor n in range(3): a.get()"]
    early = "for n in range(5): a.put(n)\nb.put(0)\n", "b.get()\nfor n in range(5): a.get()\n"
    with pytest.raises(allo.DeadlockError, match="finishes with `a` at depth 5"):
        run(region(early[0] + late[0], early[1] + late[1]), "simulator")


def test_items_left_behind_are_reported(target):
    with pytest.warns(RuntimeWarning, match="never read: 2 in `a`"):
        run(region("for n in range(x[3]): a.put(n)", "a.get()"), target)


def test_a_module_runs_again_after_any_error(target):
    sender = "for n in range(x[0]): a[x[1]].put(100 // x[2])"
    module = region(sender, "for n in range(3): y[0] += a[0].get()", streams=LANES).build(target)
    for x, error in [
        ([2, 0, 1], allo.DeadlockError),
        ([3, 1, 1], allo.DeadlockError),
        ([3, 4, 1], IndexError),
        ([3, 0, 0], ZeroDivisionError),
    ]:
        y = np.zeros(8, np.int32)
        with pytest.raises(error):
            module(np.resize(x, 8), y)
        y[:] = 0
        module(np.resize([3, 0, 10], 8), y)
        assert y[0] == 30


@pytest.mark.parametrize(
    "bodies",
    [
        ["while x[0]:\n    a.put(1)\n    b.get()\na.put(0)", "while a.get(): b.put(1)"],
        [f"for n in range(x[0] * 10**15): {call}" for call in ("a.put(1)", "y[0] += a.get()")],
        ["a.put(1)\nwhile x[0]: y[0] += 1", "a.get()"],
    ],
)
def test_interrupt(target, bodies):
    module = region(*bodies).build(target)
    timer = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        module(np.ones(8, np.int32), np.zeros(8, np.int32))
    module(np.zeros(8, np.int32), np.zeros(8, np.int32))
