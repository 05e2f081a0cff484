"""Tensors as rules for one element. Views and elementwise operators only compose such rules, so
they cost no array and no loop until something stores the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from alluvion.ir.types import Bool, Number

if TYPE_CHECKING:
    from alluvion.frontend.source import Layer

Shape = tuple[int, ...]
Position = Sequence[Any]
"""Subscripts, as integers or SymPy's affine expressions."""


class Origin(NamedTuple):
    """What a layer is named after, and what the array that it gives is."""

    kind: str
    label: str


@dataclass(eq=False)
class Array:
    """A variable of the top function. It is a scalar if it has no shape."""

    name: str
    shape: Shape
    dtype: Number
    values: NDArray[Any] | None = None

    def whole(self) -> Tensor:
        return Tensor(self.shape, self.dtype, lambda layer, at: layer.read(self, at), array=self)


@dataclass(eq=False)
class Tensor:
    shape: Shape
    dtype: Number
    element: Callable[[Layer, Position], str]
    """The expression for one element. It may add statements to the layer."""
    steps: int = 0
    """How much arithmetic each read of an element repeats."""
    depth: int = 0
    """How deeply the rules nest."""
    array: Array | None = None
    """Where exactly these elements are stored already."""
    origin: Origin | None = None

    def view(self, shape: Sequence[int], source: Callable[[Position], Position]) -> Tensor:
        """The tensor whose element at each position is this one's at `source(position)`."""
        return replace(
            self,
            shape=tuple(shape),
            element=lambda layer, at: self.element(layer, source(at)),
            depth=self.depth + 1,
            array=None,
        )

    def expand(self, shape: Sequence[int]) -> Tensor:
        if self.shape == tuple(shape):
            return self
        added = len(shape) - len(self.shape)
        return self.view(
            shape,
            lambda at: [0 if n == 1 else i for n, i in zip(self.shape, at[added:], strict=True)],
        )

    def permute(self, order: Sequence[int]) -> Tensor:
        axes = [axis % len(self.shape) for axis in order]
        if axes == sorted(axes):
            return self
        return self.view(
            [self.shape[axis] for axis in axes],
            lambda at: [at[axes.index(axis)] for axis in range(len(axes))],
        )

    def slice(self, axis: int, chosen: range) -> Tensor:
        if chosen == range(self.shape[axis]):
            return self
        return self.view(
            with_item(self.shape, axis, len(chosen)), lambda at: spread(at, axis, chosen)
        )

    def to(self, dtype: Number) -> Tensor:
        if identity(dtype) == identity(self.dtype):
            return self
        return combine("{0}", [self], dtype)


def with_item(items: Sequence[Any], axis: int, item: Any) -> list[Any]:
    changed = list(items)
    changed[axis] = item
    return changed


def spread(at: Position, axis: int, chosen: range) -> Position:
    """Where a slice's element lies in the whole."""
    return with_item(at, axis, chosen.start + chosen.step * at[axis])


def combine(formula: str, operands: Sequence[Tensor], dtype: Number) -> Tensor:
    """A formula in the kernel language on tensors of one shape, rounded to `dtype`."""

    def element(layer: Layer, at: Position) -> str:
        return layer.let(formula.format(*(each.element(layer, at) for each in operands)), dtype)

    steps = sum(operand.steps for operand in operands) + 1
    depth = max(operand.depth for operand in operands) + 1
    return Tensor(operands[0].shape, dtype, element, steps, depth)


def identity(dtype: Number) -> tuple[bool, Number]:
    """Tells apart `bool` and `uint1`, which are equal but convert differently."""
    return isinstance(dtype, Bool), dtype
