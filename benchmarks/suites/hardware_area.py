"""Area and clock against hand-written RTL, through the same Yosys and nextpnr."""

import statistics
from pathlib import Path

from alluvion.backend.synthesis import Synthesis, synthesize
from benchmarks.hardware import streaming
from benchmarks.harness import Target, format_table

PART, MEGAHERTZ, SEEDS = "LFE5U-25F-8", 170, (1, 2, 3)
DESIGNS = {
    "mac": streaming.dot_product,
    "fir": streaming.filter_kernel,
    "cells": streaming.array_kernel,
}


def placed(text: str, top: str) -> tuple[Synthesis, float]:
    """The area, and the median clock of a few placements."""
    runs = [synthesize(text, PART, top=top, frequency=200, seed=seed, quiet=True) for seed in SEEDS]
    return runs[0], statistics.median(run.megahertz or 0 for run in runs)


def run() -> list[Target]:
    by_hand = Path(streaming.__file__).with_name("by_hand.sv").read_text(encoding="utf-8")
    rows: list[list[str | float]] = []
    targets = []

    def measure(label: str, text: str, top: str) -> tuple[tuple[int, ...], float]:
        area, clock = placed(text, top)
        counts = (area.lookup_tables, area.flip_flops, area.multipliers)
        rows.append([label, *counts, clock])
        return counts, clock

    for name, design in DESIGNS.items():
        ours = str(design().build(target="verilog", frequency=MEGAHERTZ))
        counts, clock = measure(name, ours, name)
        hand_counts, hand_clock = measure(f"{name}, by hand", by_hand, name)
        worst = max(own / other for own, other in zip(counts, hand_counts, strict=True))
        targets.append(
            Target(f"{name}: area over hand-written, worst count", worst, 1.25, at_most=True)
        )
        targets.append(Target(f"{name}: clock over hand-written", clock / hand_clock, 0.9))
    systolic = streaming.array_region().build(target="verilog", frequency=MEGAHERTZ)
    measure("cells, as kernels joined by streams", str(systolic), "systolic")
    headings = [PART, "Lookup tables", "Flip-flops", "Multipliers", "MHz"]
    print(f"{format_table(headings, rows)}\n", flush=True)
    return targets
