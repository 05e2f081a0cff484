"""HLS C++ and vendors' projects, and the ways to run them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from alluvion._forks import Lock, SharedDirectory
from alluvion._image import Images
from alluvion._native import (
    Kernel,
    Module,
    buffer_arguments,
    external_includes,
    hls_files,
    hls_simulation,
    hls_vectors,
    with_streams,
)
from alluvion.backend import ip, report, toolchain
from alluvion.backend.project import write_project
from alluvion.backend.vitis import checked_mappings, memory_names
from alluvion.errors import ToolError

_BOARD_MODES = ("sw_emu", "hw_emu", "hw")
_VIVADO_MODES = ("csyn", "cosim", "impl", "debug", "custom")
# The modes of each target, after `csim`.
MODES = {
    "vhls": (*_VIVADO_MODES, *_BOARD_MODES),
    "vivado_hls": _VIVADO_MODES,
    "vitis_hls": ("csyn", "cosim", "impl", *_BOARD_MODES),
    "pynq": ("csyn", "impl"),
    "tapa": ("csyn", "fast_hw_emu", *_BOARD_MODES),
    "catapult": ("csyn",),
    "ihls": ("csyn", *_BOARD_MODES),
    "xls": ("csyn", "sw_emu"),
    "xlscc": ("csyn", "sw_emu"),
}
TARGETS = tuple(MODES)
# The last two change nothing: the mode is an argument, and the outputs are known.
_CONFIGS = ("device", "frequency", "hbm_mapping", "mappings", "mode", "num_output_args")
_TOOLS = {"vhls": "vivado_hls", "pynq": "vitis_hls", "ihls": "icpx", "xls": "xlscc"}


class Settings(NamedTuple):
    """What the emitter is asked for."""

    target: str = "vhls"
    project: bool = False
    text_only: bool = True
    steps: Sequence[str] = ()
    wrap_io: bool = True
    use_memory: bool = False
    device: str | None = None
    frequency: float | None = None
    memories: Sequence[tuple[str, str]] = ()
    includes: Sequence[str] = ()


def is_available(backend: str = "vivado_hls") -> bool:
    """Whether the vendor's tool for this target is on the PATH. C simulation does not need it."""
    return toolchain.locate(_TOOLS.get(backend, backend)) is not None


def ap_types_directory() -> Path:
    """Where `ap_int.h` is: in the vendor's installation if there is one, else in hls4ml."""
    return toolchain.types_directory("ap")


def _steps(platform: str, mode: str | None) -> list[str]:
    """Steps of AMD's script may be joined, as in `csim|csyn|cosim`."""
    steps = [] if mode is None else str(mode).replace("csynth", "csyn").split("|")
    joinable = ("csim", "csyn", "cosim", "impl") if "cosim" in MODES[platform] else ()
    known = ("csim", *MODES[platform])
    if not set(steps) <= set(joinable if len(steps) > 1 else known):
        raise ValueError(f"{platform} has no mode {mode!r}; choose from {', '.join(known)}")
    return steps


