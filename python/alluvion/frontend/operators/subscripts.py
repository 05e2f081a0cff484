"""Operators whose subscripts are tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy
import torch

from alluvion.frontend.operators.elementwise import where
from alluvion.frontend.operators.operation import (
    Constant,
    Operation,
    Value,
    aten,
    handles,
    unsupported,
)
from alluvion.frontend.operators.shapes import alike, reshaped
from alluvion.frontend.source import Layer, Piece
from alluvion.frontend.tensors import Position, Shape, Tensor
from alluvion.ir.types import Bool, int32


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
    if isinstance(index, Constant):
        return bool(index.values.dtype == torch.bool)
    return index is not None and isinstance(index.dtype, Bool)


def _as_in_python(
    operation: Operation, table: Shape, subscripts: Sequence[Value | None]
) -> _Selection:
    """A negative subscript counts from the end."""

    def wrapped(index: Value, size: int) -> Value:
        if _is_mask(index):
            raise unsupported("a Boolean subscript")
        if isinstance(index, Constant):
            return index.changed(index.values + size * (index.values < 0))
        formula = f"{{0}} + {size} if {{0}} < 0 else {{0}}"
        return operation.each_as_given(formula, index, dtype=index.dtype)

    given = {axis: wrapped(each, table[axis]) for axis, each in enumerate(subscripts) if each}
    return _selection(operation, table, given)


@handles(aten.index.Tensor, aten._unsafe_index.Tensor)
def subscript(operation: Operation, x: Value, subscripts: Sequence[Value | None]) -> Tensor:
    return _as_in_python(operation, x.shape, subscripts).read(operation, x)


@handles(aten.index_put.default)
def assign(
    operation: Operation, x: Value, subscripts: Sequence[Value | None], new: Value, adds: bool
) -> Tensor:
    if adds:
        raise unsupported("`accumulate=True`")
    mask, *others = subscripts
    if mask and _is_mask(mask) and not others and np.prod(new.shape) == 1:
        sizes = mask.shape + (1,) * (len(x.shape) - len(mask.shape))
        chosen = reshaped(operation, operation.tensor(mask, Bool()), sizes)
        return where(operation, chosen, reshaped(operation, operation.working(new), ()), x)
    whole, part = alike(operation, [x, new])
    selection = _as_in_python(operation, x.shape, subscripts)
    part = reshaped(operation, part, part.shape[max(len(part.shape) - len(selection.shape), 0) :])
    piece = Piece(operation.broadcast(part, selection.shape), selection.locate)
    return operation.writer.assemble(x.shape, whole.dtype, [Piece(whole), piece])


@handles(aten.embedding.default)
def embedding(operation: Operation, table: Value, index: Value, *training: Any) -> Tensor:
    rows = _selection(operation, table.shape, {0: index}).read(operation, table)
    return rows.to(operation.formats.output)


@handles(aten.index_select.default)
def index_select(operation: Operation, x: Value, axis: int, index: Value) -> Tensor:
    if not x.shape:
        return operation.tensor(x).expand(operation.shape)
    picked = _selection(operation, x.shape, {axis % len(x.shape): index}).read(operation, x)
    return reshaped(operation, picked, operation.shape)


@handles(aten.gather.default)
def gather(operation: Operation, x: Value, axis: int, index: Value, sparse: bool) -> Tensor:
    if not x.shape or not index.shape:
        return index_select(operation, x, axis, index)
    axis %= len(x.shape)
    others = {other: other for other in range(len(x.shape)) if other != axis}
    return _Selection(index.shape, {axis: _whole_numbers(operation, index)}, others).read(
        operation, x
    )
