# mypy: disable-error-code="valid-type,index,name-defined"
"""How long it takes to get from a kernel and its schedule to HLS C++."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

import alluvion as allo
from alluvion.ir.types import float32
from benchmarks.harness import Target, best_times, differing_bits, format_table
from benchmarks.polybench import BENCHMARKS

NI, NJ, NK, NL, NM = BENCHMARKS["3mm"].datasets["medium"]


def make_product(rows: int, inner: int, columns: int) -> Callable[..., None]:
    def product(
        X: float32[rows, inner], Y: float32[inner, columns], Z: float32[rows, columns]
    ) -> None:
        for i in range(rows):
            for j in range(columns):
                Z[i, j] = 0.0
                for k in range(inner):
                    Z[i, j] += X[i, k] * Y[k, j]

    return product


def composed_3mm() -> Any:
    """PolyBench's 3mm in three functions, each interchanged, buffered, pipelined and banked."""
    stages = first, second, third = (
        make_product(NI, NK, NJ),
        make_product(NJ, NM, NL),
        make_product(NI, NJ, NL),
    )

    def kernel_3mm(
        E: float32[NI, NJ],
        A: float32[NI, NK],
        B: float32[NK, NJ],
        F: float32[NJ, NL],
        C: float32[NJ, NM],
        D: float32[NM, NL],
        G: float32[NI, NL],
    ) -> None:
        first(A, B, E)
        second(C, D, F)
        third(E, F, G)

    top = allo.customize(kernel_3mm)
    for stage in stages:
        s = allo.customize(stage)
        s.reorder("k", "j")
        s.partition(s.buffer_at(s.Z, "i"), allo.Partition.Cyclic, dim=1, factor=10)
        s.partition(s.Y, allo.Partition.Cyclic, dim=2, factor=10)
        s.pipeline("j")
        s.unroll("j", 10)
        top.compose(s)
    return top


def against_numba() -> list[Target]:
    benchmark = BENCHMARKS["3mm"]
    arguments = benchmark.inputs("float32", "medium")
    signature = tuple(map(numba.typeof, arguments))

    # Each round compiles a new function object, so that no cache keyed on it can answer.
    def compile_numba() -> Any:
        return numba.njit(signature)(benchmark.kernel("float32", "medium"))

    runs = {"Numba": compile_numba(), "alluvion": composed_3mm().build()}
    if differing_bits({name: partial(run, *arguments) for name, run in runs.items()}, arguments):
        raise AssertionError("the scheduled 3mm gave other bits than Numba")
    seconds = best_times(
        {"Numba": compile_numba, "alluvion": lambda: composed_3mm().build(target="vhls").hls_code}
    )
    rows: list[list[str | float]] = [[name, 1e3 * time] for name, time in seconds.items()]
    print(f"{format_table(['3mm, composed', 'ms'], rows)}\n", flush=True)
    name = "3mm, customize to HLS C++: time over Numba's compile"
    return [Target(name, seconds["alluvion"] / seconds["Numba"], 0.1, at_most=True)]


NEST = """
{indent}for i{n}, j{n} in allo.grid(16, 16):
{indent}    B[i{n}, j{n}] += A[i{n}, j{n}] * {n}"""


def schedule_nests(count: int, separate: bool) -> Any:
    """`count` nests in one function, or each in its own. Every nest gets its own primitives."""
    parameters = "A: float32[16, 16], B: float32[16, 16]"
    source = f"def design({parameters}):"
    for n in range(count):
        if separate:
            source += f"\n    def stage{n}({parameters}):{NEST.format(n=n, indent=' ' * 8)}"
            source += f"\n    stage{n}(A, B)"
        else:
            source += NEST.format(n=n, indent=" " * 4)
    s = allo.customize(source, global_vars={"allo": allo, "float32": float32})
    for n in range(count):
        prefix = f"stage{n}:" if separate else ""
        s.split(f"{prefix}j{n}", 4)
        s.reorder(f"{prefix}j{n}.outer", f"{prefix}i{n}")
        s.buffer_at(f"{prefix}B", f"{prefix}i{n}")
        s.pipeline(f"{prefix}j{n}.inner")
    s.partition("A", allo.Partition.Cyclic, dim=2, factor=4)
    return s


def scaling(title: str, separate: bool) -> list[Target]:
    A, B = np.ones((16, 16), np.float32), np.zeros((16, 16), np.float32)
    schedule_nests(10, separate).build()(A, B)
    if not (sum(range(10)) == B).all():
        raise AssertionError("the scheduled nests gave a wrong sum")

    def to_text(count: int) -> object:
        return schedule_nests(count, separate).build(target="vhls").hls_code

    seconds = best_times({f"{count:,} nests": partial(to_text, count) for count in (100, 1000)})
    rows: list[list[str | float]] = [[name, 1e3 * time] for name, time in seconds.items()]
    print(f"{format_table([title, 'ms'], rows)}\n", flush=True)
    ratio = seconds["1,000 nests"] / seconds["100 nests"]
    return [Target(f"{title}: time for 1,000 nests over 100", ratio, 15, at_most=True)]


def run() -> list[Target]:
    return [
        *against_numba(),
        *scaling("One function", separate=False),
        *scaling("A function for each", separate=True),
    ]
