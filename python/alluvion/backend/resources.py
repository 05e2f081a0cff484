"""What a design takes of an FPGA, estimated without any tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from alluvion._native import Hardware


@dataclass(frozen=True)
class Resources:
    lookup_tables: int
    """Of four inputs, with those that serve as carry logic and as small memories."""
    flip_flops: int
    multipliers: int
    """Of 18 by 18 bits."""
    block_rams: int
    """Of 18 Kbit."""
    memory_bits: int
    """What the arrays, tables and streams hold, wherever it ends up."""


@dataclass(frozen=True)
class Estimate(Resources):
    """The total, which is that of the kernels and the streams. Arguments lie outside the design."""

    kernels: Mapping[str, Resources] = field(repr=False)
    """By the function's name, as in `loops`: what all its instances take together."""
    instances: Mapping[str, int] = field(repr=False)
    streams: Resources = field(repr=False)

    @staticmethod
    def of(hardware: Hardware) -> "Estimate":
        total, streams, kernels = hardware.resources()
        return Estimate(
            **vars(Resources(*total)),
            kernels={name: Resources(*counts) for name, _, counts in kernels},
            instances={name: instances for name, instances, _ in kernels},
            streams=Resources(*streams),
        )

    def __str__(self) -> str:
        rows = {
            name if self.instances[name] == 1 else f"{name} (x{self.instances[name]})": resources
            for name, resources in self.kernels.items()
        }
        headings = {name: name.replace("_", " ") for name in vars(self.streams)}
        width = max(len(name) for name in [*rows, "streams"])
        lines = ["  ".join([" " * width, *headings.values()])]
        for name, row in [*rows.items(), ("streams", self.streams), ("total", self)]:
            cells = (f"{getattr(row, key):{len(heading)},}" for key, heading in headings.items())
            lines.append("  ".join([name.ljust(width), *cells]))
        return "\n".join(lines)
