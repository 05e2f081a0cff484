"""Operators that treat each element alone."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from alluvion.frontend.formats import native_format
from alluvion.frontend.operators.conversions import as_dtype, promoted
from alluvion.frontend.operators.operation import Constant, Operation, Value
from alluvion.frontend.operators.table import aten, handles, unsupported
from alluvion.frontend.tensors import Tensor
from alluvion.ir.types import Bool, Float, float32, float64

Operand = Value | float

_FUNCTIONS = "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh erf"
_UNARY = {
    **{name: f"math.{name}({{0}})" for name in _FUNCTIONS.split()},
    "abs": "abs({0})",
    "bitwise_not": "~{0}",
    "ceil": "np.ceil({0})",
    "floor": "np.floor({0})",
    "logical_not": "not {0}",
    "neg": "-{0}",
    "relu": "allo.relu({0})",
    "round": "np.rint({0})",
    "rsqrt": "1 / math.sqrt({0})",
    "sigmoid": "allo.sigmoid({0})",
    "sign": "({0} > 0) - ({0} < 0)",
    "trunc": "np.trunc({0})",
}
_BINARY = {
    "atan2": "math.atan2({0}, {1})",
    "logical_and": "{0} & {1}",
    "logical_or": "{0} | {1}",
    "logical_xor": "{0} ^ {1}",
    "maximum": "np.maximum({0}, {1})",
    "minimum": "np.minimum({0}, {1})",
}
_WITH_TENSOR_OR_NUMBER = {
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "remainder": "{0} % {1}",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _unary(formula: str, operation: Operation, x: Tensor) -> Tensor:
    return operation.each(formula, x)


def _binary(formula: str, operation: Operation, x: Operand, other: Operand) -> Tensor:
    return operation.each(formula, promoted(operation, x), promoted(operation, other))


def _classify(formula: str, operation: Operation, x: Tensor) -> Tensor:
    return operation.each_as_given(formula, x)


def _compare(formula: str, operation: Operation, x: Value, other: Operand) -> Tensor:
    def example(operand: Operand) -> Any:
        if isinstance(operand, Tensor):
            return torch.empty(operand.shape, dtype=operation.dtypes[operand], device="meta")
        return operand.values if isinstance(operand, Constant) else operand

    dtypes = operation.dtypes.items()
    chosen = [each.dtype for each, dtype in dtypes if each.dtype != native_format(dtype)]
    if not chosen:
        common = torch.result_type(example(x), example(other))
        both = (as_dtype(operation, operand, common) for operand in (x, other))
        tensors = [operation.tensor(operand, native_format(common)) for operand in both]
        return operation.each_as_given(formula, *tensors)

    def converted(operand: Operand) -> Tensor:
        """A Boolean result has no format, so tensors keep those of `op_dtypes`, and constants join
        them. Fixed point meets an integer exactly."""
        if isinstance(operand, Tensor):
            return operand
        if isinstance(chosen[0], Float) or chosen[0].fracs and not isinstance(operand, int):
            return operation.tensor(operand, chosen[0])
        if isinstance(operand, Constant):
            return operation.tensor(operand, native_format(operand.values.dtype))
        if isinstance(operand, float):
            return operation.tensor(operand, float64)
        return Tensor((), float64, lambda layer, at: layer.writer.number(operand))

    return operation.each_as_given(formula, converted(x), converted(other))


def _sum(sign: str, operation: Operation, x: Operand, other: Operand, alpha: float) -> Tensor:
    if alpha == 1:
        return _binary(f"{{0}} {sign} {{1}}", operation, x, other)
    operands = [promoted(operation, each) for each in (x, other, alpha)]
    return operation.each(f"{{0}} {sign} {{2}} * {{1}}", *operands)


def _shift(symbol: str, operation: Operation, x: Value, other: Operand) -> Tensor:
    """A count that is negative or too large shifts everything out."""
    if operation.dtype.is_floating_point:
        raise unsupported("shifting a float")
    x, count = promoted(operation, x), promoted(operation, other)
    bits, emptied = operation.formats.output.bits, "0" if symbol == "<<" else "-({0} < 0)"
    if isinstance(count, int):
        return operation.each(f"{{0}} {symbol} {count}" if 0 <= count < bits else emptied, x)
    shifted = f"{{0}} {symbol} ({{1}} & {bits - 1})"
    return operation.each(f"{shifted} if 0 <= {{1}} < {bits} else {emptied}", x, count)


def _both_overloads(name: str) -> tuple[Any, Any]:
    return getattr(aten, name).Tensor, getattr(aten, name).Scalar


for _name, _formula in _UNARY.items():
    handles(getattr(aten, _name).default)(partial(_unary, _formula))
for _name, _formula in _BINARY.items():
    handles(getattr(aten, _name).default)(partial(_binary, _formula))
for _name, _formula in _WITH_TENSOR_OR_NUMBER.items():
    handles(*_both_overloads(_name))(partial(_binary, _formula))
for _name, _symbol in _COMPARISONS.items():
    handles(*_both_overloads(_name))(partial(_compare, f"{{0}} {_symbol} {{1}}"))
handles(aten.isnan.default)(partial(_classify, "math.isnan({0})"))
handles(aten.isinf.default)(partial(_classify, "math.isinf({0})"))
handles(*_both_overloads("add"))(partial(_sum, "+"))
handles(*_both_overloads("sub"))(partial(_sum, "-"))
handles(*_both_overloads("__lshift__"), aten.bitwise_left_shift.Tensor)(partial(_shift, "<<"))
handles(*_both_overloads("__rshift__"), aten.bitwise_right_shift.Tensor)(partial(_shift, ">>"))


def _scale(operation: Operation, other: Operand) -> Any:
    """PyTorch multiplies or divides a 16-bit float by one number without rounding that first."""
    is_lone = not isinstance(other, Tensor | Constant) or math.prod(other.shape) == 1
    return other if is_lone and operation.dtype.is_floating_point else promoted(operation, other)


@handles(*_both_overloads("mul"))
def multiply(operation: Operation, x: Operand, other: Operand) -> Tensor:
    return operation.each("{0} * {1}", promoted(operation, x), _scale(operation, other))


@handles(*_both_overloads("div"), aten.div.Tensor_mode, aten.div.Scalar_mode)
def divide(
    operation: Operation, x: Operand, other: Operand, rounding_mode: str | None = None
) -> Tensor:
    x, other = promoted(operation, x), _scale(operation, other)
    if rounding_mode is None:
        return operation.quotient(operation.working(x), operation.working(other))
    return operation.each(
        "{0} // {1}" if rounding_mode == "floor" else "np.trunc({0} / {1})", x, other
    )


@handles(aten.reciprocal.default)
def reciprocal(operation: Operation, x: Tensor) -> Tensor:
    return divide(operation, 1, x)


@handles(*_both_overloads("fmod"))
def truncated_remainder(operation: Operation, x: Value, other: Operand) -> Tensor:
    x, other = promoted(operation, x), promoted(operation, other)
    size = operation.each("abs({0}) % abs({1})", x, other, dtype=operation.formats.working)
    # A zero keeps its sign.
    return operation.each("-{1} if {0} < 0 else {0} if {0} == {1} else {1}", x, size)


@handles(aten.fake_quantize_per_tensor_affine.default)
def fake_quantize(
    operation: Operation, x: Tensor, scale: float, zero_point: int, quant_min: int, quant_max: int
) -> Tensor:
    inverse = float(np.float32(1) / np.float32(scale))
    low, high = quant_min - zero_point, quant_max - zero_point
    # With the limit first, `max` gives it for a NaN.
    formula = f"float32(min(max({low}, np.rint({{0}} * {inverse!r})), {high})) * float32({scale!r})"
    operation.writer.type_name(float32)
    return operation.each_as_given(formula, x if x.dtype == float64 else x.to(float32))


@handles(aten.pow.Scalar, aten.pow.Tensor_Tensor)
def power(operation: Operation, x: Operand, exponent: Operand) -> Tensor:
    x, exponent = promoted(operation, x), promoted(operation, exponent)
    if operation.dtype.is_floating_point:
        return operation.each("{0} ** {1}", x, exponent)
    # A negative power of an integer is 0, except those of 1 and -1.
    usable = operation.each("{0} & 1 if {0} < 0 else {0}", exponent)
    formula = "0 if {1} < 0 and abs({0}) != 1 else {0} ** {2}"
    return operation.each(formula, x, exponent, usable)


@handles(aten.pow.Tensor_Scalar)
def fixed_power(operation: Operation, x: Tensor, exponent: float) -> Tensor:
    if exponent in (1, 2, 3):
        return operation.each(" * ".join(["{0}"] * int(exponent)), x)
    # These differ from `**` at -0.0 and -inf. PyTorch does not use them for float16.
    if abs(exponent) == 0.5 and operation.dtype != torch.float16:
        return operation.each(_UNARY["sqrt" if exponent > 0 else "rsqrt"], x)
    return power(operation, x, exponent)


@handles(aten.leaky_relu.default)
def leaky_relu(operation: Operation, x: Tensor, negative_slope: float) -> Tensor:
    return operation.each("{0} if {0} > 0 else {0} * {1}", x, negative_slope)


@handles(aten.rrelu.default, ignores="generator")
def random_leaky_relu(
    operation: Operation, x: Value, lower: float, upper: float, training: bool
) -> Tensor:
    if training:
        raise unsupported("an operator that draws random numbers")
    return leaky_relu(operation, operation.working(x), (lower + upper) / 2)


@handles(aten.gelu.default)
def gelu(operation: Operation, x: Tensor, approximate: str) -> Tensor:
    return operation.each(f"allo.gelu({{0}}, approximate={approximate!r})", x)


@handles(aten.elu.default)
def elu(operation: Operation, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    formula = "{0} * {1} if {0} > 0 else math.expm1({0} * {3}) * {2}"
    return operation.each(formula, x, scale, alpha * scale, input_scale)


@handles(aten.hardtanh.default)
def limit(
    operation: Operation, x: Value, min_val: Operand | None, max_val: Operand | None
) -> Tensor:
    formula, working = "{0}", operation.formats.working
    operands = [promoted(operation, x)]
    for function, bound in [("np.maximum", min_val), ("np.minimum", max_val)]:
        if bound is None:
            continue
        bound = promoted(operation, bound)
        if isinstance(bound, int | float) and getattr(working, "specials", "") != "ieee":
            # A limit that the format cannot hold is as good as the format's own.
            bound = min(max(bound, working.min), working.max)
        formula = f"{function}({formula}, {{{len(operands)}}})"
        operands.append(bound)
    return operation.each(formula, *operands)


@handles(aten.clamp.default, aten.clamp.Tensor)
def clamp(operation: Operation, x: Value, min: Operand | None, max: Operand | None) -> Tensor:
    return limit(operation, x, min, max)


def choose(operation: Operation, condition: Value, chosen: Value, other: Value) -> Tensor:
    operands = operation.tensor(condition, Bool()), *map(operation.working, (chosen, other))
    return operation.each_as_given("allo.where({0}, {1}, {2})", *operands)


@handles(aten.where.self)
def where(operation: Operation, condition: Value, x: Value, other: Value) -> Tensor:
    return choose(operation, condition, promoted(operation, x), promoted(operation, other))


@handles(aten.native_dropout.default, ignores="p train")
def dropout(operation: Operation, x: Value) -> list[Value]:
    """`F.dropout` asks for training unless told otherwise, even in a model that is evaluating."""
    return [x]
