"""The shrinker that the tests of random programs share."""

import os
import signal
from types import SimpleNamespace

import pytest

import alluvion as allo
from tests import shrinking
from tests.differential import Program, check, kinds
from tests.differential.guarded import check_each
from tests.loops.random_nests import program
from tests.schedules import random_schedules
from tests.shrinking import shrink

SOURCE = """
first = 3
values = []
for n in range(4):
    if n > 1:
        values.append(n * 2 + first)
    else:
        second = n - 1
        values.append(7 // (second + 5) + 13)
last = sum(values)
"""


@pytest.fixture(autouse=True)
def failures(tmp_path, monkeypatch):
    monkeypatch.setattr(shrinking, "FAILURES", tmp_path)
    return tmp_path


def lacks_thirteen(source):
    names = {}
    exec(source, names)
    assert 13 not in names["values"]


def test_only_what_the_failure_needs_is_left():
    assert shrink(SOURCE.replace("7 //", "0 //"), lacks_thirteen) == (
        "values = []\nvalues.append(13)\n"
    )


def test_another_failure_does_not_count():
    def divides(source):
        exec(source, {})

    # Without its first line this fails too, with a `NameError`.
    assert shrink("zero = 0\nother = 2\nother // zero\n", divides) == (
        "zero = 0\nother = 2\nother // zero\n"
    )


def test_a_source_that_passes_is_left_alone():
    assert shrink(SOURCE, lacks_thirteen) == SOURCE


def test_a_candidate_that_never_ends_is_passed_over():
    source = "n = 0\nwhile n < 1:\n    n = 1\nvalues = [13]\n"

    def needs_the_loop(source):
        if "while n < 1" in source:
            lacks_thirteen(source)

    assert "    n = 1\n" in shrink(source, needs_the_loop)


def test_a_crash_is_shrunk_and_kept(failures):
    def crash(nest):
        if "allo.grid" in nest.source or "range" in nest.source:
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(AssertionError, match="seed 5: the process died") as caught:
        check_each("nest", program, [5], crash)
    shrunk = (failures / "nest-5.py").read_text()
    assert shrunk.count("\n") == 3 and "range" in shrunk
    assert (failures / "nest-5.original.py").read_text() == program(5).source
    assert str(failures / "nest-5.py") in caught.value.__notes__[-1]


def test_a_wrong_back_end_is_shown_a_small_program(failures):
    def without_multiplication(schedule):
        text = str(schedule.module).replace("arith.muli", "arith.addi")
        return allo.Schedule(allo.Module.parse(text)).build(target="interpreter")

    source = """
def kernel(A: int32[4]) -> int32:
    unrelated: int32 = A[0] + 1
    for i in range(4):
        A[i] = A[i] - unrelated
    return (A[1] + 5) * A[2] - 3
"""
    with pytest.raises(AssertionError, match="the interpreter gives"):
        check(written(source), without_multiplication, lines=False)
    shrunk = (failures / "program-0.py").read_text()
    assert " * " in shrunk and "for" not in shrunk and "unrelated" not in shrunk


def written(source):
    """A program of the differential tests that takes an `int32[4]`."""
    parameter = SimpleNamespace(name="A", kind=kinds.INT32, shape=(4,))
    return Program(0, source, SimpleNamespace(parameters=[parameter]))


def test_the_steps_of_a_schedule_are_shrunk_too():
    case = """
def kernel(A: int32[10, 10], B: int32[10, 10], V: int32[10]):
    for i, j in allo.grid(10, 10, name="band"):
        A[i, j] = B[j, i] + V[i]
s.pipeline(s.get_loops()["band"]["j"])
s.split(s.get_loops()["band"]["i"], 2)
s.partition("A")
"""

    def is_not_split(case):
        assert "i.outer" not in str(random_schedules.scheduled(case))

    steps = [line for line in shrink(case, is_not_split).splitlines() if line.startswith("s.")]
    assert steps == ["s.split(s.get_loops()['band']['i'], 2)"]
