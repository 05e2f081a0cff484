"""What a search found, as a table and a plot."""

import csv
import io
import itertools
import math
import numbers
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from alluvion import _files
from alluvion._native import pareto_front, search_page
from alluvion._page import Page

_USUAL_OBJECTIVES = ("cycles", "lookup_tables", "error")


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else getattr(value, "__name__", None) or str(value)


def _csv_cell(value: Any) -> Any:
    """A spreadsheet takes text that starts with one of these signs for a formula."""
    if value is None or isinstance(value, numbers.Real):
        return value
    text = str(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text


def unused_name(name: str, role: str, taken: Collection[str]) -> str:
    """`name` if it is free, else `name (role)`, `name (role 2)` and so on."""
    numbered = (f"{name} ({role} {number})" for number in itertools.count(2))
    choices = itertools.chain([name, f"{name} ({role})"], numbered)
    return next(choice for choice in choices if choice not in taken)


def _headings(measures: Sequence[str], parameters: Sequence[str]) -> list[dict[str, str]]:
    """A heading for each name of each kind. In a clash `failure` wins, and then the measure."""
    used, kinds = {"failure"}, []
    for role, names in (("measure", measures), ("parameter", parameters)):
        headings = {}
        for name in names:
            taken = {*used, *measures, *parameters} if name in used else used
            headings[name] = unused_name(name, role, taken)
            used.add(headings[name])
        kinds.append(headings)
    return kinds


def describe(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_text(value)}" for name, value in parameters.items())


@dataclass(frozen=True)
class Point:
    """`point[name]` is a measure or a parameter."""

    parameters: Mapping[str, Any]
    measures: Mapping[str, int | float]
    failure: str | None
    output: str = field(repr=False)
    """The end of what it printed, with the traceback of a failure."""
    seconds: float = field(repr=False)
    resumed: bool = field(repr=False)
    """Whether it was read from the checkpoint."""

    def __getitem__(self, name: str) -> Any:
        return self.measures[name] if name in self.measures else self.parameters[name]

    def __str__(self) -> str:
        return f"{describe(self.parameters)}: {self.failure or describe(self.measures)}"


class Exploration(Page):
    """The points, in the grid's order."""

    def __init__(
        self, name: str, points: Sequence[Point], objectives: Sequence[str] | None
    ) -> None:
        self.name, self.points = name, list(points)
        self._measures, self._parameters = _headings(
            list({name: 0 for point in points for name in point.measures}),
            list({name: 0 for point in points for name in point.parameters}),
        )
        self.objectives = [name for name in _USUAL_OBJECTIVES if name in self._measures]
        self.objectives = self.objectives or list(self._measures)
        if objectives and self._measures:
            try:
                self._scores(objectives)
                self.objectives = list(objectives)
            except ValueError as error:
                # A slip in a name must not cost the results.
                warnings.warn(f"{error}; the usual objectives apply", stacklevel=3)

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __getitem__(self, position: int) -> Point:
        return self.points[position]

    @property
    def failures(self) -> list[Point]:
        return [point for point in self if point.failure]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each point, as `pandas.DataFrame` takes them."""
        return [
            {
                **{self._parameters[name]: value for name, value in point.parameters.items()},
                **{self._measures[name]: value for name, value in point.measures.items()},
                "failure": point.failure,
            }
            for point in self
        ]

    def _scores(self, objectives: Sequence[str]) -> list[list[float]]:
        """For each point, numbers that are better when smaller, and NaN where it has none."""
        signed = [(name.removeprefix("-"), -1 if name[:1] == "-" else 1) for name in objectives]
        for name, _ in signed:
            if name not in self._measures:
                known = ", ".join(self._measures) or f"none, because of {self.points[0].failure}"
                raise ValueError(f"no point has the measure `{name}`; there are: {known}")
        return [
            [sign * point.measures.get(name, math.nan) for name, sign in signed] for point in self
        ]

    def _front(self, objectives: Sequence[str]) -> list[int]:
        return pareto_front(self._scores(objectives)) if objectives else []

    def pareto(self, *objectives: str) -> list[Point]:
        """The points that no other beats in one objective without losing in another."""
        return [self[position] for position in self._front(objectives or self.objectives)]

    def best(self, *objectives: str, where: Callable[[Point], bool] | None = None) -> Point:
        """The point that is best in the first objective; later ones settle ties."""
        scored = [
            (scores, position)
            for position, scores in enumerate(self._scores(objectives or self.objectives))
            if not self[position].failure and not any(map(math.isnan, scores))
            if where is None or where(self[position])
        ]
        if not scored:
            raise ValueError("no point that succeeded meets the condition")
        return self[min(scored)[1]]

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        columns, text = [*self._columns(), "failure"], io.StringIO(newline="")
        table: list[list[Any]] = [
            columns,
            *([row.get(name) for name in columns] for row in self.rows),
        ]
        csv.writer(text).writerows(map(_csv_cell, cells) for cells in table)
        _files.write(path, text.getvalue().encode(errors="backslashreplace"))

    def _columns(self) -> list[str]:
        return [*self._parameters.values(), *self._measures.values()]

    def _cells(self) -> list[list[str]]:
        columns = self._columns()
        return [[_text(row.get(name)) for name in columns] for row in self.rows]

    @property
    def html(self) -> str:
        rows = [
            (describe(point.parameters), cells, scores, point.failure)
            for point, cells, scores in zip(
                self, self._cells(), self._scores(self.objectives), strict=True
            )
        ]
        return search_page(self.name, self._columns(), self.objectives, rows)

    def __str__(self) -> str:
        front, table = set(self._front(self.objectives)), [self._columns(), *self._cells()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.rjust, cells, widths)).rstrip() for cells in table]
        rows = [
            f"{'*' if position in front else ' '} {line}"
            + (f"  failed: {point.failure.splitlines()[0]}" if point.failure else "")
            for position, (point, line) in enumerate(zip(self, lines[1:], strict=True))
        ]
        legend = [f"* on the Pareto front of {', '.join(self.objectives)}"] if front else []
        return "\n".join([f"  {lines[0]}", *rows, *legend])
