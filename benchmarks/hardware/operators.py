"""Loops that each show one kind of operator, as schedules."""

from typing import Any

import numpy as np

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Stream, UInt, int8, int16, int32

TRIPS = 64


def sums_of_pairs(T: Any) -> allo.Schedule:
    def add(a: T[TRIPS], b: T[TRIPS], c: T[TRIPS]):
        for n in range(TRIPS):
            c[n] = a[n] + b[n]

    return allo.customize(add)


def products_of_pairs(T: Any, Result: Any = None) -> allo.Schedule:
    Result = Result or T

    def multiply(a: T[TRIPS], b: T[TRIPS], c: Result[TRIPS]):
        for n in range(TRIPS):
            c[n] = a[n] * b[n]

    return allo.customize(multiply)


def two_dot_products(Item: Any, Weight: Any, length: int = 16) -> allo.Schedule:
    """Each item is a factor of two products."""

    def dots(x: Item[TRIPS, length], w: Weight[TRIPS, 2, length], y: int32[TRIPS, 2]):
        for n in range(TRIPS):
            for row in range(2):
                total: int32 = 0
                for k in range(length):
                    total += x[n, k] * w[n, row, k]
                y[n, row] = total

    s = allo.customize(dots)
    s.pipeline("n")
    for array, dimension in (s.x, 2), (s.w, 2), (s.w, 3), (s.y, 2):
        s.partition(array, dim=dimension)
    return s


def row_sums(T: Any, length: int) -> allo.Schedule:
    def add_up(x: T[TRIPS, length], y: int32[TRIPS]):
        for n in range(TRIPS):
            total: int32 = 0
            for k in range(length):
                total += x[n, k]
            y[n] = total

    s = allo.customize(add_up)
    s.pipeline("n")
    s.partition(s.x, dim=2)
    return s


def substitution(bits: int, reads: int, entry_bits: int | None = None) -> allo.Schedule:
    """Looks up each field of a word in one table."""
    BOX = np.random.default_rng(0).integers(0, 2 ** (entry_bits or bits), 2**bits, np.uint32)
    Word = UInt(bits * reads)

    def substitute(x: Word[TRIPS], y: Word[TRIPS]):
        for n in range(TRIPS):
            word = x[n]
            for k in range(reads):
                word[bits * k : bits * k + bits] = BOX[word[bits * k : bits * k + bits]]
            y[n] = word

    s = allo.customize(substitute)
    s.pipeline("n")
    return s


def stored_weights(rows: int = 288, length: int = 32) -> allo.Schedule:
    """A constant matrix that is read a row at a time."""
    WEIGHTS = np.random.default_rng(0).integers(-127, 128, (rows, length), np.int8)

    def apply(x: int8[length], y: int32[rows]):
        for n in range(rows):
            total: int32 = 0
            for k in range(length):
                total += x[k] * WEIGHTS[n, k]
            y[n] = total

    s = allo.customize(apply)
    s.pipeline("n")
    s.partition(s.x)
    return s


def two_layers(bits: int, interval: int, has_streams: bool, size: int = 16) -> allo.Schedule:
    """A network with constant weights of so many bits, which takes a vector every `interval`."""
    limit = 2 ** (bits - 1)
    WEIGHTS = np.random.default_rng(0).integers(-limit, limit, (2, size, size), np.int16)

    def layers(x: int16[size]) -> int16[size]:
        weights: int16[2, size, size] = WEIGHTS
        hidden: int16[size] = (x @ weights[0]) >> 10
        y: int16[size] = (allo.relu(hidden) @ weights[1]) >> 10
        return y

    def from_arrays(X: int16[8, size], Y: int16[8, size]):
        for n in range(8):
            Y[n] = layers(X[n])

    @df.region()
    def from_streams(X: int16[8, size], Y: int16[8, size]):
        inputs: Stream[int16[size], 2]
        outputs: Stream[int16[size], 2]

        @df.kernel(mapping=[1], args=[X])
        def feed(rows: int16[8, size]):
            for n in range(8):
                inputs.put(rows[n])

        @df.kernel(mapping=[1])
        def work():
            for n in range(8):  # noqa: B007 - the schedule names it
                outputs.put(layers(inputs.get()))

        @df.kernel(mapping=[1], args=[Y])
        def drain(rows: int16[8, size]):
            for n in range(8):
                rows[n] = outputs.get()

    s = df.customize(from_streams) if has_streams else allo.customize(from_arrays)
    s.partition(s.X, dim=2)
    s.partition(s.Y, dim=2)
    s.pipeline("work_0:n" if has_streams else "n", initiation_interval=interval)
    return s


def long_filter(interval: int, taps: int = 32) -> allo.Schedule:
    """A filter whose taps are arguments."""

    def convolve(x: int16[TRIPS], h: int16[taps], y: int32[TRIPS]):
        window: int16[taps] = 0
        for n in range(TRIPS):
            for k in range(taps - 1, 0, -1):
                window[k] = window[k - 1]
            window[0] = x[n]
            total: int32 = 0
            for t in range(taps):
                total += window[t] * h[t]
            y[n] = total

    s = allo.customize(convolve)
    s.partition(s.h)
    s.pipeline("n", initiation_interval=interval)
    return s
