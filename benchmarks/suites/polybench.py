"""PolyBench run times beside gcc and Numba, and compile times beside Numba.

Environment variables choose what runs. Each takes one value, or several separated by commas:

    POLYBENCH_KERNELS   gemm, jacobi-2d and so on (default: all 30)
    POLYBENCH_DATASET   mini, small, medium (default) or large
    POLYBENCH_TYPE      float32 (default) or float64
"""

import os
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np

import alluvion as allo
from alluvion.ir.types import float32
from benchmarks.harness import (
    Argument,
    Target,
    best_times,
    bind_c,
    differing_bits,
    format_table,
    geomean,
    restorer,
)
from benchmarks.polybench import BENCHMARKS, DATASETS, FLOAT_TYPES, Kernel

GEMM_SIZE = 256


@dataclass(frozen=True)
class Measurement:
    run_seconds: dict[str, float]
    compile_seconds: dict[str, float]
    differing: list[str]

    def run_speedup(self, peer: str) -> float:
        return self.run_seconds[peer] / self.run_seconds["alluvion"]

    def compile_speedup(self) -> float:
        return self.compile_seconds["Numba"] / self.compile_seconds["alluvion"]


def measure(
    make_kernel: Callable[[], Kernel],
    arguments: Sequence[Argument],
    c_function: Callable[..., object] | None = None,
) -> Measurement:
    signature = tuple(map(numba.typeof, arguments))
    built: dict[str, Kernel] = {}

    # Each round compiles a new function object, so that no cache keyed on it can answer.
    def build_numba() -> None:
        # NumPy's error model spares Numba a test for zero in each float division, as in C.
        built["Numba"] = numba.njit(signature, error_model="numpy")(make_kernel())

    def build_alluvion() -> None:
        built["alluvion"] = allo.customize(make_kernel()).build()

    compile_seconds = best_times({"Numba": build_numba, "alluvion": build_alluvion}, rounds=2)

    contenders = {} if c_function is None else {"gcc": bind_c(c_function, arguments)}
    contenders |= {name: partial(function, *arguments) for name, function in built.items()}
    differing = differing_bits(contenders, arguments)
    return Measurement(best_times(contenders, restorer(arguments)), compile_seconds, differing)


def make_textbook_gemm(size: int) -> Kernel:
    """The i-j-k order, whose inner loop is a reduction that cannot be vectorised as written."""
    matrix: Any = float32[size, size]

    def textbook_gemm(A: matrix, B: matrix, C: matrix) -> None:
        for i in range(size):
            for j in range(size):
                for k in range(size):
                    C[i, j] += A[i, k] * B[k, j]

    return textbook_gemm


def measure_textbook_gemm(size: int) -> Measurement:
    generator = np.random.default_rng(0)
    arguments = [generator.random((size, size), dtype=np.float32) for _ in range(3)]
    return measure(partial(make_textbook_gemm, size), arguments)


def option(variable: str, choices: Collection[str], default: str) -> list[str]:
    values = [value.strip() for value in (os.environ.get(variable) or default).split(",")]
    for value in values:
        if value not in choices:
            raise ValueError(f"{variable} has {value!r}; choose from {', '.join(choices)}")
    return values


def format_measurements(measurements: dict[str, Measurement]) -> str:
    header = ["Kernel", "Run, ms", "gcc", "Numba", "Over gcc", "Over Numba"]
    header += ["Compile, ms", "Numba", "Over Numba", "Bits"]
    rows: list[list[str | float]] = [
        [
            name,
            *(1e3 * measurement.run_seconds[who] for who in ("alluvion", "gcc", "Numba")),
            *(measurement.run_speedup(peer) for peer in ("gcc", "Numba")),
            *(1e3 * measurement.compile_seconds[who] for who in ("alluvion", "Numba")),
            measurement.compile_speedup(),
            f"WRONG: {', '.join(measurement.differing)}" if measurement.differing else "same",
        ]
        for name, measurement in measurements.items()
    ]
    return format_table(header, rows)


def run_kernels(names: Sequence[str], element: str, dataset: str) -> list[Target]:
    label = f"PolyBench {dataset} {element}"
    measurements: dict[str, Measurement] = {}
    for name in names:
        benchmark = BENCHMARKS[name]
        try:
            measurements[name] = measure(
                partial(benchmark.kernel, element, dataset),
                benchmark.inputs(element, dataset),
                benchmark.c_function(element, dataset),
            )
        except Exception:  # noqa: BLE001 - the rest still run, and the bits target fails
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
    print(f"{label}\n\n{format_measurements(measurements)}\n", flush=True)

    correct = sum(not measurement.differing for measurement in measurements.values())
    targets = [
        Target(f"{label}: kernels with gcc's bits", correct, len(set(names)), "", required=True)
    ]
    if measurements:
        speedups = {name: each.run_speedup("gcc") for name, each in measurements.items()}
        worst = min(speedups, key=speedups.__getitem__)
        compile_speedup = geomean(each.compile_speedup() for each in measurements.values())
        targets += [
            Target(f"{label}: speed over gcc, geomean", geomean(speedups.values()), 1),
            Target(f"{label}: speed over gcc, worst ({worst})", speedups[worst], 0.8),
            Target(f"{label}: compile speed over Numba, geomean", compile_speedup, 3),
        ]
    return targets


def run() -> list[Target]:
    names = option("POLYBENCH_KERNELS", BENCHMARKS, ",".join(BENCHMARKS))
    datasets = option("POLYBENCH_DATASET", DATASETS, "medium")
    elements = option("POLYBENCH_TYPE", FLOAT_TYPES, "float32")

    measure_textbook_gemm(4)  # Both compilers load most of themselves on first use.
    targets = []
    for dataset in datasets:
        for element in elements:
            targets += run_kernels(names, element, dataset)

    gemm = measure_textbook_gemm(GEMM_SIZE)
    times = [1e3 * gemm.run_seconds[who] for who in ("alluvion", "Numba")]
    print(format_table(["Kernel", "Run, ms", "Numba"], [[f"i-j-k GEMM, {GEMM_SIZE}^3", *times]]))
    return [
        *targets,
        Target("i-j-k GEMM: has Numba's bits", int(not gemm.differing), 1, "", required=True),
        Target("i-j-k GEMM: speed over Numba", gemm.run_speedup("Numba"), 4),
    ]
