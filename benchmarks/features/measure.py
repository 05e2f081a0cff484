"""The time and the peak memory of a Python call or a command."""

import ctypes
import gc
import math
import re
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
Work = Callable[[], object] | Command

ROUNDS = 20
BUDGET_SECONDS = 0.15


@dataclass(frozen=True)
class Job:
    feature: str
    interface: str
    unit: str
    usual: int
    prepare: Callable[[int], Work]
    """Makes the work for a size. What it does itself is not measured."""
    bytes_each: int = 0
    """What it streams for each unit. Such a job slows as a copy does, on outgrowing a cache."""

    @property
    def sizes(self) -> tuple[int, ...]:
        """A job with no size has only one."""
        if not self.usual:
            return (1,)
        return max(1, self.usual // 100), self.usual, 10 * self.usual


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    megabytes: float


def _processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _peak_kilobytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _added_kilobytes(call: Callable[[], object]) -> int:
    """How far the call raises this process's resident memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise it reuses what earlier calls freed.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _peak_kilobytes()
    result = call()
    added = _peak_kilobytes() - before
    del result
    return max(0, added)


def _run(command: Command) -> str:
    finished = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if finished.returncode:
        raise RuntimeError(f"{command} failed:\n{finished.stderr}")
    return finished.stderr


def _whole_kilobytes(command: Command) -> int:
    """GNU time stands between, because a child of this process would inherit its peak."""
    return int(_run(["time", "--format=%M", *command]).split()[-1])


def measure(work: Work) -> Cost:
    """The least of several times. A command's figures include its start-up."""
    call = work if callable(work) else lambda: _run(work)
    seconds = processor_seconds = math.inf
    kilobytes = 0
    deadline = time.perf_counter() + BUDGET_SECONDS
    for finished in range(ROUNDS):
        if finished >= 2 and time.perf_counter() > deadline:
            break
        processor_start, start = _processor_seconds(), time.perf_counter()
        if finished == 0 and not callable(work):
            kilobytes = _whole_kilobytes(work)
        else:
            call()
        seconds = min(seconds, time.perf_counter() - start)
        processor_seconds = min(processor_seconds, _processor_seconds() - processor_start)
    if callable(work):
        kilobytes = _added_kilobytes(work)
    return Cost(seconds, processor_seconds, kilobytes / 1024)
