# mypy: disable-error-code="valid-type,index"
"""The math functions: their area by Yosys for an ECP5, and their time on one thread."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import alluvion as allo
from alluvion.backend.llvm import processors
from alluvion.backend.synthesis import synthesize
from alluvion.ir.types import Fixed, float32, int8
from benchmarks.harness import Target, best_times, format_table

# Long enough to hide a call, and short enough to stay in the second-level cache.
LENGTH = 1 << 16
TRIPS = 64
AVX2 = "x86-64-v3"

# Each function with its goal in lookup tables, if it has one.
FLOAT_GOALS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p"], 1500),
    **dict.fromkeys(["tanh", "sigmoid", "gelu", "sin", "cos"], 4000),
    **dict.fromkeys(["tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "erf", "pow"]),
}
FIXED_GOALS = {**dict.fromkeys(["sin", "cos", "exp", "log", "sqrt", "tanh"], 700), "atan2": 2000}
FIXED_FORMATS = [Fixed(16, 8), Fixed(16, 14), Fixed(18, 14)]
SOFTMAX_FORMATS = [Fixed(16, 10), Fixed(16, 14)]
SOFTMAX_GOAL = 4000
BINARY = ("atan2", "pow")


def elementwise(name: str, T: Any, length: int) -> allo.Schedule:
    function = getattr(math, name, None) or getattr(allo, name)

    def unary(X: T[length], out: T[length]) -> None:
        for i in range(length):
            out[i] = function(X[i])

    def binary(X: T[length], Y: T[length], out: T[length]) -> None:
        for i in range(length):
            out[i] = function(X[i], Y[i])

    return allo.customize(binary if name in BINARY else unary)


def softmax(T: Any) -> allo.Schedule:
    def classify(X: T[TRIPS, 5], out: T[TRIPS, 5]) -> None:
        for i in range(TRIPS):
            out[i] = allo.softmax(X[i])

    s = allo.customize(classify)
    s.pipeline("i")
    s.partition(s.X, dim=2)
    s.partition(s.out, dim=2)
    return s


def mish(X: int8[TRIPS], out: int8[TRIPS]) -> None:
    for i in range(TRIPS):
        out[i] = X[i] * math.tanh(math.log1p(math.exp(X[i] * 0.05)))


def areas() -> list[Target]:
    rows: list[list[str | float]] = []
    targets = []

    def measure(label: str, schedule: allo.Schedule, goal: int | None) -> None:
        hardware = schedule.build(target="verilog")
        area, (loop,) = synthesize(list(hardware.modules.items()), quiet=True), hardware.loops
        counts = [area.lookup_tables, area.flip_flops, area.multipliers, area.block_rams]
        rows.append([label, *counts, loop.interval, loop.depth])
        if goal is not None:
            targets.append(Target(f"{label}: lookup tables", counts[0], goal, "", at_most=True))

    for name, goal in FLOAT_GOALS.items():
        measure(f"float32 {name}", elementwise(name, float32, TRIPS), goal)
    for T in FIXED_FORMATS:
        for name, goal in FIXED_GOALS.items():
            measure(f"{T} {name}", elementwise(name, T, TRIPS), goal)
    for T in SOFTMAX_FORMATS:
        measure(f"{T} softmax of five", softmax(T), SOFTMAX_GOAL)
    measure("Fixed(8, 4) tanh", elementwise("tanh", Fixed(8, 4), TRIPS), None)
    measure("Fixed(10, 6) gelu", elementwise("gelu", Fixed(10, 6), TRIPS), None)
    measure("int8 mish, through float32", allo.customize(mish), None)
    headings = ["Lookup tables", "Flip-flops", "Multipliers", "Block RAMs", "Interval", "Depth"]
    print(f"{format_table(['ECP5', *headings], rows)}\n", flush=True)
    return targets


def times() -> None:
    generator = np.random.default_rng(0)
    X, Y, out = (generator.uniform(0.1, 0.9, LENGTH).astype(np.float32) for _ in range(3))
    levels = ["native", *([AVX2] if AVX2 in processors() else [])]
    rows: list[list[str | float]] = []
    for name in FLOAT_GOALS:
        arguments = (X, Y, out) if name in BINARY else (X, out)
        schedule = elementwise(name, float32, LENGTH)
        contenders: dict[str, Callable[[], object]] = {
            level: partial(schedule.build(processor=level), *arguments) for level in levels
        }
        if hasattr(np, name):
            contenders["NumPy"] = partial(getattr(np, name), *arguments)
        best = best_times(contenders, rounds=300)
        rows.append(
            [name, *(best[by] / LENGTH * 1e9 if by in best else "" for by in [*levels, "NumPy"])]
        )
    print(f"{format_table(['Nanoseconds for a float32', *levels, 'NumPy'], rows)}\n", flush=True)


def run() -> list[Target]:
    with patch.dict(os.environ, ALLUVION_NUM_THREADS="1"):
        times()
    return areas()
