"""Operators that move elements and leave their format alone."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from alluvion.frontend.operators.conversions import promoted
from alluvion.frontend.operators.operation import Operation, Value
from alluvion.frontend.operators.table import aten, handles
from alluvion.frontend.source import Piece
from alluvion.frontend.tensors import Position, Shape, Tensor, spread, with_item


def _groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes in two shapes that hold the same elements, without axes of 1."""
    left, right = ([axis for axis, size in enumerate(each) if size > 1] for each in (old, new))
    groups: list[tuple[list[int], list[int]]] = []
    while left:
        ours, theirs = [left.pop(0)], [right.pop(0)]
        while excess := math.prod(old[a] for a in ours) - math.prod(new[a] for a in theirs):
            short, rest = (theirs, right) if excess > 0 else (ours, left)
            short.append(rest.pop(0))
        groups.append((ours, theirs))
    return groups


def _joined(at: Position, shape: Shape, axes: Sequence[int]) -> Any:
    index = 0
    for axis in axes:
        index = index * shape[axis] + at[axis]
    return index


def reshaped(operation: Operation, x: Tensor, sizes: Sequence[int]) -> Tensor:
    """Splitting an axis is a view. Joining axes is a copy, so that no subscript divides."""
    old, new = x.shape, tuple(sizes)
    if old == new:
        return x
    groups = _groups(old, new)

    def place(at: Position, shape: Shape, rank: int, pairs: Any) -> Position:
        found = {axis: _joined(at, shape, parts) for [axis], parts in pairs}
        return [found.get(axis, 0) for axis in range(rank)]

    if all(len(ours) == 1 for ours, _ in groups):
        return x.view(new, lambda at: place(at, new, len(old), groups))
    if all(len(theirs) == 1 for _, theirs in groups):
        piece = Piece(x, lambda _, at: place(at, old, len(new), [pair[::-1] for pair in groups]))
        return operation.writer.assemble(new, x.dtype, [piece])
    runs = [math.prod(old[axis] for axis in ours) for ours, _ in groups]
    return reshaped(operation, reshaped(operation, x, runs), new)


def vector(operation: Operation, x: Tensor) -> Tensor:
    """PyTorch lets a lone number stand where an axis is asked for."""
    return reshaped(operation, x, x.shape or (1,))


@handles(aten.alias.default)
@handles(aten.clone.default, ignores="memory_format")
@handles(aten.squeeze.dim, aten.squeeze.dims, aten.unsqueeze.default, ignores="dim")
@handles(aten.view.default, ignores="size")
def reshape(operation: Operation, x: Tensor) -> Tensor:
    return reshaped(operation, x, operation.shape)


