"""Where an array lives, and how a kernel's instances divide it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from alluvion.storage import Memory

__all__ = ["DTensor", "Layout", "Memory"]


class Layout:
    """How a kernel's instances divide an array: `A: int32[8, 8] @ [Shard(0), Replicate]`."""

    @dataclasses.dataclass(frozen=True)
    class Shard:
        """This dimension is divided evenly along one axis of the mapping."""

        axis: int

    class Replicate:
        """Every instance sees the whole of this dimension."""

        axis = None

    def __init__(self, partitions: Sequence[Shard | Replicate | type[Replicate]]) -> None:
        self.partitions = list(partitions)


@dataclasses.dataclass
class DTensor:
    """A description of one array: its type, and either its `Layout` or its `Memory`."""

    rank: Sequence[int] | None
    """The position of the instance that sees it."""
    mapping: Sequence[int] | None
    shape: Sequence[int]
    dtype: Any
    spec: Layout | Memory | None = dataclasses.field(repr=False)
    name: str | None = None
    top_name: str | None = None
    layout: Layout | None = dataclasses.field(init=False)
    memory: Memory | None = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.layout = self.spec if isinstance(self.spec, Layout) else None
        self.memory = self.spec if isinstance(self.spec, Memory) else None
