"""Tensors, and the stages that write them."""

from __future__ import annotations

import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from alluvion.hcl.expression import Axis, Defaults, Emitter, Expression, as_operand
from alluvion.hcl.types import checked
from alluvion.ir.builder import Value, callers_place
from alluvion.ir.types import Number

_serial_numbers = itertools.count()
recording: ContextVar[list[Stage] | None] = ContextVar("recording", default=None)
"""Collects the stages while `create_schedule` runs a function."""


class Tensor:
    """A named array. `A[i, j]` and `A[i][j]` are expressions."""

    __iter__ = None

    def __init__(self, shape: Sequence[int], name: str | None, dtype: Number) -> None:
        self.shape = checked_shape(shape)
        self.name = name or f"tensor{next(_serial_numbers)}"
        self.dtype = dtype
        self.stages: list[Stage] = []
        self.computed = False

    def __getitem__(self, indices: Any) -> Element:
        return Element(self, ())[indices]

    def __repr__(self) -> str:
        return f"the tensor `{self.name}: {self.dtype[self.shape]}`"


class Element(Expression):
    def __init__(self, tensor: Tensor, indices: tuple[Any, ...]) -> None:
        def load(emitter: Emitter) -> Value:
            return emitter.values[tensor][tuple(map(emitter, indices))]

        super().__init__(load, indices, tensor.dtype)
        self.tensor = tensor

    def __getitem__(self, indices: Any) -> Element:
        more = indices if isinstance(indices, tuple) else (indices,)
        return Element(self.tensor, (*self.operands, *more))


class Stage:
    """One loop nest that stores `body` at each position of a tensor, in row-major order."""

    def __init__(self, shape: Sequence[int], body: Callable[..., Any]) -> None:
        parameters = inspect.signature(body).parameters.values()
        names = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
        names += [f"i{axis}" for axis in range(len(names), len(shape))]
        self.axes = [Axis(0, size, name) for size, name in zip(shape, names, strict=False)]
        self.body = as_operand(body(*self.axes))
        self.place = callers_place()
        self.order = next(_serial_numbers)

    def attach(self, target: Tensor) -> None:
        self.target = target
        recorded = recording.get()
        (target.stages if recorded is None else recorded).append(self)

    def tensors(self) -> Iterator[Tensor]:
        """The target, then those that the body reads."""
        yield self.target
        pending, seen = [self.body], set()
        while pending:
            node = pending.pop()
            if isinstance(node, Expression) and node not in seen:
                seen.add(node)
                pending += node.operands
                if isinstance(node, Element):
                    yield node.tensor

    def emit(self, emitter: Emitter) -> None:
        emitter.builder.place = self.place
        with emitter.block(self.axes):
            emitter.values[self.target][tuple(map(emitter, self.axes))] = emitter(self.body)


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape)) if isinstance(shape, Sequence) else ()
    if not sizes or min(sizes) < 1:
        raise ValueError(f"a shape is a tuple of sizes of at least 1, such as (10,), not {shape!r}")
    return sizes


def init(dtype: Number | None = None) -> None:
    """Sets the type of tensors and reductions that name none.

    Without one, they take the type of the widest operand, and a placeholder is `Int(32)`.
    """
    Defaults.dtype = None if dtype is None else checked(dtype)


def placeholder(
    shape: Sequence[int], name: str | None = None, dtype: Number | None = None
) -> Tensor:
    """An argument of the program."""
    return Tensor(shape, name, Defaults.resolve(dtype))


def compute(
    shape: Sequence[int],
    fcompute: Callable[..., Any],
    name: str | None = None,
    dtype: Number | None = None,
) -> Tensor:
    """A new tensor whose element at `i, j, ...` is `fcompute(i, j, ...)`."""
    stage = Stage(checked_shape(shape), fcompute)
    tensor = Tensor(shape, name, Defaults.resolve(dtype, stage.body))
    tensor.computed = True
    stage.attach(tensor)
    return tensor


def update(tensor: Tensor, fcompute: Callable[..., Any], name: str | None = None) -> None:
    """Overwrites each element in turn. `fcompute` sees the elements already overwritten."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"`update` needs a tensor, not {tensor!r}")
    Stage(tensor.shape, fcompute).attach(tensor)
