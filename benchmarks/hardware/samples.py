# mypy: disable-error-code="valid-type,index"
"""Small designs that between them use every part of the hardware compiler.

Each runs on any arguments from 1 to 7, and takes Yosys seconds.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import (
    BFloat,
    Fixed,
    Float,
    HostPipe,
    Int,
    Stateful,
    Stream,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
)
from benchmarks import accelerators, polybench
from benchmarks.hardware import streaming
from benchmarks.suites import resources

ANGLES = np.round(np.arctan(2.0 ** -np.arange(10)) * 8192).astype(np.int16)


def search(rows: uint8[10, 6], limit: int8) -> int16:
    weights: int8[6] = [3, -1, 4, -1, 5, -9]
    seen: int8[40] @ Stateful = 0
    calls: int8 @ Stateful = 3
    calls += 1
    score: int16 = calls
    for i in range(10):
        position: int8 = -1
        for n in range(6):
            if rows[i, n] > limit:
                position = n
                break
        if position < 0:
            continue
        seen[i] += 1
        score += weights[position] * seen[i]
    return score


def collatz(starts: uint8[8], lengths: uint8[8]) -> None:
    for n in range(8):
        number: int16 = starts[n]
        lengths[n] = 0
        while number != 1:
            number = number // 2 if number % 2 == 0 else 3 * number + 1
            lengths[n] += 1


def open_sum(terms: int16[...]) -> int32:
    total: int32 = 0
    for n in range(len(terms)):
        total += terms[n] << (n & 3)
    return total


def quotients(a: int8[16], b: int8[16], out: int8[16, 2]) -> None:
    for n in range(16):
        out[n, 0], out[n, 1] = a[n] * 9 // b[n], a[n] * 11 % 7


def float_sum(terms: float32[16]) -> float32:
    total: float32 = 0.0
    for n in range(16):
        total += terms[n]
    return total


def exponentials(x: Float(8, 3)[16], y: Float(8, 3)[16]) -> None:
    for n in range(16):
        y[n] = allo.exp(x[n])


@df.region()
def feedback(a: int16[16], b: int16[16]) -> None:
    there: Stream[int16, 1]
    back: Stream[int16, 4]

    @df.kernel(mapping=[1])
    def ask() -> None:
        for n in range(16):
            there.put(a[n])
            b[n] = back.get()

    @df.kernel(mapping=[1])
    def answer() -> None:
        for _ in range(16):
            back.put(there.get() + 1)


@df.region()
def polling(a: int8[12], b: int16[1]) -> None:
    items: Stream[int8, 2]

    @df.kernel(mapping=[1])
    def send() -> None:
        for n in range(12):
            items.put(a[n])

    @df.kernel(mapping=[1])
    def receive() -> None:
        count: int8 = 0
        total: int16 = 0
        while count < 12:
            item, got = items.try_get()
            if got:
                total += item
                count += 1
        b[0] = total


def mini_benchmark(suite: Any, name: str, element: Any) -> allo.Schedule:
    benchmark = suite.BENCHMARKS[name]
    return allo.customize(benchmark.factory(element, *benchmark.datasets["mini"]))


def samples() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each one's name, its schedule, and the options of its build."""
    axi = {"interface": "axi"}
    yield "dot_product", streaming.dot_product(64), {"frequency": 170}
    yield "filter", streaming.filter_kernel(64), {"frequency": 170}
    yield "filter_region", streaming.filter_region(64), {}
    yield "blur", streaming.line_buffered_blur(8, 40), {}
    yield "cells", streaming.array_kernel(2, 16), {"stallable": True}
    yield "systolic", streaming.array_region(2, 8), {}
    yield "host_pipes", df.customize(resources.example("host_pipes/smooth.py")["smooth"]), {}
    yield "feedback", df.customize(feedback), {"stallable": True}
    yield "polling", df.customize(polling), {}
    yield "deep_stream", resources.queue(int32, 512, 511), {}
    yield "small_memory", resources.reverse(int8, 100), {}
    yield "shared_port", resources.reverse(int16, 3000), {}
    yield "banks", resources.reverse(int16, 2048, 4), {}
    yield "wide_memory", resources.reverse(Int(40), 600, mask=511), {}
    yield "small_table", resources.look_up(uint8, 64, 256), {}
    yield "large_table", resources.look_up(int32, 2048, 1000), {}
    yield "histogram", resources.histogram(), {}
    yield "state", allo.customize(search), {}
    yield "collatz", allo.customize(collatz), {}
    yield "open_size", allo.customize(open_sum), {}
    yield "quotients", allo.customize(quotients), {}
    yield "float_sum", allo.customize(float_sum), {"latencies": {"add": 5}}
    yield "math_table", allo.customize(exponentials), {}
    yield "fixed_filter", resources.fir(Fixed(14, 10)), {}
    yield "gemm", mini_benchmark(polybench, "gemm", BFloat(4, 3)), {}
    yield "jacobi", mini_benchmark(polybench, "jacobi-1d", float16), {}
    yield "atax", mini_benchmark(polybench, "atax", int16), {}
    yield "alignment", mini_benchmark(accelerators, "alignment", int32), {}
    yield "axi_state", allo.customize(search), axi
    yield "axi_banks", resources.reverse(int64, 70, 4, mask=255), axi


