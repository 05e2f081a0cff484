"""From tensors to a schedule, and from a schedule to something that runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alluvion._arrays import scalar_of
from alluvion._native import Module
from alluvion.hcl.expression import Defaults, Emitter
from alluvion.hcl.tensor import Stage, Tensor, recording
from alluvion.hcl.types import checked
from alluvion.ir.builder import Builder
from alluvion.ir.types import Number, from_scalar
from alluvion.schedule import Schedule


def as_tensors(given: Any, role: str) -> list[Tensor]:
    tensors = [] if given is None else list(given) if isinstance(given, Sequence) else [given]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{role} must be tensors, not {tensor!r}")
    return tensors


def create_schedule(
    inputs: Tensor | Sequence[Tensor], func: Callable[..., Any] | None = None, name: str = "top"
) -> Schedule:
    """The program whose arguments are `inputs`, then the tensors that `func(*inputs)` returns."""
    arguments, stages = as_tensors(inputs, "the inputs"), list[Stage]()
    if func is not None:
        token = recording.set(stages)
        try:
            arguments += as_tensors(func(*arguments), "the results")
        finally:
            recording.reset(token)
    tensors = dict.fromkeys(arguments)
    pending = [*stages, *(stage for tensor in tensors for stage in tensor.stages)]
    needed: set[Stage] = set()
    while pending:
        needed.add(stage := pending.pop())
        for tensor in stage.tensors():
            pending += [] if tensor in tensors else tensor.stages
            tensors[tensor] = None

    emitter = Emitter(Builder(name))
    for tensor in tensors:
        declared = tensor.dtype[tensor.shape]
        if tensor in arguments:
            emitter.values[tensor] = emitter.builder.parameter(tensor.name, declared)
        elif tensor.computed:
            emitter.values[tensor] = emitter.builder.allocate(declared, tensor.name)
        else:
            raise ValueError(f"{tensor} is a placeholder, so it must be among the inputs")
    for stage in sorted(needed, key=lambda stage: stage.order):
        stage.emit(emitter)
    return Schedule(emitter.builder.finish())


def lower(schedule: Schedule) -> Module:
    """The schedule's IR."""
    return schedule.module


class Array:
    """Values of one type, to pass to a built program and to receive its results."""

    def __init__(self, values: ArrayLike, dtype: Number) -> None:
        self.dtype = dtype
        self.values = np.asarray(dtype.round(values))
        self.shape = self.values.shape

    def asnumpy(self) -> NDArray[Any]:
        return self.values.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy or None)

    def __repr__(self) -> str:
        return f"hcl.asarray({self.values.tolist()}, {self.dtype})"


def asarray(values: ArrayLike, dtype: Number | None = None) -> Array:
    """A copy of `values`, rounded to `dtype`: by default that of `init`, or else their own."""
    if dtype is None and Defaults.dtype is None:
        scalar = scalar_of(np.asarray(values).dtype)
        dtype = None if scalar is None else from_scalar(scalar)
    return Array(values, checked(dtype or Defaults.dtype))


def build(schedule: Schedule, target: str | None = None, **options: Any) -> Any:
    """For the CPU, a function of one array for each argument. For "vhls", the C++ as text."""
    built = schedule.build(target, **options)
    if target == "vhls" and not options:
        return str(built)
    return lambda *arrays: built(*(x.values if isinstance(x, Array) else x for x in arrays))
