"""What a design takes of an FPGA, estimated without any tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from alluvion._native import Hardware


@dataclass(frozen=True)
class Resources:
    lookup_tables: int
    """With those that serve as carry logic, small memories and shift registers."""
    flip_flops: int
    multipliers: int
    """The part's own blocks."""
    block_rams: int
    """Of 18 Kbit, or of 4 Kbit on an iCE40."""
    memory_bits: int
    """What the arrays, tables and streams hold, wherever it ends up."""
    float_adders: int
    """These three count units, whose logic and blocks are in the other fields too."""
    float_multipliers: int
    float_dividers: int
    """With square roots."""


@dataclass(frozen=True)
class Estimate(Resources):
    """The total of its parts. Without a wrapper, the arguments lie outside and take nothing."""

    kernels: Mapping[str, Resources] = field(repr=False)
    """By the function's name, as in `loops`: what all its instances take together."""
    instances: Mapping[str, int] = field(repr=False)
    streams: Resources = field(repr=False)
    wrapper: Resources | None = field(repr=False)

    @staticmethod
    def of(hardware: Hardware, wrapper: Resources | None) -> "Estimate":
        fields = hardware.resources()
        added = vars(wrapper) if wrapper else {}
        return Estimate(
            **{kind: amount + added.get(kind, 0) for kind, amount in fields["total"].items()},
            kernels={name: Resources(**amounts) for name, _, amounts in fields["kernels"]},
            instances={name: instances for name, instances, _ in fields["kernels"]},
            streams=Resources(**fields["streams"]),
            wrapper=wrapper,
        )

    def __str__(self) -> str:
        rows: list[tuple[str, Resources | None]] = [
            (name if self.instances[name] == 1 else f"{name} (x{self.instances[name]})", resources)
            for name, resources in self.kernels.items()
        ]
        rows += [("streams", self.streams), ("wrapper", self.wrapper), ("total", self)]
        shown = [name for name in vars(self.streams) if "float" not in name or getattr(self, name)]
        headings = {name: name.replace("_", " ") for name in shown}
        width = max(len(name) for name, _ in rows)
        lines = ["  ".join([" " * width, *headings.values()])]
        for name, row in rows:
            if row is not None:
                cells = (f"{getattr(row, key):{len(words)},}" for key, words in headings.items())
                lines.append("  ".join([name.ljust(width), *cells]))
        return "\n".join(lines)
