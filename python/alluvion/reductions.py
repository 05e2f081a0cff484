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


def _search(function: str) -> Any:
    def search(x: Any, axis: Any = None, *, keepdims: bool = False, name: str | None = None) -> Any:
        return getattr(np, function)(x, axis, keepdims=keepdims)

    search.__name__ = search.__qualname__ = function
    return search


sum, mean = map(_total, ("sum", "mean"))
max, min, argmax, argmin, any, all = map(_search, ("max", "min", "argmax", "argmin", "any", "all"))
