"""Gives the library's kernels their default schedules."""

from collections.abc import Callable
from typing import Any

from alluvion.primitives import KERNEL2SCHEDULE
from alluvion.schedule import Schedule

Recipe = Callable[[Schedule], Schedule]


def default_for(*kernels: Callable[..., Any]) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        KERNEL2SCHEDULE.update(dict.fromkeys(kernels, recipe))
        return recipe

    return register


def pipelining(kernel: Callable[..., Any], *loops: str) -> Recipe:
    """A default that pipelines some loops, each given as "loop" or as "band loop"."""

    @default_for(kernel)
    def recipe(s: Schedule) -> Schedule:
        function = kernel.__name__
        for band, _, loop in (name.rpartition(" ") for name in loops):
            s.pipeline(s.get_loops(function)[band][loop] if band else f"{function}:{loop}")
        return s

    return recipe
