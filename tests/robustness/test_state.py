"""`Stateful` variables on every back end: after a call that does not finish, and after a fork."""

import contextlib
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion.ir.types import HostPipe, Stateful, Stream, int32, int64
from tests.robustness.forks import Fork, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

BACK_ENDS = {
    "interpreter": {"target": "interpreter"},
    "llvm": {"target": "llvm"},
    "simulator": {"target": "simulator"},
    "timed": {"target": "timed"},
    "csim": {"target": "vhls", "mode": "csim"},
    "icarus": {"target": "verilog", "simulator": "icarus"},
    "verilator": {"target": "verilog", "optimize": False},
    "emulator": {"target": "emulator"},
}
BOARDS = ["emulator", "icarus"]
ENDLESS = 1 << 62


@df.region()
def ledger(slot: int32, items: int32, spins: int64, out: int32[1]):
    """It has changed a register and a memory before anything can go wrong."""
    queue: Stream[int32, 2]

    @df.kernel(mapping=[1], args=[slot, items, spins])
    def count(slot: int32, items: int32, spins: int64):
        calls: int32 @ Stateful = 100
        seen: int32[40] @ Stateful = 0
        calls += 1
        seen[0] += 1000
        seen[slot] += 1000
        noise: int64 = 1
        for _ in range(spins):
            noise = noise * 3 ^ noise >> 7
        for _ in range(items):
            queue.put(calls + seen[0] + (noise == 0))

    @df.kernel(mapping=[1], args=[out])
    def report(out: int32[1]):
        out[0] = queue.get()


def call(module, slot=1, items=1, spins=0):
    module(slot, items, spins, out := np.zeros(1, np.int32))
    return int(out[0])


def after(calls):
    return 100 + 1001 * calls


@contextlib.contextmanager
def ctrl_c(seconds):
    """It comes after that much work, here or in a child, so the call has begun on any machine."""
    processes = [psutil.Process(), *psutil.Process().children()]

    def work():
        times = Counter()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                times[process] = process.cpu_times().user
        return times

    def interrupt(before):
        wait_until(lambda: (work() - before).total() >= seconds, "the call does no work")
        signal.raise_signal(signal.SIGINT)

    thread = threading.Thread(target=interrupt, args=[work()])
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        yield
    thread.join()


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_state_on_every_back_end(back_end):
    """One test, so that each back end is built once."""
    module = df.build(ledger, **BACK_ENDS[back_end])

    # First calls from several threads take turns.
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(call, [module] * 3)) == [after(1), after(2), after(3)]

    # Each side of a fork goes on from the values at the fork.
    fork = Fork(lambda: [call(module), call(module)])
    assert [call(module), call(module), call(module)] == [after(4), after(5), after(6)]
    assert fork.result() == [after(4), after(5)]
    assert call(module) == after(7)

    # A call that is refused has not begun.
    with pytest.raises(TypeError):
        module(1)
    assert call(module) == after(8)

    # One that does not finish starts the state afresh.
    with pytest.raises(IndexError):
        call(module, slot=40)
    assert [call(module), call(module)] == [after(1), after(2)]
    with pytest.raises(allo.DeadlockError):
        call(module, items=0)
    assert [call(module), call(module)] == [after(1), after(2)]
    with ctrl_c(0.3):
        call(module, spins=ENDLESS)
    assert Fork(lambda: call(module)).result() == after(1)
    assert [call(module), call(module)] == [after(1), after(2)]


def test_ctrl_c_while_only_the_simulator_is_still_running():
    module = df.build(ledger, **BACK_ENDS["icarus"])
    assert call(module) == after(1)
    with ctrl_c(0.5):
        call(module, spins=10**7)
    assert [call(module), call(module)] == [after(1), after(2)]


@pytest.mark.parametrize("back_end", ["interpreter", "llvm", "timed", "emulator"])
def test_threads_take_turns_through_faults(back_end):
    def fails_every_third_time() -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        return 2 // (3 - calls)

    module = allo.customize(fails_every_third_time).build(**BACK_ENDS[back_end])

    def attempt(_):
        with contextlib.suppress(ZeroDivisionError):
            return int(module())

    with ThreadPoolExecutor(3) as pool:
        assert Counter(pool.map(attempt, range(300))) == {1: 100, 2: 100, None: 100}


