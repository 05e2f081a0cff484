"""No tool outlives the process that started it, and a fork disturbs none."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import alluvion as allo
from alluvion.backend import cache
from alluvion.ir.types import int32
from tests.robustness.forks import Fork, has_ended, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

KERNEL = """
import os, pathlib, sys, threading, time
import alluvion as allo
from alluvion.ir.types import int32
def kernel(x: int32) -> int32:
    return x + 1
s = allo.customize(kernel)
def hang(**_):
    os.system("hang")
"""
# For each way that a program is started: the name under which one that hangs stands in, and a use.
USES = {
    "compiler": ("c++", "s.build('vhls', 'csim')(1)"),
    "linker": ("cc", "s.build('emulator').save('saved.alv')"),
    "icarus": ("iverilog", "s.build('verilog', simulator='icarus')(1)"),
    "simulator": ("vvp", "s.build('verilog', simulator='icarus')(1)"),
    "yosys": ("yosys", "os.environ['YOSYS'] = 'yosys'; s.build('timed').synthesize()"),
    "vendor": ("vitis_hls", "s.build('vitis_hls', 'csyn', 'project')()"),
    "search": ("hang", "allo.explore(hang, {'size': [1]}, progress=False)"),
}


def stand_in(directory, name, script):
    (directory / name).write_text(f"#!/bin/sh\n{script}\n")
    (directory / name).chmod(0o755)


def start(directory, code):
    (directory / "script.py").write_text(KERNEL + textwrap.dedent(code))
    environment = {name: value for name, value in os.environ.items() if name not in ("CC", "CXX")}
    environment |= {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}", "TMPDIR": directory}
    return subprocess.Popen([sys.executable, "script.py"], cwd=directory, env=environment)


@pytest.mark.parametrize("use", USES)
def test_a_tool_and_its_own_children_end_when_python_is_killed(use, tmp_path):
    """A fork that lives on must not keep them alive."""
    name, code = USES[use]
    stand_in(tmp_path, name, f"trap '' TERM HUP\nsleep 600 &\necho $! > '{tmp_path}/started'\nwait")
    script = start(
        tmp_path,
        f"""
        def fork():
            while not os.path.exists("started"):
                time.sleep(0.01)
            if (child := os.fork()) == 0:
                time.sleep(600)
            pathlib.Path("partial").write_text(str(child))
            os.rename("partial", "forked")
        threading.Thread(target=fork, daemon=True).start()
        {code}
        """,
    )
    with script:
        wait_until(lambda: (tmp_path / "forked").exists() or script.poll(), "no tool started")
        fork = psutil.Process(int((tmp_path / "forked").read_text()))
        tools = set(psutil.Process(script.pid).children(recursive=True)) - {fork}
        wait_until((tmp_path / "started").read_text, "the tool does not name its child")
        assert int((tmp_path / "started").read_text()) in [tool.pid for tool in tools]
        script.kill()
    try:
        wait_until(lambda: all(map(has_ended, tools)), "a tool outlives its parent")
    finally:
        for process in (fork, *tools):
            if not has_ended(process):
                process.kill()


def scale(A: int32[8], gain: int32) -> int32[8]:
    return A * gain


RAMP = np.arange(8, dtype=np.int32)


def test_forks_that_call_at_once_get_their_own_answers():
    module = allo.customize(scale).build("verilog", simulator="icarus")
    module(RAMP, 1)
    context = multiprocessing.get_context("fork")

    def scaled(gain):
        return int(module(RAMP, gain)[1])

    def work(first):
        gains = range(first, first + 100)
        sys.exit(list(map(scaled, gains)) != list(gains))

    workers = [context.Process(target=work, args=[first]) for first in (1000, 2000)]
    for worker in workers:
        worker.start()
    assert list(map(scaled, range(100))) == list(range(100))
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_a_module_ends_its_simulator_and_removes_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(psutil.Process().children())
    module = allo.customize(scale).build("verilog", simulator="icarus")
    module(RAMP, 1)
    assert set(psutil.Process().children()) - before and os.listdir(tmp_path)
    del module
    assert set(psutil.Process().children()) <= before and not os.listdir(tmp_path)


def test_either_side_of_a_fork_may_exit_first(tmp_path):
    code = """
        import alluvion.dataflow as df
        from alluvion.ir.types import HostPipe
        @df.region()
        def echo():
            there: HostPipe[int32, 1]
            back: HostPipe[int32, 1]
            @df.kernel(mapping=[1])
            def work():
                while True:
                    back.put(there.get())
        run = df.build(echo, target="emulator").launch()
        module = s.build("verilog", simulator="icarus")
        module(0)
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0 and module(1) == 2
        run.pipes["there"].write(5)
        assert run.pipes["back"].read() == 5
        parent = os.getpid()
        if os.fork() == 0:
            while os.getppid() == parent:
                time.sleep(0.01)
            pathlib.Path("answer").write_text(str(module(2)))
        """
    with start(tmp_path, code) as script:
        assert script.wait() == 0
    wait_until(lambda: not list(tmp_path.glob("alluvion-*")), "the last one out leaves its files")
    assert (tmp_path / "answer").read_text() == "3"


def test_a_fork_while_a_tool_is_building_builds_for_itself(tmp_path, monkeypatch):
    wait = f"touch {tmp_path}/started\nuntil [ -e {tmp_path}/forked ]; do sleep 0.01; done"
    stand_in(tmp_path, "iverilog", f'{wait}\nexec {shutil.which("iverilog")} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    module = allo.customize(scale).build("verilog", simulator="icarus")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(module, RAMP, 2)
        wait_until((tmp_path / "started").exists, "no tool started")
        fork = Fork(lambda: module(RAMP, 3)[1])
        (tmp_path / "forked").touch()
        assert (first.result()[1], fork.result()) == (2, 3)


@pytest.mark.parametrize(
    "module, use",
    [
        ("backend.hardware", "s.build('timed')(1) == 2"),
        ("search.explore", "allo.explore"),
    ],
)
def test_a_fork_during_an_import_can_use_what_is_imported(tmp_path, module, use):
    code = f"""
        import signal
        importing = threading.Event()
        def linger(event, arguments):
            if event == "import" and arguments[0] == "alluvion.{module}":
                importing.set()
                time.sleep(0.2)
        sys.addaudithook(linger)
        threading.Thread(target=lambda: {use}).start()
        importing.wait()
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(int(not ({use})))
        assert os.wait()[1] == 0
        """
    with start(tmp_path, code) as script:
        assert script.wait() == 0


def test_a_fork_at_any_moment_of_the_first_build_can_build(tmp_path):
    """That build fills the compiler's caches of parts, math functions and tables."""
    code = """
        import signal
        import alluvion.backend.timed
        from alluvion.ir.types import Fixed
        def squash(x: Fixed(12, 8)) -> Fixed(12, 8):
            return allo.tanh(x)
        s = allo.customize(squash)
        thread, forks = threading.Thread(target=s.build, args=["timed"]), []
        thread.start()
        while not forks or thread.is_alive() and len(forks) < 16:
            forks.append(os.fork())
            if forks[-1] == 0:
                signal.alarm(100)
                os._exit(int(s.build("timed").cycles is None))
            time.sleep(0.001)
        assert [os.waitpid(fork, 0)[1] for fork in forks] == [0] * len(forks)
        """
    with start(tmp_path, code) as script:
        assert script.wait() == 0


