"""Host programs that talk to the SystemVerilog through its AXI4-Stream ports."""

import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion.ir.types import HostPipe, Int, Packet, Stateful, Stream, int8, int32
from examples.host_pipes.smooth import smooth
from tests.helpers import draw
from tests.runtime import designs
from tests.runtime.conftest import run_host, rust_example  # noqa: F401
from tests.runtime.test_faults import rewritten
from tests.runtime.test_hosts import SUMS, compile_c
from tools.build_backend import ROOT


@pytest.fixture(params=["verilator", "icarus"])
def build(request):
    return lambda top, **options: df.build(
        top, target="verilog", simulator=request.param, **options
    )


@pytest.fixture(autouse=True)
def without_the_runners_threads(monkeypatch):
    """While any other thread exists, it might serve a pipe, and a hopeless wait would go on."""
    frames = sys._current_frames
    others = frames().keys() - {threading.get_ident()}
    monkeypatch.setattr(sys, "_current_frames", lambda: frames().keys() - others)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "smooth.alv"
    df.build(smooth, target="verilog", stallable=True, stalls=0.5).save(path)
    return path


def smooths(program, count):
    samples = draw(0, -30000, 30000, count, np.int16)
    with program.launch(3) as run:
        writer = threading.Thread(target=run.pipes["samples"].write, args=(samples,))
        writer.start()
        results = np.concatenate([run.pipes["results"].read(50) for _ in range(count // 50)])
        writer.join()
    assert_equal(results, 3 * np.convolve(samples.astype(int), [1] * 4)[:count])


def test_the_example_with_back_pressure(build):
    module = build(smooth, stallable=True)
    for module.stalls in (0, 0.6):
        smooths(module, 1000)
    with module.launch(1) as run:
        with pytest.raises(TimeoutError) as caught:
            run.pipes["samples"].write(np.ones(1000, np.int16), timeout=1)
        # Each pipe has a ring and a queue, and the pipeline holds a few more.
        assert 4 * 64 <= caught.value.moved < 4 * 64 + 16 and run.status == "stalled"
        assert run.pipes["results"].read(caught.value.moved)[3:].tolist() == [4] * (
            caught.value.moved - 3
        )
        with pytest.raises(allo.DeadlockError, match="`samples`, which is empty"):
            run.pipes["results"].read()
    with pytest.raises(TypeError, match="`launch`"):
        module(1)


def test_unchanged_hosts_in_each_language(saved, run_host, rust_example, tmp_path):  # noqa: F811
    smooths(runtime.load(saved), 500)
    host = compile_c(ROOT / "examples" / "host_pipes" / "smooth.c", tmp_path)
    assert run_host(host, saved) == run_host(rust_example("smooth"), saved) == SUMS


def test_a_saved_program_runs_its_simulator_and_can_be_renewed(saved, tmp_path):
    broken = rewritten(saved.read_bytes(), b"simulator", lambda _: b"not a program")
    with pytest.raises(ValueError, match="the simulation of the hardware failed"):
        runtime.Program(broken)(1)
    stale = rewritten(broken, b"harness", lambda _: b"another")
    with pytest.raises(allo.ProgramError, match="another build"):
        runtime.Design.load(stale)
    runtime.Program(stale).save(tmp_path / "new.alv")
    assert b"stalls 0.5" in (tmp_path / "new.alv").read_bytes()
    smooths(runtime.load(tmp_path / "new.alv"), 50)


def test_dynamic_pipes_buffers_and_faults(build):
    module, factors = build(designs.scale, stalls=0.3), np.arange(1, 5, dtype=np.int32)

    def launch(items, total):
        source, sink = module.create_pipe("source"), module.create_pipe("sink")
        source.write(items)
        return module.launch(source, factors, sink, len(items), total)

    with pytest.raises(AssertionError, match="a negative item"):
        launch([1, -1], np.zeros(1, np.int32)).wait()
    with launch([5] * 6, total := np.ones(1, np.int32)) as run:
        run.wait()
        assert run.pipes["sink"].read(6).tolist() == [5, 10, 15, 20, 5, 10]
        assert run.pipes["progress"].read() == 6 and total[0] == 31 and module.cycles > 6


def test_packets_blocks_registers_and_printing(build, capfd):
    @df.region()
    def top():
        words: HostPipe[Packet(Int(13)), 4]
        offset: HostPipe[int8, "register"]
        negated: HostPipe[Packet(Int(13)), 4]
        blocks: HostPipe[Int(21)[3], 2]

        @df.kernel(mapping=[1])
        def work():
            added: int8 = offset.get()
            block: Int(21)[3] = 0
            for i in range(3):
                word = words.get()
                print("took", word["data"])
                block[i] = word["data"] + added
                negated.put({"data": -word["data"], "start": word["start"], "end": word["end"]})
            blocks.put(block)

    def run(program):
        with program.launch() as run:
            run.pipes["offset"].write(-100)
            for n in range(3):
                run.pipes["words"].write({"data": 900 * n - 7, "start": n == 0, "end": n == 2})
            run.wait()
            items = run.pipes["negated"].read(3).tolist(), run.pipes["blocks"].read().tolist()
        return items, capfd.readouterr().out

    expected = run(df.build(top, target="emulator"))
    assert run(build(top, stalls=0.4)) == expected and "took 893" in expected[1]


def test_state_outlasts_a_run_but_items_do_not(build):
    @df.region()
    def top():
        source: HostPipe[int32, 4]
        sink: HostPipe[int32, 4]

        @df.kernel(mapping=[1])
        def add():
            total: int32 @ Stateful = 100
            while True:
                total += source.get()
                sink.put(total)

    module = build(top)
    for expected in (101, 104, 107):
        with module.launch() as run:
            run.pipes["source"].write([1, 2])
            assert run.pipes["sink"].read() == expected


def test_a_design_that_only_polls_sleeps_and_wakes(build):
    @df.region()
    def top():
        source: HostPipe[int32, 2]
        sink: HostPipe[int32, 2]

        @df.kernel(mapping=[1])
        def poll():
            while True:
                item, arrived = source.try_get()
                if arrived:
                    sink.put(item + 1)

    with build(top, stalls=0.5).launch() as run:
        for item in range(3):
            with pytest.raises(allo.DeadlockError, match="keeps polling `source`"):
                run.pipes["sink"].read()
            run.pipes["source"].write(item)
            assert run.pipes["sink"].read() == item + 1


def test_one_part_can_end_or_deadlock_while_another_serves(build):
    @df.region()
    def top():
        source: HostPipe[int32, 2]
        once: HostPipe[int32, 2]
        never: HostPipe[int32, 2]
        circle: Stream[int32, 2][2]

        @df.kernel(mapping=[1])
        def swallow():
            source.get()

        @df.kernel(mapping=[1])
        def brief():
            once.put(1)

        @df.kernel(mapping=[2])
        def pass_on():
            me = df.get_pid()
            circle[me].put(circle[1 - me].get())
            with allo.meta_if(me == 0):
                never.put(1)

    run = build(top).launch()
    assert run.pipes["once"].read() == 1
    with pytest.raises(allo.PipeError, match="`brief_0` has finished"):
        run.pipes["once"].read()
    with pytest.raises(allo.DeadlockError, match="pass_on_0 -> pass_on_1"):
        run.pipes["never"].read()
    run.pipes["source"].write(1)
    with pytest.raises(allo.DeadlockError, match="each kernel in the cycle waits for an item"):
        run.wait()


def test_a_design_without_pipes_is_a_board_too(tmp_path):
    def halve(values: int32[4], divisor: int32) -> int32:
        for i in range(4):
            values[i] //= divisor
        return values[3]

    df.build(halve, target="verilog", frequency=50).save(tmp_path / "halve.alv")
    program, values = runtime.load(tmp_path / "halve.alv"), np.arange(4, dtype=np.int32) * 4
    with pytest.raises(ZeroDivisionError, match="//= divisor"):
        program(values, 0)
    assert program(values, 2) == 6 and values.tolist() == [0, 2, 4, 6]
