"""The examples and random programs, under both families of types, warnings and sanitizers."""

import copy
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import alluvion as allo
from alluvion.backend.toolchain import types_directory
from alluvion.ir.types import BFloat, Fixed
from tests.differential import Options, check, combine, generate, is_faultless, seeds

# Pragmas and the labels of loops are for the vendor's tool.
WARNINGS = "-Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-unused-label"
# Both families' headers shift negative numbers, so that one report is filtered by its place.
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all -fsanitize-recover=shift-base"
EXAMPLES = Path(__file__).parents[2] / "examples"
SEEDS = seeds(5)
BATCH = 25

pytestmark = pytest.mark.parametrize("target", ["vhls", "catapult"])


@pytest.fixture(autouse=True)
def strict_compiler(monkeypatch, capfd):
    monkeypatch.setenv("CXXFLAGS", f"-O0 {WARNINGS} {SANITIZERS}")
    yield
    assert not re.findall(r"(?:kernel|testbench)\.cpp:.*runtime error.*", capfd.readouterr().err)


@pytest.mark.parametrize("start", range(0, len(SEEDS), BATCH))
def test_random_programs(start, target):
    # Hardware promises nothing after a fault.
    options = Options(faults=False)
    programs = [generate(seed, options) for seed in SEEDS[start : start + BATCH]]

    def build_cpp(schedule):
        return schedule.build(target, "csim")

    assert check(combine(list(filter(is_faultless, programs))), build_cpp)


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


def bitcast():
    return example("bitcast.py")["schedule"]


def bfloat_gemm():
    return allo.Schedule(allo.Module.parse((EXAMPLES / "bfloat_gemm.mlir").read_text()))


def format_sweep():
    names = example("format_sweep.py")
    first, second = (names["fir_of"](make(12)) for make in list(names["FAMILIES"].values())[::3])
    A, B = BFloat(4, 7), Fixed(12, 10, rounding="nearest_even")
    N, TAPS = names["SAMPLES"], names["TAPS"]

    def filters(a: A[N + TAPS], b: A[TAPS], c: B[N + TAPS], d: B[TAPS]) -> (A[N], B[N]):
        return first(a, b), second(c, d)

    return allo.customize(filters)


def systolic():
    text = (EXAMPLES / "systolic.py").read_text().replace("= 32, 1024", "= 6, 16")
    return allo.customize(text.partition("@df.region()\ndef subtract_mean")[0])


def two_devices():
    return example("two_devices.py")["s"]


@pytest.mark.parametrize("make", [bitcast, bfloat_gemm, format_sweep, systolic, two_devices])
def test_examples(make, target, monkeypatch):
    with monkeypatch.context() as plain:
        plain.setenv("CXXFLAGS", "-O0")
        schedule = make()
    reference, generator = schedule.build("interpreter"), np.random.default_rng(0)
    arguments = [
        (generator.integers(-7, 8, shape) / (1 if np.dtype(dtype).kind in "iu" else 4)).astype(
            dtype
        )
        for _, dtype, shape, *_ in reference.parameters
    ]
    own = copy.deepcopy(arguments)
    assert_equal(schedule.build(target, "csim")(*own), reference(*arguments))
    assert_equal(own, arguments)


def test_the_example_with_host_pipes_compiles(target, tmp_path):
    allo.customize(example("host_pipes/smooth.py")["smooth"]).build(target, project=tmp_path)
    headers = types_directory("ap" if target == "vhls" else "ac")
    command = ["c++", "-c", *WARNINGS.split(), f"-isystem{headers}", "kernel.cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
