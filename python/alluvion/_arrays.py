"""Which dtype goes with which type, and the NumPy calls on the slow paths of passing arrays."""

import functools
from typing import Any

import numpy as np
from numpy import generic as NumPyScalar
from numpy import shares_memory
from numpy.typing import NDArray

from alluvion._forks import delaying_forks
from alluvion._image import image_words, is_image, zero_bytes
from alluvion._native import Scalar

__all__ = ["NumPyScalar", "image_words", "is_image", "shares_memory", "zero_bytes"]


@functools.cache
def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    """The type whose slots this dtype's elements are. A struct of bytes is one wide integer."""
    if dtype.kind in "iu":
        return Scalar.integer(8 * dtype.itemsize, dtype.kind == "i")
    if dtype.kind == "b":
        return Scalar.integer(1, False)
    if dtype.names and all(dtype[name] == np.uint8 for name in dtype.names):
        wide = Scalar.integer(8 * dtype.itemsize, False)
        return wide if wide.storage_bytes == dtype.itemsize else None
    if _is_x87(dtype) or dtype.type is np.longdouble and np.finfo(dtype).nmant == 112:
        return Scalar.floating(15, np.finfo(dtype).nmant)
    return Scalar.named(dtype.name)


@functools.cache
def dtype_for(scalar: Scalar) -> np.dtype[Any]:
    """The dtype in which results of this type come back."""
    if scalar.kind == "record":
        return np.dtype([(name, dtype_for(field)) for name, field in scalar.fields])
    if scalar.kind == "integer":
        code = f"{'i' if scalar.signed else 'u'}{scalar.storage_bytes}"
        return np.dtype(code if scalar.width <= 64 else object)
    if scalar.kind == "fixed":
        return _first_holding(scalar, np.float64, np.longdouble)
    layout = ("exponent_bits", "mantissa_bits", "bias", "specials")
    name = repr(Scalar.floating(*map(scalar.options().__getitem__, layout)))
    if name.startswith(("bfloat16", "float8_", "float6_", "float4_")):
        with delaying_forks:
            import ml_dtypes  # Slow to import, and rarely needed.

        element: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(element)
    return _first_holding(scalar, np.float16, np.float32, np.float64, np.longdouble)


def _first_holding(scalar: Scalar, *candidates: type[np.floating[Any]]) -> np.dtype[Any]:
    """The first dtype that holds every value, or else `object`, for `Fraction`s."""
    for candidate in candidates:
        host = scalar_of(np.dtype(candidate))
        if host is not None and host.holds(scalar):
            return np.dtype(candidate)
    return np.dtype(object)


def exact_number(integer: int, exponent: int) -> Any:
    with delaying_forks:
        from fractions import Fraction  # Slow to import, and rarely needed.

    return integer * Fraction(2) ** exponent


def _is_x87(dtype: np.dtype[Any]) -> bool:
    """x87's long double stores the bit that other floats hide, between exponent and mantissa."""
    return dtype.type is np.longdouble and dtype.itemsize == 16 and np.finfo(dtype).nmant == 63


def _words(array: NDArray[Any]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    words = array.reshape(-1).view(np.uint64)
    return words[0::2], words[1::2]


def finished(slots: NDArray[Any]) -> NDArray[Any]:
    """Turns a new array of slots into what its dtype says. It undoes `contiguous`."""
    if _is_x87(slots.dtype):
        low, high = _words(slots)
        high[:] = high << 1 | low >> 63
        low[:] = low << 1 >> 1 | np.minimum(high & 0x7FFF, 1) << 63
    return slots


def as_array(value: Any, written: bool, argument: str) -> NDArray[Any]:
    """Any array-like value as an array, sharing its memory if it has any."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError(f"{argument} cannot take masked elements; pass `array.filled(value)`")
    # As objects, a list's integers keep every digit.
    array = np.asarray(value, dtype=object if isinstance(value, list | tuple | range) else None)
    if written and array.flags.owndata and not isinstance(value, np.ndarray):
        raise TypeError(
            f"the kernel writes {argument}, so it needs a NumPy array, not a {type(value).__name__}"
        )
    if array.dtype.kind in "cSUmM":
        raise TypeError(f"{argument} needs real numbers, not {array.dtype}")
    return array


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """The elements as aligned slots of `scalar_of(array.dtype)`, in order."""
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if _is_x87(native):
        slots = np.array(array, native, order="C")
        low, high = _words(slots)
        low[:] = low << 1 >> 1 | high << 63
        high[:] = high >> 1 & 0x7FFF
        return slots
    return np.require(array, native, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def single_number(value: Any) -> Any:
    number = value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value
    if isinstance(number, np.ndarray | np.complexfloating):
        return None
    return bool(number) if isinstance(number, np.bool_) else number


def element_at(array: NDArray[Any], position: int) -> tuple[Any, str]:
    subscripts = [int(index) for index in np.unravel_index(position, array.shape)]
    return array.flat[position], str(subscripts)


def from_items(items: list[Any], dtype: np.dtype[Any], shape: list[int]) -> NDArray[Any]:
    """An array of integers too wide for NumPy, or of structs given as dictionaries."""

    def row(item: Any) -> Any:
        return tuple(map(row, item.values())) if isinstance(item, dict) else item

    return np.array(list(map(row, items)) if dtype.names else items, dtype).reshape(shape)
