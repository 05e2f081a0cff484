# mypy: disable-error-code="valid-type,index"
"""Custom floats and fixed point against APyTypes, ml_dtypes and `ap_fixed`, on one thread."""

import ctypes
import importlib.util
import operator
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import apytypes
import numpy as np
from numpy.typing import NDArray

import alluvion as allo
from alluvion.ir.types import (
    BFloat,
    Fixed,
    bfloat16,
    float8_e4m3,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    tfloat32,
)
from benchmarks.harness import Target, best_times, bind_c, format_table

SIZE = 256
LENGTH = 1 << 20

# Each format with its goal over APyTypes: float32 serves the first group, float64 the second, and
# the third is too wide for either.
GEMM_GOALS = {
    **dict.fromkeys([bfloat16, float16, float8_e4m3, float8_e5m2, BFloat(6, 9)], 35),
    **dict.fromkeys([tfloat32, BFloat(8, 15), BFloat(10, 24)], 15),
    **dict.fromkeys([BFloat(8, 40), BFloat(11, 40), BFloat(12, 51), BFloat(15, 60)], 2),
}

AP_FIXED_GEMM = f"""
#include <ap_fixed.h>
typedef ap_fixed<16, 8> Matrix[{SIZE}][{SIZE}];
extern "C" void gemm(const Matrix A, const Matrix B, Matrix C) {{
  for (int i = 0; i < {SIZE}; i++)
    for (int j = 0; j < {SIZE}; j++) {{
      C[i][j] = 0;
      for (int k = 0; k < {SIZE}; k++) C[i][j] += A[i][k] * B[k][j];
    }}
}}
"""


def build_gemm(T: Any) -> Any:
    def gemm(A: T[SIZE, SIZE], B: T[SIZE, SIZE]) -> T[SIZE, SIZE]:
        C: T[SIZE, SIZE] = 0
        for i, j, k in allo.grid(SIZE, SIZE, SIZE):
            C[i, j] += A[i, k] * B[k, j]
        return C

    return allo.customize(gemm).build()


def build_elementwise(T: Any, adds: bool) -> Any:
    def add(A: T[LENGTH], B: T[LENGTH], C: T[LENGTH]) -> None:
        for i in range(LENGTH):
            C[i] = A[i] + B[i]

    def multiply(A: T[LENGTH], B: T[LENGTH], C: T[LENGTH]) -> None:
        for i in range(LENGTH):
            C[i] = A[i] * B[i]

    return allo.customize(add if adds else multiply).build()


def operands(T: Any, *shape: int) -> list[NDArray[Any]]:
    return [T.round(np.random.default_rng(seed).normal(size=shape)) for seed in range(2)]


def require_same(case: str, ours: Any, theirs: Any) -> None:
    if not ((ours == theirs) & (np.signbit(ours) == np.signbit(theirs))).all():
        raise AssertionError(f"{case} gave other bits than its peer")


class Comparisons:
    """Collects a table of times and a target for each row."""

    def __init__(self) -> None:
        self.rows: list[list[str | float]] = []
        self.targets: list[Target] = []

    def add(
        self,
        case: str,
        ours: Callable[[], object],
        peers: Mapping[str, tuple[Callable[[], object], float]],
    ) -> None:
        seconds = best_times(
            {"ours": ours, **{name: peer for name, (peer, _) in peers.items()}}, budget_seconds=0.5
        )
        best = seconds["ours"]
        for name, (_, goal) in peers.items():
            self.rows.append([case, best * 1e3, name, seconds[name] * 1e3])
            self.targets.append(Target(f"{case}: speed over {name}", seconds[name] / best, goal))


def rank_one_updates(A: NDArray[Any], B: NDArray[Any]) -> NDArray[Any]:
    """The product rounded after each operation, which ml_dtypes' own `@` is not."""
    C = np.zeros_like(A)
    for k in range(SIZE):
        C += A[:, k, None] * B[k]
    return C


