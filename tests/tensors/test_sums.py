"""Sums of floats: their order, written here from the manual, and their accuracy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
from alluvion.ir.types import bfloat16, float16, float32, float64, int8, int32
from tests.helpers import agreed


def pairwise(items):
    while len(items) > 1:
        items = [*items[2:], items[0] + items[1]]
    return items[0]


def tree_sum(terms):
    def block_sum(block):
        lanes = math.ceil(len(block) / 16)
        return pairwise([np.add.accumulate(block[lane::lanes])[-1] for lane in range(lanes)])

    return pairwise([block_sum(terms[start : start + 256]) for start in range(0, len(terms), 256)])


def uneven(shape):
    random = np.random.default_rng(math.prod(shape))
    return (random.standard_normal(shape) * 10 ** random.uniform(-2, 2, shape)).astype(np.float32)


@pytest.mark.parametrize("length", [1, 16, 17, 33, 49, 255, 256, 257, 300, 512, 1030, 2000])
def test_the_order_depends_on_the_length_alone(length):
    def sums(A: float32[3, length], B: float32[length, 3]) -> (float32[3], float32[3], float32):
        return A.sum(1), B.sum(0), sum(A[1])

    A = uneven((3, length))
    rows, columns, one = agreed(sums, A, A.T.copy(), cpp=length == 300)
    wanted = [tree_sum(row) for row in A]
    assert rows.tolist() == columns.tolist() == wanted and one == wanted[1]


def test_several_axes_count_as_one_in_row_major_order():
    def sums(A: float32[5, 2, 7, 9]) -> (float32[2], float32, float32[5, 2, 2, 1]):
        return A.sum((0, 2, 3)), A.T.sum(), allo.sumpool(A, (4, 9), stride=3)

    A = uneven((5, 2, 7, 9))
    channels, whole, pooled = agreed(sums, A)
    assert channels.tolist() == [tree_sum(A[:, channel].ravel()) for channel in range(2)]
    assert whole == tree_sum(A.T.ravel()) and pooled[4, 1, 1, 0] == tree_sum(A[4, 1, 3:].ravel())


def test_hardware_adds_in_the_same_order():
    def sums(A: float32[2, 300]) -> float32[2]:
        return A.sum(1)

    A = uneven((2, 300))
    found = allo.customize(sums).build(target="verilog", simulator="icarus")(A)
    assert found.tolist() == [tree_sum(row) for row in A]


@pytest.mark.parametrize("value", [0.1, 0.7, 1 / 3, None])
def test_a_video_frame_is_as_accurate_as_in_numpy(value):
    def statistics(A: float32[1080, 1920]) -> (float32, float32, float32):
        return A.sum(), A.mean(), (A * A).std()

    A = np.random.default_rng(0).random((1080, 1920), np.float32)
    A = A if value is None else np.full_like(A, value)
    found = allo.customize(statistics).build()(A)
    for result, function, data in zip(found, [np.sum, np.mean, np.std], [A, A, A * A], strict=True):
        exact, scale = function(data, dtype=np.float64), function(A) if data is A else A.mean()
        assert abs(result - exact) <= abs(function(data) - exact) + 2 * np.spacing(scale)


def test_long_rows_of_softmax_and_layernorm():
    def layers(A: float32[300_000]) -> (float32[300_000], float32[300_000]):
        return allo.softmax(A), allo.layernorm(A)

    A = np.where(np.arange(300_000) % 2, np.float32(0.7), np.float32(0.1))
    for found, layer in zip(
        allo.customize(layers).build()(A), [allo.softmax, allo.layernorm], strict=True
    ):
        assert_allclose(found, layer(A.astype(np.float64)), rtol=1e-6)


def test_a_narrow_float_is_rounded_once_unless_a_dtype_says_otherwise():
    def totals(A: bfloat16[16]) -> (float32, float32):
        return A.sum(), A.sum(dtype=bfloat16)

    assert agreed(totals, np.array([256] + [1] * 15)) == (272, 256)


def test_variance_and_deviation():
    def spreads(A: float64[4, 30, 2]) -> (float64[4, 1, 2], float64[30], float64):
        return A.var(1, keepdims=True), np.std(A, (0, 2), ddof=1), allo.var(A, ddof=0.5)

    A = uneven((4, 30, 2)).astype(np.float64) + 1e6
    for found, wanted in zip(agreed(spreads, A), spreads(A), strict=True):
        assert_allclose(found, wanted, rtol=1e-12)


def test_running_sums():
    def running(A: int8[3, 40], H: float16[3000]) -> (int32[3, 40], int32[120], float16[3000]):
        return A.cumsum(0), np.cumsum(A), allo.cumsum(H, -1)

    A, H = np.full((3, 40), 127, np.int8), np.full(3000, 0.7, np.float16)
    wanted = A.cumsum(0), A.cumsum(), H.cumsum(dtype=np.float32).astype(np.float16)
    for found, each in zip(agreed(running, A, H), wanted, strict=True):
        assert_array_equal(found, each)


def test_a_long_running_sum_is_rounded_once_at_each_place():
    def running(A: float32[1_000_000]) -> float32[1_000_000]:
        return A.cumsum()

    A = np.full(1_000_000, 0.1, np.float32)
    assert_array_equal(allo.customize(running).build()(A), A.cumsum(dtype=float).astype(np.float32))


def test_a_loop_that_the_user_wrote_keeps_its_order():
    def total(A: float32[1000]) -> float32:
        s = 0.0
        for i in range(1000):
            s += A[i]
        return s

    A = uneven((1000,))
    assert agreed(total, A) == np.add.accumulate(A)[-1]
