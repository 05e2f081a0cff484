"""What the SystemVerilog and the timed simulator share: one schedule of the hardware."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from alluvion._forks import finishing_before_forks
from alluvion._native import Hardware, Module, Part, with_streams
from alluvion.backend.axi import AxiWrapper, axi_options
from alluvion.backend.resources import Estimate
from alluvion.backend.synthesis import Synthesis, synthesize
from alluvion.backend.synthesis.flow import Flow


@dataclass(frozen=True)
class Loop:
    """One pipeline: a loop, or a nest of loops that was flattened."""

    function: str
    name: str
    line: int | None
    interval: int
    """The cycles from the start of one trip to the start of the next."""
    depth: int
    """The cycles that one trip takes."""
    trips: int | None
    limit: str | None
    """Why the interval is longer than was asked for."""
    explanation: str | None = field(repr=False)
    """The same, with the line that causes it and what may help."""
    remedies: list[str] = field(default_factory=list, hash=False)
    """The logic that lets its trips overlap although they might depend on each other."""
    axes: list[str] = field(default_factory=list, hash=False)
    """Its loops as primitives name them, the outermost first."""
    advice: str | None = field(default=None, repr=False)
    """What may shorten the interval. Calls on a schedule `s` stand between backticks."""


@dataclass(frozen=True)
class Options:
    """What shapes the hardware, as the compiler takes it."""

    part: Part | None
    frequency: float
    latencies: list[tuple[str, int]]
    stallable: bool
    is_static: bool
    axi: Mapping[str, Any] | None

    @staticmethod
    def of(
        frequency: float = 100,
        latencies: Mapping[str, int] | None = None,
        stallable: bool = False,
        interface: str = "ports",
        part: str | Part | None = None,
        static: bool = False,
        **axi: Any,
    ) -> "Options":
        if interface not in ("ports", "axi"):
            raise ValueError(f"unknown interface {interface!r}; choose from ports, axi")
        for name, value in axi.items():
            if interface != "axi" and value is not None:
                raise ValueError(f"`{name}` needs interface='axi'")
        if not isinstance(part, str | Part | None):
            raise TypeError(f"`part` must be a name, such as 'LFE5U-25F-6', not {part!r}")
        stages = list((latencies or {}).items())
        for operator, count in stages:
            if count < 0:
                raise ValueError(f"`{operator}` cannot have {count} stages")
        chosen = Part(part) if isinstance(part, str) else part
        memory = axi_options(**axi) if interface == "axi" else None
        return Options(chosen, frequency, stages, stallable, static, memory)


class ScheduledHardware:
    """A module whose every operation has its cycle."""

    def __init__(self, module: Module, frequency: float = 100, **options: Any) -> None:
        settled = Options.of(frequency, **options)
        self._axi_options = settled.axi
        self.frequency = frequency
        self._source = module.copy()
        self.module = with_streams(module).lower_encodings(wide=True)
        with finishing_before_forks():
            self.hardware = Hardware(self.module, settled)
        self.part = self.hardware.part

    @cached_property
    def axi(self) -> AxiWrapper | None:
        """The wrapper of `interface="axi"`, and how each array is reached."""
        return AxiWrapper.of(self.hardware, self.module) if self._axi_options else None

    @cached_property
    def loops(self) -> list[Loop]:
        return [Loop(**row) for row in self.hardware.loops(self._source)]

    def loop_report(self) -> str:
        """Each loop's interval and depth, or that it is not pipelined, and what may help."""
        arrays = "\n".join(map(str, self.axi.accesses if self.axi else ()))
        return "\n\n".join(filter(None, [self.hardware.loop_report(self._source), arrays]))

    @cached_property
    def resources(self) -> Estimate:
        """What it takes of an FPGA, in total and for each kernel. It needs no tool."""
        return Estimate.of(self.hardware, self.axi.resources if self.axi else None)

    @cached_property
    def megahertz(self) -> float:
        """A cautious estimate of the clock that `synthesize` would give, without the wrapper."""
        return float(self.hardware.critical_path(self.part)["megahertz"])

    def synthesize(self, part: str | None = None, seed: int = 1, quiet: bool = False) -> Synthesis:
        """The area by Yosys, and the clock by nextpnr if it can place the part.

        `part` is the one that the design was built for, unless another is given.
        """
        part = self.part.name if part is None else part
        modules = [*(self.axi.modules.items() if self.axi else ()), *self.hardware.modules()]
        primitives = Flow.named(part).family == self.part.family
        return synthesize(
            modules, part, frequency=self.frequency, seed=seed, quiet=quiet, primitives=primitives
        )
