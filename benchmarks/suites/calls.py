# mypy: disable-error-code="valid-type,index"
"""The costs around a kernel: calling it, converting its arrays, importing, and memory."""

import compileall
import gc
import mmap
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

import alluvion as allo
from alluvion.ir.types import Fixed, Int, float32, int32
from benchmarks.harness import Argument, Target, best_times, differing_bits, format_table

CALLS = 10_000
SMALL_LENGTH = 16
LARGE_LENGTH = 1_000_000


def add(A: float32[SMALL_LENGTH], B: float32[SMALL_LENGTH], C: float32[SMALL_LENGTH]) -> None:
    for i in range(SMALL_LENGTH):
        C[i] = A[i] + B[i]


def build_increment(T: Any, length: int) -> Any:
    def increment(A: T[length]) -> T[length]:
        B: T[length] = 0
        for i in range(length):
            B[i] = A[i] + 1
        return B

    return allo.customize(increment).build()


def small_arrays() -> list[Argument]:
    generator = np.random.default_rng(0)
    return [generator.random(SMALL_LENGTH, dtype=np.float32) for _ in range(3)]


def call_repeatedly(function: Callable[..., object], *arguments: Argument) -> None:
    """One call is too short for the clock."""
    for _ in range(CALLS):
        function(*arguments)


def report(title: str, seconds: dict[str, float], unit: str, scale: float) -> None:
    rows: list[list[str | float]] = [[name, scale * value] for name, value in seconds.items()]
    print(f"{format_table([title, unit], rows)}\n", flush=True)


def call_overhead() -> list[Target]:
    arguments = small_arrays()
    functions = {"Numba": numba.njit(add), "alluvion": allo.customize(add).build()}
    contenders = {name: partial(call_repeatedly, f, *arguments) for name, f in functions.items()}
    if differing_bits(contenders, arguments):
        raise AssertionError("adding two small arrays gave other bits than Numba")
    seconds = best_times(contenders)
    report("One call with three small arrays", seconds, "ns", 1e9 / CALLS)
    ratio = seconds["alluvion"] / seconds["Numba"]
    return [Target("One call with three small arrays: time over Numba", ratio, 1, at_most=True)]


def conversions() -> list[Target]:
    # These values stay exact and in range in all three types, even after the increment.
    integers = np.random.default_rng(0).integers(-2000, 2000, LARGE_LENGTH)
    cases: dict[str, tuple[Any, Any]] = {
        "int32": (int32, integers.astype(np.int32)),
        "Int(12)": (Int(12), integers.astype(np.int16)),
        "Fixed(16, 8)": (Fixed(16, 8), integers / 256),
    }
    contenders = {}
    for name, (element, values) in cases.items():
        contenders[name] = partial(build_increment(element, LARGE_LENGTH), values)
        if contenders[name]().tobytes() != (values + 1).tobytes():
            raise AssertionError(f"incrementing {name} values gave other bits than NumPy")
    seconds = best_times(contenders)
    report("A million values in and out", seconds, "ms", 1e3)
    baseline = seconds.pop("int32")
    return [
        Target(f"A million {name} in and out: time over int32", time / baseline, 3, at_most=True)
        for name, time in seconds.items()
    ]


def import_seconds(module: str) -> float:
    """Timed inside the new process, because Python's own start-up would flatter the ratio."""
    program = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter()-t)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def imports() -> list[Target]:
    # pip compiles what it installs, as it did NumPy, but not a checkout that it only links to.
    compileall.compile_dir(Path(allo.__file__).parent, quiet=1)
    modules = ("numpy", "alluvion")
    rounds = [{module: import_seconds(module) for module in modules} for _ in range(7)]
    seconds = {module: min(times[module] for times in rounds) for module in modules}
    report("Import in a new process", seconds, "ms", 1e3)
    ratio = seconds["alluvion"] / seconds["numpy"]
    return [Target("import alluvion: time over import numpy", ratio, 2, at_most=True)]


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def memory() -> list[Target]:
    if sys.platform != "linux":
        print("Resident memory is measured only on Linux.")
        return []
    in_place = allo.customize(add).build()
    # Converted arguments and returned arrays are allocated on each call, so they could leak.
    converting = build_increment(Fixed(16, 8), 1024)

    def call_both() -> None:
        call_repeatedly(in_place, *small_arrays())
        call_repeatedly(converting, np.zeros(1024))

    call_both()  # Lets the allocators' pools reach their steady size.
    before = resident_bytes()
    call_both()
    growth = (resident_bytes() - before) // 1024
    # The allowance is allocator noise; leaking 16 bytes a call would exceed it.
    name = f"Resident memory: growth over {CALLS:,} calls"
    return [Target(name, growth, 128, " KiB", at_most=True)]


def run() -> list[Target]:
    return [*call_overhead(), *conversions(), *imports(), *memory()]
