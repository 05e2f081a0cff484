"""Sums, means, products and extremes over axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from alluvion.frontend.operators.conversions import promoted
from alluvion.frontend.operators.operation import Constant, Operation
from alluvion.frontend.operators.shapes import reshaped, vector
from alluvion.frontend.operators.subscripts import gather
from alluvion.frontend.operators.table import aten, handles, unsupported
from alluvion.frontend.source import Layer, Piece
from alluvion.frontend.tensors import Position, Shape, Tensor, combine, with_item
from alluvion.ir.types import Bool, Fixed, Float, Number, float32, float64, int32, int64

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


def sum_format(operation: Operation, x: Tensor, count: int) -> Number:
    """The accumulator's format, or else one that is exact."""
    if operation.formats.accumulator:
        return operation.formats.accumulator
    return Fixed(x.dtype.bits + count.bit_length() + 1, x.dtype.fracs)


def total(operation: Operation, x: Tensor, axes: Axes) -> Tensor:
    x = operation.working(x)
    dtype = sum_format(operation, x, _count(x, axes))
    return reduced(operation, "sum", x, axes, dtype, operation.accumulating)


def _count(x: Tensor, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in _folded(x, axes)[0])


def divided(operation: Operation, x: Tensor, counts: Any, dtype: Number | None = None) -> Tensor:
    """A narrow format may not hold a count, so the count has a format of its own."""
    counts = np.asarray(counts)
    own: Number
    if isinstance(x.dtype, Float):
        fits = np.array_equal(x.dtype.round(counts).astype(float), counts)
        own = x.dtype if fits else float32 if x.dtype.bits <= 32 else float64
    else:
        fracs = 0 if np.array_equal(counts, counts.round()) else 16
        own = Fixed(int(abs(counts).max()).bit_length() + 1 + fracs, fracs)
    divisor = operation.tensor(Constant(torch.from_numpy(counts), "counts"), own)
    return operation.quotient(x, divisor, dtype)


@handles(aten.sum.dim_IntList, aten.sum.default, ignores="keepdim dtype")
def summed(operation: Operation, x: Tensor, dim: Axes = None) -> Tensor:
    sums = total(operation, promoted(operation, x), dim).to(operation.formats.output)
    return reshaped(operation, sums, operation.shape)


@handles(aten.mean.dim, aten.mean.default, ignores="keepdim dtype")
def mean(operation: Operation, x: Tensor, dim: Axes = None) -> Tensor:
    average = divided(operation, total(operation, x, dim), _count(x, dim))
    return reshaped(operation, average, operation.shape)


@handles(aten.var.correction, ignores="keepdim")
def variance(operation: Operation, x: Tensor, dim: Axes, correction: float | None) -> Tensor:
    working, count = operation.formats.working, _count(x, dim)
    x = operation.writer.store(x).whole()
    average = divided(operation, total(operation, x, dim), count, working)
    squares = operation.each("({0} - {1}) * ({0} - {1})", x, average, dtype=working)
    freedom = max(count - (1 if correction is None else correction), 0)
    spread = divided(operation, total(operation, squares, dim), freedom)
    return reshaped(operation, spread, operation.shape)


@handles(aten.var_mean.correction, ignores="keepdim")
def variance_and_mean(
    operation: Operation, x: Tensor, dim: Axes, correction: float | None
) -> list[Tensor]:
    return [variance(operation, x, dim, correction), mean(operation, x, dim)]


@handles(aten.linalg_vector_norm.default, ignores="keepdim dtype")
def norm(operation: Operation, x: Tensor, ord: float, dim: Axes) -> Tensor:
    if ord not in (1, 2):
        raise unsupported(f"a norm of order {ord}")
    term, finish = ("abs({0})", "{0}") if ord == 1 else ("{0} * {0}", "math.sqrt({0})")
    sums = total(operation, operation.each(term, x, dtype=operation.formats.working), dim)
    return reshaped(operation, operation.each(finish, sums), operation.shape)


@handles(aten.cumsum.default, ignores="dtype")
def running_total(operation: Operation, x: Tensor, dim: int) -> Tensor:
    x = vector(operation, promoted(operation, x))
    # The running total of a float is wider than its terms already.
    x = x if operation.is_native else operation.working(x)
    formula = f"allo.cumsum({{0}}, axis={dim})"
    sums = operation.writer.call(formula, [x], x.shape, operation.formats.output)
    return reshaped(operation, sums, operation.shape)


