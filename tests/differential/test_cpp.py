"""The HLS C++, compiled and run, agrees with the interpreter."""

import os

import pytest

from tests.differential import Options, check, combine, generate, is_faultless, seeds

# Hardware promises nothing after a fault.
OPTIONS = Options(faults=False)
SEEDS = seeds(10)


def build_cpp(schedule):
    return schedule.build(target="vhls", mode="csim")


@pytest.mark.parametrize("start", range(0, len(SEEDS), 10))
def test_compiled_cpp_agrees(start, monkeypatch):
    # Optimising `ap_int` takes most of the time.
    monkeypatch.setenv("CXXFLAGS", os.environ.get("CXXFLAGS", "-O0"))
    programs = [generate(seed, OPTIONS) for seed in SEEDS[start : start + 10]]
    assert check(combine(list(filter(is_faultless, programs))), build_cpp)