def as_apytypes(T: Any, values: NDArray[Any]) -> Any:
    return apytypes.APyFloatArray.from_bits(
        T.to_bits(values).tolist(), T.exponent_bits, T.mantissa_bits
    )


def float_gemms(comparisons: Comparisons) -> None:
    for T, goal in GEMM_GOALS.items():
        A, B = operands(T, SIZE, SIZE)
        ours = partial(build_gemm(T), A, B)
        peer = partial(operator.matmul, as_apytypes(T, A), as_apytypes(T, B))
        require_same(f"{T} GEMM", ours(), T.from_bits(peer().to_bits()))
        peers: dict[str, tuple[Callable[[], object], float]] = {"APyTypes": (peer, goal)}
        if T == bfloat16:
            require_same(f"{T} GEMM", ours(), rank_one_updates(A, B))
            peers["ml_dtypes"] = (partial(rank_one_updates, A, B), 15)
        comparisons.add(f"{T} GEMM", ours, peers)


def elementwise(comparisons: Comparisons) -> None:
    for T in (bfloat16, float8_e4m3fn, float8_e5m2):
        A, B = operands(T, LENGTH)
        C, expected = np.empty_like(A), np.empty_like(A)
        for function in (np.add, np.multiply):
            ours = partial(build_elementwise(T, function is np.add), A, B, C)
            peer = partial(function, A, B, expected)
            ours()
            require_same(f"{T} {function.__name__}", C, peer())
            comparisons.add(f"{T} {function.__name__}", ours, {"ml_dtypes": (peer, 6)})


def conversions(comparisons: Comparisons) -> None:
    values = np.random.default_rng(0).normal(size=LENGTH).astype(np.float32)
    for T in (bfloat16, float8_e4m3fn, float8_e5m2):
        narrow = values.astype(T.dtype)
        cases = {
            f"float32 to {T}": (partial(T.round, values), partial(values.astype, T.dtype)),
            f"{T} to float32": (
                partial(float32.round, narrow),
                partial(narrow.astype, np.float32),
            ),
        }
        for case, (ours, peer) in cases.items():
            require_same(case, ours(), peer())
            comparisons.add(case, ours, {"ml_dtypes": (peer, 2)})


def compile_ap_fixed_gemm() -> Callable[..., object]:
    package = importlib.util.find_spec("hls4ml")
    assert package is not None and package.origin is not None, "hls4ml supplies ap_fixed.h"
    headers = Path(package.origin).parent / "templates/vivado/ap_types"
    with tempfile.TemporaryDirectory(prefix="alluvion-benchmark-") as directory:
        library = f"{directory}/gemm.so"
        command = [
            "g++",
            "-O3",
            "-march=native",
            "-shared",
            "-fPIC",
            f"-I{headers}",
            "-xc++",
            "-",
            "-o",
            library,
        ]
        subprocess.run(command, input=AP_FIXED_GEMM, text=True, check=True)
        return ctypes.CDLL(library).gemm


def fixed_gemm(comparisons: Comparisons) -> None:
    T = Fixed(16, 8)
    A, B = operands(T, SIZE, SIZE)
    raw = [T.to_bits(A), T.to_bits(B), np.zeros((SIZE, SIZE), np.uint16)]
    ours, peer = partial(build_gemm(T), A, B), bind_c(compile_ap_fixed_gemm(), raw)
    peer()
    require_same(f"{T} GEMM", ours(), T.from_bits(raw[2]))
    comparisons.add(f"{T} GEMM", ours, {"ap_fixed": (peer, 100)})


def run() -> list[Target]:
    apytypes.reset_thread_pool(1)
    comparisons = Comparisons()
    with patch.dict(os.environ, ALLUVION_NUM_THREADS="1"):
        for measure in (float_gemms, fixed_gemm, elementwise, conversions):
            measure(comparisons)
    print(format_table(["Case", "alluvion, ms", "Peer", "Peer, ms"], comparisons.rows), flush=True)
    return comparisons.targets
