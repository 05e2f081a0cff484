"""Resizing, one axis after the other. PyTorch's own decompositions differ from what it computes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alluvion.frontend.operators.operation import Constant, Operation
from alluvion.frontend.operators.subscripts import subscript
from alluvion.frontend.operators.table import aten, handles
from alluvion.frontend.tensors import Tensor
from alluvion.ir.types import Fixed, Float, Number, int32, uint8

_LINEAR, _CUBIC = 2, 4
"""How many neighbours each filter reads along an axis."""


def _filter(
    width: int, old: int, new: int, scale: float | None, align_corners: bool, real: type
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The places that each result reads, and their weights. PyTorch finds them in `real`."""
    results: NDArray[Any] = np.arange(new).astype(real)
    if align_corners:
        source = results * (real(old - 1) / real(max(new - 1, 1)))
    else:
        step = real(1 / scale) if scale else real(old) / real(new)
        source = step * (results + real(0.5)) - real(0.5)
        source = source.clip(0, None) if width == _LINEAR else source
    left = np.minimum(np.floor(source), old - 1)
    offsets = np.arange(width) - (width // 2 - 1)
    distance = abs(offsets - (source - left).clip(0, 1)[:, None])
    if width == _LINEAR:
        weights = 1 - distance
    else:
        # Keys's cubic, with PyTorch's coefficient.
        a = -0.75
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
        weights = np.where(distance < 1, near, far)
    return (left.astype(np.int64)[:, None] + offsets).clip(0, old - 1), weights


def _whole_weights(
    places: NDArray[np.int64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.int64], int]:
    """For uint8, PyTorch scales the weights to fill 16 bits. Gives them and their binary places."""
    weights, peak = weights.copy(), weights[:, 0].max()
    for tap in range(1, weights.shape[1]):
        # Taps past a border read one pixel, and are rounded as one weight.
        repeats = places[:, tap] == places[:, tap - 1]
        weights[repeats, tap] += weights[repeats, tap - 1]
        weights[repeats, tap - 1] = 0
        peak = max(peak, weights[:, tap].max())
    fracs = next((bits for bits in range(22) if int(0.5 + peak * 2 ** (bits + 1)) >= 2**15), 22)
    return np.trunc(weights * 2**fracs + np.copysign(0.5, weights)).astype(np.int64), fracs


def _blended(
    operation: Operation,
    x: Tensor,
    axis: int,
    places: NDArray[np.int64],
    weights: NDArray[np.float64],
) -> Tensor:
    """Along an axis that is counted from the end."""
    width = places.shape[1]
    formula = " + ".join(f"{{{2 * tap}}} * {{{2 * tap + 1}}}" for tap in range(width))
    factors: NDArray[np.generic] = weights
    factor_format: Number
    result: Number
    if operation.dtype == torch.uint8:
        factors, fracs = _whole_weights(places, weights)
        formula = f"min(max(({formula} + {1 << fracs - 1}) >> {fracs}, 0), 255)"
        factor_format, result = int32, uint8
    else:
        x, working = operation.working(x), operation.formats.working
        # A chosen fixed-point format may hold no fraction at all, or not 1.
        factor_format = working if isinstance(working, Float) else Fixed(18, 16)
        result = operation.formats.accumulator or Fixed(x.dtype.bits + 19, x.dtype.fracs + 16)
    operands = []
    for tap in range(width):
        index = Constant(torch.from_numpy(places[:, tap]), "taps")
        column = factors[:, tap].reshape(-1, *[1] * (-1 - axis))
        operands.append(subscript(operation, x, [*[None] * (len(x.shape) + axis), index]))
        operands.append(operation.tensor(Constant(torch.tensor(column), "shares"), factor_format))
    return operation.each_as_given(formula, *operands, dtype=result)


def _resize(
    width: int,
    operation: Operation,
    x: Tensor,
    align_corners: bool,
    scale_factors: Sequence[float] | None,
) -> Tensor:
    is_byte = operation.dtype == torch.uint8
    real = np.float64 if is_byte or operation.dtype == torch.float64 else np.float32
    scales: Sequence[float | None] = scale_factors or [None] * len(x.shape)
    for axis in range(-1, 1 - len(x.shape), -1):
        old, new = x.shape[axis], operation.shape[axis]
        # Only the cubic filter on floats heeds a scale that leaves the size as it is.
        if old != new or width == _CUBIC and not is_byte:
            taps = _filter(width, old, new, scales[axis], align_corners, real)
            x = _blended(operation, x, axis, *taps)
    return x.to(operation.formats.output)


def _nearest(
    overload: Any,
    operation: Operation,
    x: Tensor,
    output_size: Sequence[int] | None,
    scale_factors: Sequence[float] | None,
) -> Tensor:
    """PyTorch has several rules for the place that a result reads. Resizing a ramp reveals it."""
    sizes, real = x.shape[2:], torch.promote_types(operation.dtype, torch.float32)
    ramps = torch.meshgrid([torch.arange(size, dtype=real) for size in sizes], indexing="ij")
    given: list[Constant | None] = [None, None]
    for axis, ramp in enumerate(ramps):
        resized = overload(ramp[None, None].contiguous(), output_size, scale_factors)[0, 0]
        line = tuple(slice(None if other == axis else 1) for other in range(len(sizes)))
        given.append(Constant(resized[line].long(), "places"))
    return subscript(operation, x, given)


for _packet in (aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_trilinear3d):
    handles(_packet.vec, ignores="output_size")(partial(_resize, _LINEAR))
handles(aten.upsample_bicubic2d.vec, ignores="output_size")(partial(_resize, _CUBIC))
for _axes in (1, 2, 3):
    for _name in (f"upsample_nearest{_axes}d", f"_upsample_nearest_exact{_axes}d"):
        _overload = getattr(aten, _name).vec
        handles(_overload)(partial(_nearest, _overload))
