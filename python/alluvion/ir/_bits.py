"""Arrays of numbers to and from a type's bit patterns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion._arrays import as_array, contiguous, dtype_for, from_items, scalar_of
from alluvion._native import Scalar


def _unsigned(scalar: Scalar) -> np.dtype[Any]:
    return dtype_for(Scalar.integer(scalar.width, False))


def _slots(scalar: Scalar, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` cast to slots that `dtype` labels, or to Python integers if it is `object`."""
    array = contiguous(as_array(values, False, f"`{scalar}`"))
    source = scalar_of(array.dtype)
    if source is not None and not dtype.hasobject:
        return scalar.cast_array(source, array, dtype)
    mask = (1 << 8 * scalar.storage_bytes) - 1
    raw = [scalar.cast_number(number) & mask for number in array.flat]
    return np.array(raw, _unsigned(scalar)).reshape(array.shape).view(dtype)


def _numbers(scalar: Scalar, slots: NDArray[Any]) -> NDArray[Any]:
    dtype = dtype_for(scalar)
    host = scalar_of(dtype)
    if host is not None and not slots.dtype.hasobject:
        return host.cast_array(scalar, slots, dtype)
    return from_items([scalar.number(int(raw)) for raw in slots.flat], dtype, list(slots.shape))


def rounded(scalar: Scalar, values: Any) -> NDArray[Any]:
    if scalar_of(dtype_for(scalar)) == scalar:
        return _slots(scalar, values, dtype_for(scalar))
    return _numbers(scalar, _slots(scalar, values, _unsigned(scalar)))


def to_bits(scalar: Scalar, values: Any) -> NDArray[Any]:
    slots = _slots(scalar, values, _unsigned(scalar))
    if scalar.signed:
        slots &= (1 << scalar.width) - 1
    return slots


def from_bits(scalar: Scalar, bits: Any) -> NDArray[Any]:
    array = as_array(bits, False, "`from_bits`")
    if array.dtype.kind not in "iu" and not all(
        isinstance(x, int | np.integer) for x in array.flat
    ):
        raise TypeError("bit patterns must be integers")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < 1 << scalar.width:
        raise ValueError(f"a bit pattern of `{scalar}` is from 0 to {(1 << scalar.width) - 1}")
    raw = Scalar.integer(scalar.width, scalar.signed)
    return _numbers(scalar, _slots(raw, array, _unsigned(scalar)))
