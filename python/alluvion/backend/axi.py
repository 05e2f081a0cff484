"""`interface="axi"`: AXI4-Lite control, and arrays that stay in memory behind AXI4 ports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from alluvion._native import Hardware, Module
from alluvion.backend.resources import Resources


@dataclass(frozen=True)
class MemoryModel:
    """Memory as one port sees it, in cycles. The defaults fit DDR4 on an Alveo U200 at 300 MHz."""

    latency: int = 76
    """From a read's address to its first beat."""
    share: float = 0.875
    """Of the cycles in which data can move."""
    write_burst: int = 4
    """The idle cycles after each write burst."""
    write_latency: int = 56
    """From a write's last beat to its acknowledgement."""


def axi_options(
    bus_width: int | None = None,
    ports: Mapping[str, str] | None = None,
    arrays: Mapping[str, str] | None = None,
    memory: MemoryModel | Mapping[str, Any] | None = None,
    aligned: bool | None = None,
) -> dict[str, Any]:
    """As the compiler takes them. It checks their ranges."""
    if not isinstance(memory, MemoryModel | Mapping | None):
        raise TypeError(f"`memory` must be a MemoryModel or a dictionary, not {memory!r}")
    model = vars(memory if isinstance(memory, MemoryModel) else MemoryModel(**(memory or {})))
    counts = {f"the memory's `{name}`": model[name] for name in model if name != "share"}
    for name, count in (counts | {"`bus_width`": bus_width or 0}).items():
        if not (isinstance(count, int) and 0 <= count < 2**32):
            raise ValueError(f"{name} is a whole number, at least 0, not {count!r}")
    named = {"ports": {} if ports is None else ports, "arrays": {} if arrays is None else arrays}
    for option, given in named.items():
        if not isinstance(given, Mapping) or not all(
            isinstance(each, str) for pair in given.items() for each in pair
        ):
            raise TypeError(f"`{option}` must be a dictionary of strings, not {given!r}")
    if not isinstance(aligned, bool | None):
        raise TypeError(f"`aligned` must be True or False, not {aligned!r}")
    plain = {"bus_width": bus_width, "memory": model, "aligned": bool(aligned)}
    return plain | {option: dict(given) for option, given in named.items()}


@dataclass(frozen=True)
class Access:
    """How the accesses on one line reach an array."""

    array: str
    port: str
    way: Literal["copy", "window", "bursts", "gather", "log", "cache", "scatter"]
    line: int | None
    reason: str

    def __str__(self) -> str:
        place = f" at line {self.line}" if self.line else ""
        return f"{self.array}{place}, on port {self.port}: {self.reason}"


@dataclass(frozen=True)
class Register:
    name: str
    """The argument's. Results are `result0`, `result1` and so on."""
    role: str
    """`input` or `output` for a scalar, `address` or `length` for an array, or `status`."""
    offset: int
    """In bytes. Further words of 32 bits follow, the lowest first."""
    width: int


@dataclass(frozen=True)
class AxiWrapper:
    top: str
    bus_width: int | None
    """The data bits of each port to memory. A design that uses no array has no such port."""
    registers: Sequence[Register]
    accesses: Sequence[Access]
    resources: Resources
    """An estimate of what its control adds to the design."""
    modules: Mapping[str, str] = field(repr=False)
    """The text of each module that it adds to the design's, the top one first."""

    @staticmethod
    def of(hardware: Hardware, source: Module) -> "AxiWrapper":
        fields = hardware.axi(source)
        return AxiWrapper(
            top=fields["modules"][0][0],
            bus_width=fields["bus_width"],
            registers=[Register(**register) for register in fields["registers"]],
            accesses=[Access(**access) for access in fields["accesses"]],
            resources=Resources(**fields["resources"]),
            modules=dict(fields["modules"]),
        )

    def offset(self, name: str) -> int:
        """Of the first register with this name."""
        for register in self.registers:
            if register.name == name:
                return register.offset
        known = ", ".join(register.name for register in self.registers)
        raise KeyError(f"there is no register {name!r}; there are {known}")
