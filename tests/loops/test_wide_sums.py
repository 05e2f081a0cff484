"""Sums of more than 64 bits, which the CPU keeps in two words, against Python's integers."""

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Int, UInt, int32, int64, uint32
from tests.loops.tuning import Forced

ROWS, DEPTH, COLUMNS = 19, 70, 37


def extremes(dtype, *shape):
    """Random values, with one row of the least and one of the greatest."""
    limits = np.iinfo(dtype)
    values = np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype)
    values[0], values[1] = limits.min, limits.max
    return values


@pytest.mark.parametrize("tuning", [None, 1, 2])
@pytest.mark.parametrize(("T", "dtype"), [(int32, np.int32), (uint32, np.uint32)])
def test_a_dense_layer_is_exact(T, dtype, tuning):
    def dense(X: T[ROWS, DEPTH], W: T[COLUMNS, DEPTH], bias: T[COLUMNS]) -> Int(80)[ROWS, COLUMNS]:
        return allo.relu(allo.linear(X, W, bias))

    arrays = [extremes(dtype, *shape) for shape in [(ROWS, DEPTH), (COLUMNS, DEPTH), (COLUMNS,)]]
    X, W, bias = (array.astype(object) for array in arrays)
    kernel = Forced(allo.customize(dense), tuning)
    assert kernel(*arrays).tolist() == np.maximum(X @ W.T + bias, 0).tolist()
    assert tuning or "vector lanes" in kernel.loop_report()


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("width", [65, 66, 96, 97])
def test_a_sum_starts_anywhere_and_wraps(width, signed):
    T = Int(width) if signed else UInt(width)

    def totals(A: int64[ROWS, DEPTH], start: T[ROWS], result: T[ROWS]):
        sums: T[ROWS] = 0
        for i in range(ROWS):
            sums[i] = start[i]
            for k in range(DEPTH):
                if k != 3:
                    sums[i] += A[i, k]
        for i in range(ROWS):
            result[i] = sums[i]

    least = -(1 << width - 1) if signed else 0
    start = np.array([least + ((1 << width) - 1) * i // (ROWS - 1) for i in range(ROWS)], object)
    A, result = extremes(np.int64, ROWS, DEPTH), np.zeros(ROWS, object)
    allo.customize(totals).build()(A, start, result)
    exact = start + np.delete(A, 3, axis=1).astype(object).sum(axis=1)
    assert result.tolist() == ((exact - least) % (1 << width) + least).tolist()


def test_an_earlier_value_of_the_sum_is_not_the_sum():
    def lagging(A: int64[ROWS, DEPTH]) -> Int(80):
        sums: Int(80)[2] = 0
        for i in range(ROWS):
            before: Int(80) = sums[0]
            for k in range(DEPTH):
                sums[0] += A[i, k]
                sums[1] += A[i, k]
            sums[0] = before + A[i, 0]
        return sums[0] - sums[1]

    A = extremes(np.int64, ROWS, DEPTH)
    assert allo.customize(lagging).build()(A) == -A[:, 1:].astype(object).sum()
