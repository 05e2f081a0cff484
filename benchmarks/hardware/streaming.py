# mypy: disable-error-code="valid-type,index"
"""Designs that should take one item in every cycle. `by_hand.sv` has twins of some."""

from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Int, Stream, int8, int16, int32, uint8

TAPS = np.array([-211, 1373, -2957, 5531, 11959, 22907, -7717, 3371], np.int16)
GAUSS = np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]], np.uint8)


def dot_product(length: int = 1024) -> allo.Schedule:
    def mac(a: int16[length], b: int16[length]) -> Int(40):
        total: Int(40) = 0
        for n in range(length):
            total += a[n] * b[n]
        return total

    return allo.customize(mac)


def filter_kernel(length: int = 1024) -> allo.Schedule:
    def fir(x: int16[length], y: int32[length]) -> None:
        taps: int16[8] = TAPS
        history: int16[8] = 0
        for n in range(length):
            for t in range(7, 0, -1):
                history[t] = history[t - 1]
            history[0] = x[n]
            total: int32 = 0
            for t in range(8):
                total += taps[t] * history[t]
            y[n] = total

    s = allo.customize(fir)
    s.pipeline("n")
    return s


def filter_region(length: int) -> allo.Schedule:
    @df.region()
    def fir(x: int16[length], y: int32[length]) -> None:
        samples: Stream[int16, 2]
        filtered: Stream[int32, 2]

        @df.kernel(mapping=[1], args=[x])
        def capture(source: int16[length]) -> None:
            for n in range(length):
                samples.put(source[n])

        @df.kernel(mapping=[1])
        def low_pass() -> None:
            taps: int16[8] = TAPS
            history: int16[8] = 0
            for n in range(length):
                for t in range(7, 0, -1):
                    history[t] = history[t - 1]
                history[0] = samples.get()
                total: int32 = 0
                for t in range(8):
                    total += taps[t] * history[t]
                filtered.put(total)

        @df.kernel(mapping=[1], args=[y])
        def deliver(sink: int32[length]) -> None:
            for n in range(length):
                sink[n] = filtered.get()

    s = df.customize(fir)
    s.pipeline("low_pass_0:n")
    return s


def line_buffered_blur(rows: int, columns: int) -> allo.Schedule:
    def blur(image: uint8[rows, columns], smooth: uint8[rows - 2, columns - 2]) -> None:
        weights: uint8[3, 3] = GAUSS
        for y, x in allo.grid(rows - 2, columns - 2):
            total: int16 = 8
            for r, c in allo.reduction(3, 3):
                total += image[y + r, x + c] * weights[r, c]
            smooth[y, x] = total >> 4

    s = allo.customize(blur)
    s.reuse_at(s.reuse_at(s.image, "y"), "x")
    s.pipeline("x")
    return s


def array_kernel(size: int = 4, depth: int = 256) -> allo.Schedule:
    """An array of multiply-add cells, as one unrolled loop."""

    def cells(A: int8[size, depth], B: int8[size, depth], C: int32[size, size]) -> None:
        totals: int32[size, size] = 0
        for k in range(depth):
            for i, j in allo.grid(size, size):
                totals[i, j] += A[i, k] * B[j, k]
        for row, column in allo.grid(size, size):
            C[row, column] = totals[row, column]

    s = allo.customize(cells)
    s.pipeline("k")
    s.partition(s.A, dim=1)
    s.partition(s.B, dim=1)
    s.partition(s.totals)
    return s


def array_region(size: int = 4, depth: int = 256) -> Any:
    """The same cells as a systolic array, with a stream between each two neighbours."""

    @df.region()
    def systolic(A: int8[size, depth], B: int8[size, depth], C: int32[size, size]) -> None:
        east: Stream[int8, 2][size, size]
        south: Stream[int8, 2][size, size]

        @df.kernel(mapping=[size], args=[A])
        def feed_row(a: int8[size, depth]) -> None:
            i = df.get_pid()
            for k in range(depth):
                east[i, 0].put(a[i, k])

        @df.kernel(mapping=[size], args=[B])
        def feed_column(b: int8[size, depth]) -> None:
            j = df.get_pid()
            for k in range(depth):
                south[0, j].put(b[j, k])

        @df.kernel(mapping=[size, size], args=[C])
        def cell(c: int32[size, size]) -> None:
            i, j = df.get_pid()
            total: int32 = 0
            for k in range(depth):
                a: int8 = east[i, j].get()
                b: int8 = south[i, j].get()
                total += a * b
                with allo.meta_if(j < size - 1):
                    east[i, j + 1].put(a)
                with allo.meta_if(i < size - 1):
                    south[i + 1, j].put(b)
            c[i, j] = total

    return df.customize(systolic)
