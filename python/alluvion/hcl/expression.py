"""Expressions: trees that are built now and turned into IR when a schedule is created."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from alluvion.hcl.types import checked
from alluvion.ir.builder import Builder, Operators, Value, callers_place
from alluvion.ir.types import Number, float32, int32, uint1


class Emitter:
    """Turns expressions into operations, each once in any one block."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.values: dict[object, Value] = {}

    def __call__(self, operand: Any) -> Any:
        if not isinstance(operand, Expression):
            return operand
        if operand not in self.values:
            outer, self.builder.place = self.builder.place, operand.place
            self.values[operand] = operand.emit(self)
            self.builder.place = outer
        return self.values[operand]

    def block(self, axes: Sequence[Axis] = (), condition: Any = True) -> ExitStack:
        """Opens a loop for each axis, then a branch. Their values are forgotten at the end."""
        stack = ExitStack()
        stack.callback(setattr, self, "values", self.values)
        self.values = dict(self.values)
        for axis in axes:
            loop = self.builder.loop(axis.name, self(axis.lower), self(axis.upper))
            self.values[axis] = stack.enter_context(loop)
        if condition is not True:
            stack.enter_context(self.builder.when(self(condition)))
        return stack


class Expression(Operators):
    """`dtype` is the type that a tensor of it gets if none is named; `None` leaves that open."""

    def __init__(
        self, emit: Callable[[Emitter], Value], operands: Iterable[Any], dtype: Number | None
    ) -> None:
        self.emit = emit
        self.operands = list(map(as_operand, operands))
        self.dtype = dtype
        self.place = callers_place()

    def _apply(self, name: str, *operands: Any) -> Any:
        return apply(name, *operands)


def as_operand(operand: Any) -> Any:
    if not isinstance(operand, Expression | numbers.Real):
        raise TypeError(f"expected an expression or a number, not {operand!r}")
    return operand


def leading_type(*operands: Any) -> Number | None:
    """The widest float among the operands' types; else the widest fixed point; else integer."""
    dtypes = [x.dtype for x in operands if isinstance(x, Expression) and x.dtype is not None]
    if builtins.any(isinstance(operand, float) for operand in operands):
        dtypes = [dtype for dtype in dtypes if dtype.scalar.kind != "integer"] or [float32]
    rank = {"float": 2, "fixed": 1}
    return builtins.max(dtypes, key=lambda T: (rank.get(T.scalar.kind, 0), T.bits), default=None)


class Defaults:
    """What `hcl.init` set."""

    dtype: Number | None = None

    @classmethod
    def resolve(cls, named: Number | None, *operands: Any) -> Number:
        if named is not None or cls.dtype is not None:
            return checked(cls.dtype if named is None else named)
        leading = leading_type(*operands) or int32
        return int32 if leading.scalar.kind == "integer" and leading.bits < 32 else leading


class Axis(Expression):
    """A loop counter."""

    def __init__(self, lower: Any, upper: Any, name: str) -> None:
        def outside(emitter: Emitter) -> Value:
            raise ValueError(f"the axis `{name}` is used outside its own `compute` or reduction")

        super().__init__(outside, [lower, upper], None)
        self.lower, self.upper, self.name = lower, upper, name


def apply(name: str, *operands: Any, dtype: Number | None = None) -> Expression:
    def emit(emitter: Emitter) -> Value:
        return emitter.builder.apply(name, *map(emitter, operands))

    return Expression(emit, operands, dtype or leading_type(*operands))


def cast(dtype: Number, operand: Any) -> Expression:
    """Converts a value, rounding once."""
    return Expression(
        lambda emit: emit.builder.cast(emit(operand), dtype), [operand], checked(dtype)
    )


def select(condition: Any, chosen: Any, otherwise: Any) -> Expression:
    """Only the chosen operand is evaluated, so a condition can guard a subscript."""

    def emit(emitter: Emitter) -> Value:
        builder = emitter.builder
        holds = builder.apply("ne", emitter(condition), 0)
        return builder.apply(
            "select", holds, guarded(emitter, holds, chosen), guarded(emitter, ~holds, otherwise)
        )

    return Expression(emit, [condition, chosen, otherwise], leading_type(chosen, otherwise))


def guarded(emitter: Emitter, condition: Value, operand: Any) -> Any:
    """The operand's value where `condition` holds, and anything elsewhere."""
    if not isinstance(operand, Expression) or operand in emitter.values:
        return emitter(operand)
    with emitter.block(condition=condition):
        kept = emitter.builder.keep(emitter(operand))
    return kept[()]


def reduce_axis(lower: Any, upper: Any, name: str = "r") -> Axis:
    """A counter from `lower` up to, but not including, `upper`, for `sum`, `min` or `max`."""
    return Axis(lower, upper, name)


Axes = Axis | Sequence[Axis]


def reduction(name: str, term: Any, axis: Axes, where: Any, dtype: Number | None) -> Expression:
    axes = list(axis) if isinstance(axis, Sequence) else [axis]
    if not builtins.all(isinstance(each, Axis) for each in axes):
        raise TypeError("`axis` must come from `hcl.reduce_axis`")
    T = Defaults.resolve(dtype, term)

    def emit(emitter: Emitter) -> Value:
        builder = emitter.builder
        total = builder.allocate(T, name)
        started = None if name == "add" else builder.allocate(uint1)
        with emitter.block(axes, where):
            value = emitter(term)
            combined = builder.apply(name, total[()], value)
            if started is not None:
                combined = builder.apply("select", started[()], combined, value)
                started[()] = 1
            total[()] = combined
        return total[()]

    return Expression(emit, [term, where, *axes], T)


def sum(term: Any, axis: Axes, where: Any = True, dtype: Number | None = None) -> Expression:
    """Adds in order from zero, converting to `dtype` after each term."""
    return reduction("add", term, axis, where, dtype)


def min(term: Any, axis: Axes, where: Any = True, dtype: Number | None = None) -> Expression:
    """The least term, or zero if there is none."""
    return reduction("min", term, axis, where, dtype)


def max(term: Any, axis: Axes, where: Any = True, dtype: Number | None = None) -> Expression:
    """The greatest term, or zero if there is none."""
    return reduction("max", term, axis, where, dtype)


def math_function(name: str) -> Callable[..., Expression]:
    def function(*operands: Any) -> Expression:
        leading = leading_type(*operands)
        is_float = leading is not None and leading.scalar.kind == "float"
        return apply(name, *operands, dtype=leading if is_float else float32)

    return function


cos, exp, fma, log, power, sin, sqrt, tanh = map(
    math_function, ("cos", "exp", "fma", "log", "pow", "sin", "sqrt", "tanh")
)
