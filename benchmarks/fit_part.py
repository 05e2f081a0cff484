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
DELAY_PULL, AREA_PULL = 0.05, 0.02
# An area that is off by more shows an optimisation that the model lacks, which no price can mend.
OUTLIER = 0.25
# Which path is critical depends on the delays, so the two are found in turn.
ROUNDS = 4
# The share of the samples that the margin covers. The scheduler's slack covers most of the rest.
COVERED = 0.92
# Synthesis sometimes finds a far shorter path than the model's, but never a far longer one. So the
# fit follows the slow samples, and those that are faster than it weigh only this much.
WEIGHT_OF_FASTER = 0.1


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
    rows: Sequence[Mapping[str, float]],
    weights: Any,
    old: Mapping[str, float],
    pull: float,
    floor: float,
) -> dict[str, float]:
    """Figures, none negative, by which each row adds up to about 1."""
    names, scale = list(old), np.maximum(list(old.values()), floor)
    roots = np.sqrt(weights)
    amounts = np.array([[row[name] for name in names] for row in rows]) * roots[:, None]
    is_free = np.ones(len(names), bool)
    while True:
        pulls = np.sqrt(pull) * np.diag(1 / scale)
        matrix = np.vstack([amounts, pulls])[:, is_free]
        wanted = np.concatenate([roots, pulls @ list(old.values())])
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
    old = tomllib.loads(file)["logic"]["tables"]

    def errors_of(prices: Mapping[str, float]) -> Any:
        return np.abs([sum(row[piece] * prices[piece] for piece in row) - 1 for row in rows])

    errors = errors_of(old)
    for _ in range(ROUNDS):
        figures = least_squares(rows, 1 / (1 + (errors / OUTLIER) ** 2), old, AREA_PULL, 0.5)
        errors = errors_of(figures)
    print(f"Lookup tables: off by {np.median(errors):.0%} (median), {errors.max():.0%} (worst)")
    return with_figures(file, "logic.tables", {name: round(x, 2) for name, x in figures.items()})


def slowness(rows: Sequence[Mapping[str, float]], delays: Mapping[str, float]) -> Any:
    """Each measured period over the model's."""
    return np.array([1 / sum(row[key] * delays[key] for key in delays) for row in rows])


def fit_delays(file: str, placed: Sequence[Placed]) -> str:
    name, contents = placed[0].hardware.part.name, tomllib.loads(file)
    old, grade = contents["delays"]["typical"], contents["grades"][Part(name, file).grade]
    untimed = contents["tools"].get("untimed", ())
    figures = old = {element: delay for element, delay in old.items() if element not in untimed}
    # A design that is far faster than it was asked to be says little about those that are not.
    nearness = [min(1.25 * each.hardware.frequency / (each.megahertz or 1), 1) for each in placed]
    for _ in range(ROUNDS):
        trial = with_figures(file, "delays.typical", figures | dict.fromkeys(untimed, 0))
        rows = []
        for each in placed:
            assert each.megahertz
            amounts = each.hardware.hardware.critical_path(Part(name, trial))["amounts"]
            rows.append({key: x * grade * each.megahertz / 1e6 for key, x in amounts.items()})
        for _ in range(ROUNDS):
            is_slower = slowness(rows, figures) > 1
            weights = np.where(is_slower, 1, WEIGHT_OF_FASTER) * np.array(nearness) ** 4
            figures = least_squares(rows, weights, old, DELAY_PULL, 0.1 * old["lookup_table"])
    ratios = slowness(rows, figures)
    typical = float(np.exp(np.average(np.log(ratios), weights=np.array(nearness) ** 4)))
    slowest = max(ratio for ratio, near in zip(ratios, nearness, strict=True) if near > 0.8)
    margin = float(max(np.quantile(ratios, COVERED), 0.96 * slowest)) / typical
    least, most = ratios.min() / typical, ratios.max() / typical
    print(f"Periods: {least:.2f} to {most:.2f} of the typical; margin {margin:.2f}")
    delays = {element: round(delay * typical) for element, delay in figures.items()}
    file = with_figures(file, "delays.typical", delays)
    return with_figures(file, "delays", {"margin": round(margin, 2)})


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
