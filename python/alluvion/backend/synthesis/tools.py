"""Finds Yosys and nextpnr, and runs them with a sign of life."""

import importlib.util
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from alluvion._forks import scratch_directory
from alluvion._processes import Process
from alluvion.backend.progress import Progress
from alluvion.errors import ToolError

# The lines of a log that say what the tool has come to.
_STAGE = re.compile(
    r"^[\d.]+ (Executing \w+)|^Info: (Packing|Running \w+ \w+ placer|Routing)|^(Preparing to run)",
    re.M,
)


def scratch_folder() -> AbstractContextManager[Path]:
    """Where the tools run. Yosys puts this path in scripts without quoting, so it must be plain."""
    is_plain = re.fullmatch(r"[\w./+-]+", os.path.realpath(tempfile.gettempdir()))
    return scratch_directory(None if is_plain else "/tmp")


@dataclass(frozen=True)
class Tool:
    name: str
    command: Sequence[str]
    quiet: bool

    @staticmethod
    def find(name: str, quiet: bool) -> "Tool":
        """The one that a variable names, else the one from PyPI, else the one on the PATH."""
        plain = name.replace("-", "_")
        if chosen := os.environ.get(plain.upper()):
            if (path := shutil.which(chosen)) is None:
                raise ToolError(f"{plain.upper()} names {chosen}, which is not a program")
        elif importlib.util.find_spec(f"yowasp_{plain}") is not None:
            # Its script is on the PATH only while the environment is active.
            code = f"import sys, yowasp_{plain} as tool; sys.exit(tool.run_{plain}(sys.argv[1:]))"
            return Tool(name, [sys.executable, "-c", code], quiet)
        elif (path := shutil.which(name) or shutil.which(f"yowasp-{name}")) is None:
            raise ToolError(
                f"this needs {name}: pip install 'alluvion[rtl]', or put it on the PATH"
            )
        return Tool(name, [os.path.abspath(path)], quiet)

    def log(self, folder: Path) -> str:
        """What it printed, and then what it wrote to a log file of its name."""
        files = [folder / f"{self.name}.{ending}" for ending in ("out", "log")]
        return "".join(file.read_text("utf-8", "replace") for file in files if file.exists())

    def run(self, words: Sequence[str], folder: Path) -> str:
        """Gives the tool's log."""
        # A tool that is stopped leaves its temporary files behind.
        command, environment = [*self.command, *words], {"TMPDIR": str(folder)}
        with (folder / f"{self.name}.out").open("wb") as output:
            with Process(command, output, None, folder, environment) as process:
                status = self._wait(process, folder)
        log = self.log(folder)
        if status != 0:
            printed = (folder / f"{self.name}.out").read_text("utf-8", "replace")
            last = "\n".join(dict.fromkeys(log.splitlines()[-6:] + printed.splitlines()[-12:]))
            raise ToolError(f"{self.name} failed with status {status}:\n{last}")
        return log

    def _wait(self, process: Process, folder: Path) -> int:
        progress = Progress(self.name)
        while (status := process.wait(None if self.quiet else 0.2)) is None:
            if time.monotonic() >= progress.due:
                stages = ["starting", *_STAGE.findall(self.log(folder))]
                progress.show("".join(stages[-1]).lower())
        return status
