"""Operators whose subscripts are tensors."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import sympy
import torch

from alluvion.frontend.operators.conversions import promoted
from alluvion.frontend.operators.elementwise import choose
from alluvion.frontend.operators.operation import Constant, Operation, Value
from alluvion.frontend.operators.shapes import alike, reshaped, vector
from alluvion.frontend.operators.table import aten, handles, unsupported
from alluvion.frontend.source import Layer, Piece
from alluvion.frontend.tensors import Position, Shape, Tensor, combine
from alluvion.ir.types import Bool, int32, uint8

Subscripts = Sequence[Value | None]


class _Selection(NamedTuple):
    """Elements that are picked from a table."""

    shape: Shape
    indices: Mapping[int, Tensor]
    """The subscripts for some of the table's axes, in this shape."""
    others: Mapping[int, int]
    """For the rest, which of the selection's axes each one is."""

    def locate(self, layer: Layer, at: Position) -> Position:
        found = {axis: sympy.Symbol(each.element(layer, at)) for axis, each in self.indices.items()}
        found |= {axis: at[own] for axis, own in self.others.items()}
        return [found[axis] for axis in sorted(found)]

    def read(self, operation: Operation, table: Value) -> Tensor:
        if isinstance(table, Constant):
            is_weight = table.learned and len(table.shape) > 1
            formats = operation.formats
            table = operation.tensor(table, formats.weight if is_weight else formats.output)
        array = operation.writer.store(table)
        depth = max(index.depth for index in self.indices.values()) + 1
        return Tensor(
            self.shape,
            table.dtype,
            lambda layer, at: layer.read(array, self.locate(layer, at)),
            1,
            depth,
        )

    def write(self, operation: Operation, whole: Tensor, part: Tensor, adds: bool) -> Tensor:
        """`whole` with `part` put in or added at these places, one element after another."""
        part = operation.broadcast(part, self.shape)
        if adds:
            whole = whole.to(operation.formats.output)
            there = Tensor(
                self.shape, whole.dtype, lambda layer, at: layer.result_at(self.locate(layer, at))
            )
            part = combine("{0} + {1}", [there, part], whole.dtype)
        pieces = [Piece(whole), Piece(part, self.locate)]
        return operation.writer.assemble(whole.shape, whole.dtype, pieces)


def _whole_numbers(operation: Operation, index: Value) -> Tensor:
    return index if isinstance(index, Tensor) else operation.tensor(index, int32)


def _selection(operation: Operation, table: Shape, given: Mapping[int, Value]) -> _Selection:
    """As in NumPy, the subscripts' axes stay in place if they are neighbours, and else go first."""
    rest = [axis for axis in range(len(table)) if axis not in given]
    start = min(given) if max(given) - min(given) < len(given) else 0
    picked = np.broadcast_shapes(*(index.shape for index in given.values()))
    shape = (*(table[axis] for axis in rest[:start]), *picked, *(table[a] for a in rest[start:]))

    def spanning(index: Value) -> Tensor:
        sizes = index.shape + (1,) * (len(rest) - start)
        return operation.broadcast(
            reshaped(operation, _whole_numbers(operation, index), sizes), shape
        )

    indices = {axis: spanning(index) for axis, index in given.items()}
    return _Selection(
        shape, indices, {a: n + len(picked) * (n >= start) for n, a in enumerate(rest)}
    )


def _is_mask(index: Value | None) -> bool:
    """PyTorch still takes uint8 for a mask, as it did before it had `bool`."""
    if isinstance(index, Constant):
        return index.values.dtype in (torch.bool, torch.uint8)
    return index is not None and (isinstance(index.dtype, Bool) or index.dtype == uint8)


def _without_masks(indices: Subscripts) -> Subscripts:
    """Each constant mask becomes the places that it picks, in one subscript for each axis."""
    plain: list[Value | None] = []
    for index in indices:
        if isinstance(index, Constant) and _is_mask(index):
            plain += map(index.changed, index.values.nonzero().unbind(1))
        else:
            plain.append(index)
    return plain


def _as_in_python(operation: Operation, table: Shape, indices: Subscripts) -> _Selection:
    """A negative subscript counts from the end."""

    def wrapped(index: Value, size: int) -> Value:
        if _is_mask(index):
            raise unsupported("a shape that depends on the values in a tensor")
        if isinstance(index, Constant):
            return index.changed(index.values + size * (index.values < 0))
        formula = f"{{0}} + {size} if {{0}} < 0 else {{0}}"
        return operation.each_as_given(formula, index, dtype=index.dtype)

    given = {axis: wrapped(each, table[axis]) for axis, each in enumerate(indices) if each}
    return _selection(operation, table, given)


