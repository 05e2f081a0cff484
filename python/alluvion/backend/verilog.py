"""SystemVerilog, its project, and its runs under Verilator or Icarus Verilog."""

import os
import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from alluvion._native import NOTICE, Design, Harness, Kernel, Module, Program, Simulation
from alluvion.backend import simulators, toolchain
from alluvion.backend.hardware import ScheduledHardware
from alluvion.errors import DeadlockError
from alluvion.runtime import Launcher, Run, saved_bytes

OPTIONS = ("simulator", "waveform", "stalls", "seed", "optimize")
_SIMULATORS = ("verilator", "icarus")
# From about here on, optimised C++ repays the time that it takes to compile. Both times grow with
# the size of the design, so that does not move it.
_CYCLES_WORTH_OPTIMIZING = 100_000
_TEST_BENCH_FILES = ("testbench.f", "testbench.sv", "harness.sv", "vectors.txt")


class VerilogModule(ScheduledHardware, Launcher):
    """A design as SystemVerilog, which `str` gives. Call it as you would the kernel."""

    stalls: float
    """The chance that a cycle stalls, or the host holds up a pipe. It may change between calls."""
    seed: int
    """Each call with the same seed has the same stalls."""

    def __init__(
        self,
        module: Module,
        project: str | os.PathLike[str] | None = None,
        simulator: str = "verilator",
        waveform: str | os.PathLike[str] | None = None,
        stalls: float = 0.0,
        seed: int = 0,
        optimize: bool | None = None,
        **options: Any,
    ) -> None:
        if simulator not in _SIMULATORS:
            raise ValueError(
                f"unknown simulator {simulator!r}; choose from {', '.join(_SIMULATORS)}"
            )
        ScheduledHardware.__init__(self, module, **options)
        Launcher.__init__(self)
        self._options: dict[str, Any] = {
            "frequency": self.frequency,
            "latencies": {},
            "stallable": False,
        }
        self._options |= {name: value for name, value in options.items() if value}
        self.simulator, self.stalls, self.seed = simulator, stalls, seed
        self.project = Path(project).absolute() if project else None
        self.waveform = Path(waveform).absolute() if waveform else None
        self._harness = Harness(self.module, self.hardware)
        self._check_stalls()
        self._optimize, self._is_optimized, self._cycles_run = optimize, False, 0
        self._running: tuple[Simulation, Kernel] | None = None
        if self.project is not None:
            self._write(self.project)

    @property
    def modules(self) -> dict[str, str]:
        """Each module's text by its name, the top one first."""
        return {**(self.axi.modules if self.axi else {}), **dict(self._harness.modules)}

    def __str__(self) -> str:
        return "\n".join(self.modules.values())

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    @property
    def cycles(self) -> int | None:
        """The cycles from `start` to `done` in the last call, or `None` if it did not finish."""
        return self._running[0].cycles if self._running else None

    def _write(self, project: Path) -> None:
        # A run changes the `Stateful` variables, so this is not the reference that calls use.
        files = dict(self._harness.project(self.module.native()))
        for name, text in self.axi.modules.items() if self.axi else ():
            files[f"{name}.sv"] = f"// {NOTICE}\n{text}"
            files["design.f"] += f"{name}.sv\n"
        toolchain.write_files(project, files)
        for name in _TEST_BENCH_FILES:
            if name not in files:
                toolchain.remove_ours(project / name)

    @cached_property
    def _reference(self) -> Program:
        return self.module.native()

    def _check_stalls(self) -> None:
        if not 0 <= self.stalls < 1:
            raise ValueError(f"`stalls` is a chance, at least 0 and less than 1, not {self.stalls}")
        if not isinstance(self.seed, int):
            raise TypeError(f"`seed` must be an integer, not {self.seed!r}")
        if self.stalls and not self._harness.can_stall:
            raise ValueError("this design has nothing to stall; build it with stallable=True")

    def _should_optimize(self) -> bool:
        if self._optimize is not None:
            return self._optimize
        work = max(self._harness.estimated_cycles, self._cycles_run)
        return self._harness.has_pipes or work >= _CYCLES_WORTH_OPTIMIZING

    def _start(self) -> tuple[Simulation, Kernel]:
        files = tempfile.TemporaryDirectory(prefix="alluvion-")
        directory, traces = Path(files.name), self.waveform is not None
        if self.waveform is not None:
            self.waveform.write_bytes(b"")
            (directory / "waves.vcd").symlink_to(self.waveform)
        if self.simulator == "icarus":
            command = simulators.icarus(self._harness, traces, directory)
        else:
            self._is_optimized = self._should_optimize()
            built = simulators.verilate(self._harness, self._is_optimized, traces)
            # The cache may drop its own while this module lives.
            command = [str(shutil.copy(built, directory))]
        simulation = Simulation(self._harness, self._reference, command, directory, files)
        return simulation, Kernel(simulation.program())

    def _ready(self) -> tuple[Simulation, Kernel]:
        """Builds at first, and again with optimisation once the calls have proved long."""
        self._check_stalls()
        can_restart = not (self._harness.is_stateful or self.waveform or self.simulator == "icarus")
        if self._running is None or can_restart and self._should_optimize() > self._is_optimized:
            self._running = self._start()
        self._running[0].set_stalls(self.stalls, self.seed % 2**64)
        return self._running

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Runs on the CPU for its checks and its printing, and then in the simulator."""
        if self._harness.has_pipes:
            raise TypeError("this design has host pipes; start it with `launch`")
        simulation, kernel = self._ready()
        try:
            results = kernel(*arguments, **keywords)
        except (DeadlockError, KeyboardInterrupt):
            # The simulator may have lost its `Stateful` variables, and the CPU's must match them.
            if self._harness.is_stateful:
                self._running = None
                for name in ("_reference", "_design"):
                    vars(self).pop(name, None)
            raise
        self._cycles_run += simulation.cycles or 0
        return results

    @cached_property
    def _design(self) -> Design:  # type: ignore[override]
        simulation = self._ready()[0]
        # The board holds this simulation from now on.
        self._optimize = self._is_optimized
        return Design(self.module, simulation.program())

    def launch(self, /, *arguments: Any, **keywords: Any) -> Run:
        """Starts the design on a board whose hardware is the simulator."""
        self._ready()
        return super().launch(*arguments, **keywords)

    def save(self, path: str | os.PathLike[str], processor: str | None = None) -> None:
        """Writes a program for `runtime.load`, Rust and OpenCL, as Verilator compiled it."""
        self._check_stalls()
        settings = {**self._options, "stalls": self.stalls, "seed": self.seed % 2**64}
        Path(path).write_bytes(saved_bytes(self.module, settings, processor))
