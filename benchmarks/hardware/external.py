# mypy: disable-error-code="valid-type,index"
"""Kernels whose arrays stay in external memory."""

from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, float32, int8, int16, int32, uint8, uint16

WEIGHTS = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.uint8)


def copy(a: int32[...], out: int32[...]) -> None:
    for n in range(len(out)):
        out[n] = a[n]


def scale(a: int32[...], out: int32[...]) -> None:
    for n in range(len(out)):
        out[n] = 3 * a[n]


def add(a: int32[...], b: int32[...], out: int32[...]) -> None:
    for n in range(len(out)):
        out[n] = a[n] + b[n]


def blur(rows: int, columns: int) -> Any:
    def frame(image: uint8[rows, columns], out: uint8[rows - 4, columns - 4]) -> None:
        for y, x in allo.grid(rows - 4, columns - 4):
            out[y, x] = (image[y : y + 5, x : x + 5] * WEIGHTS).sum() >> 8

    return frame


def gather(places: int32[...], table: int32[...], out: int32[...]) -> None:
    for n in range(len(out)):
        out[n] = table[places[n]]


def histogram(keys: int32[...], counts: int32[...]) -> None:
    for n in range(len(keys)):
        counts[keys[n]] += 1


def sparse(
    starts: int32[...], columns: int32[...], values: int32[...], x: int32[...], y: int32[...]
) -> None:
    for row in range(len(y)):
        total: int32 = 0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


def search(starts: int32[...], columns: int32[...], level: int32[...], queue: int32[...]) -> None:
    head, tail = 0, 1
    queue[0] = 0
    level[0] = 0
    while head < tail:
        u = queue[head]
        head += 1
        for k in range(starts[u], starts[u + 1]):
            v = columns[k]
            if level[v] < 0:
                level[v] = level[u] + 1
                queue[tail] = v
                tail += 1


def graph(vertices: int, degree: int) -> tuple[Any, Any]:
    """Random rows in compressed form."""
    numbers = np.random.default_rng(degree)
    starts = np.cumsum([0, *numbers.poisson(degree, vertices)], dtype=np.int32)
    return starts, numbers.integers(0, vertices, starts[-1], np.int32)


def search_arguments(vertices: int, degree: int) -> tuple[list[Any], int]:
    starts, columns = graph(vertices, degree)
    return [starts, columns, *np.full((2, vertices), -1, np.int32)], len(columns)


def tiled_product(size: int, tile: int, lanes: int) -> Any:
    """It has `lanes` squared multipliers. Tiles load and leave while others are multiplied."""

    def product(a: int8[size, size], b: int8[size, size], c: int32[size, size]) -> None:
        for place in range((size // tile) ** 2):
            top, left = place // (size // tile) * tile, place % (size // tile) * tile
            rows: int8[tile, size]
            columns: int8[size, tile]
            sums: int32[tile, tile]
            for i, k in allo.grid(tile, size):
                rows[i, k] = a[top + i, k]
            for p, j in allo.grid(size, tile):
                columns[p, j] = b[p, left + j]
            for y, step, x in allo.grid(tile, size // lanes, tile // lanes):
                for down, across in allo.grid(lanes, lanes):
                    inner, column = step * lanes + down, x * lanes + across
                    sums[y, column] += rows[y, inner] * columns[inner, column]
            for u, v in allo.grid(tile, tile):
                c[top + u, left + v] = sums[u, v]

    s = allo.customize(product)
    for array, axis in [(s.rows, 2), (s.columns, 1), (s.columns, 2), (s.sums, 2)]:
        s.partition(array, allo.Partition.Cyclic, dim=axis, factor=lanes)
    s.pipeline("x")
    s.dataflow(s.get_loops()["S_place_0"]["place"])
    return s


def atax(rows: int, columns: int) -> Any:
    """It reads each row once, and a stream holds the row until its sum is known."""
    steps = -(-columns // 16)

    @df.region()
    def top(a: float32[rows, columns], x: float32[columns], y: float32[columns]) -> None:
        pieces: Stream[float32[16], 256]
        parts: Stream[float32, 32]
        totals: Stream[float32, 2]

        @df.kernel()
        def multiply() -> None:
            near: float32[steps, 16] = 0
            for n in range(columns):
                near[n // 16, n % 16] = x[n]
            for i, step in allo.grid(rows, steps):
                piece: float32[16] = 0
                for lane in range(16):
                    if step * 16 + lane < columns:
                        piece[lane] = a[i, step * 16 + lane]
                pieces.put(piece)
                parts.put((piece * near[step]).sum())

        @df.kernel()
        def add_up() -> None:
            for _row in range(rows):
                total: float32 = 0
                for _step in range(steps):
                    total += parts.get()
                totals.put(total)

        @df.kernel()
        def accumulate() -> None:
            sums: float32[steps, 16] = 0
            total: float32 = 0
            for _, step in allo.grid(rows, steps):
                if step == 0:
                    total = totals.get()
                sums[step] += pieces.get() * total
            for n in range(columns):
                y[n] = sums[n // 16, n % 16]

    s = df.customize(top)
    s.partition("multiply_0:near", allo.Partition.Complete, dim=2)
    s.partition("accumulate_0:sums", allo.Partition.Complete, dim=2)
    s.pipeline("multiply_0:step")
    s.pipeline("add_up_0:_row")
    s.pipeline("accumulate_0:step")
    return s


def grey(pixels: uint8[..., 3], out: uint8[...]) -> None:
    for n in range(len(out)):
        out[n] = 77 * pixels[n, 0] + 150 * pixels[n, 1] + 29 * pixels[n, 2] >> 8


def smooth(x: int16[...], y: int32[...]) -> None:
    for n in range(len(y)):
        total: int32 = 0
        for tap in range(12):
            total += x[n + tap]
        y[n] = total


def compact(x: int32[...], kept: int32[...]) -> int32:
    count: int32 = 0
    for n in range(len(x)):
        if x[n] & 1:
            kept[count] = x[n]
            count += 1
    return count


def prefix_sums(x: int32[...]) -> None:
    for n in range(1, len(x)):
        x[n] += x[n - 1]


def transpose(given: uint16[512, 512], out: uint16[512, 512]) -> None:
    for y, x in allo.grid(512, 512):
        out[y, x] = given[x, y]


def first_zero(x: int32[...]) -> int32:
    n: int32 = 0
    while x[n] != 0:
        n += 1
    return n
