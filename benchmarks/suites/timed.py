"""The timed simulator against Verilator on the same design's SystemVerilog."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import alluvion.dataflow as df
from benchmarks.harness import Target, best_times, format_table
from benchmarks.networks import graphs
from benchmarks.suites.dataflow import CASES, build

# Depths at which the array runs at full rate, at half of it, and with one slow channel.
CANDIDATES: list[dict[str, int]] = [{"east": 3}, {"east": 1}, {"south": 4, "east[9, 9]": 1}]
# These take long to fill, and there is no steady state to jump over until they have.
DEEP = {"east": 64}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def count_from_source(region: Any, sums: Any) -> Any:
    """With the values too, as Verilator gives them, though a regular design's count needs none."""
    module = df.build(region, target="timed")
    module(sums)
    return module.cycles


def run_afresh(module: Any, sums: Any) -> None:
    """A regular design remembers its count, so that is worked out again here."""
    module(sums)
    if module.is_regular:
        module.cycles_at({})


def compare(name: str, size: int, items: int, regular: bool) -> tuple[list[Any], list[Target]]:
    title, region = f"{name}, size {size}, {items:,} items", getattr(graphs, name)(size, items)
    untimed, sums = build(region)
    own, theirs, timed = sums.copy(), sums.copy(), df.build(region, target="timed")

    # Verilator is built the quickest way for the first target, and the best way for the others.
    def verilate(optimize: bool) -> Any:
        module = df.build(region, target="verilog", optimize=optimize)
        module(theirs)
        return module

    slow_start = min(seconds(partial(verilate, optimize)) for optimize in (False, True))
    # It also builds for the CPU, which is not Verilator's time.
    slow_start -= seconds(partial(build, region))
    start = min(seconds(partial(count_from_source, region, own)) for _ in range(2))
    hardware = verilate(True)
    candidates = CANDIDATES if name == "systolic" else []
    times = best_times(
        {
            "timed": partial(run_afresh, timed, own),
            "verilog": partial(hardware, theirs),
            "untimed": untimed,
            **{str(depths): partial(timed.cycles_at, depths) for depths in candidates},
            **({"deep": partial(timed.cycles_at, DEEP)} if candidates else {}),
        },
        budget_seconds=3,
    )
    # Nor is the run on the CPU that each call begins with.
    verilator = times["verilog"] - times["untimed"]
    differs = timed.cycles != hardware.cycles or not np.array_equal(own, theirs)
    targets = [
        Target(f"{title}: source to cycle count, over Verilator", slow_start / start, 100),
        Target(f"{title}: run, over Verilator", verilator / times["timed"], 20 if regular else 2),
        Target(f"{title}: differs from Verilator", differs, 0, "", at_most=True, required=True),
    ]
    if candidates:
        slowest = max(times[str(depths)] for depths in candidates)
        targets.append(
            Target(f"{title}: one set of depths, over Verilator", verilator / slowest, 25)
        )
        targets.append(Target(f"{title}: the same at depth 64", verilator / times["deep"], 25))
    sizing = seconds(partial(timed.size_streams, own))
    figures = [start, slow_start, times["timed"], verilator, sizing]
    return [title, timed.cycles, *(1e3 * figure for figure in figures)], targets


def run() -> list[Target]:
    with (
        tempfile.TemporaryDirectory(prefix="alluvion-benchmark-") as directory,
        mock.patch.dict(os.environ, ALLUVION_CACHE=directory),
    ):
        # What Verilator builds once for a machine is not charged to any design.
        for optimize in (False, True):
            small = df.build(graphs.pipeline(2, 2), target="verilog", optimize=optimize)
            small(np.zeros(1, np.uint32))
        compared = [compare(*case) for case in CASES]
    header = ["ms", "Cycles", "From source", "Verilator", "Run", "Verilator", "Sizing"]
    print(format_table(header, [row for row, _ in compared]))
    return [target for _, targets in compared for target in targets]
