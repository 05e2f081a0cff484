"""Cycles of loops with hazards, with no schedule, and the area of the logic that removes them.

Float operators have Dynamatic's stages. "Static" is the same design with `static=True`. Area and
clock are the compiler's estimates. A loop at a shorter interval also shares fewer operators, which
is counted with the rest. A second table has loops with small work inside, at the default stages.
"""

from typing import Any

import numpy as np

import alluvion as allo
from benchmarks.hardware import inner_work, irregular_programs
from benchmarks.hardware.irregular import Case, cases
from benchmarks.harness import Target, format_table

LATENCIES = {"add": 9, "multiply": 4}


def outcome(module: Any, case: Case) -> list[bytes]:
    arguments = case.fresh_arguments()
    result = module(*arguments)
    return [np.asarray(each).tobytes() for each in [*arguments, 0 if result is None else result]]


def small_inner_work() -> list[Target]:
    rows: list[list[str | float]] = []
    targets, wrong = [], 0
    for name, case in {**inner_work.goals(), **inner_work.held_out()}.items():
        s = case.kernel if isinstance(case.kernel, allo.Schedule) else allo.customize(case.kernel)
        module = s.build("timed")
        wrong += outcome(module, case) != outcome(s.build("simulator"), case)
        area = module.resources
        amounts = area.lookup_tables, area.flip_flops, area.multipliers, area.block_rams
        rows.append([name, case.items, module.cycles, case.goal, *amounts])
        targets.append(Target(f"{name}: cycles", module.cycles, case.goal, unit="", at_most=True))
    headings = ["Design", "Items", "Cycles", "Goal", "Lookup tables", "Flip-flops", "Multipliers"]
    print(format_table([*headings, "Block RAMs"], rows), flush=True)
    return [
        *targets,
        Target("Wrong results of inner work", wrong, 0, "", at_most=True, required=True),
    ]


def hazards() -> list[Target]:
    rows: list[list[str | float]] = []
    targets, wrong = [], 0
    for name, case in {
        **cases(),
        **irregular_programs.goals(),
        **irregular_programs.held_out(),
    }.items():
        s = allo.customize(case.kernel)
        expected = outcome(s.build("interpreter"), case)
        both = [s.build("timed", latencies=LATENCIES, static=each) for each in (True, False)]
        wrong += sum(outcome(module, case) != expected for module in both)
        areas = [module.resources for module in both]
        rows.append(
            [
                name,
                case.items,
                *(module.cycles for module in both),
                case.goal,
                " -> ".join(str(area.lookup_tables) for area in areas),
                " -> ".join(str(area.flip_flops) for area in areas),
                " -> ".join(f"{module.megahertz:.0f}" for module in both),
            ]
        )
        # With no goal of its own, a design must not be slower than without the logic.
        goal = min(case.goal, both[0].cycles)
        targets.append(Target(f"{name}: cycles", both[1].cycles, goal, unit="", at_most=True))
    headings = ["Design", "Items", "Static", "Cycles", "Goal", "Lookup tables", "Flip-flops", "MHz"]
    print(format_table(headings, rows), flush=True)
    return [*targets, Target("Wrong results", wrong, 0, unit="", at_most=True, required=True)]


def run() -> list[Target]:
    return [*hazards(), *small_inner_work()]
