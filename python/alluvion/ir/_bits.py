"""Arrays of numbers to and from a type's bit patterns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alluvion._arrays import as_array, contiguous, dtype_for, finished, from_items, scalar_of
from alluvion._native import Scalar


def _slot_dtype(scalar: Scalar) -> np.dtype[Any]:
    return np.dtype(f"{'u' if scalar.width <= 64 else 'V'}{scalar.storage_bytes}")


def _slots(scalar: Scalar, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` cast to `scalar`'s slots, which `dtype` labels."""
    array = contiguous(as_array(values, False, f"`{scalar}`"))
    source, size = scalar_of(array.dtype), scalar.storage_bytes
    if source is not None:
        return scalar.cast_array(source, array, dtype)
    raw = (scalar.cast_number(number) % (1 << 8 * size) for number in array.flat)
    data = bytearray().join(bits.to_bytes(size, "little") for bits in raw)
    return np.frombuffer(data, dtype).reshape(array.shape)


def _integers(slots: NDArray[Any]) -> list[int]:
    return [int.from_bytes(slot.tobytes(), "little") for slot in slots.flat]


def _numbers(scalar: Scalar, slots: NDArray[Any]) -> NDArray[Any]:
    dtype = dtype_for(scalar)
    host = scalar_of(dtype)
    if host is not None:
        return finished(host.cast_array(scalar, slots, dtype))
    return from_items(list(map(scalar.number, _integers(slots))), dtype, list(slots.shape))


def rounded(scalar: Scalar, values: Any) -> NDArray[Any]:
    if scalar_of(dtype_for(scalar)) == scalar:
        return finished(_slots(scalar, values, dtype_for(scalar)))
    return _numbers(scalar, _slots(scalar, values, _slot_dtype(scalar)))


def to_bits(scalar: Scalar, values: Any) -> NDArray[Any]:
    bits = _slots(scalar, values, _slot_dtype(scalar))
    if scalar.width > 64:
        bits = from_items(_integers(bits), np.dtype(object), list(bits.shape))
    if scalar.signed:
        bits &= (1 << scalar.width) - 1
    return bits


def from_bits(scalar: Scalar, bits: Any) -> NDArray[Any]:
    array = as_array(bits, False, "`from_bits`")
    if array.dtype.kind not in "iu" and not all(
        isinstance(x, int | np.integer) for x in array.flat
    ):
        raise TypeError("bit patterns must be integers")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < 1 << scalar.width:
        raise ValueError(f"a bit pattern of `{scalar}` is from 0 to {(1 << scalar.width) - 1}")
    raw = Scalar.integer(scalar.width, scalar.signed)
    return _numbers(scalar, _slots(raw, array, _slot_dtype(scalar)))