def test_the_error_says_that_the_state_is_lost():
    with pytest.raises(IndexError) as caught:
        call(df.build(ledger, target="simulator"), slot=-1)
    assert "starts afresh" in caught.value.__notes__[0]


@pytest.mark.parametrize("back_end", ["interpreter", "llvm", "timed", "icarus"])
def test_a_fork_during_another_threads_call_starts_afresh(back_end, monkeypatch):
    def count(announce: bool) -> int32:
        calls: int32 @ Stateful = 0
        calls += 1
        if announce:
            print("inside")
        return calls

    inside, may_go_on = threading.Event(), threading.Event()

    class Gate:
        def write(self, _):
            inside.set()
            may_go_on.wait()

        def flush(self):
            pass

    module = allo.customize(count).build(**BACK_ENDS[back_end])
    assert module(False) == 1
    monkeypatch.setattr("sys.stdout", Gate())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(module, True)
        inside.wait()
        fork = Fork(lambda: [module(False), module(False)])
        may_go_on.set()
        assert (running.result(), fork.result(), module(False)) == (2, [1, 2], 3)


def test_a_fork_after_too_long_a_history_is_refused(tmp_path):
    (tmp_path / "tally.cpp").write_text("int tally(const int *) { static int n; return ++n; }")
    tally = allo.IPModule("tally", tmp_path / "tally.cpp", link_hls=False)
    large = np.zeros(1 << 22, np.int32)
    assert [tally(large) for _ in range(17)][-1] == 17
    with pytest.raises(ValueError, match="more than 256 MiB before this process was forked"):
        Fork(lambda: tally(large)).result()
    assert tally(large) == 18


@df.region()
def divider():
    divisors: HostPipe[int32, 16]
    totals: HostPipe[int32, 2]

    @df.kernel(mapping=[1])
    def divide():
        total: int32 @ Stateful = 0
        while True:
            total += 120 // divisors.get()
            totals.put(total)


def divide(program, divisors):
    with program.launch() as run:
        run.pipes["divisors"].write(divisors)
        return run.pipes["totals"].read(len(divisors)).tolist()


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("count", [0, 1, 3, 6])
def test_items_sent_before_a_fault_arrive_and_no_others(board, count):
    program = df.build(divider, **BACK_ENDS[board])
    assert divide(program, [120]) == [1]
    divisors = np.arange(1, count + 1)
    run = program.launch()
    run.pipes["divisors"].write([*divisors, 0, 1, 1])
    wait_until(lambda: run.status != "running", "the design does not come to rest")
    assert run.pipes["totals"].read(count).tolist() == (1 + np.cumsum(120 // divisors)).tolist()
    with pytest.raises(ZeroDivisionError):
        run.pipes["totals"].read()
    with pytest.raises(ZeroDivisionError):
        run.close()
    assert divide(program, [60]) == [2]


@pytest.mark.parametrize("board", BOARDS)
def test_closing_a_run_keeps_the_state_unless_it_is_cut_short(board):
    program = df.build(divider, **BACK_ENDS[board])
    assert divide(program, [120]) + divide(program, [120]) == [1, 2]
    for error in (KeyboardInterrupt, allo.DeadlockError):
        with pytest.raises(error), program.launch():
            raise error("the host waited in vain")
        assert divide(program, [120]) == [1]


@pytest.mark.parametrize("board", BOARDS)
def test_a_run_stays_with_the_process_that_launched_it(board):
    program = df.build(divider, **BACK_ENDS[board])
    assert divide(program, [60, 60]) == [2, 4]
    between_runs = Fork(lambda: divide(program, [120]))

    def during_a_run():
        with pytest.raises(allo.ProgramError, match="belongs to the process that launched it"):
            run.pipes["divisors"].write(1)
        run.close()
        return divide(program, [120])

    with program.launch() as run:
        run.pipes["divisors"].write(12)
        assert run.pipes["totals"].read() == 14
        assert Fork(during_a_run).result() == [1]
        run.pipes["divisors"].write(12)
        assert run.pipes["totals"].read() == 24
    assert between_runs.result() == [5]


def test_a_saved_program_with_hardware_can_be_forked(tmp_path):
    df.build(divider, target="verilog").save(tmp_path / "divider.alv")
    program = runtime.load(tmp_path / "divider.alv")
    assert divide(program, [120]) == [1]
    assert Fork(lambda: divide(program, [12])).result() == [11]
    assert divide(program, [120]) == [2]
