"""Loops whose trips may depend on each other, in their natural form, with their inputs.

The first twelve follow kernels of Dynamatic's integration tests (EPFL-LAP/dynamatic at 4263d9a7a),
and their inputs give about the same numbers of trips. Random inputs are drawn afresh.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import alluvion.dataflow as df
from alluvion.ir.types import Stream, UInt, float32, int32, uint8, uint32


def histogram(bins: int32[1000], weights: float32[1000], sums: float32[1000]):
    for i in range(1000):
        sums[bins[i]] += weights[i]


def if_loop_add(a: float32[1000], b: float32[1000]) -> float32:
    total: float32 = 0.0
    for i in range(1000):
        difference: float32 = a[i] - b[i]
        if difference >= 0:
            total += difference
    return total


def gsum(a: float32[1000]) -> float32:
    total: float32 = 0.0
    for i in range(1000):
        d: float32 = a[i]
        if d >= 0:
            total += ((((d + 0.64) * d + 0.7) * d + 0.21) * d + 0.33) * d
    return total


def get_tanh(values: float32[1000], places: int32[1000]):
    for i in range(1000):
        x: float32 = values[places[i]]
        result: float32 = 1.0
        if x < 1.0:
            result = ((x * x + 19.52381) * x * x + 3.704762) * x
        values[places[i]] = result


def single_loop(a: int32[1000], b: int32[1000], c: int32[1000]):
    for i in range(1000):
        product: int32 = a[i] * b[i]
        c[i] = product
        if product >= 1000:
            break


def nested_loop(a: int32[1000], b: int32[1000], c: int32[1000]):
    for j in range(2):
        for i in range(600):
            product: int32 = a[i] * b[i]
            c[i + j * 400] = product
            if product >= 1000:
                break


def loop_path(a: int32[1000], b: int32[1000], c: int32[1000]):
    for i in range(1000):
        total: int32 = a[i] + b[i]
        c[i] = total
        if 1000 - total <= 5 * total:
            break


def subdiag(d: float32[1000], e: float32[1000]) -> int32:
    count: int32 = 0
    for i in range(999):
        count = i + 1
        if e[i + 1] <= 0.001 * (d[i] + d[i + 1]):
            break
    return count


def subdiag_fast(d: float32[1000], copy: float32[1000], e: float32[1000]) -> int32:
    count: int32 = 0
    for i in range(999):
        count = i + 1
        if e[i + 1] <= 0.001 * (d[i] + copy[i + 1]):
            break
    return count


def fixed(y: float32) -> float32:
    x: float32 = 1.0
    change: float32 = 1000.0
    while change >= 0.00000001:
        smaller: float32 = x * y
        change = x - smaller
        x = smaller
    return x


def sparse(a: float32[100], x: float32[100]) -> float32:
    total: float32 = 0.0
    for i in range(100):
        total += a[i] * x[i]
        if total < 0:
            break
    return total


def if_convert(a: int32[200], b: int32[201]):
    i: int32 = 1
    while i < 199:
        if i * a[i] < 10000:
            i += 1
        i += 1
        b[i] = 1


def count_bytes(data: uint8[1000], bins: uint32[256]):
    for value in data:
        bins[value] += 1


def sparse_product(element: Any) -> Callable[..., None]:
    def product(
        starts: int32[201],
        columns: int32[1000],
        entries: element[1000],
        x: element[200],
        y: element[200],
    ):
        for row in range(200):
            total: element = 0
            for k in range(starts[row], starts[row + 1]):
                total += entries[k] * x[columns[k]]
            y[row] = total

    return product


@df.region()
def line_buffer(beats: uint32[1000], above: uint32[1000]):
    """Bit 8 of a beat ends its line."""
    pixels: Stream[uint32, 2]

    @df.kernel(args=[beats])
    def feed(own: uint32[1000]):
        for n in range(1000):
            pixels.put(own[n])

    @df.kernel(args=[above])
    def delay(own: uint32[1000]):
        line: uint8[64] = 0
        x: UInt(6) = 0
        for n in range(1000):
            beat = pixels.get()
            own[n] = line[x]
            line[x] = beat & 255
            x = 0 if beat & 256 else x + 1


@df.region()
def packet_sums(beats: uint32[1000], sums: uint32[125]):
    """Bit 8 of a beat ends its packet."""
    link: Stream[uint32, 2]

    @df.kernel(args=[beats])
    def feed(own: uint32[1000]):
        for n in range(1000):
            link.put(own[n])

    @df.kernel(args=[sums])
    def add(own: uint32[125]):
        for packet in range(125):
            total: uint32 = 0
            while True:
                beat = link.get()
                total += beat & 255
                if beat & 256:
                    break
            own[packet] = total


@dataclass
class Case:
    kernel: Any
    arguments: list[Any]
    items: int
    goal: float
    """In cycles."""

    def fresh_arguments(self) -> list[Any]:
        return [each.copy() if isinstance(each, np.ndarray) else each for each in self.arguments]


def cases() -> dict[str, Case]:
    """Where the goal is not a rate, it is Dynamatic's published figure with speculation."""
    draw, n = np.random.default_rng(0), np.arange(1000)
    ones, zeros, rare = np.ones(1000), np.zeros(1000), n % 100 == 0

    def typed(dtype: Any, *arrays: Any) -> list[Any]:
        return [np.array(array, dtype) for array in arrays]

    def ints(*arrays: Any) -> list[Any]:
        return typed(np.int32, *arrays)

    def floats(*arrays: Any) -> list[Any]:
        return typed(np.float32, *arrays)

    bins, data = draw.integers(0, 1000, 1000), draw.integers(0, 256, 1000)
    limits = (300 - n).astype(np.float32) * np.float32(0.001)
    steps = np.where(n[:200] < 26, 0, 5000)
    starts = [0, *np.sort(draw.integers(0, 1001, 199)), 1000]
    matrix, numbers = ints(starts, draw.integers(0, 200, 1000)), (data, n[:200], zeros[:200])
    lines, packets = (data + 256 * (n % length == length - 1) for length in (50, 8))
    return {
        "Integer histogram": Case(
            count_bytes, [data.astype(np.uint8), np.zeros(256, np.uint32)], 1000, 1010
        ),
        "Line buffer": Case(line_buffer, typed(np.uint32, lines, zeros), 1000, 1080),
        "Packets of eight": Case(packet_sums, typed(np.uint32, packets, zeros[:125]), 1000, 1010),
        "histogram": Case(histogram, [*ints(bins), *floats(data, zeros)], 1000, 1150),
        "if_loop_add": Case(if_loop_add, floats(n, np.where(rare, 0, n + 10)), 1000, 1150),
        "gsum": Case(gsum, floats(np.where(rare, n, 1 - n)), 1000, 1150),
        "get_tanh": Case(get_tanh, [*floats(np.where(rare, 0, n)), *ints(n)], 1000, 1150),
        "single_loop": Case(single_loop, ints(2 * ones, n, zeros), 501, 516),
        "nested_loop": Case(nested_loop, ints(5 * ones, n, zeros), 402, 437),
        "loop_path": Case(loop_path, ints(n, ones, zeros), 167, 175),
        "subdiag": Case(subdiag, floats(n, limits), 101, 228),
        "subdiag_fast": Case(subdiag_fast, floats(n, n, limits), 101, 126),
        "fixed": Case(fixed, [0.7], 50, 270),
        "sparse": Case(sparse, floats(40 - n[:100], ones[:100]), 82, 835),
        "if_convert": Case(if_convert, ints(steps, zeros[:201]), 185, 309),
        "Sparse product, int32": Case(sparse_product(int32), matrix + ints(*numbers), 1000, 1200),
        "Sparse product, float32": Case(
            sparse_product(float32), matrix + floats(*numbers), 1000, 2500
        ),
    }
