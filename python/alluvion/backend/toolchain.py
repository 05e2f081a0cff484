"""Finds headers and outside tools, runs the tools, and writes the files that they read."""

import collections
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from alluvion._native import NOTICE
from alluvion.errors import ToolError

STAND_INS = Path(__file__).with_name("include")
# Contraction would fuse a multiply and an add, and change the bits.
_FLAGS = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-pthread"]
# For each family of types: the variables that name a vendor's copy, and where hls4ml has its own.
_HEADERS = {
    "ap": (("XILINX_HLS", "XILINX_VITIS", "XILINX_VIVADO"), "include", "vivado/ap_types"),
    "ac": (("MGC_HOME",), "shared/include", "catapult/ac_types/include"),
}
_PRODUCTS = {
    "vivado_hls": "AMD Vivado HLS",
    "vitis_hls": "AMD Vitis HLS",
    "vivado": "AMD Vivado",
    "v++": "AMD Vitis and XRT",
    "catapult": "Siemens Catapult",
    "icpx": "Intel oneAPI 2025.0 or earlier, with its FPGA support",
    "tapa": "TAPA",
    "xlscc": "XLS",
    "make": "GNU Make",
}


def find_types(family: str) -> Path | None:
    """Where `ap_int.h` or `ac_int.h` is: in the vendor's installation, else in hls4ml."""
    variables, inside, in_hls4ml = _HEADERS[family]
    candidates = [Path(root, inside) for root in map(os.environ.get, variables) if root]
    # Importing hls4ml would take seconds, and only its files are needed.
    package = importlib.util.find_spec("hls4ml")
    if package is not None and package.origin is not None:
        candidates.append(Path(package.origin).parent / "templates" / in_hls4ml)
    return next((each for each in candidates if (each / f"{family}_int.h").is_file()), None)


def types_directory(family: str) -> Path:
    if (directory := find_types(family)) is None:
        raise ToolError(f"this needs the {family}_types headers: pip install 'alluvion[csim]'")
    return directory


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(100).rstrip().endswith(NOTICE.encode())


def remove_ours(path: Path) -> None:
    if _is_ours(path):
        path.unlink()


def write_files(directory: Path, files: dict[str, str]) -> None:
    """Writes generated files, or none of them if one would replace a file that is not ours."""
    for path in (directory / name for name in files):
        if os.path.lexists(path) and not _is_ours(path):
            raise FileExistsError(f"{path} was not written by alluvion; choose another `project`")
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        # A file that keeps its date spares hours of synthesis.
        if not (directory / name).exists() or (directory / name).read_bytes() != text.encode():
            (directory / name).write_bytes(text.encode())


def compile_cpp(directory: Path, words: Sequence[str], includes: Sequence[Path]) -> None:
    """Runs the system's C++ compiler, with the stand-ins for vendors' headers."""
    command = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS, "-Wno-attributes"]
    command += [f"-isystem{include}" for include in (STAND_INS, *includes)]
    command += [*shlex.split(os.environ.get("CXXFLAGS", "")), *words]
    if shutil.which(command[0]) is None:
        raise ToolError(f"C simulation needs a C++ compiler, and {command[0]} was not found")
    compiled = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    if compiled.returncode != 0:
        raise ToolError(f"the C++ did not compile:\n{compiled.stderr[:4000]}")


def locate(tool: str) -> str | None:
    if tool == "vitis_hls":
        # Vitis 2025 has only the second.
        return shutil.which(tool) or shutil.which("vitis-run")
    home = os.environ.get("MGC_HOME") if tool == "catapult" else None
    return shutil.which(tool) or (shutil.which(Path(home, "bin", tool)) if home else None)


def require(tool: str, project: Path) -> str:
    if (path := locate(tool)) is None:
        raise ToolError(
            f"`{tool}` is not on the PATH: install {_PRODUCTS[tool]}, or take the project in "
            f"{project} to a machine that has it. mode='csim' needs no vendor tool"
        )
    return os.path.abspath(path)


def run(command: Sequence[str], project: Path, quiet: bool = False) -> None:
    """Runs a tool in the project, and shows its lines as they come."""
    last: collections.deque[str] = collections.deque(maxlen=20)
    with subprocess.Popen(
        [require(command[0], project), *command[1:]],
        cwd=project,
        # A Tcl shell that meets an error would otherwise wait at its prompt.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                last.append(line)
                if not quiet:
                    sys.stdout.write(line)
                    sys.stdout.flush()
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode != 0:
        status = f"`{shlex.join(command)}` failed with status {process.returncode} in {project}"
        raise ToolError(f"{status}:\n{''.join(last)}")
