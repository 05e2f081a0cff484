"""The 30 PolyBench kernels, written from their definitions in PolyBench/C 4.2's loop orders.

    benchmark = BENCHMARKS["gemm"]
    arguments = benchmark.inputs("float32", "mini")
    allo.customize(benchmark.kernel("float32", "mini")).build()(*arguments)

A kernel returns nothing: results and temporary arrays are written arguments. Each is also plain
Python that Numba compiles, and has a twin in the C file beside it. All give the same bits.
"""

from benchmarks.polybench import blas, data_mining, medley, products, solvers, stencils
from benchmarks.polybench.definition import DATASETS, FLOAT_TYPES, Benchmark, Kernel

BENCHMARKS: dict[str, Benchmark] = {
    value.name: value
    for category in (data_mining, blas, products, solvers, medley, stencils)
    for value in vars(category).values()
    if isinstance(value, Benchmark)
}

__all__ = ["BENCHMARKS", "DATASETS", "FLOAT_TYPES", "Benchmark", "Kernel"]
