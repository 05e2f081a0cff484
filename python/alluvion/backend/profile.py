"""What the timed simulator records about one run."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Place(NamedTuple):
    """A place in the user's source."""

    path: str
    line: int
    text: str


@dataclass(frozen=True)
class StreamProfile:
    """One stream, or one channel of an array of streams."""

    name: str
    """What `depths=` calls it. The instances of one inner region share their names."""
    depth: int
    width: int
    """The bits of an item."""
    writer: str | None
    reader: str | None
    items: int
    peak: int
    """The most places in use at once. A place is in use from the cycle of its put to that of its
    get, so a stream that moves an item in every cycle uses two."""
    place: Place | None = field(repr=False)


@dataclass(frozen=True)
class Stall:
    """The cycles that one stream call added to its kernel's time."""

    stream: StreamProfile
    action: Literal["get", "put"]
    cycles: int
    place: Place | None


@dataclass(frozen=True)
class KernelProfile:
    """One instance of a kernel or a region, or the top function, over all its runs."""

    name: str
    """Unique, such as `cell_1_2`. Further down, the parent's name and a dot come first."""
    function: str
    """The `function` of its entries in the module's `loops`."""
    parent: str | None
    runs: int
    start: int
    finish: int
    """The cycle after its last."""
    busy: int
    """The cycles that it would take if no stream held it up, with those of its children."""
    stalls: list[Stall]
    """The longest first."""
    timeline: list[tuple[int, int]] = field(repr=False)
    """At most 192 cycles, each with the busy cycles before it. The slope between two is the share
    of that time in which the kernel was busy."""
    place: Place | None = field(repr=False)

    @property
    def stalled(self) -> int:
        return sum(stall.cycles for stall in self.stalls)


@dataclass(frozen=True)
class PortProfile:
    """One direction of a port to external memory."""

    name: str
    action: Literal["read", "write"]
    bursts: int
    bytes: int
    """Of whole beats."""
    busy: int
    """The cycles in which memory could have moved no further beat."""


@dataclass(frozen=True)
class Profile:
    cycles: int
    kernels: dict[str, KernelProfile] = field(repr=False)
    """The top function is the first, and a parent comes before its children."""
    streams: list[StreamProfile] = field(repr=False)
    ports: list[PortProfile] = field(repr=False)


def profile_of(
    cycles: int,
    kernels: list[dict[str, Any]],
    streams: list[dict[str, Any]],
    ports: list[dict[str, Any]],
) -> Profile:
    """Builds a profile from the simulator's rows."""

    def placed(row: dict[str, Any], **more: Any) -> dict[str, Any]:
        return row | more | {"place": row["place"] and Place(*row["place"])}

    channels = [StreamProfile(**placed(row)) for row in streams]

    def kernel(row: dict[str, Any]) -> KernelProfile:
        stalls = [Stall(**placed(each, stream=channels[each["stream"]])) for each in row["stalls"]]
        return KernelProfile(**placed(row, stalls=stalls))

    named = {row["name"]: kernel(row) for row in kernels}
    return Profile(cycles, named, channels, [PortProfile(**row) for row in ports])