@handles(aten.prod.default, aten.prod.dim_int, ignores="keepdim dtype")
def product(operation: Operation, x: Tensor, dim: Axes = None) -> Tensor:
    # An exact product in fixed point would need the bits of all of its factors.
    dtype = operation.formats.accumulator or operation.wide
    x = promoted(operation, x).to(dtype)
    axes, shape = _folded(x, dim)

    def cell(layer: Layer, at: Position) -> Position:
        return [0 if axis in axes else index for axis, index in enumerate(at)]

    so_far = Tensor(x.shape, dtype, lambda layer, at: layer.result_at(cell(layer, at)))
    ones = operation.tensor(1, dtype).expand(shape)
    pieces = [Piece(ones), Piece(combine("{0} * {1}", [so_far, x], dtype), cell)]
    products = operation.writer.assemble(shape, dtype, pieces)
    return reshaped(operation, products, operation.shape).to(operation.formats.output)


@handles(aten.any.default, aten.any.dim, aten.any.dims, ignores="keepdim")
def any_true(operation: Operation, x: Tensor, dim: Axes = None) -> Tensor:
    truth = x.to(Bool())
    # Unlike the other reductions, this takes an empty list of axes at its word.
    if isinstance(dim, int | None) or dim:
        truth = reduced(operation, "any", truth, dim, Bool())
    return reshaped(operation, truth, operation.shape).to(operation.formats.output)


def extreme(function: str, operation: Operation, x: Tensor, dim: Axes = None) -> Tensor:
    dtype = int64 if function.startswith("arg") else x.dtype
    return reshaped(operation, reduced(operation, function, x, dim, dtype), operation.shape)


def _extreme_and_place(
    function: str, operation: Operation, x: Tensor, dim: int
) -> list[Tensor | None]:
    return [
        extreme(name, operation, x, dim) if position in operation.used else None
        for position, name in enumerate([function, f"arg{function}"])
    ]


handles(aten.amax.default, aten.max.default, ignores="keepdim")(partial(extreme, "max"))
handles(aten.amin.default, aten.min.default, ignores="keepdim")(partial(extreme, "min"))
handles(aten.argmax.default, ignores="keepdim")(partial(extreme, "argmax"))
handles(aten.argmin.default, ignores="keepdim")(partial(extreme, "argmin"))
handles(aten.max.dim, ignores="keepdim")(partial(_extreme_and_place, "max"))
handles(aten.min.dim, ignores="keepdim")(partial(_extreme_and_place, "min"))


@handles(aten.topk.default, ignores="sorted")
def best(operation: Operation, x: Tensor, k: int, dim: int, largest: bool) -> list[Any]:
    """Always sorted, with the earlier of equal elements first. A NaN is the greatest."""
    if not k:
        empty = torch.empty(operation.shape)
        return [Constant(empty.to(dtype), "empty") for dtype in (operation.dtype, torch.int64)]
    array = operation.writer.store(vector(operation, x))
    shape = with_item(array.shape, dim, k)
    counters = [f"i{axis}" for axis in range(len(shape))]
    newest = counters[dim]

    def insertion_sort(layer: Layer) -> list[str]:
        def kept(rank: str) -> str:
            return layer.result_at(with_item(counters, dim, rank))

        def beats(place: str) -> str:
            new, old = (layer.read(array, with_item(counters, dim, i)) for i in (newest, place))
            high, low = (new, old) if largest else (old, new)
            return f"({low} == {low} and not {high} <= {low})"

        return [
            f"for {', '.join(counters)} in allo.grid({', '.join(map(str, array.shape))}):",
            f"    if {newest} < {k} or {beats(kept(str(k - 1)))}:",
            f"        rank: {operation.writer.type_name(int32)} = min({newest}, {k - 1})",
            f"        while rank > 0 and {beats(kept('rank - 1'))}:",
            f"            {kept('rank')} = {kept('rank - 1')}",
            "            rank -= 1",
            f"        {kept('rank')} = {newest}",
        ]

    places = operation.writer.loops(insertion_sort, shape, int64)
    values = gather(operation, array.whole(), dim, places)
    return [reshaped(operation, each, operation.shape) for each in (values, places)]
