"""What the operators share: the conversion of their operands, and formulas on them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from alluvion.frontend.formats import Formats, native_format, rounded
from alluvion.frontend.network import to_numpy
from alluvion.frontend.operators.table import unsupported
from alluvion.frontend.source import Writer
from alluvion.frontend.tensors import Shape, Tensor, combine, identity
from alluvion.ir.types import Bool, Fixed, Float, Number, float32


@dataclass(eq=False)
class Constant:
    """A tensor that is known on import. Each operator that reads it chooses its format."""

    values: torch.Tensor
    name: str
    learned: bool = False
    converted: dict[Any, Tensor] = field(default_factory=dict)
    permuted: dict[Shape, "Constant"] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape)

    def changed(self, values: torch.Tensor) -> "Constant":
        return Constant(values, self.name, self.learned)

    def permute(self, order: Sequence[int]) -> "Constant":
        """Always the same object, so that a layer that is used twice has its weights once."""
        if tuple(order) not in self.permuted:
            self.permuted[tuple(order)] = self.changed(self.values.permute(*order))
        return self.permuted[tuple(order)]


Value = Tensor | Constant


def _is_uniform(values: torch.Tensor) -> bool:
    """By their bits, because 0.0 equals -0.0."""
    rows = values.clone(memory_format=torch.contiguous_format).view(-1, 1).view(torch.uint8)
    return bool((rows == rows[0]).all())


@dataclass
class Operation:
    """One use of an operator."""

    writer: Writer
    formats: Formats
    shape: Shape
    """That of its first result."""
    dtype: torch.dtype
    """The first result's in PyTorch, whatever its format is here."""
    used: Collection[int] = ()
    """Which of several results are read."""
    dtypes: Mapping[Tensor, torch.dtype] = field(default_factory=dict)
    """PyTorch's, for the operands that are not constant."""

    @property
    def is_native(self) -> bool:
        """Whether `op_dtypes` leaves the result in PyTorch's dtype."""
        return identity(self.formats.output) == identity(native_format(self.dtype))

    @property
    def wide(self) -> Number:
        """The format for steps that need at least float32."""
        working = self.formats.working
        return working if isinstance(working, Float) and working.fracs > float32.fracs else float32

    def step(self, dtype: Number, shape: Sequence[int]) -> "Operation":
        """For a step on the way to the operator's result."""
        return replace(self, formats=self.formats._replace(output=dtype), shape=tuple(shape))

    def tensor(self, value: Value | float, dtype: Number | None = None) -> Tensor:
        """An operand in a format. By default, a tensor that has one keeps it."""
        if isinstance(value, Tensor):
            return value.to(dtype or value.dtype)
        dtype = dtype or self.formats.working
        if not isinstance(value, Constant):
            held = rounded(
                np.asarray(value != 0 if isinstance(dtype, Bool) else value), dtype, None
            )
            number = held.item()
            return self.writer.literal(number if isinstance(number, int) else float(number), dtype)
        if identity(dtype) not in value.converted:
            value.converted[identity(dtype)] = self._data(value, dtype).expand(value.shape)
        return value.converted[identity(dtype)]

    def _data(self, constant: Constant, dtype: Number) -> Tensor:
        """A constant's elements, without the repeats that `expand` and `full` make."""
        values = constant.values
        if not values.numel():
            raise unsupported("an empty tensor")
        values = values[tuple(slice(None if stride else 1) for stride in values.stride())]
        flat = values.flatten()
        if not values.ndim or not constant.learned and _is_uniform(flat):
            return self.tensor(flat[0].item(), dtype)
        array = to_numpy(values != 0 if isinstance(dtype, Bool) else values)
        held = rounded(array, dtype, constant.name if constant.learned else None)
        return self.writer.constant(constant.name, np.array(held, order="C"), dtype).whole()

    def working(self, value: Value | float) -> Tensor:
        """An operand in the accumulator's format, unless the arithmetic on it is exact."""
        exact = isinstance(value, Tensor) and not isinstance(value.dtype, Float)
        return self.tensor(
            value, None if exact and not self.formats.accumulator else self.formats.working
        )

    def broadcast(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        if tensor.steps and np.prod(shape) > np.prod(tensor.shape):
            tensor = self.writer.store(tensor).whole()
        return tensor.expand(shape)

    def each(self, formula: str, *operands: Value | float, dtype: Number | None = None) -> Tensor:
        """A formula on each element, in the working format, and rounded to the output's."""
        return self.each_as_given(formula, *map(self.working, operands), dtype=dtype)

    def each_as_given(self, formula: str, *tensors: Tensor, dtype: Number | None = None) -> Tensor:
        shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        operands = [self.broadcast(tensor, shape) for tensor in tensors]
        return combine(formula, operands, dtype or self.formats.output)

    def quotient(self, left: Tensor, right: Tensor, dtype: Number | None = None) -> Tensor:
        """Without floats, `/` truncates. So the dividend gains enough bits to round as if exact."""
        dtype = dtype or self.formats.output
        if not isinstance(left.dtype, Float) and not isinstance(right.dtype, Float):
            fracs = max(left.dtype.fracs, dtype.fracs + right.dtype.fracs + 1)
            left = left.to(Fixed(left.dtype.bits - left.dtype.fracs + 1 + fracs, fracs))
        return self.each_as_given("{0} / {1}", left, right, dtype=dtype)

    def call(self, formula: str, *tensors: Tensor) -> Tensor:
        """An operation on whole arrays that gives this operator's result."""
        return self.writer.call(formula, tensors, self.shape, self.formats.output)

    @property
    def accumulating(self) -> str:
        """The argument that makes an operation add up in the accumulator's format."""
        accumulator = self.formats.accumulator
        return f", dtype={self.writer.type_name(accumulator)}" if accumulator else ""
