"""The schedule primitives. `Schedule` inherits them."""

from alluvion.primitives.methods import KERNEL2SCHEDULE, Partition, Primitives, Request

__all__ = ["KERNEL2SCHEDULE", "Partition", "Primitives", "Request"]
