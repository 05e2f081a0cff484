"""No call hangs, and each mistake is named."""

import re
import resource
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion import runtime
from alluvion.backend.llvm import processors
from alluvion.ir.types import HostPipe, Int, Stream, float32, int32
from tests.runtime import designs
from tests.runtime.saved_format import rewritten, sections
from tools.build_backend import ROOT


@pytest.fixture(scope="module")
def echo():
    return designs.echo()


def launch_scale(program, count):
    pipes = [program.create_pipe(name) for name in ("source", "sink")]
    return program.launch(pipes[0], [1] * 4, pipes[1], count, np.zeros(1, np.int32))


def test_a_timeout_says_how_much_was_moved(echo):
    with echo.launch() as run:
        with pytest.raises(TimeoutError, match="after 9 of 20 items") as written:
            run.pipes["source"].write(np.arange(20), timeout=0.5)
        with pytest.raises(TimeoutError) as read:
            run.pipes["sink"].read(20, timeout=0.5)
        assert (written.value.moved, read.value.items.tolist()) == (9, list(range(9)))
        with pytest.raises(TimeoutError):
            run.wait(timeout=0)


def test_reading_past_the_end_keeps_what_arrived(saved):
    with launch_scale(runtime.load(saved["scale"]), 2) as run:
        run.pipes["source"].write([1, 2])
        with pytest.raises(allo.PipeError, match="2 of 3 items: the design has finished") as caught:
            run.pipes["sink"].read(3)
        assert caught.value.items.tolist() == [1, 2]


def test_a_fault_shows_its_line_even_in_a_saved_program(saved):
    run = launch_scale(runtime.load(saved["scale"]), 3)
    run.pipes["source"].write([1, -2])
    assert run.pipes["sink"].read() == 1
    for call in (run.pipes["sink"].read, run.wait, run.close):
        with pytest.raises(AssertionError, match=r"(?s)designs.py.*assert item >= 0"):
            call()


def test_one_part_can_end_or_deadlock_while_another_serves():
    @df.region()
    def top():
        source: HostPipe[int32, 2]
        once: HostPipe[int32, 2]
        never: HostPipe[int32, 2]
        there: Stream[int32, 2]
        back: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def swallow():
            source.get()

        @df.kernel(mapping=[1])
        def brief():
            once.put(1)

        @df.kernel(mapping=[1])
        def ping():
            there.put(back.get())
            never.put(1)

        @df.kernel(mapping=[1])
        def pong():
            back.put(there.get())

    run = df.build(top, target="emulator").launch()
    with pytest.raises(allo.PipeError, match="`brief_0` has finished"):
        run.pipes["once"].read(2, timeout=100)
    with pytest.raises(allo.DeadlockError, match="ping_0 -> pong_0"):
        run.pipes["never"].read(timeout=100)
    run.pipes["source"].write(1)
    with pytest.raises(allo.DeadlockError, match="ping_0 -> pong_0"):
        run.close()


def python(script):
    """A process of its own, because the test runner may have threads."""
    code = f"from tests.runtime.designs import echo\nrun = echo().launch()\n{script}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    return subprocess.Popen([sys.executable, "-c", code], **options)


@pytest.mark.parametrize(
    "call, reason",
    [
        ("run.pipes['source'].write(range(100))", "waits to put into `sink`"),
        ("run.pipes['sink'].read()", "waits to get from `source`"),
        ("run.wait()", "waits to get from `source`"),
    ],
)
def test_a_lone_thread_is_told_which_pipe_the_design_waits_on(call, reason):
    errors = python(call).communicate()[1]
    assert "DeadlockError" in errors and reason in errors


def test_python_exits_cleanly_while_a_design_runs():
    process = python("run.pipes['source'].write(1)")
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_ctrl_c():
    process = python("print(flush=True)\nrun.pipes['sink'].read(timeout=500)")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[1]


def test_closing_frees_a_blocked_thread(echo):
    errors = []

    def read():
        with pytest.raises(allo.PipeError) as caught:
            run.pipes["sink"].read()
        errors.append(caught.value)

    with echo.launch() as run:
        readers = [threading.Thread(target=read) for _ in range(2)]
        [reader.start() for reader in readers]
    [reader.join() for reader in readers]
    assert len(errors) == 2


