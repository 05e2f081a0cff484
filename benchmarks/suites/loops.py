"""The loop optimiser beside gcc, on one thread and on two.

Environment variables choose what runs. Each takes one value, or several separated by commas:

    LOOPS_KERNELS   gemm, convolution and so on (default: all)
    LOOPS_DATASET   mini, small, medium or large (default: small,medium; large is far slower)
    LOOPS_TYPE      float32 or float64 (default: both)
    LOOPS_THREADS   1 or 2 (default: both)
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import alluvion as allo
from benchmarks import accelerators, polybench
from benchmarks.harness import (
    Target,
    best_times,
    bind_c,
    differing_bits,
    format_table,
    geomean,
    restorer,
)
from benchmarks.polybench import DATASETS, FLOAT_TYPES
from benchmarks.suites.polybench import option

BENCHMARKS = polybench.BENCHMARKS | accelerators.BENCHMARKS
# The kernels that were also optimised by hand, to see what the machine allows.
TEN = ("gemm", "2mm", "syrk", "trmm", "correlation", "atax", "bicg", "mvt", "jacobi-2d", "fdtd-2d")


@dataclass(frozen=True)
class Row:
    name: str
    dataset: str
    element: str
    seconds: dict[str, float]
    """By the number of threads, and for "gcc"."""
    same_bits: bool

    def speedup(self, threads: str) -> float:
        return self.seconds["gcc"] / self.seconds[threads]

    def __str__(self) -> str:
        return f"{self.name} {self.dataset} {self.element}"


def measure(name: str, dataset: str, element: str, counts: Sequence[str]) -> Row:
    benchmark = BENCHMARKS[name]
    arguments = benchmark.inputs(element, dataset)
    contenders = {"gcc": bind_c(benchmark.c_function(element, dataset), arguments)}
    for threads in counts:
        with patch.dict(os.environ, ALLUVION_NUM_THREADS=threads):
            built = allo.customize(benchmark.kernel(element, dataset)).build()
        contenders[threads] = partial(built, *arguments)
    same_bits = not differing_bits(contenders, arguments)
    # Each has its calls in a row, as in a user's loop, so that threads and caches are warm.
    restore = restorer(arguments)
    seconds = {
        who: best_times({who: call}, restore, rounds=100, budget_seconds=0.1)[who]
        for who, call in contenders.items()
    }
    return Row(name, dataset, benchmark.element(element), seconds, same_bits)


def format_rows(rows: Sequence[Row], counts: Sequence[str]) -> str:
    header = ["Kernel", "gcc, ms", *(f"Over gcc, {count} thread(s)" for count in counts), "Bits"]
    cells: list[list[str | float]] = [
        [
            str(row),
            1e3 * row.seconds["gcc"],
            *map(row.speedup, counts),
            "same" if row.same_bits else "WRONG",
        ]
        for row in rows
    ]
    return format_table(header, cells)


def speed_targets(rows: Sequence[Row], threads: str) -> list[Target]:
    sized = [row for row in rows if row.dataset in ("medium", "large")]
    sizes = " and ".join(dict.fromkeys(row.dataset for row in sized))
    groups: list[tuple[str, Callable[[Row], bool], tuple[float, float]]] = [
        (
            "ten kernels, medium float32",
            lambda row: row.name in TEN and (row.dataset, row.element) == ("medium", "float32"),
            (4, 6),
        ),
        (f"PolyBench, {sizes}", lambda row: row.name in polybench.BENCHMARKS, (2.5, 4)),
        (f"other kernels, {sizes}", lambda row: row.name in accelerators.BENCHMARKS, (2, 3)),
    ]
    label = f"Loops over gcc, {threads} thread(s)"
    targets = []
    for name, belongs, goals in groups:
        if speedups := [row.speedup(threads) for row in sized if belongs(row)]:
            targets.append(Target(f"{label}: {name}", geomean(speedups), goals[int(threads) - 1]))
    worst = min(rows, key=lambda row: row.speedup(threads))
    return [*targets, Target(f"{label}: worst ({worst})", worst.speedup(threads), 0.95)]


def run() -> list[Target]:
    counts = option("LOOPS_THREADS", ("1", "2"), "1,2")
    names = option("LOOPS_KERNELS", BENCHMARKS, ",".join(BENCHMARKS))
    elements = option("LOOPS_TYPE", FLOAT_TYPES, ",".join(FLOAT_TYPES))
    rows = [
        measure(name, dataset, element, counts)
        for dataset in option("LOOPS_DATASET", DATASETS, "small,medium")
        for element in elements
        for name in names
        if element == elements[0] or not BENCHMARKS[name].integer
    ]
    print(format_rows(rows, counts), flush=True)
    correct = sum(row.same_bits for row in rows)
    return [
        Target("Loops: runs with gcc's bits", correct, len(rows), "", required=True),
        *(target for threads in counts for target in speed_targets(rows, threads)),
    ]
