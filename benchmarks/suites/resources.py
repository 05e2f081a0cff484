"""The resource estimate beside Yosys's count for an ECP5."""

import contextlib
import io
import runpy
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.backend.hardware import ScheduledHardware
from alluvion.encoding import alveo_u250
from alluvion.ir.types import (
    BFloat,
    Fixed,
    Int,
    Stream,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
)
from benchmarks import accelerators, polybench
from benchmarks.harness import Target, format_table

EXAMPLES = Path(__file__).parents[2] / "examples"
KINDS = ("multipliers", "block_rams", "flip_flops", "lookup_tables")


def example(name: str) -> dict[str, Any]:
    with contextlib.redirect_stdout(io.StringIO()):
        return runpy.run_path(str(EXAMPLES / name))


def small_systolic() -> Any:
    """Yosys would take hours over the example's 1,024 cells."""
    source = (EXAMPLES / "systolic.py").read_text()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "small.py")).write_text(source.replace("K = 32, ", "K = 3, "))
        return df.customize(runpy.run_path(str(path))["systolic"])


def two_devices() -> Any:
    names = example("two_devices.py")
    schedule = allo.customize(names["network"])
    schedule.place(names["npu"])
    schedule.place(alveo_u250, "head")
    return schedule


def fir(T: Any) -> Any:
    """The filter of the format sweep."""
    return allo.customize(accelerators.BENCHMARKS["fir"].factory(T, 2048, 31))


def reverse(T: Any, size: int, banks: int = 1, mask: int = -1) -> Any:
    def kernel(x: T[size], y: T[size]):
        local: T[size]
        for n in range(size):
            local[n] = x[n] & mask
        for n in range(size):
            y[n] = local[size - 1 - n] * local[n]

    schedule = allo.customize(kernel)
    if banks > 1:
        schedule.partition(schedule.local, partition_type=2, factor=banks)
    return schedule


def look_up(T: Any, size: int, bound: int) -> Any:
    entries = np.random.default_rng(0).integers(0, bound, size)

    def kernel(x: int32[64], y: int32[64]):
        table: T[size] = entries
        for n in range(64):
            y[n] = table[x[2 * n & 63]] + table[x[n] >> 4]

    return allo.customize(kernel)


def queue(T: Any, depth: int, mask: int = -1) -> Any:
    @df.region()
    def relay(x: T[64], y: T[64]):
        between: Stream[T, depth]

        @df.kernel(mapping=[1], args=[x])
        def send(a: T[64]):
            for n in range(64):
                between.put(a[n] & mask)

        @df.kernel(mapping=[1], args=[y])
        def receive(b: T[64]):
            for n in range(64):
                b[n] = between.get() * 1234567

    return df.customize(relay)


def histogram() -> Any:
    def kernel(pixels: int16[4096], counts: int32[2048]):
        bins: int32[2048] = 0
        for n in range(4096):
            bins[pixels[n] & 2047] += 1
        for n in range(2048):
            counts[n] = bins[n] // 10

    return allo.customize(kernel)


def functions() -> Any:
    def kernel(x: float16[64], y: float16[64], a: int16[64], b: int16[64]):
        for n in range(64):
            y[n] = allo.sqrt(x[n]) * uint16(a[n] & 0x7C00).bitcast(float16)
            b[n] = a[n] // b[n]

    return allo.customize(kernel)


def designs() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each one's name, and what gives its schedule."""
    yield "example: systolic, 3x3", small_systolic
    yield "example: subtract_mean", lambda: df.customize(example("systolic.py")["subtract_mean"])
    yield "example: smooth", lambda: df.customize(example("host_pipes/smooth.py")["smooth"])
    yield "example: two_devices", two_devices
    for T in (Fixed(12, 10), Fixed(24, 22, rounding="nearest_even"), BFloat(4, 3), BFloat(6, 17)):
        yield f"example: filter, {T}", lambda: fir(T)
    for T, size, banks in [(int8, 100, 1), (int16, 3000, 1), (int32, 2048, 4), (Int(40), 600, 1)]:
        yield f"array, {T}[{size}] in {banks}", lambda: reverse(T, size, banks)
    yield "array, 9 bits in i32[2000]", lambda: reverse(int32, 2000, mask=511)
    for T, size, bound in [(uint8, 64, 256), (int32, 2048, 1000), (int16, 5000, 30000)]:
        yield f"table, {T}[{size}]", lambda: look_up(T, size, bound)
    for T, depth in [(int8, 64), (int32, 512), (int64, 1500)]:
        yield f"stream, {depth} of {T}", lambda: queue(T, depth)
    yield "stream, 2000 of 9 bits in i32", lambda: queue(int32, 2000, 511)
    yield "histogram", histogram
    yield "AXI wrapper: histogram", histogram
    yield "AXI wrapper: array, i64[700] in 4", lambda: reverse(int64, 700, 4)
    yield "a root and a quotient", functions
    for source, name, T in [
        (polybench, "gemm", float32),
        (polybench, "jacobi-1d", float32),
        (polybench, "atax", int32),
        (polybench, "floyd-warshall", int32),
        (accelerators, "convolution-int8", int32),
        (accelerators, "alignment", int32),
        (accelerators, "dense-fixed", int32),
        (accelerators, "k-means", BFloat(5, 10)),
        (polybench, "trisolv", BFloat(8, 7)),
    ]:
        each = source.BENCHMARKS[name]
        yield f"{name}, {T}", lambda: allo.customize(each.factory(T, *each.datasets["mini"]))


def run() -> list[Target]:
    rows: list[list[str | float]] = []
    errors: dict[str, list[float]] = {kind: [] for kind in KINDS}
    latches = 0
    for name, schedule in designs():
        hardware = ScheduledHardware(
            schedule().module, interface="axi" if "AXI" in name else "ports"
        )
        estimate, area = hardware.resources, hardware.synthesize(quiet=True)
        pairs = {kind: (getattr(estimate, kind), getattr(area, kind)) for kind in KINDS}
        for kind, (guess, count) in pairs.items():
            errors[kind].append(100 * abs(guess - count) / max(count, 1))
        latches += area.latches
        rows.append([name, *(f"{guess} / {count}" for guess, count in pairs.values())])
    words = [kind.replace("_", " ") for kind in KINDS]
    print(f"{format_table(['Estimate / Yosys', *words], rows)}\n")
    summary = [
        [word, statistics.median(each), max(each)]
        for word, each in zip(words, errors.values(), strict=True)
    ]
    print(format_table(["Error", "median, %", "worst, %"], summary), flush=True)
    return [
        Target("estimate of multipliers, worst error", max(errors["multipliers"]), 10, "%", True),
        Target("estimate of block RAMs, worst error", max(errors["block_rams"]), 10, "%", True),
        Target("latches after synthesis", latches, 0, "", at_most=True, required=True),
    ]
