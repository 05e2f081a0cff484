"""Types for kernels."""

from alluvion.ir import types

__all__ = ["types"]
