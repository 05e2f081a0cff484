"""The types of a kernel's values. `T[4, 8]` is an array of `T`."""

from __future__ import annotations

import builtins
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from alluvion._arrays import dtype_for
from alluvion._native import Scalar
from alluvion.ir import _bits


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


class Number(AlloType):
    """An integer, fixed-point or float type, with its limits and its conversions of arrays."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype in which arrays of this type come back."""
        return dtype_for(self.scalar)

    @property
    def min(self) -> Any:
        """The least finite value."""
        return self.scalar.number(self.scalar.extremes()[0])

    @property
    def max(self) -> Any:
        """The greatest finite value."""
        return self.scalar.number(self.scalar.extremes()[1])

    @property
    def eps(self) -> Any:
        """The step from one value to the next; for a float, the step up from 1."""
        return 2**-self.fracs

    def round(self, values: ArrayLike) -> Any:
        """Converts numbers as a cast in a kernel does, rounding once."""
        return _bits.rounded(self.scalar, values)[()]

    def to_bits(self, values: ArrayLike) -> Any:
        """The bit patterns of `round(values)`, as unsigned integers."""
        return _bits.to_bits(self.scalar, values)[()]

    def from_bits(self, bits: ArrayLike) -> Any:
        """The numbers that bit patterns stand for."""
        return _bits.from_bits(self.scalar, bits)[()]


class Int(Number):
    """A two's complement integer of any width. `Int(1)` is a flag, and holds 0 or 1."""

    def __init__(self, bits: int) -> None:
        super().__init__(Scalar.integer(operator.index(bits), bits != 1), 0, f"i{bits}")


class UInt(Number):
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


class _FixedPoint(Number):
    def __init__(
        self, bits: int, fracs: int, *, rounding: str = "floor", overflow: str = "wrap"
    ) -> None:
        scalar = Scalar.fixed(bits, fracs, isinstance(self, Fixed), rounding, overflow)
        super().__init__(scalar, operator.index(fracs), repr(scalar).lower())
        self.rounding = rounding
        self.overflow = overflow


class Fixed(_FixedPoint):
    """Signed fixed point: `bits` in all, `fracs` of them after the point.

    `rounding` and `overflow` say how a value is converted to it, as `ap_fixed`'s modes do.
    """


class UFixed(_FixedPoint):
    """Unsigned fixed point, with the arguments of `Fixed`."""


class Float(Number):
    """A float of `bits` in all, `fracs` of them the stored mantissa. `BFloat` lists the options."""

    def __init__(self, bits: int, fracs: int, name: str | None = None, **options: Any) -> None:
        scalar = Scalar.floating(bits - fracs - 1, fracs, **options)
        shown = repr(scalar)
        if shown in ("float16", "bfloat16", "float32", "float64"):
            shown = shown.replace("float", "f")
        super().__init__(scalar, operator.index(fracs), shown)
        options = scalar.options()
        self.exponent_bits: int = options["exponent_bits"]
        self.exponent = self.exponent_bits
        self.mantissa_bits = self.fracs
        self.bias: int = options["bias"]
        self.specials: str = options["specials"]
        self.rounding: str = options["rounding"]
        self.saturate: builtins.bool = options["saturate"]
        self.flush_subnormals: builtins.bool = options["flush_subnormals"]

    @property
    def smallest_normal(self) -> Any:
        return self.scalar.number(1 << self.mantissa_bits)

    @property
    def smallest_subnormal(self) -> Any:
        """The least positive value, which is normal in a format that flushes subnormals."""
        return self.scalar.number(1) or self.smallest_normal


class BFloat(Float):
    """A float of a sign bit, 2 to 15 exponent bits and 1 to 112 stored mantissa bits.

    `specials` says which patterns are not finite: "ieee"; "fn" (no infinities, all ones is NaN);
    "fnuz" (no infinities, minus zero is NaN); or "none". `saturate` turns overflow into the largest
    finite value, and `flush_subnormals` treats subnormal operands and results as zero.
    """

    def __init__(
        self,
        exponent_bits: int,
        mantissa_bits: int,
        *,
        bias: int | None = None,
        specials: str = "ieee",
        rounding: str = "nearest_even",
        saturate: builtins.bool = False,
        flush_subnormals: builtins.bool = False,
    ) -> None:
        super().__init__(
            1 + exponent_bits + mantissa_bits,
            mantissa_bits,
            bias=bias,
            specials=specials,
            rounding=rounding,
            saturate=saturate,
            flush_subnormals=flush_subnormals,
        )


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


@dataclasses.dataclass(frozen=True)
class _StreamMarker:
    stream_sizes: tuple[Any, ...]
    """The depth, then the shape of an array of streams."""
    host_register: bool | None = None
    """For a host pipe, whether it is a control register."""


