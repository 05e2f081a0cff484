"""Each PolyBench kernel leaves the bits that gcc's code does, at small odd sizes."""

from functools import partial

import pytest

import alluvion as allo
from benchmarks.harness import bind_c, differing_bits
from benchmarks.polybench import BENCHMARKS


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_same_bits_as_gcc(name):
    benchmark = BENCHMARKS[name]
    arguments = benchmark.inputs("float32", "small")
    contenders = {
        "gcc": bind_c(benchmark.c_function("float32", "small"), arguments),
        "alluvion": partial(
            allo.customize(benchmark.kernel("float32", "small")).build(), *arguments
        ),
    }
    assert differing_bits(contenders, arguments) == []
