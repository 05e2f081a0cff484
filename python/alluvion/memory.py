"""Where an array lives."""

from alluvion.storage import Memory

__all__ = ["Memory"]
