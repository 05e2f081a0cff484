"""`verify` compares two schedules."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from alluvion import _native
from alluvion.schedule import Schedule


@dataclass(frozen=True)
class Verdict:
    """True if the two schedules are equal, as far as is known."""

    equal: bool
    proved: bool
    """Whether equality holds for every input, and not just for those that were tried."""
    reason: str
    counterexample: dict[str, Any] | None = None
    """The arguments, by name, on which they differ."""

    def __bool__(self) -> bool:
        return self.equal

    def __str__(self) -> str:
        if self.equal:
            return f"{'proved equal' if self.proved else 'tested, but not proved'}: {self.reason}"
        arguments = (self.counterexample or {}).items()
        return "\n".join([f"not shown equal: {self.reason}", *(f"{k} = {v}" for k, v in arguments)])


def verify(schedule_a: Schedule, schedule_b: Schedule) -> Verdict:
    """Whether two schedules give the same bits: proved where possible, and otherwise tested."""
    schedules = a, b = schedule_a, schedule_b
    if not all(isinstance(schedule, Schedule) for schedule in schedules):
        raise TypeError("`verify` compares two results of `customize`")
    if proof := a._scheduler.prove_equal(a.module, b._scheduler, b.module):
        return Verdict(True, True, proof)
    programs = [schedule.module.native() for schedule in schedules]
    runs, difference, inputs = _native.compare_programs(*programs)
    if difference is None:
        reason = f"they agree on {runs} inputs" if runs else "no test input let them finish"
        return Verdict(runs > 0, False, reason)
    if inputs is None:
        return Verdict(False, False, difference)
    if any(schedule._scheduler.reorders_float_reduction() for schedule in schedules):
        difference += " (a schedule reorders a floating-point reduction, which changes rounding)"
    arguments = {}
    for (name, dtype, shape), items in zip(
        _native.Kernel(programs[0]).parameters, inputs, strict=True
    ):
        # A struct is given as the integer that its fields are packed into.
        array = np.array(items, object if dtype.names else dtype)
        arguments[name] = array.reshape([size or -1 for size in shape])[()]
    return Verdict(False, False, difference, arguments)
