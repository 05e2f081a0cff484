"""Helpers for a host program, under Allo's names."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from alluvion._arrays import dtype_for
from alluvion.ir import types

np_supported_types: dict[str, type[np.generic]] = {
    "bf16": ml_dtypes.bfloat16,
    **{f"f{bits}": getattr(np, f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": getattr(np, f"int{bits}") for bits in (8, 16, 32, 64)},
    "ui1": np.bool_,
    **{f"ui{bits}": getattr(np, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
"""NumPy's type for each type's name, as `str(int8)` gives it."""


def np_type_to_str(dtype: Any) -> str:
    """The name of the type that a NumPy dtype stands for, such as "i8"."""
    for name, known in np_supported_types.items():
        if np.dtype(dtype) == known:
            return name
    raise ValueError(f"no kernel type has the dtype {np.dtype(dtype)}")


def allo_to_numpy_dtype(allo_type: types.AlloType) -> type[np.generic]:
    """The NumPy type in which arrays of a kernel's type come back."""
    element: type[np.generic] = dtype_for(allo_type.scalar).type
    return element


def get_clostest_pow2(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def get_np_pow2_type(bitwidth: int, signed: bool = True) -> type[np.generic]:
    """The narrowest NumPy integer of at least this many bits."""
    if bitwidth > 64:
        raise ValueError(f"NumPy has no integer of {bitwidth} bits; see `get_np_struct_type`")
    return np_supported_types[f"{'i' if signed else 'ui'}{get_clostest_pow2(max(bitwidth, 8))}"]


def get_np_struct_type(bitwidth: int) -> np.dtype[np.void]:
    """A NumPy dtype of just enough bytes for an integer of this width, the lowest byte first."""
    return np.dtype([(f"f{byte}", np.uint8) for byte in range((bitwidth + 7) // 8)])


def make_anywidth_numpy_array(array: ArrayLike, bitwidth: int) -> NDArray[np.void]:
    """Integers as structs of bytes, extended by their signs to a width that is a power of two."""
    bits, integers = get_clostest_pow2(max(bitwidth, 8)), np.asarray(array)
    raw = (int(integer) % (1 << bits) for integer in integers.flat)
    data = bytearray().join(integer.to_bytes(bits // 8, "little") for integer in raw)
    return np.frombuffer(data, get_np_struct_type(bits)).reshape(integers.shape)


def struct_array_to_int_array(array: NDArray[np.void], bitwidth: int, signed: bool = True) -> Any:
    """The integers in the low `bitwidth` bits of structs of bytes."""
    raw = [int.from_bytes(item.tobytes(), "little") for item in array.flat]
    kind = types.Int(bitwidth) if signed else types.UInt(bitwidth)
    return kind.round(np.array(raw, object).reshape(array.shape))
