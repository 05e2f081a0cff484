"""Finds headers and outside tools, and runs the tools."""

import codecs
import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from alluvion import _processes
from alluvion.errors import ToolError

_LAST_LINES = 20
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


def write_inputs(scratch: Path, files: Iterable[tuple[str, str]]) -> None:
    """Writes what a tool is about to read into a directory that only we use."""
    for name, text in files:
        (scratch / name).write_text(text, encoding="utf-8")


def compile_cpp(directory: Path, words: Sequence[str], includes: Sequence[Path]) -> None:
    """Runs the system's C++ compiler, with the stand-ins for vendors' headers."""
    command = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS, "-Wno-attributes"]
    command += [f"-isystem{include}" for include in (STAND_INS, *includes)]
    command += [*shlex.split(os.environ.get("CXXFLAGS", "")), *words]
    if shutil.which(command[0]) is None:
        raise ToolError(f"C simulation needs a C++ compiler, and {command[0]} was not found")
    compiled = _processes.run(command, directory)
    if compiled.status != 0:
        raise ToolError(f"the C++ did not compile:\n{compiled.errors[:4000]}")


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
    words = [require(command[0], project), *command[1:]]
    decoder, shown, status = codecs.getincrementaldecoder("utf-8")("replace"), 0, None
    with tempfile.TemporaryFile() as log, _processes.Process(words, log, None, project) as process:
        while status is None:
            status = process.wait(0.1)
            # The tool shares the file's position, so this must not move it.
            while not quiet and (news := os.pread(log.fileno(), 1 << 16, shown)):
                shown += len(news)
                sys.stdout.write(decoder.decode(news))
                sys.stdout.flush()
        if status != 0:
            last = _processes.text_of(log).splitlines(keepends=True)[-_LAST_LINES:]
            problem = f"`{shlex.join(command)}` failed with status {status} in {project}"
            raise ToolError(f"{problem}:\n{''.join(last)}")
