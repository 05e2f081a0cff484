"""How ATen's operators are written in the kernel language. Each module adds to `HANDLERS`."""

from alluvion.frontend.operators import elementwise, layers, reductions, shapes, subscripts

__all__ = ["elementwise", "layers", "reductions", "shapes", "subscripts"]
