"""Operators that treat each element alone."""

from functools import partial
from typing import Any

import numpy as np

from alluvion.frontend.formats import native_format
from alluvion.frontend.operators.operation import (
    HANDLERS,
    Constant,
    Operation,
    Value,
    aten,
    handles,
)
from alluvion.frontend.tensors import Tensor
from alluvion.ir.types import Bool, Float, float32, float64

_FUNCTIONS = "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh erf"
_FORMULAS = {
    **{getattr(aten, name).default: f"math.{name}({{0}})" for name in _FUNCTIONS.split()},
    aten.abs.default: "abs({0})",
    aten.atan2.default: "math.atan2({0}, {1})",
    aten.bitwise_and.Tensor: "{0} & {1}",
    aten.bitwise_or.Tensor: "{0} | {1}",
    aten.bitwise_xor.Tensor: "{0} ^ {1}",
    aten.bitwise_and.Scalar: "{0} & {1}",
    aten.bitwise_or.Scalar: "{0} | {1}",
    aten.bitwise_xor.Scalar: "{0} ^ {1}",
    aten.__lshift__.Scalar: "{0} << {1}",
    aten.__rshift__.Scalar: "{0} >> {1}",
    aten.bitwise_not.default: "~{0}",
    aten.ceil.default: "np.ceil({0})",
    aten.floor.default: "np.floor({0})",
    aten.leaky_relu.default: "{0} if {0} > 0 else {0} * {1}",
    aten.logical_and.default: "{0} & {1}",
    aten.logical_or.default: "{0} | {1}",
    aten.logical_xor.default: "{0} ^ {1}",
    aten.logical_not.default: "not {0}",
    aten.maximum.default: "np.maximum({0}, {1})",
    aten.minimum.default: "np.minimum({0}, {1})",
    aten.mul.Scalar: "{0} * {1}",
    aten.mul.Tensor: "{0} * {1}",
    aten.neg.default: "-{0}",
    aten.pow.Scalar: "{0} ** {1}",
    aten.pow.Tensor_Tensor: "{0} ** {1}",
    aten.relu.default: "allo.relu({0})",
    aten.remainder.Scalar: "{0} % {1}",
    aten.remainder.Tensor: "{0} % {1}",
    aten.round.default: "np.rint({0})",
    aten.rsqrt.default: "1 / math.sqrt({0})",
    aten.sigmoid.default: "allo.sigmoid({0})",
    aten.sign.default: "({0} > 0) - ({0} < 0)",
    aten.trunc.default: "np.trunc({0})",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _by_formula(formula: str, operation: Operation, *operands: Value | float) -> Tensor:
    return operation.each(formula, *operands)


def _test(formula: str, operation: Operation, *operands: Value | float) -> Tensor:
    """A Boolean result has no format, so tensors keep theirs and constants join them."""
    own = next(operand.dtype for operand in operands if isinstance(operand, Tensor))

    def converted(operand: Value | float) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        # Fixed point meets an integer exactly, but would meet any other number as a float.
        if isinstance(own, Float) or own.fracs and not isinstance(operand, int):
            return operation.tensor(operand, own)
        if isinstance(operand, Constant):
            return operation.tensor(operand, native_format(operand.values.dtype))
        return Tensor((), float64, lambda layer, at: layer.writer.number(operand))

    return operation.each_as_given(formula, *map(converted, operands))


def _sum(sign: str, operation: Operation, left: Value, right: Value, alpha: float) -> Tensor:
    if alpha == 1:
        return operation.each(f"{{0}} {sign} {{1}}", left, right)
    return operation.each(f"{{0}} {sign} {{2}} * {{1}}", left, right, alpha)


HANDLERS.update({overload: partial(_by_formula, text) for overload, text in _FORMULAS.items()})
for _name, _symbol in _COMPARISONS.items():
    handles(getattr(aten, _name).Scalar, getattr(aten, _name).Tensor)(
        partial(_test, f"{{0}} {_symbol} {{1}}")
    )
handles(aten.isnan.default)(partial(_test, "math.isnan({0})"))
handles(aten.isinf.default)(partial(_test, "math.isinf({0})"))
handles(aten.add.Tensor, aten.add.Scalar)(partial(_sum, "+"))
handles(aten.sub.Tensor, aten.sub.Scalar)(partial(_sum, "-"))


@handles(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
def divide(
    operation: Operation, left: Value | float, right: Value | float, mode: str | None = None
) -> Tensor:
    if mode is None:
        return operation.quotient(operation.working(left), operation.working(right))
    return operation.each("{0} // {1}" if mode == "floor" else "np.trunc({0} / {1})", left, right)


@handles(aten.reciprocal.default)
def reciprocal(operation: Operation, x: Tensor) -> Tensor:
    return divide(operation, 1, x)


@handles(aten.fake_quantize_per_tensor_affine.default)
def fake_quantize(operation: Operation, x: Tensor, scale: float, zero: int, *limits: int) -> Tensor:
    inverse, (low, high) = float(np.float32(1) / np.float32(scale)), (n - zero for n in limits)
    formula = f"min(max(np.rint({{0}} * {inverse!r}), {low}), {high}) * {scale!r}"
    return operation.each_as_given(formula, x.to(float32))


@handles(aten.pow.Tensor_Scalar)
def power(operation: Operation, x: Tensor, exponent: float) -> Tensor:
    if exponent in (1, 2, 3):
        return operation.each(" * ".join(["{0}"] * int(exponent)), x)
    return operation.each("math.sqrt({0})" if exponent == 0.5 else "{0} ** {1}", x, exponent)


@handles(aten.gelu.default)
def gelu(operation: Operation, x: Tensor, approximate: str) -> Tensor:
    return operation.each(f"allo.gelu({{0}}, approximate={approximate!r})", x)


@handles(aten.elu.default)
def elu(operation: Operation, x: Tensor, alpha: float, scale: float, inner: float) -> Tensor:
    formula = "{0} * {1} if {0} > 0 else math.expm1({0} * {3}) * {2}"
    return operation.each(formula, x, scale, alpha * scale, inner)


@handles(aten.clamp.default, aten.clamp.Tensor, aten.hardtanh.default)
def clamp(operation: Operation, x: Value, *limits: Value | float | None) -> Tensor:
    formula, working = "{0}", operation.formats.working
    operands: list[Value | float] = [x]
    for function, limit in zip(("np.maximum", "np.minimum"), limits, strict=True):
        if isinstance(limit, int | float) and getattr(working, "specials", "") != "ieee":
            # A limit that the format cannot hold is as good as the format's own.
            limit = min(max(limit, working.min), working.max)
        if limit is not None:
            formula = f"{function}({formula}, {{{len(operands)}}})"
            operands.append(limit)
    return operation.each(formula, *operands)


@handles(aten.where.self)
def where(operation: Operation, condition: Value, chosen: Value, other: Value) -> Tensor:
    operands = operation.tensor(condition, Bool()), *map(operation.working, (chosen, other))
    return operation.each_as_given("allo.where({0}, {1}, {2})", *operands)


@handles(aten._to_copy.default)
def convert(operation: Operation, x: Tensor, *options: Any) -> Tensor:
    return x.to(operation.formats.output)


@handles(aten.copy.default)
def overwrite(operation: Operation, old: Value, new: Value, non_blocking: bool) -> Tensor:
    return operation.broadcast(operation.tensor(new, operation.formats.output), operation.shape)


@handles(aten.native_dropout.default)
def dropout(operation: Operation, x: Tensor, chance: float, train: bool | None) -> list[Tensor]:
    """`F.dropout` asks for training unless told otherwise, even in a model that is evaluating."""
    return [x]
