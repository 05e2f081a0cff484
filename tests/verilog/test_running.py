"""Calls to the SystemVerilog, under both simulators."""

import os
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Int, Stateful, Stream, UInt, float32, int8, int32
from examples.systolic import subtract_mean
from tests.helpers import draw
from tests.verilog.tools import lint


@pytest.fixture(params=["verilator", "icarus"])
def build(request):
    def build(kernel, **options):
        schedule = kernel if isinstance(kernel, allo.Schedule) else allo.customize(kernel)
        return schedule.build(target="verilog", simulator=request.param, **options)

    return build


def product(A: int8[4, 6], B: int8[6, 5], bias: int32) -> int32[4, 5]:
    C: int32[4, 5] = 0
    for i, j, k in allo.grid(4, 5, 6):
        C[i, j] += A[i, k] * B[k, j] + bias
    return C


A, B = draw(0, -128, 128, (4, 6), np.int8), draw(1, -128, 128, (6, 5), np.int8)


def test_results_and_keywords(build):
    module = build(product)
    assert module.cycles is None and "module product" in str(module)
    for bias in (0, -7):
        assert_equal(module(A, bias=bias, B=B), A.astype(int) @ B + 6 * bias)
    lint(module)
    with pytest.raises(TypeError, match="missing the argument `bias`"):
        module(A, B)


def test_a_pipeline_takes_the_cycles_that_its_table_gives(build):
    def count(last: int32[1], n: int32):
        for i in range(n):
            last[0] = i

    module, cycles = build(count), []
    # Some of these end just where the simulator pauses to look for a deadlock.
    trips = [1, *range(250, 264), 2000]
    for n in trips:
        module(last := np.zeros(1, np.int32), n)
        cycles.append(module.cycles - n * module.loops[0].interval)
        assert last[0] == n - 1
    assert len(set(cycles)) == 1 and 0 <= cycles[0] < 8


def test_the_count_is_the_number_of_the_cycle_of_done(build):
    def increment(x: int8) -> int8:
        return x + 1

    module = build(increment)
    assert (module(-3), module.cycles) == (-2, 1)


def test_widths_banks_and_formats(build):
    def mix(a: Int(5)[7], b: Int(100)[7], c: UInt(33)[7], d: Fixed(12, 4)[7], e: float32[7]):
        for i in range(7):
            a[i] -= 9
            b[i] = -b[i] - 1
            c[i] += 5
            d[i] -= 1.5
            e[i] = -e[i]

    schedule = allo.customize(mix)
    schedule.partition(schedule.a, partition_type=allo.Partition.Cyclic, factor=3)
    schedule.partition(schedule.b, partition_type=allo.Partition.Block, factor=2)
    schedule.partition(schedule.c)

    def run(module):
        small = np.arange(-3, 4)
        wide = np.array([int(each) << 95 for each in small], object)
        arrays = [small.astype(np.int8), wide, 2**33 - 4 + small, small / 4, np.float32(small)]
        module(*arrays)
        return arrays

    assert_equal(run(build(schedule)), run(schedule.build(target="interpreter")))


def test_arrays_of_open_size(build):
    def add(x: int32[...], y: int32[...], n: int32):
        for i in range(n):
            y[i] += x[i]

    module = build(add)
    for size in (3, 700, 0, 5):
        x, y = np.arange(size + 2, dtype=np.int32), np.ones(size, np.int32)
        module(x, y, size)
        assert_equal(y, x[:size] + 1)


def test_state_outlasts_a_call(build):
    def tally(x: int32) -> int32:
        total: int32 @ Stateful = 100
        seen: int32[64] @ Stateful = 0
        seen[x] += 1
        total += x
        return total * seen[x]

    module = build(tally)
    assert [module(x) for x in (1, 2, 1)] == [101, 103, 208]
    with pytest.raises(IndexError):
        module(64)
    assert module(0) == 100


def test_the_cpu_checks_and_prints(build, capsys):
    def pick(table: int32[4], index: int32, divisor: int32) -> int32:
        print("index", index)
        assert index != 2, "not two"
        return table[index] // divisor

    module, table = build(pick), np.arange(4, dtype=np.int32) * 10
    for index, divisor, error in [(4, 1, IndexError), (1, 0, ZeroDivisionError)]:
        with pytest.raises(error, match=r"table\[index\] // divisor"):
            module(table, index, divisor)
    with pytest.raises(AssertionError, match="not two"):
        module(table, 2, 1)
    assert module.cycles is None and module(table, 3, 4) == 7
    assert capsys.readouterr().out == "index 4\nindex 1\nindex 2\nindex 3\n"