class HLSModule(Images):
    """A design's C++, in `hls_code`, and its project. Call it to run it in its mode."""

    def __init__(
        self,
        mod: Module,
        top_func_name: str | None = None,
        platform: str = "vivado_hls",
        mode: str | None = None,
        project: str | os.PathLike[str] | None = None,
        configs: Mapping[str, Any] | None = None,
        wrap_io: bool = True,
        use_memory: bool = False,
    ) -> None:
        if platform not in TARGETS:
            raise ValueError(f"unknown platform {platform!r}; choose from {', '.join(TARGETS)}")
        steps, configs = _steps(platform, mode), configs or {}
        if unknown := [key for key in configs if key not in _CONFIGS]:
            raise ValueError(
                f"`configs` has no {unknown[0]!r}; it takes {', '.join(_CONFIGS[:-2])}"
            )
        module = with_streams(mod if top_func_name is None else mod.with_top(top_func_name))
        self.module = module = module.lower_encodings(wide=True)
        if wrap_io and (mappings := configs.get("mappings")):
            # Here, so that the CPU's run and the test vectors move the same elements.
            buffer_arguments(module, module.top_name, False, checked_mappings(mappings))
            wrap_io = False
        self.mode = "csim" if platform.startswith("xls") and mode == "sw_emu" else mode
        self.platform = "vitis_hls" if platform == "vhls" and mode in _BOARD_MODES else platform
        self.project = Path(project).absolute() if project else None
        self.report: report.Report | None = None
        self._family = "ac" if platform in ("catapult", "ihls", "xls", "xlscc") else "ap"
        is_project = self.project is not None or self.mode not in (None, "csim")
        headers = [toolchain.STAND_INS, toolchain.find_types(self._family)] if is_project else []
        settings = Settings(
            self.platform,
            is_project,
            not is_project and self.mode is None,
            steps,
            bool(wrap_io),
            bool(use_memory),
            configs.get("device"),
            configs.get("frequency"),
            memory_names(configs.get("hbm_mapping") or {}),
            [str(directory) for directory in headers if directory],
        )
        ip.check_sources(module)
        self.files = dict(hls_files(module, settings))
        self.hls_code = self.files["kernel.cpp"]
        self._kernel: Kernel | None = None
        self._building = Lock()
        if self.project is not None:
            self._write(self.project)

    @property
    def final_cpp(self) -> str:
        """The name that `hls_code` has in Allo's XLS modules."""
        return self.hls_code

    @property
    def rewrites_textproto(self) -> str:
        """For XLS with `use_memory`: the kind of RAM that each array is."""
        return self.files.get("rewrites.textproto", "")

    def __str__(self) -> str:
        return self.hls_code

    def __repr__(self) -> str:
        return self.hls_code

    def __contains__(self, text: str) -> bool:
        return text in self.hls_code

    def _write(self, project: Path) -> None:
        # A user's C++ checks nothing, so it is never run on inputs that they did not choose.
        can_run = "testbench.cpp" in self.files and not external_includes(self.module)
        vectors = hls_vectors(self.module) if can_run else None
        files = self.files | ({"vectors.txt": vectors} if vectors else {})
        write_project(project, files, obsolete=["vectors.txt"])

    def __call__(self, *arguments: Any, shell: bool = True, **keywords: Any) -> Any:
        """Runs the design, or synthesises it and gives the report. `shell=False` hides progress.

        Arrays given after the kernel's own arguments receive its results.
        """
        if self.mode is None:
            raise TypeError("this module is only text; build it with mode='csim' to call it")
        if self.mode not in ("csim", "fast_hw_emu", *_BOARD_MODES):
            if arguments or keywords:
                raise TypeError(f"the mode {self.mode!r} synthesises, so it takes no arguments")
            with self._building:
                return self._synthesise(quiet=not shell)
        if "testbench.cpp" not in self.files:
            raise TypeError("this design has stream ports; for host pipes use target='emulator'")
        with self._building:
            if self._kernel is None:
                self._kernel = self._compile() if self.mode == "csim" else self._build(not shell)
        count = len(self._kernel.parameters)
        results = self._kernel(*arguments[:count], **keywords)
        if outputs := arguments[count:]:
            produced = results if isinstance(results, tuple) else (results,)
            if results is None or len(produced) != len(outputs):
                raise TypeError(f"{self.module.top_name} takes {count} arguments")
            for output, result in zip(outputs, produced, strict=True):
                np.copyto(output, result, casting="safe")
        return results

    def _compile(self) -> Kernel:
        ip.check_sources(self.module)
        self._directory = SharedDirectory()
        directory = self._directory.path
        toolchain.write_inputs(directory, self.files.items())
        has_types = re.search(r"#include [<\"](a[pc]_|xls_int)", self.hls_code)
        found = (toolchain.types_directory if has_types else toolchain.find_types)(self._family)
        includes = [found] if found else []
        words = [f"-I{each}" for each in external_includes(self.module)]
        toolchain.compile_cpp(directory, [*words, "testbench.cpp", "-o", "csim"], includes)
        return Kernel(hls_simulation(self.module, [str(directory / "csim")], directory))

    def _project_for(self, *tools: str) -> Path:
        """The project's directory, once the tools are known to be there."""
        ip.check_sources(self.module)
        if self.project is None:
            project = Path(f"{self.module.top_name}.prj").absolute()
            self._write(project)
            self.project = project
        for tool in tools:
            toolchain.require(tool, self.project)
        return self.project

    def _synthesise(self, quiet: bool) -> report.Report:
        tool = _TOOLS.get(self.platform, self.platform)
        builds_overlay = self.platform == "pynq" and self.mode == "impl"
        project = self._project_for(tool, *["vivado"] * builds_overlay)
        if tool == "catapult":
            toolchain.run([tool, "-shell", "-f", "run.tcl"], project, quiet)
            self.report = report.read_catapult(project)
        elif tool.endswith("_hls"):
            is_unified = toolchain.require(tool, project).endswith("vitis-run")
            command = ["vitis-run", "--mode", "hls", "--tcl"] if is_unified else [tool, "-f"]
            toolchain.run([*command, "run.tcl"], project, quiet)
            self.report = report.read_amd(project)
        elif tool == "tapa":
            toolchain.run(["make", "csyn"], project, quiet)
            self.report = report.read_tapa(project)
        else:
            toolchain.run(["make", "csyn"], project, quiet)
            outputs = {"icpx": "report.prj", "xlscc": "test_block.v"}
            self.report = report.Report(project / outputs[tool])
        if builds_overlay:
            toolchain.run(
                ["vivado", "-mode", "batch", "-source", "block_design.tcl"], project, quiet
            )
        if not quiet:
            print(self.report)
        return self.report

    def _build(self, quiet: bool) -> Kernel:
        """Builds the vendor's emulator or a bitstream, and a host that serves calls to it."""
        mode, is_tapa = self.mode, self.platform == "tapa"
        if self.platform == "ihls":
            project, goals = self._project_for("icpx"), [f"host.{mode}"]
            simulator = ["CL_CONTEXT_MPSIM_DEVICE_INTELFPGA=1"] if mode == "hw_emu" else []
            command = [*simulator, f"./host.{mode}"]
        elif is_tapa and mode == "sw_emu":
            project, goals, command = self._project_for("tapa"), ["host"], ["BITSTREAM=", "./host"]
        else:
            [top] = [name.removesuffix(".cfg") for name in self.files if name.endswith(".cfg")]
            if mode == "fast_hw_emu":
                project, goals = self._project_for("tapa"), ["host", "csyn", "TARGET=hw_emu"]
                command = [f"BITSTREAM=build_dir.hw_emu/{top}.xo", "./host"]
            else:
                project = self._project_for(*["tapa"] * is_tapa, "v++")
                if not os.environ.get("XDEVICE"):
                    raise ToolError("set XDEVICE to the name or the .xpfm file of your platform")
                goals = ["build", f"TARGET={mode}"]
                emulation = [
                    "-uXCL_EMULATION_MODE" if mode == "hw" else f"XCL_EMULATION_MODE={mode}"
                ]
                command = [*emulation, f"BITSTREAM=build_dir.{mode}/{top}.xclbin", "./host"]
        toolchain.run(["make", *goals], project, quiet)
        return Kernel(hls_simulation(self.module, ["env", *command], project))
