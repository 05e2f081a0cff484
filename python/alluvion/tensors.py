"""Operations on whole arrays. In a kernel each becomes loops; these bodies serve NumPy arrays.

`name` names the loops for schedules. `dtype` is the type in which a kernel accumulates, and that
of the result. Here NumPy computes in its own way, and only the result is converted.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from alluvion.ir.types import Bool, Number

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]


def _as(values: Any, dtype: Any) -> Any:
    if isinstance(dtype, Number):
        return dtype.round(values != 0 if isinstance(dtype, Bool) else values)
    return values if dtype is None else np.asarray(values).astype(dtype)[()]


def _roomy(values: Any) -> Any:
    """Narrow integers as int64, since a kernel's sums do not wrap."""
    array = np.asarray(values)
    return array.astype(np.int64) if array.dtype.kind in "biu" and array.itemsize < 4 else array


def matmul(lhs: Any, rhs: Any, name: str | None = None, *, dtype: Any = None) -> Any:
    """`lhs @ rhs`"""
    return _as(np.matmul(_roomy(lhs), _roomy(rhs)), dtype)


def bmm(lhs: Any, rhs: Any, name: str | None = None, *, dtype: Any = None) -> Any:
    """`matmul` of two stacks of matrices."""
    return matmul(lhs, rhs, dtype=dtype)


def linear(X: Any, A: Any, bias: Any = None, name: str | None = None, *, dtype: Any = None) -> Any:
    """`X @ A.T + bias`"""
    product = matmul(X, np.transpose(A))
    return _as(product if bias is None else product + bias, dtype)


def _per_axis(setting: PerAxis, axes: int) -> list[int]:
    return [int(each) for each in np.broadcast_to(setting, axes)]


def _windows(
    inp: Any, window: Any, stride: PerAxis, padding: Padding, dilation: PerAxis, border: Any = 0
) -> Any:
    """Every window of the input, as `[batch, channel, *place, *offset]`."""
    axes = inp.ndim - 2
    sizes = _per_axis(window.shape if isinstance(window, np.ndarray) else window, axes)
    strides, dilations = _per_axis(stride, axes), _per_axis(dilation, axes)
    reaches = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    if padding == "same":
        each = zip(inp.shape[2:], strides, reaches, strict=True)
        totals = [max((size - 1) // step * step + reach - size, 0) for size, step, reach in each]
        padding = [(total // 2, total - total // 2) for total in totals]
    elif padding == "valid":
        padding = 0
    given: Any = padding if isinstance(padding, Sequence) else [padding] * axes
    sides: Any = [[0, 0], [0, 0], *(_per_axis(side, 2) for side in given)]
    padded = np.pad(inp, sides, constant_values=border)
    windows: Any = sliding_window_view(padded, tuple(reaches), tuple(range(2, inp.ndim)))
    return windows[(..., *(slice(None, None, step) for step in strides + dilations))]


def _convolution(function: str) -> Any:
    def convolve(
        inp: Any,
        filter: Any,
        name: str | None = None,
        *,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        dtype: Any = None,
    ) -> Any:
        """Correlates `[batch, channels, ...]` with `[outputs, channels / groups, ...]`."""
        inp, filter = _roomy(inp), _roomy(filter)
        windows = _windows(inp, filter.shape[2:], stride, padding, dilation)
        summed = ([1, *range(inp.ndim, windows.ndim)], list(range(1, inp.ndim)))
        pairs = zip(np.split(windows, groups, 1), np.split(filter, groups), strict=True)
        result = np.concatenate([np.tensordot(*pair, summed) for pair in pairs], -1)
        return _as(np.moveaxis(result if bias is None else result + bias, -1, 1), dtype)

    convolve.__name__ = convolve.__qualname__ = function
    return convolve


conv1d, conv2d, conv3d = map(_convolution, ("conv1d", "conv2d", "conv3d"))


def maxpool(
    inp: Any,
    filter: Any,
    name: str | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
) -> Any:
    """The greatest in each window. `filter` is the window's size, or an array of its shape."""
    inp = np.asarray(inp)
    windows = _windows(inp, filter, stride, padding, dilation, border=np.fmin.reduce(inp, None))
    return windows.max(axis=tuple(range(inp.ndim, windows.ndim)))


def sumpool(
    inp: Any,
    filter: Any,
    name: str | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    dtype: Any = None,
) -> Any:
    """The sum of each window, with the arguments of `maxpool`."""
    windows = _windows(np.asarray(inp), filter, stride, padding, dilation)
    return _as(windows.sum(axis=tuple(range(np.ndim(inp), windows.ndim))), dtype)


def avgpool(
    inp: Any,
    filter: Any,
    name: str | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    dtype: Any = None,
) -> Any:
    """The mean of each window, padding included, with the arguments of `maxpool`."""
    windows = _windows(np.asarray(inp), filter, stride, padding, dilation)
    return _as(windows.mean(axis=tuple(range(np.ndim(inp), windows.ndim))), dtype)


def softmax(x: Any, name: str | None = None, *, axis: Any = -1, dtype: Any = None) -> Any:
    x = np.multiply(x, 1.0)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return _as(powers / powers.sum(axis, keepdims=True), dtype)


def layernorm(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    eps: float = 1e-5,
    name: str | None = None,
    *,
    dtype: Any = None,
) -> Any:
    """Normalises over as many of the last axes as `gamma` or `beta` has."""
    axes = tuple(range(-max(np.ndim(gamma), np.ndim(beta), 1), 0))
    centred = x - np.mean(x, axes, keepdims=True)
    standard = centred / np.sqrt(np.mean(centred * centred, axes, keepdims=True) + eps)
    return _as(standard * (1 if gamma is None else gamma) + (0 if beta is None else beta), dtype)


def gelu(x: Any, name: str | None = None, *, approximate: str = "tanh", dtype: Any = None) -> Any:
    """By the formula with `tanh`, or with `erf` if `approximate` is "none"."""
    if approximate == "none":
        step = np.vectorize(math.erf)(x * math.sqrt(0.5))
    else:
        step = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    return _as(0.5 * x * (1 + step), dtype)


def sigmoid(x: Any, name: str | None = None, *, dtype: Any = None) -> Any:
    return _as(1 / (1 + np.exp(np.multiply(x, -1.0))), dtype)


def relu(x: Any, name: str | None = None) -> Any:
    return np.maximum(x, 0)


def clip(x: Any, min: Any = None, max: Any = None, name: str | None = None) -> Any:
    return np.clip(x, min, max)


def where(condition: Any, x: Any, y: Any, name: str | None = None) -> Any:
    return np.where(condition, x, y)


def transpose(x: Any, axes: Sequence[int] | None = None, name: str | None = None) -> Any:
    return np.transpose(x, axes)


def view(x: Any, shape: PerAxis, name: str | None = None) -> Any:
    """`x.reshape(shape)`"""
    return np.reshape(x, shape)


def concat(x: Any, y: Any = None, axis: int = 0, name: str | None = None) -> Any:
    """Joins `x` and `y`, or the arrays in `x` alone."""
    return np.concatenate(x if y is None else (x, y), axis)


def tril(x: Any, k: int = 0, name: str | None = None) -> Any:
    return np.tril(x, k)


def triu(x: Any, k: int = 0, name: str | None = None) -> Any:
    return np.triu(x, k)


def ones(shape: PerAxis, dtype: Any = None, name: str | None = None) -> Any:
    return _as(np.ones(shape), dtype)


def zeros(shape: PerAxis, dtype: Any = None, name: str | None = None) -> Any:
    return _as(np.zeros(shape), dtype)