def test_misuse(echo):
    with echo.launch() as run:
        source, sink = run.pipes["source"], run.pipes["sink"]
        for call, error, words in [
            (lambda: run.pipes["sorce"], KeyError, "it has `source`, `sink`"),
            (source.read, allo.PipeError, "can only write"),
            (lambda: sink.write(1), allo.PipeError, "can only read"),
            (lambda: source.write(0.5), ValueError, "cannot hold"),
            (lambda: source.write(np.zeros((2, 2))), ValueError, "shape"),
            (lambda: source.write("one"), TypeError, "number"),
            (lambda: sink.read(-1), ValueError, "negative"),
            (lambda: sink.read(2**62), (MemoryError, ValueError), None),
            (lambda: sink.read(timeout=-1), ValueError, "timeout"),
            (echo.launch, allo.ProgramError, "already running"),
            (lambda: echo.create_pipe("source"), allo.PipeError, "no pipe parameter"),
        ]:
            with pytest.raises(error, match=words):
                call()
    with pytest.raises(allo.PipeError, match="closed"):
        source.write(1)


def test_wrong_arguments(saved):
    program = runtime.load(saved["scale"])
    source, sink = program.create_pipe("source"), program.create_pipe("sink")
    total = np.zeros(1, np.int32)
    for arguments, error, words in [
        ((1, [1] * 4, sink, 1, total), TypeError, "create_pipe"),
        ((source, [1] * 5, sink, 1, total), ValueError, "factors"),
        ((sink, [1] * 4, source, 1, total), allo.PipeError, "wrong way"),
        ((source, [1] * 4, source, 1, total), ValueError, "in use"),
    ]:
        with pytest.raises(error, match=words):
            program.launch(*arguments)
    with pytest.raises(allo.DeadlockError, match="no kernel has been launched"):
        sink.read()


def test_wrong_designs():
    @df.region()
    def unused():
        pipe: HostPipe[int32, 2]

    @df.region()
    def both():
        pipe: HostPipe[int32, 2]

        @df.kernel(mapping=[1])
        def loop():
            pipe.put(pipe.get())

    @df.region()
    def wide():
        pipe: HostPipe[Int(65), "register"]

        @df.kernel(mapping=[1])
        def put():
            pipe.put(1)

    def outer():
        both()

    for region, words in [
        (unused, "used by no kernel"),
        (both, "both read and written"),
        (wide, "at most 64 bits"),
        (outer, "top region"),
    ]:
        with pytest.raises(allo.CompileError, match=f"(?s){words}.*pipe: HostPipe"):
            df.build(region, target="emulator")
    for target in ("simulator", "interpreter", "vitis_hls"):
        with pytest.raises((ValueError, TypeError), match="emulator"):
            df.build(designs.relay, target=target)()


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda data: b"", "not a saved"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:], "damaged"),
        (lambda data: data[:8] + b"\3" + data[9:], "format 3 by a newer"),
        (lambda data: rewritten(data, b"tables", lambda old: old[:-9]), "tables are damaged"),
        (lambda data: rewritten(data, b"target", lambda _: b"2 64 32 32 4096"), "not describe"),
        (lambda data: rewritten(data, b"library", lambda _: b"text"), "cannot load"),
    ],
)
def test_a_bad_saved_program_is_refused(saved, tmp_path, change, words):
    (tmp_path / "bad.alv").write_bytes(change(saved["smooth"].read_bytes()))
    with pytest.raises(allo.ProgramError, match=words):
        runtime.load(tmp_path / "bad.alv")


def test_a_saved_program_keeps_any_path_to_its_source(tmp_path):
    source = tmp_path / 'größe "2".py'
    source.write_text("def divide(a: int) -> int:\n    return 7 // a\n")
    kernel = runpy.run_path(str(source))["divide"]
    allo.customize(kernel).build("emulator").save(tmp_path / "divide.alv")
    with pytest.raises(ZeroDivisionError, match=f"{source.name}:2:"):
        runtime.load(tmp_path / "divide.alv")(0)


