"""Fits a family's file to measurements: its delays to nextpnr's clocks, and its area to Yosys's.

It builds the sample designs by the file as it stands, measures them, and writes the figures that
explain the measurements best. Those change the designs a little, so a large move is worth a second
run. A family that nextpnr cannot place keeps its delays.
"""

import argparse
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from alluvion._native import Part
from benchmarks.hardware import placement, samples
from benchmarks.hardware.placement import Placed

FILES = Path(__file__).parents[1] / "crates" / "rtl" / "parts"
# How hard a figure is pulled to its old value. Some are on few critical paths, or on none.
DELAY_PULL, AREA_PULL = 0.04, 0.01
# Which path is critical depends on the delays, so the two are found in turn.
ROUNDS = 4
# The share of the samples that the margin covers. The scheduler's slack covers most of the rest.
COVERED = 0.92
MULTIPLIER_BLOCK = ("multiplier_input", "multiplier_output", "multiplier_inside")


def builds(clocks: Sequence[int], count: int) -> Iterator[tuple[str, Callable[[], Any], float]]:
    """Each design takes `count` of the clocks, and they take turns."""
    for number, (name, schedule) in enumerate(samples.for_fitting()):
        for turn in range(count):
            yield name, lambda schedule=schedule: schedule, clocks[(number + turn) % len(clocks)]


def with_figures(file: str, table: str, figures: Mapping[str, float]) -> str:
    before, heading, after = file.partition(f"[{table}]\n")
    for name, figure in figures.items():
        after = re.sub(rf"(?m)^{name} = .*$", f"{name} = {figure}", after, count=1)
    return before + heading + after


def least_squares(
    rows: Sequence[Mapping[str, float]], old: Mapping[str, float], pull: float, floor: float
) -> dict[str, float]:
    """Figures, none negative, by which each row adds up to about 1."""
    names, scale = list(old), np.maximum(list(old.values()), floor)
    amounts = np.array([[row[name] for name in names] for row in rows])
    is_free = np.ones(len(names), bool)
    while True:
        pulls = np.sqrt(pull) * np.diag(1 / scale)
        matrix = np.vstack([amounts, pulls])[:, is_free]
        wanted = np.concatenate([np.ones(len(rows)), pulls @ list(old.values())])
        figures = np.zeros(len(names))
        figures[is_free] = np.linalg.lstsq(matrix, wanted)[0]
        if figures.min() >= 0:
            return dict(zip(names, figures.tolist(), strict=True))
        is_free &= figures > 0


def fit_area(file: str, placed: Sequence[Placed]) -> str:
    rows = []
    for each in placed:
        estimate = each.hardware.hardware.resources()
        logic = each.counts["lookup_tables"] - estimate["other_tables"]
        if logic > each.counts["lookup_tables"] / 3:
            rows.append({piece: count / logic for piece, count in estimate["pieces"].items()})
    figures = least_squares(rows, tomllib.loads(file)["logic"]["tables"], AREA_PULL, 0.5)
    errors = np.abs([sum(row[piece] * figures[piece] for piece in row) - 1 for row in rows])
    print(f"Lookup tables: off by {np.median(errors):.0%} (median), {errors.max():.0%} (worst)")
    return with_figures(file, "logic.tables", {name: round(x, 2) for name, x in figures.items()})


def fit_delays(file: str, placed: Sequence[Placed]) -> str:
    name, contents = placed[0].hardware.part.name, tomllib.loads(file)
    old, grade = contents["delays"]["typical"], contents["grades"][Part(name, file).grade]
    # What nextpnr does not time cannot be fitted to it.
    unseen = MULTIPLIER_BLOCK if contents["multiplier"]["needs_registers"] else ()
    figures = old = {element: delay for element, delay in old.items() if element not in unseen}
    for _ in range(ROUNDS):
        trial = with_figures(file, "delays.typical", figures | dict.fromkeys(unseen, 0))
        rows = []
        for each in placed:
            assert each.megahertz
            amounts = each.hardware.hardware.critical_path(Part(name, trial))["amounts"]
            rows.append({key: x * grade * each.megahertz / 1e6 for key, x in amounts.items()})
        fitted = least_squares(rows, old, DELAY_PULL, 0.02 * old["register"])
        figures = {element: round(delay) for element, delay in fitted.items()}
    ratios = np.array([1 / sum(row[key] * figures[key] for key in figures) for row in rows])
    margin = max(np.quantile(ratios, COVERED), 0.95 * ratios.max())
    print(f"Periods: {ratios.min():.2f} to {ratios.max():.2f} of the model's; margin {margin:.2f}")
    file = with_figures(file, "delays.typical", figures)
    return with_figures(file, "delays", {"margin": round(float(margin), 2)})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_part", description=__doc__)
    parser.add_argument("family", choices=placement.CHIPS)
    parser.add_argument("--clocks", type=int, default=2, help="for each design, of three")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    path, (chip, clocks) = FILES / f"{options.family}.toml", placement.CHIPS[options.family]
    file = path.read_text()
    placed = list(placement.place(builds(clocks, options.clocks), Part(chip, file), options.jobs))
    file = fit_area(file, placed)
    if placed[0].megahertz:
        file = fit_delays(file, placed)
    path.write_text(file)


if __name__ == "__main__":
    main()
