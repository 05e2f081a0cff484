"""What `autoschedule` chose, as figures and as Python."""

import json
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from alluvion._native import Module, Scheduler, find_plan
from alluvion.backend import HARDWARE_OPTIONS
from alluvion.backend.hardware import Options, ScheduledHardware
from alluvion.backend.resources import Estimate
from alluvion.primitives import Partition


@dataclass(frozen=True)
class Nest:
    """One loop nest that the scheduler could tile."""

    function: str
    line: int | None
    lanes: int
    """The trips that run side by side."""
    cycles: int
    """About how many of a call's cycles it takes."""


@dataclass(frozen=True)
class Plan:
    """Printed, it is Python that gives a schedule `s` of the same kernel the same design."""

    calls: list[str]
    """Each primitive, as a line of Python."""
    cycles: int | None
    """Exactly those of the built design, or `None` if data decides them."""
    estimated_cycles: int
    """The same where those are known, and otherwise by typical lengths of loops."""
    interval: int | None
    """The cycles between two frames, if `interval` was asked for."""
    bound: int | None
    """The cycles that the budget's multipliers or float units would need if none were ever idle."""
    limit: str
    """What stands in the way of a better design."""
    nests: list[Nest]
    options: Mapping[str, Any]
    """Those of `build` that it is for."""
    _module: Module = field(repr=False, compare=False)

    @cached_property
    def resources(self) -> Estimate:
        return ScheduledHardware(self._module, **self.options).resources

    def __str__(self) -> str:
        cycles = f"{self.cycles:,}" if self.cycles else f"About {self.estimated_cycles:,}"
        bound = f", where the budget's bound is {self.bound:,}" if self.bound else ""
        lines = [f"# {cycles} cycles{bound}.", f"# {self.limit[0].upper()}{self.limit[1:]}."]
        if self.options:
            options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
            lines.append(f"# Build it with {options}.")
        return "\n".join([*lines, *self.calls])

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def _count(what: str, number: Any, least: int) -> int:
    try:
        count = operator.index(number)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {number!r}") from None
    if not least <= count < 2**63:
        raise ValueError(f"{what} must be from {least} to 2**63 - 1, not {count}")
    return count


def _call(step: tuple[Any, ...], top: str) -> str:
    """The line of Python that applies a step."""

    def name(parts: tuple[str, ...]) -> str:
        spelt = parts[-1] if parts[0] == top else f"{parts[0]}:{parts[-1]}"
        return json.dumps(spelt, ensure_ascii=False)

    match step:
        case ("tile_loops", factors, interval, reassociate):
            lanes = ", ".join(f"{name(axis)}: {factor}" for axis, factor in factors)
            rest = f", initiation_interval={interval}" * (interval > 1)
            return f"s.tile_loops({{{lanes}}}{rest}{', reassociate=True' * reassociate})"
        case ("distribute", axis, cuts):
            return f"s.distribute({name(axis)}, at={cuts})"
        case ("partition", array, Partition.Complete, dim, _):
            return f"s.partition({name(array)}, dim={dim})"
        case ("partition", array, kind, dim, factor):
            banks = f"allo.Partition.{Partition(kind).name}, dim={dim}, factor={factor}"
            return f"s.partition({name(array)}, {banks})"
        case ("pipeline", axis, interval, _):
            return f"s.pipeline({name(axis)}{f', initiation_interval={interval}' * (interval > 1)})"
        case ("split", axis, factor):
            return f"s.split({name(axis)}, {factor})"
        case ("reorder", axes):
            return f"s.reorder({', '.join(map(name, axes))})"
        case ("dataflow", function):
            return f"s.dataflow({name((top, function))})"
        case ("dataflow_loop", (function, band, own)):
            owner = "" if function == top else name((top, function))
            return f"s.dataflow(s.get_loops({owner})[{name((top, band))}][{name((top, own))}])"
        case _:
            return f"s.{step[0]}({', '.join(map(name, step[1:]))})"


def autoschedule(
    module: Module,
    scheduler: Scheduler,
    apply: Callable[[Any], object],
    budget: Mapping[str, int] | None,
    goals: Mapping[str, int | None],
    reassociate: bool,
    options: Mapping[str, Any],
) -> Plan:
    """Finds a plan, and hands each of its steps to `apply`."""
    for name in options:
        if name not in HARDWARE_OPTIONS:
            known = ", ".join(["budget", *goals, "reassociate", *HARDWARE_OPTIONS])
            raise TypeError(f"`autoschedule` has no option {name!r}; it takes {known}")
    if not isinstance(budget, Mapping | None):
        raise TypeError(f"`budget` must be a dictionary such as {{'multipliers': 64}}: {budget!r}")
    limits = [(str(name), _count(f"`{name}`", most, 0)) for name, most in (budget or {}).items()]
    cycles, interval = (
        None if most is None else _count(f"`{name}`", most, 1) for name, most in goals.items()
    )
    settled = Options.of(**options)
    if cycles and interval:
        raise ValueError("ask for `cycles` or for `interval`, not for both")
    if not (limits or cycles or interval or settled.part and settled.part.chip):
        raise ValueError(
            "`autoschedule` needs a `budget`, a chip as `part`, `cycles` or `interval`"
        )
    fields = find_plan(module, scheduler, limits, cycles, interval, bool(reassociate), settled)
    steps = fields.pop("steps")
    for step in steps:
        apply(step)
    fields["nests"] = [Nest(**row) for row in fields["nests"]]
    calls = [_call(step, module.top_name) for step in steps]
    return Plan(calls, options=dict(options), _module=module.copy(), **fields)