class Stream(TypeAnnotation):
    """`Stream[T, depth]` is a FIFO of scalars, structs or arrays. `Stream[T, depth][4]` is four."""

    def __class_getitem__(cls, key: Any) -> Stream:
        item, *depth = key if isinstance(key, tuple) else (key,)
        if len(depth) > 1 or isinstance(item, Stream):
            raise TypeError("write a stream's type as `Stream[T, depth]`")
        block = item if isinstance(item, TypeAnnotation) else TypeAnnotation(item)
        return cls(block.dtype, block.shape, (_StreamMarker(tuple(depth) or (2,)), *block.markers))

    @property
    def _sizes(self) -> tuple[Any, ...]:
        assert isinstance(self.markers[0], _StreamMarker)
        return self.markers[0].stream_sizes

    def __getitem__(self, shape: Any) -> Stream:
        sizes = self._sizes + (shape if isinstance(shape, tuple) else (shape,))
        return dataclasses.replace(self, markers=(_StreamMarker(sizes), *self.markers[1:]))

    __iter__ = None

    def __repr__(self) -> str:
        depth, *shape = self._sizes
        return f"Stream[{super().__repr__()}, {depth}]{shape or ''}"


class HostPipe(Stream):
    """`HostPipe[T, depth]` is a stream to or from the host. `HostPipe[T, "register"]` is a control
    register that holds one item."""

    def __class_getitem__(cls, key: Any) -> HostPipe:
        item, *depth = key if isinstance(key, tuple) else (key,)
        if len(depth) != 1 or isinstance(depth[0], str) and depth[0] != "register":
            raise TypeError(
                'write a host pipe as `HostPipe[T, depth]` or `HostPipe[T, "register"]`'
            )
        register = isinstance(depth[0], str)
        stream = Stream.__class_getitem__((item, 1 if register else depth[0]))
        marker = _StreamMarker(stream._sizes, register)
        return cls(stream.dtype, stream.shape, (marker, *stream.markers[1:]))

    def __getitem__(self, shape: Any) -> Stream:
        raise TypeError("the host knows a pipe by its name, so declare each one on its own")

    def __repr__(self) -> str:
        return super().__repr__().replace("Stream", "HostPipe", 1)


def Packet(data: AlloType) -> Struct:
    """An item with sidebands: `data`, and the bits `start` and `end` that mark a packet's ends."""
    return Struct({"data": data, "start": UInt(1), "end": UInt(1)})


class ConstExpr:
    """`size: ConstExpr[int32] = M // 2` is computed while the kernel is compiled."""

    def __class_getitem__(cls, declared: Any) -> TypeAnnotation:
        annotation = declared if isinstance(declared, TypeAnnotation) else TypeAnnotation(declared)
        return dataclasses.replace(annotation, constexpr=True)


def from_scalar(scalar: Scalar) -> Number:
    """The type of a number in the IR."""
    if scalar.kind == "float":
        return BFloat(**scalar.options())
    if scalar.kind == "fixed":
        return (Fixed if scalar.signed else UFixed)(**scalar.options())
    return (Int if scalar.signed else UInt)(scalar.width)


bool = Bool()
index = Index()
float16 = Float(16, 10)
bfloat16 = Float(16, 7)
float32 = Float(32, 23)
float64 = Float(64, 52)
tfloat32 = BFloat(8, 10)
float8_e3m4 = BFloat(3, 4)
float8_e4m3 = BFloat(4, 3)
float8_e5m2 = BFloat(5, 2)
float8_e4m3fn = BFloat(4, 3, specials="fn")
float8_e4m3fnuz = BFloat(4, 3, specials="fnuz")
float8_e5m2fnuz = BFloat(5, 2, specials="fnuz")
float8_e4m3b11fnuz = BFloat(4, 3, specials="fnuz", bias=11)
float6_e2m3fn = BFloat(2, 3, specials="none")
float6_e3m2fn = BFloat(3, 2, specials="none")
float4_e2m1fn = BFloat(2, 1, specials="none")

int1, int2, int3, int4, int5, int6, int7, int8 = map(Int, range(1, 9))
int9, int10, int11, int12, int13, int14, int15, int16 = map(Int, range(9, 17))
int32, int64, int128, int256, int512 = map(Int, (32, 64, 128, 256, 512))
uint1, uint2, uint3, uint4, uint5, uint6, uint7, uint8 = map(UInt, range(1, 9))
uint9, uint10, uint11, uint12, uint13, uint14, uint15, uint16 = map(UInt, range(9, 17))
uint32, uint64, uint128, uint256, uint512 = map(UInt, (32, 64, 128, 256, 512))
