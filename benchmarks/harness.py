"""What the suites share: timing, comparing bits, reporting, and compiling C."""

import ctypes
import gc
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Argument = NDArray[Any] | np.generic

# Fused multiply-adds round once where we round twice, so they would change the bits.
C_COMPILER = ("gcc", "-O3", "-march=native", "-ffp-contract=off")


@dataclass(frozen=True)
class Target:
    """A measured figure and its goal, which is a floor unless `at_most` makes it a ceiling."""

    name: str
    measured: float
    goal: float
    unit: str = "x"
    at_most: bool = False
    required: bool = False
    """Whether a miss fails the run: set it for correctness, not for speed."""

    @property
    def met(self) -> bool:
        return self.measured <= self.goal if self.at_most else self.measured >= self.goal

    def cells(self) -> list[str]:
        return [
            self.name,
            f"{format_number(self.measured)}{self.unit}",
            f"{'<=' if self.at_most else '>='} {self.goal:g}{self.unit}",
            "met" if self.met else "MISSED",
        ]


def best_times(
    contenders: Mapping[str, Callable[[], object]],
    prepare: Callable[[], object] | None = None,
    rounds: int = 30,
    budget_seconds: float = 1.0,
) -> dict[str, float]:
    """Returns each contender's shortest time in seconds.

    Contenders take turns, so a burst of other load hits them alike. `prepare` runs untimed
    before every call. Rounds stop early once the budget is spent, but not before the third.
    """
    best = dict.fromkeys(contenders, math.inf)
    deadline = time.perf_counter() + budget_seconds
    was_collecting = gc.isenabled()
    gc.disable()  # Otherwise one contender pays for another's garbage.
    try:
        for finished in range(rounds):
            if finished >= 3 and time.perf_counter() > deadline:
                break
            for name, contender in contenders.items():
                if prepare is not None:
                    prepare()
                start = time.perf_counter()
                result = contender()
                best[name] = min(best[name], time.perf_counter() - start)
                del result  # Freed here so that it is not charged to the next contender.
    finally:
        if was_collecting:
            gc.enable()
    return best


def restorer(arguments: Sequence[Argument]) -> Callable[[], None]:
    """Returns a function that puts the arrays' present contents back.

    Refilling in place gives every contender fresh inputs at the same addresses, so alignment
    and page faults favour none of them.
    """
    saved = [(array, array.copy()) for array in arguments if isinstance(array, np.ndarray)]

    def restore() -> None:
        for array, contents in saved:
            np.copyto(array, contents)

    return restore


def differing_bits(
    contenders: Mapping[str, Callable[[], object]], arguments: Sequence[Argument]
) -> list[str]:
    """Names the contenders that leave other bits in `arguments` than the first one does."""
    restore = restorer(arguments)
    expected = None
    differing = []
    for name, contender in contenders.items():
        contender()
        bits = [argument.tobytes() for argument in arguments]
        restore()
        if expected is None:
            expected = bits
        elif bits != expected:
            differing.append(name)
    return differing


def geomean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


def format_number(value: float) -> str:
    """Gives three significant digits, or all of the whole part, and never an exponent."""
    if isinstance(value, int) or value == 0 or not math.isfinite(value):
        return f"{value:.0f}"
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    """Lays out a Markdown table that also lines up as plain text."""
    body = [[c if isinstance(c, str) else format_number(c) for c in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(line(cells) for cells in (header, rule, *body))


def format_targets(targets: Iterable[Target]) -> str:
    header = ["Target", "Measured", "Goal", "Result"]
    return format_table(header, (target.cells() for target in targets))


def compile_c(source: Path, macros: Mapping[str, object]) -> ctypes.CDLL:
    """Compiles one C file for this machine and loads it."""
    definitions = [f"-D{name}={value}" for name, value in macros.items()]
    with tempfile.TemporaryDirectory(prefix="alluvion-benchmark-") as directory:
        library = str(Path(directory) / f"{source.stem}.so")
        command = [*C_COMPILER, "-shared", "-fPIC", *definitions, str(source), "-o", library, "-lm"]
        subprocess.run(command, check=True)
        return ctypes.CDLL(library)


def bind_c(function: Callable[..., object], arguments: Sequence[Argument]) -> Callable[[], object]:
    """Converts the arguments ahead of the call, which keeps ctypes' slow part out of timings."""
    converted = [
        argument.ctypes.data_as(ctypes.c_void_p)
        if isinstance(argument, np.ndarray)
        else np.ctypeslib.as_ctypes_type(argument.dtype.name)(argument.item())
        for argument in arguments
    ]
    return partial(function, *converted)
