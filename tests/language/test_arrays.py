"""Arrays, slices and tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import (
    UInt,
    float32,
    float64,
    int32,
    uint32,
)
from tests.helpers import agreed, draw


def test_scalar_assigned_to_a_slice():
    """Assigning a scalar to a slice fills exactly that slice."""

    def blank(line: int32[11]):
        line[3:8] = -9

    data = np.arange(11, dtype=np.int32)
    want = data.copy()
    want[3:8] = -9
    allo.customize(blank).build()(data)
    assert_array_equal(data, want)


def test_scalar_on_the_left_of_a_tensor():
    """A scalar first operand is broadcast over a tensor second operand."""

    def negative(image: int32[3, 5]) -> int32[3, 5]:
        return allo.sub(255, image)

    data = draw(5, 0, 256, (3, 5), np.int32)
    assert_array_equal(allo.customize(negative).build()(data), 255 - data)


def test_bit_slices_in_an_unrolled_loop():
    """Bit-slice stores work in every copy of a compile-time loop."""

    def pack(nibble: UInt(4)[6]) -> uint32[1]:
        word: uint32[1] = 0
        with allo.meta_for(6) as lane:
            word[0][lane * 4 : lane * 4 + 4] = nibble[lane]
        return word

    data = np.array([0xA, 0x1, 0xF, 0x0, 0x7, 0xC], np.uint8)
    assert_array_equal(allo.customize(pack).build()(data), [0xC70F1A])


def test_slices_behave_as_numpys_do():
    def shuffle(A: int32[4, 6], k: int32):
        A[0, 1:] = A[0, :-1]
        A[1], A[2] = A[2].copy(), A[1].copy()
        A[3, ::-1] = A[0] * 2 + A[:, 0][1]
        A[1, k : k + 2] = [k, -k]
        A[2:, :2] = A[:2, 2:4].T

    A = np.arange(24, dtype=np.int32).reshape(4, 6)
    want = A.copy()
    shuffle(want, 3)
    agreed(shuffle, A, 3, cpp=True)
    assert_array_equal(A, want)


def test_locals_start_at_zero_on_every_pass():
    def partial(n: int32) -> int32[3, 5000]:
        out: int32[3, 5000]
        for i in range(3):
            scratch: int32[5000]
            scratch[i + n] = 1
            out[i] = scratch
        return out

    run = allo.customize(partial).build()
    for n in (0, 7):
        assert_array_equal(run(n), np.eye(3, 5000, n))


def test_outer_tables_are_indexed_at_run_time():
    squares, weights = [n * n for n in range(6)], np.linspace(0, 1, 6)

    def look(n: int32) -> float64:
        return squares[n] + weights[n]

    assert agreed(look, 4, cpp=True) == 16 + weights[4]


def test_an_open_size_is_checked():
    def total(A: float32[...], count: int32) -> float32:
        sum: float32 = len(A)
        for n in range(count):
            sum += A[n]
        return sum

    assert agreed(total, np.ones(5, np.float32), 3, cpp=True) == 8
    with pytest.raises(IndexError, match="index 5"):
        allo.customize(total).build()(np.ones(5, np.float32), 6)
