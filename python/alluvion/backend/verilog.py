"""SystemVerilog, its project, and its runs under Verilator or Icarus Verilog."""

import os
import shutil
from pathlib import Path
from typing import Any

from alluvion import _files
from alluvion._forks import Lock, SharedDirectory
from alluvion._native import NOTICE, Design, Harness, Kernel, Module, Program, Simulation
from alluvion.backend import simulators
from alluvion.backend.hardware import ScheduledHardware
from alluvion.backend.project import write_project
from alluvion.runtime import Launcher, Run, saved_bytes

_SIMULATORS = ("verilator", "icarus")
# From about here on, optimised C++ repays the time that it takes to compile. Both times grow with
# the size of the design, so that does not move it.
_CYCLES_WORTH_OPTIMIZING = 100_000
_TEST_BENCH_FILES = ("testbench.f", "testbench.sv", "harness.sv", "vectors.txt")


def _link_waveform(path: Path, directory: Path) -> tuple[Path, Path, Path]:
    """Simulators write `waves.vcd` where they run. Gives what `Simulation` must know of that."""
    pending, target = (path, path) if _files.is_stream(path) else _files.staging_paths(path)
    if target.is_dir():
        raise IsADirectoryError(f"the waveform {path} is a directory")
    (directory / "waves.vcd").symlink_to(pending)
    after_fork = directory / "forked"
    after_fork.mkdir()
    (after_fork / "waves.vcd").symlink_to(os.devnull)
    return pending, target, after_fork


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
            "static": False,
        }
        self._options |= {name: value for name, value in options.items() if value}
        self._options |= {"part": self.part.name, "axi": self._axi_options}
        self.simulator, self.stalls, self.seed = simulator, stalls, seed
        self.project = Path(project).absolute() if project else None
        self.waveform = Path(waveform).absolute() if waveform else None
        self._harness = Harness(self.module, self.hardware)
        self._check_stalls()
        self._optimize, self._is_optimized, self._cycles_run = optimize, False, 0
        self._running: tuple[Simulation, Kernel] | None = None
        self._reference: Program | None = None
        self._on_board: Design | None = None
        self._building = Lock()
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
        write_project(project, files, obsolete=_TEST_BENCH_FILES)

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
        files, traces = SharedDirectory(), self.waveform is not None
        directory = files.path
        waveform = _link_waveform(self.waveform, directory) if self.waveform else None
        if self.simulator == "icarus":
            command = simulators.icarus(self._harness, traces, directory)
        else:
            self._is_optimized = self._should_optimize()
            built = simulators.verilate(self._harness, self._is_optimized, traces)
            # The cache may drop its own while this module lives.
            command = [str(shutil.copy(built, directory))]
        self._reference = self._reference or self.module.native()
        simulation = Simulation(self._harness, self._reference, command, directory, files, waveform)
        return simulation, Kernel(simulation.program())

    def _ready(self) -> tuple[Simulation, Kernel]:
        """Builds at first, and again with optimisation once the calls have proved long."""
        self._check_stalls()
        can_restart = not (self._harness.is_stateful or self.waveform or self.simulator == "icarus")
        with self._building:
            is_worth_it = can_restart and self._should_optimize() > self._is_optimized
            if self._running is None or is_worth_it:
                self._running = self._start()
            self._running[0].set_stalls(self.stalls, self.seed % 2**64)
            return self._running

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Runs on the CPU for its checks and its printing, and then in the simulator."""
        if self._harness.has_pipes:
            raise TypeError("this design has host pipes; start it with `launch`")
        simulation, kernel = self._ready()
        results = kernel(*arguments, **keywords)
        self._cycles_run += simulation.cycles or 0
        return results

    @property
    def _design(self) -> Design:  # type: ignore[override]
        with self._building:
            if self._on_board is None:
                simulation = self._ready()[0]
                # The board holds this simulation from now on.
                self._optimize = self._is_optimized
                self._on_board = Design(self.module, simulation.program())
            return self._on_board

    def launch(self, /, *arguments: Any, **keywords: Any) -> Run:
        """Starts the design on a board whose hardware is the simulator."""
        self._ready()
        return super().launch(*arguments, **keywords)

    def save(self, path: str | os.PathLike[str], processor: str | None = None) -> None:
        """Writes a program for `runtime.load`, Rust and OpenCL, as Verilator compiled it."""
        self._check_stalls()
        settings = {**self._options, "stalls": self.stalls, "seed": self.seed % 2**64}
        _files.write(path, saved_bytes(self.module, settings, processor))
