"""Maxima and averages over windows."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import sympy
import torch

from alluvion.frontend.operators.operation import Constant, Operation
from alluvion.frontend.operators.reductions import divided, extreme, mean, sum_format, total
from alluvion.frontend.operators.shapes import reshaped
from alluvion.frontend.operators.subscripts import subscript
from alluvion.frontend.operators.table import aten, handles
from alluvion.frontend.source import Layer, Piece
from alluvion.frontend.tensors import Position, Tensor
from alluvion.ir.types import Bool, Number, int32, int64

Sizes = Sequence[int]
Taps = list[torch.Tensor]
"""For each pooled axis, the places that each window reads, as `[window, tap]`."""


def _slides(axes: int, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> np.ndarray:
    """These four as rows, with a column for each axis. PyTorch lets one number stand for all."""
    given = window, stride or window, padding, dilation
    return np.stack([np.broadcast_to(each, axes) for each in given])


def _pooled(
    operation: Operation, function: str, x: Tensor, dtype: Number, slides: np.ndarray
) -> Tensor:
    window, stride, padding, dilation = slides
    axes = len(window)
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


def _places_of_maxima(operation: Operation, x: Tensor, taps: Taps) -> Tensor:
    """Counted through the pooled axes. The first maximum of a window wins, or its last NaN."""
    axes, rank, sizes = len(taps), len(x.shape), x.shape[-len(taps) :]
    flat = operation.writer.store(reshaped(operation, x, (*x.shape[:-axes], math.prod(sizes))))
    offsets = [
        operation.tensor(Constant(each * math.prod(sizes[axis + 1 :]), "taps"), int32)
        for axis, each in enumerate(taps)
    ]

    def place(layer: Layer, at: Position) -> str:
        """Of a tap. `at` is the window's position in the result, then the tap's in the window."""
        pairs = zip(offsets, at[rank - axes : rank], at[rank:], strict=True)
        return layer.let(" + ".join(each.element(layer, pair) for each, *pair in pairs), int32)

    def better(layer: Layer, at: Position) -> str:
        here, so_far = place(layer, at), layer.let(layer.result_at(at[:rank]), int32)
        new, old = (layer.read(flat, [*at[: rank - axes], sympy.Symbol(i)]) for i in (here, so_far))
        return f"{here} if {new} > {old} or {new} != {new} else {so_far}"

    first = Tensor(operation.shape, int32, lambda layer, at: place(layer, [*at, *[0] * axes]))
    search = Tensor((*operation.shape, *(each.shape[1] for each in taps)), int32, better)
    pieces = [Piece(first), Piece(search, lambda _, at: at[:rank])]
    return operation.writer.assemble(operation.shape, int64, pieces)


def _sliding_taps(old: int, new: int, slide: np.ndarray) -> torch.Tensor:
    """A tap in the padding repeats the nearest real one of its window."""
    window, stride, padding, dilation = slide.tolist()
    taps = torch.arange(new)[:, None] * stride - padding + torch.arange(window) * dilation
    first = taps.where(taps >= 0, old - 1).amin(1, keepdim=True)
    last = taps.where(taps < old, 0).amax(1, keepdim=True)
    return taps.clamp(first, last).clamp(0, old - 1)


def _max_pool(
    axes: int,
    operation: Operation,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
) -> list[Tensor]:
    x, slides = (
        x.to(operation.formats.output),
        _slides(axes, kernel_size, stride, padding, dilation),
    )
    results = [_pooled(operation, "maxpool", x, x.dtype, slides)]
    if 1 in operation.used:
        taps = list(map(_sliding_taps, x.shape[-axes:], operation.shape[-axes:], slides.T))
        results.append(_places_of_maxima(operation, x, taps))
    return results


def _average_pool(
    axes: int,
    operation: Operation,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    x, slides = operation.working(x), _slides(axes, kernel_size, stride, padding, [1])
    sums = _pooled(operation, "sumpool", x, sum_format(operation, x, int(slides[0].prod())), slides)
    if divisor_override is not None:
        return divided(operation, sums, divisor_override)
    # PyTorch has several rules for the divisor at a border. Pooling ones reveals it.
    ones = torch.ones(1, *x.shape[-axes:]).double()
    settings = *slides[:3].tolist(), ceil_mode, count_include_pad
    pool = partial(getattr(aten, f"avg_pool{axes}d"), ones, *settings)
    return divided(operation, sums, (pool(1) / pool()).round().long()[0])


def _adaptive_taps(operation: Operation, x: Tensor, axes: int) -> tuple[Taps, Taps]:
    """Windows differ in size, so a small one repeats its last tap. Also says which are real."""
    taps, real = [], []
    for old, new in zip(x.shape[-axes:], operation.shape[-axes:], strict=True):
        places = torch.arange(new)[:, None]
        starts, ends = places * old // new, -((places + 1) * -old // new)
        reached = starts + torch.arange(int((ends - starts).max()))
        taps.append(reached.minimum(ends - 1))
        real.append(reached < ends)
    return taps, real


def _windows(operation: Operation, x: Tensor, taps: Taps) -> tuple[Tensor, Sequence[int]]:
    """As `[..., row, its taps, column, its taps]`, and the axes of the taps."""
    leading = len(x.shape) - len(taps)
    for axis, each in enumerate(taps):
        x = subscript(operation, x, [*[None] * (leading + 2 * axis), Constant(each, "taps")])
    return x, range(leading + 1, len(x.shape), 2)


def _adaptive_average(axes: int, operation: Operation, x: Tensor) -> Tensor:
    if operation.shape[-axes:] == (1,) * axes:
        return mean(operation, x, range(-axes, 0))
    window, left = np.divmod(x.shape[-axes:], operation.shape[-axes:])
    if not left.any():
        return _average_pool(axes, operation, x, window.tolist())
    taps, real = _adaptive_taps(operation, x, axes)
    windows, inner = _windows(operation, x, taps)
    counted = torch.tensor(True)
    for each in real:
        counted = counted[..., None, None] & each
    is_counted = operation.tensor(Constant(counted, "real"), Bool())
    terms = operation.each_as_given("{0} if {1} else 0", windows, is_counted, dtype=x.dtype)
    sums = reshaped(operation, total(operation, terms, inner), operation.shape)
    return divided(operation, sums, counted.sum(list(range(1, 2 * axes, 2))))


def _adaptive_maximum(axes: int, operation: Operation, x: Tensor) -> list[Tensor]:
    taps, _ = _adaptive_taps(operation, x, axes)
    results = [extreme("max", operation, *_windows(operation, x, taps))]
    if 1 in operation.used:
        results.append(_places_of_maxima(operation, x, taps))
    return results


handles(aten.max_pool2d_with_indices.default, ignores="ceil_mode")(partial(_max_pool, 2))
handles(aten.max_pool3d_with_indices.default, ignores="ceil_mode")(partial(_max_pool, 3))
handles(aten.avg_pool2d.default)(partial(_average_pool, 2))
handles(aten.avg_pool3d.default)(partial(_average_pool, 3))
_adaptive = partial(handles, ignores="output_size")
_adaptive(aten.adaptive_avg_pool2d.default, aten._adaptive_avg_pool2d.default)(
    partial(_adaptive_average, 2)
)
_adaptive(aten.adaptive_avg_pool3d.default, aten._adaptive_avg_pool3d.default)(
    partial(_adaptive_average, 3)
)
_adaptive(aten.adaptive_max_pool2d.default)(partial(_adaptive_maximum, 2))
_adaptive(aten.adaptive_max_pool3d.default)(partial(_adaptive_maximum, 3))
