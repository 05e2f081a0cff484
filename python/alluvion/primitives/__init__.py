"""The schedule primitives. `Schedule` inherits them."""

from alluvion.primitives.methods import Partition, Primitives, Request

__all__ = ["Partition", "Primitives", "Request"]
