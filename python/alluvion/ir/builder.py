"""Builds IR an operation at a time, without the kernel language."""

from __future__ import annotations

import linecache
import numbers
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, Self

from alluvion._native import Assembler, Handle, Module
from alluvion.ir.types import AlloType, TypeAnnotation, from_scalar

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]
Place = tuple[str, int]


def callers_place() -> Place:
    """The line of the user's code that is running."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals is contextmanager.__globals__
    ):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *others: self._apply(name, self, *others)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._apply(name, other, self)


class Operators:
    """Python's operators, each as a call of `_apply` with its name in the `operator` module."""

    # NumPy's scalars then leave mixed arithmetic to us.
    __array_ufunc__ = None
    __iter__ = None

    def _apply(self, name: str, *operands: Any) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _forward("lshift"), _reflected("lshift")
    __rshift__, __rrshift__ = _forward("rshift"), _reflected("rshift")
    __neg__, __abs__, __invert__ = _forward("neg"), _forward("abs"), _forward("invert")
    __lt__, __le__, __gt__, __ge__ = _forward("lt"), _forward("le"), _forward("gt"), _forward("ge")
    __eq__, __ne__ = _forward("eq"), _forward("ne")
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError(
            "this value is known only at run time: use `select` in place of `if`, "
            "and `&` and `|` in place of `and` and `or`"
        )


class Value(Operators):
    """A number or an array in the function being built. Operators and subscripts add operations."""

    def __init__(self, builder: Builder, handle: Handle) -> None:
        self.builder = builder
        self.handle = handle

    @property
    def dtype(self) -> AlloType:
        return from_scalar(self.builder._assembler.scalar(self.handle))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.builder._assembler.shape(self.handle))

    def _apply(self, name: str, *operands: Any) -> Any:
        return self.builder.apply(name, *operands)

    def __getitem__(self, indices: Any) -> Value:
        return self.builder.load(self, *(indices if isinstance(indices, tuple) else (indices,)))

    def __setitem__(self, indices: Any, stored: Any) -> None:
        self.builder.store(stored, self, *(indices if isinstance(indices, tuple) else (indices,)))


class Builder:
    """One function. Operands are `Value`s or Python's numbers, and meet as they do in a kernel."""

    def __init__(self, name: str = "top") -> None:
        self.name = name
        self.place: Place | None = None
        """The line that errors point at. By default it is the one that calls the builder."""
        self._assembler = Assembler()

    def _here(self) -> Assembler:
        path, line = self.place or callers_place()
        self._assembler.locate(path, line, linecache.getline(path, line))
        return self._assembler

    def _operand(self, operand: Any) -> Any:
        if isinstance(operand, Value):
            if operand.builder is not self:
                raise ValueError("this value belongs to another builder")
            return operand.handle
        if isinstance(operand, numbers.Real):
            return operand
        raise TypeError(f"expected a value or a number, not {operand!r}")

    def _operands(self, operands: tuple[Any, ...]) -> list[Any]:
        return [self._operand(operand) for operand in operands]

    def parameter(self, name: str, declared: AlloType | TypeAnnotation) -> Value:
        """The next parameter: a number such as `T`, or an array such as `T[4, 8]`."""
        dtype, shape = _split(declared)
        return Value(self, self._here().parameter(dtype.scalar, shape, name))

    def allocate(self, declared: AlloType | TypeAnnotation, name: str | None = None) -> Value:
        """A local array of zeros. Without a shape it is a variable, read and written at `[()]`."""
        dtype, shape = _split(declared)
        return Value(self, self._here().allocate(dtype.scalar, shape, name))

    def cast(self, operand: Any, dtype: AlloType) -> Value:
        """Converts a value, or makes a constant of a Python number."""
        return Value(self, self._here().cast(self._operand(operand), _split(dtype)[0].scalar))

    def bitcast(self, operand: Any, dtype: AlloType) -> Value:
        return Value(self, self._here().bitcast(self._operand(operand), _split(dtype)[0].scalar))

    def apply(self, name: str, *operands: Any) -> Value:
        """An operation by its name in `operator` or `math`, or `min`, `max`, `fma` or `select`."""
        return Value(self, self._here().apply(name, self._operands(operands)))

    def load(self, array: Value, *indices: Any) -> Value:
        return Value(self, self._here().load(self._operand(array), self._operands(indices)))

    def store(self, stored: Any, array: Value, *indices: Any) -> None:
        """Converts `stored` to the array's type."""
        self._here().store(self._operand(stored), self._operand(array), self._operands(indices))

    @contextmanager
    def loop(self, name: str, lower: Any, upper: Any = None, step: int = 1) -> Iterator[Value]:
        """`with builder.loop("i", 10) as i:` counts as `range` does, upward."""
        bounds = self._operands((0, lower) if upper is None else (lower, upper))
        counter = self._here().enter_loop(bounds[0], bounds[1], step, name)
        try:
            yield Value(self, counter)
        finally:
            self._assembler.leave()

    @contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        """The operations inside run only if `condition` is not zero."""
        self._here().enter_if(self._operand(condition))
        try:
            yield
        finally:
            self._assembler.leave()

    def keep(self, operand: Any) -> Value:
        """A variable with this value, to be read after the innermost loop or branch has ended."""
        return Value(self, self._here().keep(self._operand(operand)))

    def finish(self, *results: Value) -> Module:
        """A verified module whose one function returns `results`."""
        return self._here().finish(self.name, self._operands(results))


def _split(declared: AlloType | TypeAnnotation) -> tuple[AlloType, list[int]]:
    if isinstance(declared, AlloType):
        return declared, []
    if not isinstance(declared, TypeAnnotation):
        raise TypeError(f"expected a type such as `float32` or `float32[4]`, not {declared!r}")
    return declared.dtype, [max(operator.index(size), 0) for size in declared.shape]
