"""How ATen's operators are written in the kernel language. Each module adds to `HANDLERS`."""

from alluvion.frontend.operators import (
    conversions,
    elementwise,
    layers,
    pools,
    reductions,
    resampling,
    shapes,
    subscripts,
)

__all__ = [
    "conversions",
    "elementwise",
    "layers",
    "pools",
    "reductions",
    "resampling",
    "shapes",
    "subscripts",
]
