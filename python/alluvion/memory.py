"""Where an array lives, and how a kernel's instances divide it."""

import dataclasses
from collections.abc import Sequence

from alluvion.storage import Memory

__all__ = ["Layout", "Memory"]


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
