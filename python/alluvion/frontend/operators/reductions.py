"""Sums, means and extremes, over axes and over windows."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from alluvion.frontend.operators.operation import (
    Constant,
    Operation,
    aten,
    handles,
    unsupported,
)
from alluvion.frontend.operators.shapes import into, reshaped, vector
from alluvion.frontend.operators.subscripts import subscript
from alluvion.frontend.tensors import Shape, Tensor, combine
from alluvion.ir.types import Bool, Fixed, Float, Number, float32, float64, int64

Axes = int | Sequence[int] | None


def _folded(x: Tensor, axes: Axes) -> tuple[tuple[int, ...], Shape]:
    """The axes to reduce, where none means all, and the shape with 1 in their places."""
    given = [axes] if isinstance(axes, int) else axes or range(len(x.shape))
    chosen = tuple(sorted(axis % len(x.shape) for axis in given if x.shape))
    return chosen, tuple(1 if axis in chosen else size for axis, size in enumerate(x.shape))


def reduced(
    operation: Operation, function: str, x: Tensor, axes: Axes, dtype: Number, option: str = ""
) -> Tensor:
    """One of the kernel language's reductions. The result keeps every axis."""
    chosen, shape = _folded(x, axes)
    if shape == x.shape:
        return operation.tensor(0, dtype).expand(shape) if "arg" in function else x.to(dtype)
    formula = f"allo.{function}({{0}}, axis={chosen}{option}, keepdims=True)"
    return operation.writer.call(formula, [x], shape, dtype)


def _sum_format(operation: Operation, x: Tensor, count: int) -> Number:
    """The accumulator's format, or else one that is exact."""
    if operation.formats.accumulator:
        return operation.formats.accumulator
    return Fixed(x.dtype.bits + count.bit_length() + 1, x.dtype.fracs)


def total(operation: Operation, x: Tensor, axes: Axes) -> Tensor:
    x = operation.working(x)
    dtype = _sum_format(operation, x, _count(x, axes))
    return reduced(operation, "sum", x, axes, dtype, operation.accumulating)


def _count(x: Tensor, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in _folded(x, axes)[0])


def _divided(operation: Operation, x: Tensor, counts: Any, dtype: Number | None = None) -> Tensor:
    """A narrow format may not hold a count, so the count has a format of its own."""
    counts = torch.as_tensor(counts)
    own: Number
    if isinstance(x.dtype, Float):
        fits = np.array_equal(x.dtype.round(counts.numpy()).astype(float), counts.numpy())
        own = x.dtype if fits else float32 if x.dtype.bits <= 32 else float64
    else:
        own = Fixed(int(counts.max()).bit_length() + 1, 0)
    divisor = operation.tensor(Constant(counts, "counts"), own)
    return operation.quotient(x, divisor, dtype)


@handles(aten.sum.dim_IntList, aten.sum.default)
def summed(operation: Operation, x: Tensor, *settings: Any) -> Tensor:
    axes = settings[0] if len(settings) > 1 else None
    sums = total(operation, x, axes).to(operation.formats.output)
    return reshaped(operation, sums, operation.shape)


@handles(aten.mean.dim, aten.mean.default)
def mean(operation: Operation, x: Tensor, *settings: Any) -> Tensor:
    axes = settings[0] if len(settings) > 1 else None
    average = _divided(operation, total(operation, x, axes), _count(x, axes))
    return reshaped(operation, average, operation.shape)


@handles(aten.var.correction)
def variance(operation: Operation, x: Tensor, axes: Axes, correction: Any, keep: bool) -> Tensor:
    working, count = operation.formats.working, _count(x, axes)
    x = operation.writer.store(x).whole()
    average = _divided(operation, total(operation, x, axes), count, working)
    squares = operation.each("({0} - {1}) * ({0} - {1})", x, average, dtype=working)
    freedom = max(count - (1 if correction is None else correction), 0)
    spread = _divided(operation, total(operation, squares, axes), freedom)
    return reshaped(operation, spread, operation.shape)


@handles(aten.var_mean.correction)
def variance_and_mean(operation: Operation, x: Tensor, axes: Axes, *settings: Any) -> list[Tensor]:
    return [variance(operation, x, axes, *settings), mean(operation, x, axes, False)]


@handles(aten.cumsum.default)
def running_total(operation: Operation, x: Tensor, axis: int, dtype: Any) -> Tensor:
    x = operation.working(vector(operation, x))
    size = x.shape[axis]
    earlier = Tensor(x.shape, x.dtype, lambda layer, at: layer.result_at(at))
    parts = [earlier.slice(axis, range(size - 1)), x.slice(axis, range(1, size))]
    exact = _sum_format(operation, x, size)
    pieces = [into(x.slice(axis, range(1)), axis, range(1))]
    pieces += [into(combine("{0} + {1}", parts, exact), axis, range(1, size))] * (size > 1)
    sums = operation.writer.assemble(x.shape, exact, pieces)
    return reshaped(operation, sums, operation.shape).to(operation.formats.output)


def _extreme(
    function: str, operation: Operation, x: Tensor, axes: Axes = None, *keep: Any
) -> Tensor:
    dtype = x.dtype if function in ("max", "min") else operation.formats.output
    return reshaped(operation, reduced(operation, function, x, axes, dtype), operation.shape)


def _extreme_and_place(
    function: str, operation: Operation, x: Tensor, axis: int, keep: bool
) -> list[Tensor | None]:
    wanted = [(function, x.dtype), (f"arg{function}", int64)]
    return [
        reshaped(operation, reduced(operation, name, x, axis, dtype), operation.shape)
        if position in operation.used
        else None
        for position, (name, dtype) in enumerate(wanted)
    ]


