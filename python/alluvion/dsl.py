"""Functions for kernels. The compiler knows them by identity; outside a kernel they use NumPy."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from alluvion.tensors import *  # noqa: F403  # Allo keeps them in this module.

LoopOption = bool | int | Sequence[bool | int]


def grid(
    *sizes: int, name: str | None = None, pipeline: LoopOption = False, unroll: LoopOption = False
) -> Iterable[Any]:
    """Nested loops from zero, outermost first. `name` names the nest for schedules."""
    return range(sizes[0]) if len(sizes) == 1 else itertools.product(*map(range, sizes))


def reduction(
    *sizes: int, name: str | None = None, pipeline: LoopOption = False, unroll: LoopOption = False
) -> Iterable[Any]:
    """As `grid`, for loops that accumulate into one value."""
    return grid(*sizes)


def add(left: Any, right: Any, name: str | None = None) -> Any:
    return left + right


def sub(left: Any, right: Any, name: str | None = None) -> Any:
    return left - right


def mul(left: Any, right: Any, name: str | None = None) -> Any:
    return left * right


def div(left: Any, right: Any, name: str | None = None) -> Any:
    return left / right


def power(base: Any, exponent: Any, name: str | None = None) -> Any:
    return np.power(base, exponent)


def copy(array: Any, name: str | None = None) -> Any:
    return np.copy(array)


def fma(left: Any, right: Any, addend: Any, name: str | None = None) -> Any:
    """`left * right + addend`, which a kernel rounds only once."""
    return left * right + addend


def erf(x: Any, name: str | None = None) -> Any:
    return np.vectorize(math.erf)(x)[()]


def abs(x: Any, name: str | None = None) -> Any:
    return np.abs(x)


def sqrt(x: Any, name: str | None = None) -> Any:
    return np.sqrt(x)


def exp(x: Any, name: str | None = None) -> Any:
    return np.exp(x)


def log(x: Any, name: str | None = None) -> Any:
    return np.log(x)


def log2(x: Any, name: str | None = None) -> Any:
    return np.log2(x)


def log10(x: Any, name: str | None = None) -> Any:
    return np.log10(x)


def sin(x: Any, name: str | None = None) -> Any:
    return np.sin(x)


def cos(x: Any, name: str | None = None) -> Any:
    return np.cos(x)


def tan(x: Any, name: str | None = None) -> Any:
    return np.tan(x)


def tanh(x: Any, name: str | None = None) -> Any:
    return np.tanh(x)
