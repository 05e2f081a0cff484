"""The kernel language's types, with HeteroCL's default sizes."""

from typing import Any

from alluvion.ir import types
from alluvion.ir.types import BFloat, Number

__all__ = ["BFloat", "Fixed", "Float", "Int", "UFixed", "UInt"]


def Int(bits: int = 32) -> Number:
    return types.Int(bits)


def UInt(bits: int = 32) -> Number:
    return types.UInt(bits)


def Float(bits: int = 32) -> Number:
    if bits not in (16, 32, 64):
        raise ValueError(f"a `Float` has 16, 32 or 64 bits, not {bits}; `BFloat` gives any format")
    return {16: types.float16, 32: types.float32, 64: types.float64}[bits]


def Fixed(bits: int = 32, fracs: int = 0, **modes: str) -> Number:
    return types.Fixed(bits, fracs, **modes)


def UFixed(bits: int = 32, fracs: int = 0, **modes: str) -> Number:
    return types.UFixed(bits, fracs, **modes)


def checked(dtype: Any) -> Number:
    if not isinstance(dtype, Number):
        raise TypeError(f"expected a type such as `hcl.BFloat(5, 10)`, not {dtype!r}")
    return dtype
