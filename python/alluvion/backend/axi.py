"""A wrapper that gives a design AXI4-Lite control and an AXI4 port to memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from alluvion._native import Hardware, Module
from alluvion.backend.resources import Resources


@dataclass(frozen=True)
class Register:
    name: str
    """The argument's. Results are `result0`, `result1` and so on."""
    role: str
    """`input` or `output` for a scalar, `address` for an array, or `status`."""
    offset: int
    """In bytes. Further words of 32 bits follow, the lowest first."""
    width: int


@dataclass(frozen=True)
class AxiWrapper:
    top: str
    bus_width: int | None
    """The data bits of the port to memory. A design that uses no array has no such port."""
    registers: Sequence[Register]
    resources: Resources
    """An estimate of what it adds, with the banks that hold the arrays."""
    modules: Mapping[str, str] = field(repr=False)
    """The text of each module that it adds to the design's, the top one first."""

    @staticmethod
    def of(hardware: Hardware, source: Module, bus_width: int | None) -> "AxiWrapper":
        fields = hardware.axi(source, bus_width)
        return AxiWrapper(
            top=fields["modules"][0][0],
            bus_width=fields["bus_width"],
            registers=[Register(**register) for register in fields["registers"]],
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