handles(aten.amax.default, aten.max.default)(partial(_extreme, "max"))
handles(aten.amin.default, aten.min.default)(partial(_extreme, "min"))
handles(aten.argmax.default)(partial(_extreme, "argmax"))
handles(aten.argmin.default)(partial(_extreme, "argmin"))
handles(aten.any.default, aten.any.dim, aten.any.dims)(partial(_extreme, "any"))
handles(aten.max.dim)(partial(_extreme_and_place, "max"))
handles(aten.min.dim)(partial(_extreme_and_place, "min"))


def _pooled(
    operation: Operation, function: str, x: Tensor, dtype: Number, axes: int, *settings: Any
) -> Tensor:
    """`settings` are the window, stride, padding and dilation, each for one axis or for all."""
    given = settings[0], settings[1] or settings[0], *settings[2:]
    window, stride, padding, dilation = (np.broadcast_to(each, axes) for each in given)
    places = np.array(operation.shape[-axes:])
    # With `ceil_mode` the last window may hang over the padding.
    reach = (places - 1) * stride + (window - 1) * dilation + 1
    after = np.maximum(reach - x.shape[-axes:] - padding, padding)
    options = f"stride={stride.tolist()}, padding={np.stack([padding, after], 1).tolist()}"
    options += f", dilation={dilation.tolist()}" * bool(dilation.max() > 1)
    options += operation.accumulating * (function == "sumpool")
    batch = (1,) * (axes + 2 - len(x.shape))
    formula = f"allo.{function}({{0}}, {window.tolist()}, {options})"
    x = reshaped(operation, x, batch + x.shape)
    result = operation.writer.call(formula, [x], batch + operation.shape, dtype)
    return reshaped(operation, result, operation.shape)


def _max_pool(axes: int, operation: Operation, x: Tensor, *settings: Any) -> list[Tensor]:
    x = x.to(operation.formats.output)
    return [_pooled(operation, "maxpool", x, x.dtype, axes, *settings[:4])]


def _average_pool(axes: int, operation: Operation, x: Tensor, *settings: Any) -> Tensor:
    x, window = operation.working(x), np.broadcast_to(settings[0], axes)
    dtype = _sum_format(operation, x, int(window.prod()))
    sums = _pooled(operation, "sumpool", x, dtype, axes, *settings[:3], 1)
    # PyTorch has several rules for the divisor at a border. Pooling ones reveals it.
    pool, ones = getattr(aten, f"avg_pool{axes}d"), torch.ones(1, *x.shape[-axes:]).double()
    counts = (pool(ones, *settings[:5], 1) / pool(ones, *settings)).round().long()
    return _divided(operation, sums, counts[0])


handles(aten.max_pool2d_with_indices.default)(partial(_max_pool, 2))
handles(aten.max_pool3d_with_indices.default)(partial(_max_pool, 3))
handles(aten.avg_pool2d.default)(partial(_average_pool, 2))
handles(aten.avg_pool3d.default)(partial(_average_pool, 3))


def _adaptive_windows(operation: Operation, x: Tensor) -> tuple[Tensor, Tensor, torch.Tensor]:
    """The windows as `[..., row, its taps, column, its taps]`, which taps are real, and how many.

    Windows differ in size, so a small one repeats its last tap.
    """
    rank, real = len(x.shape), []
    for axis, old, new in zip((rank - 2, rank), x.shape[-2:], operation.shape[-2:], strict=True):
        places = torch.arange(new)[:, None]
        starts, ends = places * old // new, -((places + 1) * -old // new)
        taps = starts + torch.arange(int((ends - starts).max()))
        real.append(taps < ends)
        x = subscript(operation, x, [*[None] * axis, Constant(taps.minimum(ends - 1), "taps")])
    both = real[0][:, :, None, None] & real[1]
    return x, operation.tensor(Constant(both, "real"), Bool()), both.sum((1, 3))


@handles(aten.adaptive_avg_pool2d.default, aten._adaptive_avg_pool2d.default)
def adaptive_average(operation: Operation, x: Tensor, sizes: Sequence[int]) -> Tensor:
    if operation.shape[-2:] == (1, 1):
        return mean(operation, x, (-2, -1), True)
    window, left = np.divmod(x.shape[-2:], sizes)
    if not left.any():
        return _average_pool(2, operation, x, window.tolist(), [], [0], False, True, None)
    windows, real, counts = _adaptive_windows(operation, x)
    terms = operation.each_as_given("{0} if {1} else 0", windows, real, dtype=x.dtype)
    sums = reshaped(operation, total(operation, terms, (-3, -1)), operation.shape)
    return _divided(operation, sums, counts)


@handles(aten.adaptive_max_pool2d.default)
def adaptive_maximum(operation: Operation, x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    return [_extreme("max", operation, _adaptive_windows(operation, x)[0], (-3, -1))]


@handles(aten.linalg_vector_norm.default)
def norm(operation: Operation, x: Tensor, order: float, axes: Axes, *settings: Any) -> Tensor:
    if order not in (1, 2):
        raise unsupported(f"a norm of order {order}")
    term, finish = ("abs({0})", "{0}") if order == 1 else ("{0} * {0}", "math.sqrt({0})")
    sums = total(operation, operation.each(term, x, dtype=operation.formats.working), axes)
    return reshaped(operation, operation.each(finish, sums), operation.shape)