def wide_blur() -> allo.Schedule:
    weights = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.uint8)

    def blur(image: uint8[16, 640], out: uint8[12, 636]) -> None:
        for y, x in allo.grid(12, 636):
            out[y, x] = (image[y : y + 5, x : x + 5] * weights).sum() >> 8

    schedule = allo.customize(blur)
    lines = schedule.reuse_at(schedule.image, "y")
    schedule.partition(schedule.reuse_at(lines, "x"))
    schedule.partition(lines, dim=1)
    schedule.pipeline("x")
    return schedule


@df.region()
def deep_pipeline() -> None:
    given: HostPipe[float16, 2]
    found: HostPipe[float16, 2]

    @df.kernel(mapping=[1])
    def transform() -> None:
        while True:
            item: float16 = given.get()
            found.put(item * item + item)


def scramble(words: int32[128], count: int8, out: int32[128]) -> None:
    for n in range(128):
        word: int32 = words[n]
        for _ in range(3):
            word = (word << (count & 31) ^ word >> 7) + (word if word > n else ~word & 0xFFFF)
        out[n] = word


def rotate(xs: int16[512], angles: int16[512], ys: int16[512]) -> None:
    table: int16[10] = ANGLES
    for n in range(512):
        x: int16 = xs[n]
        y: int16 = 0
        rest: int16 = angles[n]
        for step in range(10):
            dx: int16 = y >> step
            dy: int16 = x >> step
            if rest >= 0:
                x, y, rest = x - dx, y + dy, rest - table[step]
            else:
                x, y, rest = x + dx, y - dy, rest + table[step]
        ys[n] = y


def roots(squares: uint32[256], out: uint16[256]) -> None:
    for n in range(256):
        rest: uint32 = squares[n] >> 8
        root: uint32 = 0
        for place in range(12):
            bit: uint32 = 1 << 22 - 2 * place
            fits = rest >= root + bit
            rest, root = (rest - root - bit if fits else rest), (root >> 1) + (bit if fits else 0)
        out[n] = root


def hashes(keys: uint32[1024], out: uint32[1024]) -> None:
    for n in range(1024):
        h: uint32 = keys[n]
        h = h + 0x7ED55D16 + (h << 12)
        h = h ^ 0xC761C23C ^ h >> 19
        h = h + 0x165667B1 + (h << 5)
        h = h + 0xD3A2646C ^ h << 9
        out[n] = h ^ h >> 16


def divisors(first: uint16[64], second: uint16[64], common: uint16[64]) -> None:
    for n in range(64):
        a: uint16 = first[n]
        b: uint16 = second[n]
        while a != b:
            if a > b:
                a -= b
            else:
                b -= a
        common[n] = a


def for_fitting() -> Iterator[tuple[str, Any]]:
    """What the parts' figures are fitted to."""
    for name, schedule, options in samples():
        if "interface" not in options:
            yield name, schedule
    yield "wide_blur", wide_blur()
    yield "deep_pipeline", df.customize(deep_pipeline)
    for kernel in (scramble, rotate, roots, hashes):
        schedule = allo.customize(kernel)
        schedule.pipeline("n")
        yield kernel.__name__, schedule
    yield "divisors", allo.customize(divisors)
    yield "sparse", mini_benchmark(accelerators, "sparse", int16)
    yield "short_stream", resources.queue(int16, 12)
    yield "shortest_paths", mini_benchmark(polybench, "floyd-warshall", int32)
    yield "filter_2d", mini_benchmark(accelerators, "filter-2d", int16)
    # Larger ones, whose wires are longer.
    yield "large_systolic", streaming.array_region(4, 64)
    yield "stencil", mini_benchmark(polybench, "jacobi-2d", float32)
    yield "clusters", mini_benchmark(accelerators, "k-means", float16)
    yield "trellis", mini_benchmark(accelerators, "viterbi", int16)
    yield "nest_of_sums", mini_benchmark(polybench, "gemver", int16)
