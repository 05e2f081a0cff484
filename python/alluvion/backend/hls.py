"""HLS C++, and its simulation with the system's C++ compiler."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from alluvion._image import Images
from alluvion._native import BANNER, Kernel, Module, with_streams
from alluvion.errors import ToolError

TARGETS = ("vhls", "vivado_hls", "vitis_hls")
# These give the code, but nothing here runs the vendor's tool on it.
_VENDOR_MODES = ("csyn", "sw_emu", "hw_emu", "hw")
_STAND_INS = Path(__file__).with_name("include")
# Contraction would fuse a multiply and an add, and change the bits.
_FLAGS = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-pthread"]


def is_available(backend: str = "vivado_hls") -> bool:
    """Whether a vendor's tool of this name is on the PATH. C simulation does not need it."""
    return shutil.which(backend) is not None


def ap_types_directory() -> Path:
    """Where `ap_int.h` is: in the vendor's installation if there is one, else in hls4ml."""
    roots = [os.environ.get(name) for name in ("XILINX_HLS", "XILINX_VITIS", "XILINX_VIVADO")]
    candidates = [Path(root, "include") for root in roots if root]
    # Importing hls4ml would take seconds, and only its files are needed.
    package = importlib.util.find_spec("hls4ml")
    if package is not None and package.origin is not None:
        candidates.append(Path(package.origin).parent / "templates" / "vivado" / "ap_types")
    for candidate in candidates:
        if (candidate / "ap_int.h").is_file():
            return candidate
    raise ToolError("this design needs the ap_types headers: pip install 'alluvion[csim]'")


def write_files(directory: Path, files: dict[str, str]) -> None:
    """Writes generated files, or none of them if one would replace a file that is not ours."""
    for name in files:
        path = directory / name
        if path.exists() and not path.read_bytes().startswith(BANNER.encode()):
            raise FileExistsError(f"{path} was not written by alluvion; choose another `project`")
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")


class HLSModule(Images):
    """A design's C++, in `hls_code`. With `mode="csim"`, call it as you would the kernel."""

    def __init__(
        self,
        mod: Module,
        top_func_name: str | None = None,
        platform: str = "vivado_hls",
        mode: str | None = None,
        project: str | os.PathLike[str] | None = None,
    ) -> None:
        if platform not in TARGETS:
            raise ValueError(f"unknown platform {platform!r}; choose from {', '.join(TARGETS)}")
        module = with_streams(mod if top_func_name is None else mod.with_top(top_func_name))
        if mode not in (None, "csim", *_VENDOR_MODES):
            raise ValueError(f"the mode {mode!r} is not supported; pass 'csim', or no mode")
        self.module = module = module.lower_encodings(wide=True)
        self.mode = mode
        self.hls_code, testbench = module.hls_design()
        self._files = {"kernel.cpp": self.hls_code, "testbench.cpp": testbench}
        self._kernel: Kernel | None = None
        if project is not None:
            write_files(Path(project), self._files)

    def __str__(self) -> str:
        return self.hls_code

    def __repr__(self) -> str:
        return self.hls_code

    def __contains__(self, text: str) -> bool:
        return text in self.hls_code

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Runs the C++. Arrays given after the kernel's own arguments receive its results."""
        if self.mode != "csim":
            raise TypeError("this module is only text; build it with mode='csim' to call it")
        if not self._files["testbench.cpp"]:
            raise TypeError("this design has stream ports; for host pipes use target='emulator'")
        if self._kernel is None:
            self._kernel = self._compile()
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
        self._directory = tempfile.TemporaryDirectory(prefix="alluvion-")
        directory = Path(self._directory.name)
        write_files(directory, self._files)
        includes = [_STAND_INS]
        if "#include <ap_" in self.hls_code:
            includes.append(ap_types_directory())
        command = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS]
        command += [f"-isystem{include}" for include in includes]
        command += [*shlex.split(os.environ.get("CXXFLAGS", "")), "testbench.cpp", "-o", "csim"]
        if shutil.which(command[0]) is None:
            raise ToolError(f"C simulation needs a C++ compiler, and {command[0]} was not found")
        compiled = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace"
        )
        if compiled.returncode != 0:
            raise ToolError(f"the C++ did not compile:\n{compiled.stderr[:4000]}")
        return Kernel(self.module.hls_simulation(str(directory / "csim")))
