"""The table, the Pareto front, and what a search refuses."""

import csv
import math

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed
from alluvion.search import Exploration, Point
from alluvion.search.worker import measures_of


def exploration(rows, objectives=None):
    points = [
        Point({"n": n}, row or {}, None if row else "ValueError: no\nmore", "", 0, False)
        for n, row in enumerate(rows)
    ]
    return Exploration("design", points, objectives)


@pytest.mark.parametrize("seed", range(20))
def test_the_front_is_what_its_definition_says(seed):
    values = np.random.default_rng(seed).integers(0, 5, (40, 3)).astype(float)
    values[seed, seed % 3], values[seed + 1, 0] = math.nan, math.inf
    results = exploration([dict(zip("abc", row, strict=True)) for row in values])
    scores = values * [1, -1, 1]
    expected = {
        n
        for n, own in enumerate(scores)
        if n != seed and not ((scores <= own).all(1) & (scores < own).any(1)).any()
    }
    assert {point["n"] for point in results.pareto("a", "-b", "c")} == expected


def test_the_table_and_the_best_point(tmp_path):
    rows = [{"cycles": 1000, "error": 0.5}, None, {"cycles": 2000, "error": 0.125}]
    results = exploration([*rows, {"cycles": 3000, "error": 0.125}])
    assert str(results).splitlines() == [
        "  n  cycles  error",
        "* 0   1,000    0.5",
        "  1  failed: ValueError: no",
        "* 2   2,000  0.125",
        "  3   3,000  0.125",
        "* on the Pareto front of cycles, error",
    ]
    assert results.best("cycles")["n"] == 0
    assert results.best("error", "-cycles")["n"] == 3
    assert results.best("cycles", where=lambda point: point["error"] < 0.2)["n"] == 2
    with pytest.raises(ValueError, match="no point that succeeded"):
        results.best("cycles", where=lambda point: False)
    with pytest.raises(ValueError, match="`area`; there are: cycles, error"):
        results.pareto("area")
    results.to_csv(tmp_path / "points.csv")
    with (tmp_path / "points.csv").open() as file:
        assert [row["cycles"] for row in csv.DictReader(file)] == ["1000", "", "2000", "3000"]


def csv_of(points, path):
    Exploration("design", [Point(*point, "", 0, False) for point in points], None).to_csv(path)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_text_in_a_csv_is_no_formula_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    plain = ['a, "b"\nc', "é", -3, np.float32(-0.5)]
    points = [({"=name": value}, {"error": -1.5}, "=no") for value in [*formulas, *plain]]
    heading, *rows = csv_of(points, tmp_path / "points.csv")
    assert heading == ["'=name", "error", "failure"]
    cells = [*(f"'{text}" for text in formulas), *map(str, plain)]
    assert rows == [[cell, "-1.5", "'=no"] for cell in cells]


def test_columns_of_one_name_are_all_kept(tmp_path):
    parameters = {"bits": 1, "failure": 2, "bits (parameter)": 3}
    point = parameters, {"bits": 4, "failure": 5}, "six"
    assert dict(zip(*csv_of([point], tmp_path / "points.csv"), strict=True)) == {
        "bits (parameter 2)": "1",
        "failure (parameter)": "2",
        "bits (parameter)": "3",
        "bits": "4",
        "failure (measure)": "5",
        "failure": "six",
    }
    results = Exploration("design", [Point(*point[:2], None, "", 0, False)], None)
    assert len(results.rows[0]) == 6 and "bits (parameter 2)" in results.html
    assert str(results).splitlines()[1].split() == ["*", "1", "2", "3", "4", "5"]


def test_a_measure_that_is_given_twice_keeps_both_values():
    module = allo.customize("def top(x: int) -> int:\n return x").build("timed")
    measures = measures_of((module, {"cycles": -1}))
    assert (measures["cycles"], measures["cycles (earlier)"]) == (-1, module.cycles)


def test_a_slip_in_an_objective_keeps_the_results():
    with pytest.warns(UserWarning, match="`cyles`"):
        assert exploration([{"cycles": 1}], ["cyles"]).objectives == ["cycles"]


def test_a_search_in_which_all_failed_still_shows():
    results = exploration([None], ["cycles"])
    assert "failed: ValueError" in str(results) and "ValueError" in results.html
    assert results.pareto() == []


@pytest.mark.parametrize(
    "grid, options, message",
    [
        ({"size": 4}, {}, "a list of values for `size`"),
        ({"size": "abc"}, {}, "a list of values for `size`"),
        ({"size": []}, {}, "no points"),
        ([1, 2], {}, "a dict of lists"),
        ({"size": [1], "sise": [1]}, {}, "does not fit.*sise"),
        ({"size": [1]}, {"workers": 0}, "positive integer"),
        ({"size": [1]}, {"timeout": -1}, "positive number"),
        ({"size": [1]}, {"executor": 4}, "Executor"),
    ],
)
def test_bad_arguments(grid, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        allo.explore(lambda size: 0, grid, **options)


def test_bad_results_are_failures():
    returned = [None, {"error": np.zeros(3)}, {"error": "low"}, np.float32(0.5)]
    results = allo.explore(lambda n: returned[n], [{"n": n} for n in range(4)], workers=1)
    assert "as in `return mod, error`" in results[0].failure
    assert all("`error` must be one number" in results[n].failure for n in (1, 2))
    assert results[3].measures == {"error": 0.5}


def test_a_search_gives_the_hardwares_own_figures():
    def design(bits, lanes):
        T = Fixed(bits, bits - 2)

        def square(A: T[64], B: T[64]):
            for i in range(64):
                B[i] = A[i] * A[i]

        schedule = allo.customize(square)
        schedule.unroll("i", lanes)
        module, exact = schedule.build(target="timed"), np.linspace(0, 1, 64)
        module(exact, rounded := np.zeros(64))
        return module, np.abs(rounded - exact**2).max()

    results = allo.explore(design, {"bits": [0, 6, 24], "lanes": [1, 2]}, workers=1)
    assert [point["bits"] for point in results.failures] == [0, 0]
    for point in results.points[2:]:
        module, error = design(**point.parameters)
        assert (point["cycles"], point["error"]) == (module.cycles, error)
        assert point["multipliers"] == module.resources.multipliers
    assert results.best("error", "lookup_tables").parameters == {"bits": 24, "lanes": 1}
