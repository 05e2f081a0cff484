"""Allo's call of its automatic scheduler."""

from alluvion.autoscheduler.config import AutoschedulerConfig
from alluvion.errors import ScheduleError
from alluvion.schedule import Schedule
from alluvion.verify import verify

DEBUG_POINTS = ["mlir_preprocess", "dataflow_canonicalization", "outline_loops", "loop_opts", None]
PARALLELISM_MODELS = ["graph", "node", "combined"]
# The DSP blocks that Allo counts for each operator.
_BLOCKS = {"arith.mulf": 3, "arith.addf": 1, "arith.divf": 14, "arith.muli": 1}


def _budget(schedule: Schedule, config: AutoschedulerConfig) -> dict[str, int]:
    """The limit of DSP blocks, shared among the kinds of unit that the kernel has."""
    blocks = {**_BLOCKS, **config.dsp_factors}
    plain = schedule.build(target="timed").resources
    units = {
        "float_multipliers": (plain.float_multipliers, blocks["arith.mulf"]),
        "float_adders": (plain.float_adders, blocks["arith.addf"]),
    }
    used = {name: price for name, (count, price) in units.items() if count and price}
    if not used:
        return {"multipliers": config.dsp_limit // max(blocks["arith.muli"], 1)}
    dividers = {"float_dividers": plain.float_dividers} if plain.float_dividers else {}
    left = config.dsp_limit - plain.float_dividers * blocks["arith.divf"]
    return dict.fromkeys(used, max(left, 0) // sum(used.values())) | dividers


def dataflow_optimization_pass(schedule: Schedule, cfg: AutoschedulerConfig) -> Schedule:
    """A new schedule of the same kernel.

    The kind "graph" overlaps its stages. The others are `autoschedule` within `dsp_limit`. At a
    `debug_point` nothing has changed yet.
    """
    if cfg.debug_point not in DEBUG_POINTS:
        raise ValueError(f"unknown debug point {cfg.debug_point!r}; choose from {DEBUG_POINTS}")
    if cfg.kind not in (*PARALLELISM_MODELS, None):
        raise ValueError(f"unknown kind {cfg.kind!r}; choose from {PARALLELISM_MODELS}")
    made = Schedule(schedule.module.copy(), schedule.func, schedule.instantiate)
    if cfg.debug_point is not None:
        return made
    if cfg.kind == "graph":
        made.dataflow(made.top_func_name)
    else:
        made.autoschedule(_budget(made, cfg))
    if cfg.verify and not verify(made, schedule):
        raise ScheduleError("the new schedule gives other results than the kernel")
    return made
