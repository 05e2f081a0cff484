"""Designs that every target is tried on, and a way to compare one with the interpreter."""

import copy

import numpy as np
from numpy.testing import assert_equal

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir.types import Fixed, Int, Stateful, Stream, UInt, float16, float32, int32
from tests.helpers import draw

WEIGHTS = np.array([[3, -1], [4, 1]], np.int32)


def gemm(A: int32[4, 3], B: int32[3, 2], bias: int32) -> int32[4, 2]:
    C: int32[4, 2] = bias
    for i, j, k in allo.grid(4, 2, 3):
        C[i, j] += A[i, k] * B[k, j]
    return C


def gemm_arguments():
    return draw(1, -99, 99, (4, 3), np.int32), draw(2, -99, 99, (3, 2), np.int32), 7


def scaled(row: Fixed(12, 4)[2, 4], n: int32) -> Fixed(12, 4):
    return row[0, n] * row[1, n] + row[1, 0]


def numbers(A: Int(12)[4], Q: Fixed(12, 4)[2, 4], small: UInt(5)) -> int32:
    calls: int32 @ Stateful = 0
    history: Int(20)[2] @ Stateful = [-7, 300]
    history[calls % 2] += small
    weights: int32[2, 2] = WEIGHTS
    calls += 1
    wide: Int(100) = -(1 << 90) - 5
    for n in range(4):
        wide += A[n] * (1 << 70)
        A[n] = A[n].reverse() // (small + 1) + weights[n // 2, n % 2]
        Q[0, n] = scaled(Q, n) / 3
    return (wide >> 68) + calls + history[0] * history[1]


def numbers_arguments():
    return draw(3, -2048, 2048, 4, np.int16), draw(4, -2048, 2048, (2, 4), np.float64) / 16, 9


def floats(X: float32[4], H: float16[4]):
    for n in range(4):
        X[n] = X[n] * X[3 - n] + H[n]
        H[n] = H[n] * H[n] + 0.1


def floats_arguments():
    return draw(5, -99, 99, 4, np.float32) / 7, draw(6, -99, 99, 4, np.float16) / 7


@df.region()
def ring(A: int32[2, 4], B: int32[2, 4], start: int32):
    """The kernels wait for each other in turn, so no order of plain calls would do."""
    there: Stream[int32[2], 1][2]
    back: Stream[int32, 1][2]

    @df.kernel(mapping=[2], args=[A, B])
    def ask(a: int32[2, 4], b: int32[2, 4]):
        i = df.get_pid()
        last: int32 = start
        for n in range(4):
            pair: int32[2] = last
            pair[1] = a[i, n]
            there[i].put(pair)
            last = back[i].get()
            b[i, n] = last

    @df.kernel(mapping=[2])
    def answer():
        i = df.get_pid()
        for n in range(4):
            pair: int32[2] = there[i].get()
            back[i].put(3 * pair[0] - pair[1])


def ring_arguments():
    return draw(7, -99, 99, (2, 4), np.int32), np.zeros((2, 4), np.int32), 5


DESIGNS = {
    "gemm": (gemm, gemm_arguments),
    "numbers": (numbers, numbers_arguments),
    "floats": (floats, floats_arguments),
    "ring": (ring, ring_arguments),
}


def check_agrees(name, target, mode="csim", **options):
    """Builds a design, and calls it twice beside the interpreter."""
    kernel, make_arguments = DESIGNS[name]
    schedule = allo.customize(kernel)
    built, reference = schedule.build(target, mode, **options), schedule.build("interpreter")
    arguments = make_arguments()
    for _ in range(2):
        own = copy.deepcopy(arguments)
        assert_equal(built(*own), reference(*arguments))
        assert_equal(own, arguments)
    return built
