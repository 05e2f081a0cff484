"""Handles for the loops of a schedule, as `get_loops` returns them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from alluvion import _native
from alluvion.errors import ScheduleError


class LoopWrapper:
    """One loop, named `function:band.loop`."""

    def __init__(self, name: str, loop: object = None) -> None:
        self.name = name
        self.loop = loop
        self.func, _, rest = name.partition(":")
        self.band, _, self.loop_name = rest.partition(".")

    @classmethod
    def _of(cls, function: str, band: str, loop: str) -> "LoopWrapper":
        """A band's name is the user's text, so it may hold the separators."""
        handle = cls(f"{function}:{band}.{loop}")
        handle.func, handle.band, handle.loop_name = function, band, loop
        return handle

    def __repr__(self) -> str:
        return f"LoopWrapper({self.name})"


class NoSuchLoop(ScheduleError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` can ask for a loop."""


class LoopBand:
    """The bands of a function, or the loops of a band: `loops.S_i_0.j` or `loops["S_i_0"]["j"]`."""

    def __init__(self, loops: dict[str, Any]) -> None:
        self.loops = loops

    def __getitem__(self, name: str) -> Any:
        if name not in self.loops:
            known = ", ".join(f"`{known}`" for known in self.loops) or "none"
            raise NoSuchLoop(f"there is no loop or band `{name}` here; there are {known}")
        return self.loops[name]

    def __getattr__(self, name: str) -> Any:
        if name == "loops" or name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def get_outer_most(self) -> LoopWrapper:
        """The first loop of the band, or of the first band."""
        first: LoopBand | LoopWrapper = next(iter(self.loops.values()))
        return first.get_outer_most() if isinstance(first, LoopBand) else first

    def __contains__(self, name: str) -> bool:
        return name in self.loops

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(self.loops.items())

    def __repr__(self) -> str:
        return f"LoopBand({list(self.loops)})"


@dataclass(frozen=True)
class FunctionHandle:
    """One function of a module, such as `s.top_func`."""

    module: _native.Module
    name: str


def get_affine_loop_nests(func: FunctionHandle) -> LoopBand:
    """The function's outermost loops by band name, each with the loops inside it."""
    return LoopBand(
        {
            band: LoopBand({loop: LoopWrapper._of(func.name, band, loop) for loop in loops})
            for band, loops in _native.loop_bands(func.module, func.name)
        }
    )


def find_loop_in_bands(func: FunctionHandle, axis: str | LoopWrapper) -> tuple[str, str]:
    """The name of the one band that holds a loop, and the loop's own name."""
    if isinstance(axis, LoopWrapper):
        return axis.band, axis.loop_name
    return _native.band_of(func.module, func.name, axis), axis