def test_files_that_a_pools_worker_held_are_removed_at_the_end(tmp_path):
    code = """
        import multiprocessing
        module = s.build("verilog", simulator="icarus")
        module(0)
        with multiprocessing.get_context("fork").Pool(1):
            del module
        """
    with start(tmp_path, code) as script:
        assert script.wait() == 0
    assert not list(tmp_path.glob("alluvion-*"))


def test_a_searchs_workers_leave_no_files(tmp_path):
    code = """
        def design(size):
            sys.kept = allo.customize(kernel).build("verilog", simulator="icarus")
            return sys.kept(size)
        assert allo.explore(design, {"size": [1]}, progress=False)[0]["error"] == 2
        """
    with start(tmp_path, code) as script:
        assert script.wait() == 0
    assert not list(tmp_path.glob("alluvion-*"))


def test_loading_cpp_keeps_no_descriptor(tmp_path):
    """A search loads it again for each point."""
    (tmp_path / "one.cpp").write_text("int one() { return 1; }")
    counts = []
    for _ in range(2):
        allo.IPModule("one", tmp_path / "one.cpp", link_hls=False)
        counts.append(psutil.Process().num_fds())
    assert counts[1] <= counts[0]


def test_a_fork_does_not_hold_the_caches_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("ALLUVION_CACHE", str(tmp_path))
    forks = []

    def read():
        entry = cache.entry(["a"], lambda directory: (directory / "by").write_text("the fork"))
        return (entry / "by").read_text()

    def fail(_):
        forks.append(Fork(read))
        raise allo.ToolError("the build fails")

    with pytest.raises(allo.ToolError):
        cache.entry(["a"], fail)
    assert forks[0].result() == read() == "the fork"


def test_a_fork_leaves_the_waveform_to_its_parent(tmp_path):
    waves = tmp_path / "waves.vcd"
    module = allo.customize(scale).build("verilog", simulator="icarus", waveform=waves)
    module(RAMP, 1)
    written = waves.read_bytes()
    assert Fork(lambda: module(RAMP, 3)[1]).result() == 3
    assert waves.read_bytes() == written and os.listdir(tmp_path) == ["waves.vcd"]
    module(RAMP, 2)
    assert waves.read_bytes().startswith(written) and waves.stat().st_size > len(written)
