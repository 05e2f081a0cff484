"""One program, the right data layout on each device.

An `Encoding` on an array's type asks for a layout, `Schedule.place` says where code runs, and the
`Device` there chooses.
"""

import dataclasses
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from alluvion._image import Image

__all__ = [
    "Device",
    "Encoding",
    "Identity",
    "Image",
    "Packed",
    "Padded",
    "Tiled",
    "alveo_u250",
    "alveo_u280",
    "host_cpu",
    "sizeof",
    "stratix10_d5005",
    "zcu102",
    "zedboard",
]


def _whole(what: str, number: Any, least: int, most: int) -> int:
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"{what} must be an integer, not {number!r}")
    if not least <= number <= most:
        raise ValueError(f"{what} must be from {least} to {most}, not {number}")
    return operator.index(number)


@dataclass(frozen=True)
class Encoding:
    """`A: int8[10, 20] @ Encoding("matmul", operand=0)`. `Encoding()` leaves all to the device.

    Operand 0 of a matrix product is M x K, operand 1 is K x N and operand 2 is the M x N result.
    """

    kind: str | None = None
    operand: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in (None, "matmul"):
            raise ValueError(f'unknown kind of encoding {self.kind!r}; choose "matmul", or none')
        if (self.kind is None) != (self.operand is None):
            raise ValueError('write `Encoding()`, or `Encoding("matmul", operand=0)`, 1 or 2')
        if self.operand is not None:
            _whole("the operand", self.operand, 0, 2)

    @property
    def _matmul_operand(self) -> int | None:
        """The front end knows an encoding by this."""
        return self.operand


@dataclass(frozen=True)
class Rule:
    """One thing that a device does to encoded arrays."""

    def __post_init__(self) -> None:
        self._description()

    def _description(self) -> list[Any]:
        name = type(self).__name__
        numbers = [
            _whole(f"`{field}` of `{name}`", number, 1, 2**17 if field == "word_bits" else 2**34)
            for field, number in dataclasses.asdict(self).items()
            if not (field == "cache_sets" and number is None)
        ]
        return [name.lower(), *numbers]


@dataclass(frozen=True)
class Identity(Rule):
    """Row-major order."""


@dataclass(frozen=True)
class Tiled(Rule):
    """Tiles for a unit that multiplies `m` x `k` by `k` x `n`. Other arrays get `m` x `n`."""

    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Padded(Rule):
    """Each row takes a multiple of `row_bytes`.

    With `cache_sets`, `row_bytes` is a cache line: rows that span every set gain a line if they
    would all start in the same one, and shorter rows are left alone.
    """

    row_bytes: int
    cache_sets: int | None = None


@dataclass(frozen=True)
class Packed(Rule):
    """As many elements in each word as fit whole, the first in the lowest bits."""

    word_bits: int


def _combination(rules: Sequence[Rule | Sequence[Rule]]) -> tuple[Rule, ...]:
    flat: list[Rule] = []
    for given in rules:
        flat += given if isinstance(given, Sequence) else [given]
    for position, rule in enumerate(flat):
        if type(rule) not in (Identity, Tiled, Padded, Packed):
            raise TypeError(f"expected Identity(), Tiled(), Padded() or Packed(), not {rule!r}")
        if type(rule) in map(type, flat[:position]):
            raise ValueError(f"a device can have only one `{type(rule).__name__}`")
    return tuple(flat)


@dataclass(frozen=True, init=False)
class Device:
    """A name, and the rules by which it lays out encoded arrays.

    Whatever their order here, an array is banked, then tiled, then padded, then packed. `matmul`
    gives other rules for the operands of a matrix product.
    """

    name: str
    rules: tuple[Rule, ...]
    matmul: tuple[Rule, ...] | None

    def __init__(
        self,
        name: str,
        *rules: Rule | Sequence[Rule],
        matmul: Rule | Sequence[Rule] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a device starts with its name, not {name!r}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "rules", _combination(rules))
        object.__setattr__(self, "matmul", None if matmul is None else _combination([matmul]))

    def _description(self) -> list[Any]:
        """As an affinity in the IR has it."""
        kinds = {"any": self.rules} | ({} if self.matmul is None else {"matmul": self.matmul})
        described = [[kind, *(r._description() for r in rules)] for kind, rules in kinds.items()]
        return [self.name, *described]


def sizeof(array: Any) -> int:
    """In a kernel, the bytes that an array takes in its layout. In plain Python, NumPy's count."""
    return int(np.asarray(array).nbytes)


host_cpu = Device("host_cpu", Padded(row_bytes=64, cache_sets=64), matmul=Tiled(m=8, n=8, k=1))
"""64-byte cache lines in 64 sets, and products as 8 x 8 outer products."""
alveo_u250 = Device("alveo_u250", Packed(word_bits=512))
"""DDR4 behind 512-bit AXI ports."""
alveo_u280 = Device("alveo_u280", Packed(word_bits=256))
"""HBM, whose pseudo-channels have 256-bit AXI ports."""
stratix10_d5005 = Device("stratix10_d5005", Packed(word_bits=512))
"""DDR4 behind 512-bit Avalon ports."""
zcu102 = Device("zcu102", Packed(word_bits=128))
"""The 128-bit high-performance ports of a Zynq UltraScale+."""
zedboard = Device("zedboard", Packed(word_bits=64))
"""The 64-bit high-performance ports of a Zynq-7000."""
