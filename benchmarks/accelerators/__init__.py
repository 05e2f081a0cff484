"""Kernels of the kind that people build accelerators for, at odd sizes, each with a twin in C.

The loop optimiser was designed around PolyBench. These show how it does on other nests.
"""

from benchmarks.accelerators import algorithms, layers
from benchmarks.polybench import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    value.name: value
    for category in (layers, algorithms)
    for value in vars(category).values()
    if isinstance(value, Benchmark)
}