@handles(aten.permute.default)
def permute(operation: Operation, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.permute(dims)


@handles(aten.expand.default, ignores="size implicit")
def expand(operation: Operation, x: Tensor) -> Tensor:
    return operation.broadcast(x, operation.shape)


@handles(aten.repeat.default)
def repeat(operation: Operation, x: Tensor, repeats: Sequence[int]) -> Tensor:
    sizes = (1,) * (len(repeats) - len(x.shape)) + x.shape
    apart = reshaped(operation, x, [n for size in sizes for n in (1, size)])
    tiled = [n for pair in zip(repeats, sizes, strict=True) for n in pair]
    return reshaped(operation, operation.broadcast(apart, tiled), operation.shape)


@handles(aten.slice.Tensor)
def cut(operation: Operation, x: Tensor, dim: int, start: Any, end: Any, step: int) -> Tensor:
    return x.slice(dim, range(x.shape[dim])[start:end:step])


@handles(aten.select.int)
def select(operation: Operation, x: Tensor, dim: int, index: int) -> Tensor:
    index %= x.shape[dim]
    return reshaped(operation, x.slice(dim, range(index, index + 1)), operation.shape)


@handles(aten.split_with_sizes.default)
def split(operation: Operation, x: Tensor, split_sizes: Sequence[int], dim: int) -> list[Tensor]:
    ends = zip(split_sizes, np.cumsum(split_sizes).tolist(), strict=True)
    return [x.slice(dim, range(end - size, end)) for size, end in ends]


@handles(aten.flip.default)
def flip(operation: Operation, x: Tensor, dims: Sequence[int]) -> Tensor:
    for axis in dims if x.shape else ():
        x = x.slice(axis, range(x.shape[axis])[::-1])
    return x


@handles(aten.diagonal.default)
def diagonal(operation: Operation, x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    starts = {dim1 % len(x.shape): max(-offset, 0), dim2 % len(x.shape): max(offset, 0)}

    def source(at: Position) -> Position:
        others = iter(at)
        return [starts[a] + at[-1] if a in starts else next(others) for a in range(len(x.shape))]

    return x.view(operation.shape, source)


@handles(aten.unfold.default, ignores="size")
def windows(operation: Operation, x: Tensor, dimension: int, step: int) -> Tensor:
    if not x.shape:
        return vector(operation, x)

    def source(at: Position) -> Position:
        return with_item(at[:-1], dimension, at[:-1][dimension] * step + at[-1])

    return operation.writer.store(x).whole().view(operation.shape, source)


def alike(operation: Operation, parts: Sequence[Value]) -> list[Tensor]:
    """In the format that the parts share, or else in the operator's."""
    parts = [promoted(operation, part) for part in parts]
    formats = {part.dtype if isinstance(part, Tensor) else None for part in parts}
    shared = formats.pop() if len(formats) == 1 else None
    return [operation.tensor(part, shared or operation.formats.output) for part in parts]


def into(part: Tensor, axis: int, chosen: range) -> Piece:
    return Piece(part, lambda _, at: spread(at, axis, chosen))


@handles(aten.cat.default)
def concatenate(operation: Operation, tensors: Sequence[Value], dim: int) -> Tensor:
    parts = alike(operation, [value for value in tensors if math.prod(value.shape)])
    starts = np.cumsum([0, *(part.shape[dim] for part in parts)]).tolist()
    pieces = [into(part, dim, range(*starts[n : n + 2])) for n, part in enumerate(parts)]
    return operation.writer.assemble(operation.shape, parts[0].dtype, pieces)


@handles(aten.slice_scatter.default)
def replace_slice(
    operation: Operation, x: Value, src: Value, dim: int, start: Any, end: Any, step: int
) -> Value:
    if not math.prod(src.shape):
        return x
    whole, part = alike(operation, [x, src])
    piece = into(part, dim, range(whole.shape[dim])[start:end:step])
    return operation.writer.assemble(whole.shape, whole.dtype, [Piece(whole), piece])


@handles(aten.select_scatter.default)
def replace_row(operation: Operation, x: Value, src: Value, dim: int, index: int) -> Tensor:
    whole, part = alike(operation, [x, src])
    part, index = reshaped(operation, part, with_item(x.shape, dim, 1)), index % x.shape[dim]
    piece = into(part, dim, range(index, index + 1))
    return operation.writer.assemble(whole.shape, whole.dtype, [Piece(whole), piece])


@handles(aten.constant_pad_nd.default)
def padded(operation: Operation, x: Tensor, pad: Sequence[int], value: float) -> Tensor:
    starts = [0] * (len(x.shape) - len(pad) // 2) + list(pad[::2])[::-1]
    for axis, (start, size) in enumerate(zip(starts, operation.shape, strict=True)):
        x = x.slice(axis, range(max(-start, 0), min(x.shape[axis], size - start)))
    pieces = [Piece(x, lambda _, at: [i + max(n, 0) for i, n in zip(at, starts, strict=True)])]
    pieces = pieces if all(x.shape) else []
    if value != 0 or math.copysign(1, value) < 0:
        border = operation.tensor(promoted(operation, value), x.dtype)
        pieces.insert(0, Piece(border.expand(operation.shape)))
    return operation.writer.assemble(operation.shape, x.dtype, pieces)
