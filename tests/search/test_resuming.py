"""A checkpoint saves finished points, and never passes for those of another design."""

import json
import os
import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch

import alluvion as allo
from alluvion.search.reach import Reach
from tests.robustness.forks import has_ended, wait_until

SCRIPT = """
import os, pathlib, time
import alluvion as allo

def design(number):
    if number == 2 and os.environ.get("LINGER"):
        pathlib.Path("lingering").touch()
        time.sleep(1000)
    return {"square": number * number}

results = allo.explore(design, {"number": range(4)}, checkpoint="search.jsonl", workers=1)
print([(point["square"], point.resumed) for point in results])
"""


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_interrupted_search_goes_on(interruption, tmp_path):
    (tmp_path / "search.py").write_text(SCRIPT)
    command = [sys.executable, "search.py"]
    with subprocess.Popen(command, cwd=tmp_path, env={**os.environ, "LINGER": "1"}) as search:
        while not (tmp_path / "lingering").exists():
            assert search.poll() is None
            time.sleep(0.05)
        children = psutil.Process(search.pid).children()
        search.send_signal(interruption)
        assert search.wait(30) == -interruption
    wait_until(lambda: all(map(has_ended, children)), "the worker outlives its search")

    with (tmp_path / "search.jsonl").open("a") as file:
        file.write('{"key": "half a li')
    for later in (False, True):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == f"{[(0, True), (1, True), (4, later), (9, later)]}\n"


def test_only_successes_of_the_same_design_are_reused(tmp_path):
    def search(factor, numbers):
        design = lambda number: {"value": factor // number}  # noqa: E731
        results = allo.explore(design, {"number": numbers}, checkpoint=tmp_path / "f", workers=1)
        return [(point.measures.get("value"), point.resumed) for point in results]

    assert search(6, [0, 1]) == [(None, False), (6, False)]
    assert search(6, [0, 1, 2, 1.0]) == [(None, False), (6, True), (3, False), (6, False)]
    assert search(8, [1]) == [(8, False)]
    assert search(6, [2]) == [(3, True)]


def reads_the_environment(name):
    return {"gain": float(os.path.expandvars(os.getenv(name, "0")))}


def test_a_point_runs_again_when_a_variable_that_it_read_changes(tmp_path, monkeypatch):
    def search(**options):
        options |= {"checkpoint": tmp_path / "f", "progress": False}
        [point] = allo.explore(reads_the_environment, {"name": ["GAIN"]}, **options)
        return point["gain"], point.resumed

    monkeypatch.delenv("GAIN", raising=False)
    assert search() == (0, False)
    monkeypatch.setenv("GAIN", "$SECRET")
    monkeypatch.setenv("SECRET", "8642097531")
    assert search() == (8642097531, False)
    monkeypatch.setenv("SECRET", "2")
    assert search() == (2, False)
    monkeypatch.setenv("UNREAD", "1")
    with ThreadPoolExecutor(1) as executor:
        assert search(executor=executor) == (2, True)
    monkeypatch.delenv("GAIN")
    assert search() == (0, True)
    assert "$SECRET" not in (tmp_path / "f").read_text()


def test_what_alluvion_reads_of_the_environment_is_not_the_designs(tmp_path):
    def design(size):
        module = allo.customize(f"def top() -> int:\n return {size}").build(
            "verilog", simulator="icarus"
        )
        return {"size": module()}

    [point] = allo.explore(design, {"size": [3]}, checkpoint=tmp_path / "f", progress=False)
    recorded = json.loads((tmp_path / "f").read_text().splitlines()[1])
    assert point["size"] == 3 and recorded["outcome"]["environment"] == {}


@pytest.mark.parametrize("design", [reads_the_environment, lambda name: {"gain": len(name)}])
def test_points_with_no_record_of_the_environment_run_again_if_they_could_read_it(design, tmp_path):
    """The first release kept no such record."""

    def resumes():
        [point] = allo.explore(design, {"name": ["GAIN"]}, checkpoint=path, progress=False)
        return point.resumed

    path = tmp_path / "f"
    assert not resumes()
    heading, entry = map(json.loads, path.read_text().splitlines())
    del entry["outcome"]["environment"]
    path.write_text(f"{json.dumps(heading)}\r\n{json.dumps(entry)}\r\n")
    assert resumes() == (design is not reads_the_environment)
    assert resumes()


def test_another_file_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        allo.explore(lambda size: 0, {"size": [1]}, checkpoint=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_file_that_was_edited_and_not_imported_again_is_refused(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def design(size):\n    return size\n")
    design = runpy.run_path(str(path))["design"]
    path.write_text("def design(size):\n    return 2 * size\n")
    with pytest.raises(OSError, match="import it again"):
        allo.explore(design, {"size": [1]})


HELPERS = """
import threading
import alluvion as allo
from alluvion.ir.types import int8
GAIN = 11
def gain():
    return GAIN
def kernel(x: int8) -> int8:
    return x + 21
SCHEDULE = allo.customize(kernel)
def scheduled():
    return SCHEDULE
"""
DESIGN = """
import functools
import numpy as np
from alluvion.ir.types import Fixed, Int
from search_helpers import gain, scheduled

WEIGHTS = np.arange(5000) % 12
NAMES = {"a", "b", "c"}
Local = Int(13)
Textual = Fixed(14, 2)
TEXT = "def kernel(x: Textual): pass"
unrelated = 1

class Model:
    def __init__(self):
        self.offset = 15
    @property
    def scale(self):
        return 16

@functools.cache
def cached(depth=17):
    return depth and cached(depth - 1)

def make(hidden, model=Model()):
    def design(size):
        # A remark
        import search_late
        def kernel():
            value: Local = 0
            other: Int(18) = 0
        return gain(), scheduled(), WEIGHTS, NAMES, TEXT, model, cached(), hidden
    return design

design = functools.partial(make(19), size=20)
"""
FILES = {"design.py": DESIGN, "search_helpers.py": HELPERS, "search_late.py": "LATE = 22"}


@pytest.fixture
def digest(tmp_path_factory, monkeypatch):
    def of(old="", new=""):
        folder = tmp_path_factory.mktemp("design")
        for name, text in FILES.items():
            (folder / name).write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        try:
            return Reach().digest(runpy.run_path(str(folder / "design.py"))["design"])
        finally:
            del sys.modules["search_helpers"], sys.modules["search_late"]

    return of


@pytest.mark.parametrize("number", range(11, 23))
def test_a_change_to_anything_that_a_design_uses_is_seen(number, digest):
    assert digest(str(number), str(number + 1)) != digest()


@pytest.mark.parametrize(
    "change", [("# A remark", "# Another\n"), ("unrelated = 1", "unrelated = 2\n\nmore = 3")]
)
def test_other_changes_keep_the_results(change, digest):
    assert digest(*change) == digest()


def test_a_pytorch_model_counts_by_its_weights_and_not_by_pytorchs_code():
    def reach(seed):
        torch.manual_seed(seed)
        model, found = torch.nn.Linear(4, 3), Reach()
        return found.digest(lambda: model(torch.ones(4))), list(found.modules)

    assert reach(0) == reach(0) != reach(1)
    assert not any(name.startswith("torch") for name in reach(0)[1])
