"""The timed simulator's cycles, profiles, faults and deadlocks."""

import _thread
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stateful, Stream, int32
from benchmarks.networks import graphs
from tests.timed.designs import arrays, batch, blend, run

ROOT = Path(__file__).parents[2]


def as_hardware(region, **options):
    timed, values = run(region, "timed", **options)
    hardware, expected = run(region, "verilog", simulator="icarus", **options)
    assert (timed.cycles, values) == (hardware.cycles, expected)
    return timed


def summary(profile):
    kernels = [(k.start, k.finish, k.stalled) for k in profile.kernels.values()]
    return profile.cycles, kernels, [(s.items, s.peak) for s in profile.streams]


@pytest.mark.parametrize("depths", [{}, {"direct": 5}, {"path": 1}, {"direct": 300, "path[0]": 9}])
def test_jumps_change_nothing(depths):
    assert as_hardware(blend(300), depths=depths).is_regular
    jumped, stepped = (run(blend(50_000, k), "timed", depths=depths)[0] for k in (True, False))
    assert jumped.is_regular and not stepped.is_regular
    # Reading the count from an input takes the other design a few cycles.
    assert 0 <= stepped.cycles - jumped.cycles <= 3
    assert summary(jumped.profile)[2] == summary(stepped.profile)[2]
    for name, kernel in jumped.profile.kernels.items():
        assert abs(kernel.stalled - stepped.profile.kernels[name].stalled) <= 3


def test_a_regular_design_needs_no_call_however_long_it_runs():
    short, long = (
        df.build(graphs.systolic(3, items), target="timed") for items in (10**9 - 5, 10**9)
    )
    assert long.cycles - short.cycles == 5 and long.cycles < 10**9 + 30
    assert {stream.items for stream in long.profile.streams} == {10**9}

    def triangle(A: int32[9, 9]):
        for i in range(9):
            for j in range(i):
                A[i, j] += A[j, i]

    schedule = allo.customize(triangle)
    hardware = schedule.build("verilog", simulator="icarus")
    hardware(np.zeros((9, 9), np.int32))
    assert schedule.build("timed").cycles == hardware.cycles


def test_the_profile_names_the_stream_and_the_line():
    profile = run(blend(5000, known=False), "timed")[0].profile
    fork = profile.kernels["fork_0"]
    stall = fork.stalls[0]
    assert (stall.action, stall.stream.name, stall.place.text) == (
        "put",
        "direct",
        "direct.put(item)",
    )
    assert (stall.stream.writer, stall.stream.reader) == ("fork_0", "join_0")
    assert (stall.stream.items, stall.stream.peak, stall.stream.width) == (5000, 2, 32)
    assert 5000 < fork.busy < 5020 and fork.busy + fork.stalled == fork.finish - fork.start
    assert 20 < len(fork.timeline) <= 192
    for cycle, busy in fork.timeline:
        assert abs(busy - fork.busy * cycle / fork.finish) < 20


def test_registers_let_the_hardware_finish_where_the_cpu_cannot():
    with pytest.raises(allo.DeadlockError):
        run(batch(4), "simulator")
    as_hardware(batch(4))


def test_a_deadlock_names_kernels_lines_and_streams():
    module = df.build(batch(60), target="timed")
    with pytest.raises(allo.DeadlockError) as caught:
        module(*arrays())
    message = str(caught.value)
    assert "`client_0` at line" in message and "there.put(a[n])" in message
    assert "put into `back`, which is full at depth 1" in message and module.cycles is None
    with pytest.raises(RuntimeError, match="no profile"):
        _ = module.profile


def racing(lane):
    @df.region()
    def top(A: int32[64], B: int32[64]):
        link: Stream[int32, 2][2]

        @df.kernel(mapping=[1], args=[A])
        def slow(a: int32[64]):
            for n in range(5):
                for wait in range(7 * n):
                    a[63] += wait
                link[a[lane]].put(a[n])

        @df.kernel(mapping=[1], args=[B])
        def eager(b: int32[64]):
            spins: int32 = 0
            for n in range(5):
                while link[0].empty() and link[1].empty():
                    spins += 1
                item, got = link[0].try_get()
                assert got, "it came the other way"
                b[n] = spins + item
                print(n, spins)

    return top


def test_polls_see_the_hardwares_time_and_print_once(capsys):
    values = run(racing(0), "timed")[1]
    assert capsys.readouterr().out.splitlines() == [f"{n} {values[n] - n}" for n in range(5)]
    assert values != run(racing(0), "simulator")[1]
    as_hardware(racing(0))
    with pytest.raises(AssertionError, match="the other way"):
        run(racing(1), "timed")
    with pytest.raises(IndexError, match=r"(?s)index 2 is out of range.*link\[a\[lane\]\]"):
        run(racing(2), "timed")


def test_polling_forever_is_a_deadlock():
    @df.region()
    def top(A: int32[64], B: int32[64]):
        link: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[A])
        def late(a: int32[64]):
            for n in range(200_000):
                a[1] = a[1] * 3 + 1
            if a[0] != 0:
                link.put(1)

        @df.kernel(mapping=[1])
        def waiter():
            while link.empty():
                pass
            link.get()

    module, (A, B) = df.build(top, target="timed"), arrays()
    with pytest.raises(allo.DeadlockError, match="`waiter_0` at line .* keeps polling `link`"):
        module(A, B)
    module(A + 1, B)
    assert module.cycles > 200_000


@pytest.mark.parametrize("prints", [False, True])
def test_a_plain_kernel_with_state_faults_and_prints(prints, capsys):
    def collatz(A: int32[4], place: int32) -> int32:
        total: int32 @ Stateful = 0
        value: int32 = A[place] + total
        while value > 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            total += 1
        with allo.meta_if(prints):
            print(total)
        return total

    schedule, A = allo.customize(collatz), np.array([27, 5, 8, 1], np.int32)
    timed, hardware = schedule.build("timed"), schedule.build("verilog", simulator="icarus")
    assert timed.cycles is None
    for place in range(3):
        expected = hardware(A, place)
        capsys.readouterr()
        assert timed.cycles_at({}, A, place) == hardware.cycles
        assert (timed(A, place), timed.cycles) == (expected, hardware.cycles)
        assert capsys.readouterr().out == (f"{expected}\n" if prints else "")
    with pytest.raises(IndexError, match=r"(?s)index 4 is out of range.*A\[place\]"):
        timed(A, 4)


def test_ctrl_c_stops_a_call_and_sizing():
    module = df.build(blend(2_000_000_000, known=False), target="timed")
    for work in module, module.size_streams:
        timer = threading.Timer(0.3, _thread.interrupt_main)
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            work(*arrays())
        timer.join()


MEMORY_PROBE = """
import resource
from tests.timed.designs import blend, run
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
run(blend(1000, known=False), "timed")
before = peak()
run(blend(2_000_000, known=False), "timed")
print(peak() / before)
"""


def test_a_long_run_takes_no_more_memory():
    assert float(subprocess.check_output([sys.executable, "-c", MEMORY_PROBE], cwd=ROOT)) < 1.2


def test_host_pipes_and_unknown_options_are_refused():
    smooth = runpy.run_path(str(ROOT / "examples/host_pipes/smooth.py"), run_name="example")
    [region] = [each for each in smooth.values() if getattr(each, "is_region", False) is True]
    with pytest.raises(allo.CompileError, match="the host decides the cycles"):
        df.build(region, target="timed")
    with pytest.raises(TypeError, match="no option 'waveform'"):
        df.build(blend(1), target="timed", frequency=50, waveform="w.vcd")
