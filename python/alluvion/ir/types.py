"""The types of a kernel's values. `T[4, 8]` is an array of `T`."""

from __future__ import annotations

import builtins
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

from alluvion._native import Scalar


class Stateful:
    """`count: int32 @ Stateful = 0` keeps its value from one call to the next."""


@dataclasses.dataclass(frozen=True, repr=False)
class TypeAnnotation:
    """An element type with a shape, and whatever followed it after an `@`."""

    dtype: AlloType
    shape: tuple[Any, ...] = ()
    markers: tuple[object, ...] = ()
    constexpr: builtins.bool = False

    def __matmul__(self, marker: object) -> TypeAnnotation:
        return dataclasses.replace(self, markers=(*self.markers, marker))

    def __repr__(self) -> str:
        sizes = ", ".join("..." if size is ... else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]" if sizes else repr(self.dtype)


class AlloType:
    """A scalar type. Calling it inside a kernel converts a value, as in `int8(x)`."""

    def __init__(self, scalar: Scalar, fracs: int, name: str) -> None:
        self.scalar = scalar
        self.bits = scalar.width
        self.fracs = fracs
        self.name = name

    def __getitem__(self, sizes: Any) -> Any:
        return TypeAnnotation(self, sizes if isinstance(sizes, tuple) else (sizes,))

    # Without this, `__getitem__` would make a type an endless sequence.
    __iter__ = None

    def __matmul__(self, marker: object) -> TypeAnnotation:
        return TypeAnnotation(self) @ marker

    def __eq__(self, other: object) -> builtins.bool:
        if not isinstance(other, AlloType) or self.name != other.name:
            return False
        # `bool` equals `uint1`, though they convert differently.
        return self.scalar == other.scalar or self.scalar.kind == "integer"

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Int(AlloType):
    """A two's complement integer of any width."""

    def __init__(self, bits: int) -> None:
        super().__init__(Scalar.integer(operator.index(bits), True), 0, f"i{bits}")


class UInt(AlloType):
    """An unsigned integer of any width."""

    def __init__(self, bits: int) -> None:
        super().__init__(Scalar.integer(operator.index(bits), False), 0, f"ui{bits}")


class Bool(UInt):
    """One bit that any non-zero value sets. `uint1` keeps a value's low bit instead."""

    def __init__(self) -> None:
        super().__init__(1)
        self.scalar = Scalar.boolean()


class Index(AlloType):
    """A subscript or a loop counter: a signed integer of 32 bits."""

    def __init__(self) -> None:
        super().__init__(Scalar.integer(32, True), 0, "index")


class Fixed(AlloType):
    """Signed fixed point: `bits` in all, `fracs` of them after the point."""

    def __init__(self, bits: int, fracs: int) -> None:
        super().__init__(Scalar.fixed(bits, fracs, True), fracs, f"fixed({bits}, {fracs})")


class UFixed(AlloType):
    """Unsigned fixed point: `bits` in all, `fracs` of them after the point."""

    def __init__(self, bits: int, fracs: int) -> None:
        super().__init__(Scalar.fixed(bits, fracs, False), fracs, f"ufixed({bits}, {fracs})")


class Float(AlloType):
    """An IEEE float of `bits` in all, `fracs` of them the stored mantissa."""

    def __init__(self, bits: int, fracs: int, name: str | None = None) -> None:
        self.exponent = bits - fracs - 1
        scalar = Scalar.floating(self.exponent, fracs)
        super().__init__(scalar, fracs, repr(scalar).replace("float", "f"))


class Struct(AlloType):
    """Named fields packed into one word, the first in the lowest bits."""

    def __init__(self, fields: Mapping[str, AlloType]) -> None:
        for name, field in fields.items():
            if not isinstance(field, AlloType):
                raise TypeError(f"the field `{name}` must have a scalar type, not {field!r}")
        self.dtype_dict = dict(fields)
        scalar = Scalar.record([(name, field.scalar) for name, field in fields.items()])
        super().__init__(scalar, 0, f"Struct({self.dtype_dict})")

    def __getitem__(self, key: Any) -> Any:
        return self.dtype_dict[key] if isinstance(key, str) else super().__getitem__(key)


class ConstExpr:
    """`size: ConstExpr[int32] = M // 2` is computed while the kernel is compiled."""

    def __class_getitem__(cls, declared: Any) -> TypeAnnotation:
        annotation = declared if isinstance(declared, TypeAnnotation) else TypeAnnotation(declared)
        return dataclasses.replace(annotation, constexpr=True)


bool = Bool()
index = Index()
float16 = Float(16, 10)
bfloat16 = Float(16, 7)
float32 = Float(32, 23)
float64 = Float(64, 52)

int1, int2, int3, int4, int5, int6, int7, int8 = map(Int, range(1, 9))
int9, int10, int11, int12, int13, int14, int15, int16 = map(Int, range(9, 17))
int32, int64, int128, int256, int512 = map(Int, (32, 64, 128, 256, 512))
uint1, uint2, uint3, uint4, uint5, uint6, uint7, uint8 = map(UInt, range(1, 9))
uint9, uint10, uint11, uint12, uint13, uint14, uint15, uint16 = map(UInt, range(9, 17))
uint32, uint64, uint128, uint256, uint512 = map(UInt, (32, 64, 128, 256, 512))