def test_a_saved_program_explains_a_deadlock_as_the_original_does(tmp_path):
    @df.region()
    def top():
        first: Stream[int32, 2]
        second: Stream[int32, 2]

        @df.kernel(mapping=[1])
        def send():
            for i in range(5):
                first.put(i)
            second.put(0)

        @df.kernel(mapping=[1])
        def receive():
            second.get()
            for _ in range(5):
                first.get()

    original, messages = df.build(top, target="emulator"), []
    original.save(tmp_path / "top.alv")
    for program in (original, runtime.load(tmp_path / "top.alv")):
        with pytest.raises(allo.DeadlockError, match=r"first\.put\(i\)") as raised:
            program()
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    # However many lines the tables point at, they hold the source once.
    assert sections((tmp_path / "top.alv").read_bytes())[b"tables"].count(b"second.put(0)") == 1


def test_a_deep_pipe_takes_memory_only_as_it_fills():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    program = designs.echo(depth=1 << 26)
    before = resident_pages()
    with program.launch() as run:
        run.pipes["source"].write([5])
        assert run.pipes["sink"].read(1).tolist() == [5]
        assert (resident_pages() - before) * resource.getpagesize() < 64 << 20


def test_a_program_from_another_build_is_compiled_afresh(saved, tmp_path):
    path = tmp_path / "old.alv"
    stale = rewritten(saved["scale"].read_bytes(), b"compiler", lambda _: b"0.0.1 0")
    stale = rewritten(stale, b"library", lambda _: b"code for another runtime")
    with pytest.raises(allo.ProgramError, match=r"another build of alluvion \(0.0.1\)"):
        runtime.Design.load(stale)
    path.write_bytes(stale)
    for _ in range(2):
        program = runtime.load(path)
        with launch_scale(program, 2) as run:
            run.pipes["source"].write([1, 2])
            assert run.pipes["sink"].read(2).tolist() == [1, 2]
        program.save(path)
    renewed = runtime.Design.load(path.read_bytes())
    assert renewed.autodiscovery == program.autodiscovery


@pytest.mark.parametrize(
    "change, words",
    [
        # No processor has both of these, which are AMD's old and Intel's new.
        (lambda needs: needs + b" tbm avx512fp16", r'needs a processor with .*processor="x86-64'),
        (lambda _: b"vax-vms", r"saved for vax-vms.*\.save\(path\)"),
    ],
)
def test_a_program_for_another_processor_is_compiled_afresh(saved, tmp_path, change, words):
    path = tmp_path / "other.alv"
    path.write_bytes(rewritten(saved["scale"].read_bytes(), b"processor", change))
    with pytest.raises(allo.ProgramError, match=words):
        runtime.Design.load(path.read_bytes())
    program = runtime.load(path)
    with launch_scale(program, 2) as run:
        run.pipes["source"].write([1, 2])
        assert run.pipes["sink"].read(2).tolist() == [1, 2]
    program.save(path)
    assert runtime.Design.load(path.read_bytes()).autodiscovery == program.autodiscovery


def test_saved_code_is_portable_unless_a_processor_is_named(tmp_path):
    def halve(A: float32[640]):
        for i in range(640):
            A[i] *= 0.5

    def widest_register(program, **options):
        program.save(tmp_path / "halve.alv", **options)
        A = np.ones(640, np.float32)
        runtime.load(tmp_path / "halve.alv")(A)
        assert A.tolist() == [0.5] * 640

        def keep(library):
            (tmp_path / "halve.so").write_bytes(library)
            return library

        rewritten((tmp_path / "halve.alv").read_bytes(), b"library", keep)
        code = subprocess.check_output(["objdump", "-d", tmp_path / "halve.so"], text=True)
        return max(re.findall("%([xyz]mm)", code))

    schedule = allo.customize(halve)
    program = schedule.build("emulator")
    assert widest_register(program) == "xmm"
    assert widest_register(program, processor="x86-64-v4") == "zmm"
    assert widest_register(runtime.load(tmp_path / "halve.alv"), processor="x86-64-v3") == "ymm"
    best = processors()[-2]
    widest = widest_register(program, processor=best)
    assert widest_register(schedule.build("emulator", processor=best)) == widest
    assert widest_register(program, processor="native") == widest
