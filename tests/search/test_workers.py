"""Points run apart from the search, wherever the design was defined and whatever they do."""

import ctypes
import functools
import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import alluvion as allo
from alluvion.ir.types import BFloat, Fixed, Int, Struct, UInt, bool, float8_e4m3fn, int16

SCALE = 3
SEEN = []
DESIGN = """
import numpy as np
import alluvion as allo
from alluvion.ir.types import Int, int32, int64

SIZE = 4

def design(bits):
    T = Int(bits)

    def total(A: int32[SIZE]) -> int32:
        wide: int64 = 0  # Python compiles no use of this name
        for i in range(SIZE):
            wide += A[i]
        narrow: T = wide
        return narrow

    return {"sum": allo.customize(total).build()(np.full(SIZE, 50, np.int32))}
"""
SEARCH = 'print([point["sum"] for point in allo.explore(design, {"bits": [8, 16]}, workers=1)])'


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def troubled(fate):
    print("about to", fate)
    if fate == "crash":
        ctypes.string_at(0)
    elif fate == "exit":
        os._exit(7)
    elif fate == "hang":
        ctypes.PyDLL(None).sleep(1000)  # with the interpreter's lock held
    elif fate == "raise":
        raise ValueError("no good")
    return {"parent": os.getppid(), "process": os.getpid()}


def check_troubles(results):
    failures = {point["fate"]: point.failure for point in results}
    assert failures == {
        "crash": "its process ended: Segmentation fault",
        "live": None,
        "exit": "its process ended: exit status 7",
        "raise": "ValueError: no good",
        "survive": None,
    }
    assert all(point.output.startswith(f"about to {point['fate']}\n") for point in results)
    assert "in troubled" in results[0].output and "in troubled" in results[3].output


FATES = {"fate": ["crash", "live", "exit", "raise", "survive"]}


def test_a_point_that_crashes_loses_no_other():
    results = allo.explore(troubled, FATES, workers=1)
    check_troubles(results)
    with pytest.raises(ProcessLookupError):
        os.kill(results[-1]["process"], 0)


def test_a_point_that_hangs_is_ended_and_says_where():
    hung, fine = allo.explore(troubled, {"fate": ["hang", "live"]}, workers=1, timeout=2)
    assert hung.failure == "TimeoutError: it did not finish in 2 s"
    assert "in troubled" in hung.output
    assert fine.failure is None


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(f"{DESIGN}\nprint('once')\n{SEARCH}")
    done = python("script.py", cwd=tmp_path)
    assert done.stdout == "once\n[-56, 200]\n"
    assert "2/2" in done.stderr


def test_a_design_from_a_notebook_cell(tmp_path):
    shell = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
        for cell in {[DESIGN, SEARCH]!r}:
            shell.run_cell(cell).raise_error()
    """
    assert python("-c", textwrap.dedent(shell), cwd=tmp_path).stdout == "[-56, 200]\n"


@functools.cache
def scaled(number):
    return SCALE * number


def test_points_see_globals_as_they_are_now_and_not_each_other(monkeypatch):
    def design(number):
        SEEN.append(number)
        kernel = "def twice(x: int16) -> int16:\n    return 2 * x"
        twice = allo.customize(kernel).build(target="interpreter")
        return {"value": twice(scaled(number)), "seen": len(SEEN)}

    monkeypatch.setitem(globals(), "SCALE", 5)
    results = allo.explore(design, {"number": [1, 2]}, workers=1)
    assert [point.measures for point in results] == [
        {"value": 10, "seen": 1},
        {"value": 20, "seen": 1},
    ]


def test_types_can_be_parameters():
    fixed = Fixed(9, 4, rounding="nearest_even", overflow="saturate")
    types = [int16, UInt(3), bool, fixed, float8_e4m3fn, BFloat(5, 3, bias=9, saturate=True)]
    values = np.linspace(-600, 600, 77)

    def design(T, record):
        assert record.scalar == Struct({"a": Int(3), "b": fixed}).scalar
        return {"total": np.nansum(np.abs(T.round(values).astype(float)))}

    record = Struct({"a": Int(3), "b": fixed})
    results = allo.explore(design, {"T": types, "record": [record]}, workers=1)
    assert [point.measures for point in results] == [design(T, record) for T in types]


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to a worker.*lock"):
        allo.explore(lambda size: lock.locked(), {"size": [1]})


def test_a_process_pool_outlives_a_crash():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        results = allo.explore(troubled, {"fate": ["crash", "live"]}, executor=pool)
        assert results[0].failure and results[1]["parent"] == pool.submit(os.getpid).result()
    [late] = allo.explore(troubled, {"fate": ["live"]}, executor=pool)
    assert "after shutdown" in late.failure


def test_a_dask_cluster(tmp_path):
    # The workers never see this file.
    source = tmp_path / "private.py"
    source.write_text(DESIGN)
    names = {"__name__": "private"}
    exec(compile(DESIGN, source, "exec"), names)

    def meeting(seat):
        (tmp_path / f"seat{seat}").touch()
        while len(list(tmp_path.glob("seat*"))) < 2:
            time.sleep(0.05)
        return {"worker": os.getppid()}

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster.scheduler_address) as client,
    ):
        workers = set(client.run(os.getpid).values())
        met = allo.explore(meeting, {"seat": [0, 1]}, executor=client.get_executor(), timeout=60)
        assert {point["worker"] for point in met} == workers

        check_troubles(allo.explore(troubled, FATES, executor=client))
        assert set(client.run(os.getpid).values()) == workers

        def design(bits):
            source.unlink(missing_ok=True)
            return names["design"](bits)

        sums = allo.explore(design, {"bits": [8, 16]}, executor=client)
        assert [point["sum"] for point in sums] == [-56, 200]
