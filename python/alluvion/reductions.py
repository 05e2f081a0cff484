"""NumPy's reductions, with a `name` for schedules and our own types as `dtype`.

They are apart from the other operations because they share names with Python's functions.
"""

from typing import Any

import numpy as np

from alluvion.tensors import _as


def _total(function: str) -> Any:
    def total(
        x: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Any:
        return _as(getattr(np, function)(x, axis, keepdims=keepdims), dtype)

    total.__name__ = total.__qualname__ = function
    return total


def _spread(function: str) -> Any:
    def spread(
        x: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Any:
        return _as(getattr(np, function)(x, axis, ddof=ddof, keepdims=keepdims), dtype)

    spread.__name__ = spread.__qualname__ = function
    return spread


def cumsum(x: Any, axis: int | None = None, dtype: Any = None, *, name: str | None = None) -> Any:
    """The running sums along an axis, or of all the elements in row-major order."""
    return _as(np.cumsum(x, axis), dtype)


def _search(function: str) -> Any:
    def search(x: Any, axis: Any = None, *, keepdims: bool = False, name: str | None = None) -> Any:
        return getattr(np, function)(x, axis, keepdims=keepdims)

    search.__name__ = search.__qualname__ = function
    return search


sum, mean = map(_total, ("sum", "mean"))
var, std = map(_spread, ("var", "std"))
max, min, argmax, argmin, any, all = map(_search, ("max", "min", "argmax", "argmin", "any", "all"))
