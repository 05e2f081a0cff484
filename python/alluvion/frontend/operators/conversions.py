"""Conversions between dtypes as PyTorch makes them, on request or to promote an operand."""

from typing import Any

import torch

from alluvion.frontend.formats import native_format
from alluvion.frontend.operators.operation import Constant, Operation, Value
from alluvion.frontend.operators.table import aten, handles
from alluvion.frontend.tensors import Tensor, combine
from alluvion.ir.types import Float, float32, int64

_PLACEMENT = "dtype layout device pin_memory memory_format"


def _converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    target = native_format(dtype)
    if isinstance(target, Float) and target.bits < 32:
        x = x.to(float32)
        # Whether a format with no infinity saturates depends on PyTorch's version.
        if torch.tensor(torch.inf).to(dtype).float().isfinite():
            limit = float(target.max)
            x = combine(f"allo.clip({{0}}, {-limit}, {limit})", [x], float32)
    elif isinstance(x.dtype, Float) and not isinstance(target, Float):
        if dtype in (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32):
            # PyTorch goes through a wide integer, so these wrap where a kernel would saturate.
            x = x.to(float32) if x.dtype.bits < 32 else x
            x = combine(f"{{0}} if abs({{0}}) < {2.0**63!r} else 0", [x], int64)
    return x.to(target)


def as_dtype(operation: Operation, value: Any, dtype: torch.dtype) -> Any:
    """An operand, which may be a Python number, in one of PyTorch's dtypes."""
    if isinstance(value, Tensor):
        return value if operation.dtypes[value] == dtype else _converted(value, dtype)
    if isinstance(value, Constant):
        return value if value.values.dtype == dtype else value.changed(value.values.to(dtype))
    exact = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    return exact.to(dtype).item()


def promoted(operation: Operation, value: Any) -> Any:
    """An operand in the result's dtype, unless `op_dtypes` has chosen the operator's formats."""
    return as_dtype(operation, value, operation.dtype) if operation.is_native else value


@handles(aten._to_copy.default, ignores=f"{_PLACEMENT} non_blocking")
def convert(operation: Operation, x: Tensor) -> Tensor:
    return operation.tensor(promoted(operation, x), operation.formats.output)


@handles(aten.copy.default, ignores="x non_blocking")
def overwrite(operation: Operation, src: Value) -> Tensor:
    new = operation.tensor(promoted(operation, src), operation.formats.output)
    return operation.broadcast(new, operation.shape)


@handles(aten.full_like.default, ignores=f"x {_PLACEMENT}")
def full(operation: Operation, fill_value: float) -> Constant:
    number = torch.full((), fill_value, dtype=operation.dtype)
    return Constant(number.expand(operation.shape), operation.writer.origin.label)