def test_stalls_are_seeded_and_change_only_the_cycles():
    counts = []
    for simulator in ("verilator", "icarus"):
        module = df.build(product, target="verilog", simulator=simulator, stallable=True)
        counts.append([])
        for module.stalls, module.seed in [(0, 0), (0.5, 1), (0.5, 2), (0.5, 1), (0.9, -1), (0, 1)]:
            assert_equal(module(A, B, 0), A.astype(int) @ B)
            counts[-1].append(module.cycles)
    plain, first, second, again, slow, last = counts[0]
    assert counts[0] == counts[1] and first == again != second and plain == last
    assert 1.5 * plain < first < 2.5 * plain < slow


def test_a_deadlock_names_kernels_lines_and_streams(build):
    module = build(subtract_mean, stallable=True, stalls=0.3)
    for _ in range(2):
        with pytest.raises(allo.DeadlockError) as caught:
            module(np.arange(16), np.zeros(16, np.int32))
        text = str(caught.value)
        assert "`measure_0` at line" in text and "waiting.put(x[n])" in text
        assert "put into `waiting`, which is full at depth 4" in text
        assert "get from `mean`, which is empty" in text and module.cycles is None


def test_a_call_can_follow_a_deadlock(build):
    @df.region()
    def top(sent: int32, total: int32[1]):
        items: Stream[int32, 2][2]

        @df.kernel(mapping=[2])
        def source():
            for i in range(sent):
                items[df.get_pid()].put(i)

        @df.kernel(mapping=[1])
        def sink():
            calls: int32 @ Stateful = 0
            calls += 1
            assert calls == 1, "a deadlock starts the state afresh"
            total[0] = calls
            for i in range(300):
                total[0] += items[0].get() + items[1].get()

    module, total = build(top), np.zeros(1, np.int32)
    with pytest.raises(
        allo.DeadlockError, match=r"`items\[0\]`.* its writer `source_0` has finished"
    ):
        module(299, total.copy())
    module(300, total)
    assert total[0] == 1 + 299 * 300


def test_hardware_can_finish_where_the_cpu_deadlocks(build):
    @df.region()
    def top(out: float32[2]):
        raw: Stream[float32, 1]
        cooked: Stream[float32, 1]

        @df.kernel(mapping=[1])
        def ends():
            for i in range(6):
                raw.put(i)
            for i in range(6):
                out[i % 2] += cooked.get()

        @df.kernel(mapping=[1])
        def middle():
            for i in range(6):
                cooked.put(raw.get() * 3.0)

    out = np.zeros(2, np.float32)
    with pytest.raises(allo.DeadlockError):
        df.build(top, target="simulator")(out.copy())
    build(top, latencies={"multiply": 8})(out)
    assert out.tolist() == [18, 27]


def test_polling_is_a_deadlock_only_if_nothing_changes(build):
    @df.region()
    def top(delay: int32, sends: int32, out: int32[3]):
        message: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def slow():
            total: int32 = 0
            for i in range(delay):
                total = total * 3 + i
            if sends:
                message.put(delay + total * 0)

        @df.kernel(mapping=[1])
        def poll():
            turn: int32 = 0
            while message.empty():
                turn = 0 if turn == 10 else turn + 1
                out[1] = 5
            out[0] = message.get()

    module, out = build(top), np.zeros(3, np.int32)
    with pytest.raises(allo.DeadlockError, match="`poll_0` at line .* keeps polling `message`"):
        module(600, 0, out)
    module(3000, 1, out)
    assert out[0] == 3000


def test_ctrl_c(build):
    def spin(n: int32) -> int32:
        x: int32 = 1
        for i in range(n):
            x = x // 3 + i
        return x

    # The CPU takes a moment over this, and the hardware's divider takes far longer.
    module = build(spin, stallable=True, stalls=0.999, optimize=False)
    assert module(1) == 0
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        module(3_000_000)
    assert module(3) == 2


def test_waveforms(build, tmp_path):
    path = tmp_path / "a wäve $(.vcd"
    module = build(product, waveform=path)
    module(A, B, 0)
    text = path.read_text()
    assert "$enddefinitions" in text and " A_read_address " in text
    assert text.count("\n#") >= 2 * module.cycles
    module(A, B, 0)
    assert path.read_text().count("\n#") >= 4 * module.cycles


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"simulator": "vcs"}, ValueError, "choose from verilator, icarus"),
        ({"stalls": 0.5}, ValueError, "stallable=True"),
        ({"stalls": 1, "stallable": True}, ValueError, "less than 1"),
        ({"seed": "one"}, TypeError, "`seed` must be an integer"),
        ({"frequency": 50, "stall": 0.5}, TypeError, "no option 'stall'"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        allo.customize(product).build(target="verilog", **options)
