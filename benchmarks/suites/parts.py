"""Whether designs that no figure was fitted to meet their clock and their estimate of area.

It takes about twenty minutes. `PARTS="ecp5 ice40"` picks families.
"""

import os
import statistics

from alluvion._native import Part
from benchmarks.hardware import held_out, placement
from benchmarks.harness import Target, format_table


def check(family: str) -> list[Target]:
    chip, clocks = placement.CHIPS[family]
    is_routed = family not in ("xc7", "xcup")
    builds = [
        (name, schedule, clock)
        for name, schedule in held_out.DESIGNS.items()
        for clock in (clocks if is_routed else clocks[1:2])
    ]
    rows: list[list[str | float]] = []
    reached, errors, wrong_blocks = [], [], 0
    for each in placement.place(builds, Part(chip)):
        asked, estimate = each.hardware.frequency, vars(each.hardware.resources)
        reached.append((each.megahertz or 0) / asked)
        errors.append(abs(estimate["lookup_tables"] / each.counts["lookup_tables"] - 1))
        wrong_blocks += any(estimate[kind] != each.counts[kind] for kind in placement.KINDS[2:])
        pairs = [f"{estimate[kind]} / {each.counts[kind]}" for kind in placement.KINDS]
        clock = f"{asked:g}{' (highest)' if each.is_lowered else ''}"
        rows.append([each.name, clock, each.megahertz or "", *pairs])
    words = [f"{kind.replace('_', ' ')}, estimate / Yosys" for kind in placement.KINDS]
    print(f"{format_table([f'{chip}, held out', 'MHz asked', 'MHz', *words], rows)}\n", flush=True)
    targets = [
        Target(
            f"{family}: lookup tables, median error", 100 * statistics.median(errors), 10, "%", True
        ),
        Target(f"{family}: lookup tables, worst error", 100 * max(errors), 25, "%", True),
        Target(f"{family}: wrong counts of multipliers or block RAMs", wrong_blocks, 0, "", True),
    ]
    if is_routed:
        share = 100 * statistics.mean(ratio >= 1 for ratio in reached)
        targets += [
            Target(f"{family}: designs that reach their clock", share, 90, "%"),
            Target(f"{family}: clock over the one asked for, worst", min(reached), 0.95),
            Target(f"{family}: the same, median", statistics.median(reached), 1.25, at_most=True),
        ]
    return targets


def run() -> list[Target]:
    families = os.environ.get("PARTS", "").split() or placement.CHIPS
    return [target for family in families for target in check(family)]
