"""Depths for streams, as `size_streams` gives them and `depths=` takes them."""

from collections.abc import Iterable, Mapping
from numbers import Integral


class Depths(dict[str, int]):
    """A depth for each stream's name, and what those depths give."""

    cycles: int
    bits: int
    """The memory of all the streams."""
    curve: list["Depths"]
    """For what `size_streams` gives: itself, then depths with ever fewer bits and more cycles."""

    def __init__(self, depths: Iterable[tuple[str, int]], cycles: int, bits: int) -> None:
        super().__init__(depths)
        self.cycles, self.bits, self.curve = cycles, bits, []


def listed(depths: object) -> list[tuple[str, int]]:
    """Checks the types of what was passed as `depths`."""
    if not isinstance(depths, Mapping):
        raise TypeError(f"`depths` must map the names of streams to depths, not be {depths!r}")
    for name, depth in depths.items():
        if not isinstance(name, str) or not isinstance(depth, Integral) or isinstance(depth, bool):
            raise TypeError(f"`depths` needs a name and an integer, not {name!r}: {depth!r}")
    return [(name, max(-(2**63), min(int(depth), 2**63 - 1))) for name, depth in depths.items()]