@handles(aten.index.Tensor, aten._unsafe_index.Tensor)
def subscript(operation: Operation, x: Value, indices: Subscripts) -> Tensor:
    return _as_in_python(operation, x.shape, indices).read(operation, x)


def _assign_by_mask(
    operation: Operation, x: Value, axis: int, mask: Value, values: Value, accumulate: bool
) -> Tensor | None:
    """As a choice for each element, which serves if every picked place gets the same values."""
    after = len(x.shape) - axis - len(mask.shape)
    sizes = ((1,) * (axis + 1 + after) + values.shape)[-(axis + 1 + after) :]
    if sizes[axis] != 1:
        return None
    spanning = sizes[:axis] + (1,) * len(mask.shape) + sizes[axis + 1 :]
    new = reshaped(operation, operation.working(promoted(operation, values)), spanning)
    if accumulate:
        new = operation.each("{0} + {1}", x, new)
    chosen = reshaped(operation, operation.tensor(mask, Bool()), mask.shape + (1,) * after)
    return choose(operation, chosen, new, x)


@handles(aten.index_put.default)
def assign(
    operation: Operation, x: Value, indices: Subscripts, values: Value, accumulate: bool
) -> Value:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if len(given) == 1 and _is_mask(given[0][1]):
        if chosen := _assign_by_mask(operation, x, *given[0], values, accumulate):
            return chosen
    indices = _without_masks(indices)
    if any(index and not math.prod(index.shape) for index in indices):
        return x
    whole, part = alike(operation, [x, values])
    selection = _as_in_python(operation, x.shape, indices)
    part = reshaped(operation, part, part.shape[max(len(part.shape) - len(selection.shape), 0) :])
    return selection.write(operation, whole, part, accumulate)


@handles(aten.embedding.default, ignores="padding_idx scale_grad_by_freq sparse")
def embedding(operation: Operation, weight: Value, indices: Value) -> Tensor:
    rows = _selection(operation, weight.shape, {0: indices}).read(operation, weight)
    return rows.to(operation.formats.output)


@handles(aten.index_select.default)
def index_select(operation: Operation, x: Value, dim: int, index: Value) -> Tensor:
    if not x.shape:
        return operation.tensor(x).expand(operation.shape)
    picked = _selection(operation, x.shape, {dim % len(x.shape): index}).read(operation, x)
    return reshaped(operation, picked, operation.shape)


def _along(axis: int, index: Tensor) -> _Selection:
    """`index` gives the place on one axis, and its own position gives the others."""
    axes = range(len(index.shape))
    others = {other: other for other in axes if other != axes[axis]}
    return _Selection(index.shape, {axes[axis]: index}, others)


@handles(aten.gather.default, ignores="sparse_grad")
def gather(operation: Operation, x: Value, dim: int, index: Value) -> Tensor:
    if not x.shape or not index.shape:
        return index_select(operation, x, dim, index)
    return _along(dim, _whole_numbers(operation, index)).read(operation, x)


def _scatter(
    adds: bool, operation: Operation, x: Value, dim: int, index: Value, src: Value
) -> Value:
    if not math.prod(index.shape):
        return x
    whole, part = (vector(operation, each) for each in alike(operation, [x, src]))
    selection = _along(dim, vector(operation, _whole_numbers(operation, index)))
    for axis, size in enumerate(selection.shape):
        part = part.slice(axis, range(size))
    return reshaped(operation, selection.write(operation, whole, part, adds), x.shape)


handles(aten.scatter.src)(partial(_scatter, False))
handles(aten.scatter_add.default)(partial(_scatter, True))


@handles(aten.scatter.value)
def scatter_number(operation: Operation, x: Value, dim: int, index: Value, value: float) -> Value:
    src = Constant(torch.full((), value, dtype=operation.dtype).expand(index.shape), "value")
    return _scatter(False, operation, x, dim, index, src)


@handles(aten.one_hot.default, ignores="num_classes")
def one_hot(operation: Operation, x: Tensor) -> Tensor:
    """By assignment, so that a class out of range is an error, as it is in PyTorch."""
    dtype, selection = operation.formats.output, _along(-1, reshaped(operation, x, (*x.shape, 1)))
    ones = Piece(operation.tensor(1, dtype).expand(selection.shape), selection.locate)
    return operation.writer.assemble(operation.shape, dtype, [ones])
