"""What the optimiser does to particular nests, and what it says about them."""

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed, Int, UInt, float32, float64, int8, int16, int32, int64
from tests.differential.guarded import PROCESSORS, beside_a_wall, in_a_child
from tests.loops.tuning import Forced

generator = np.random.default_rng(0)


def gemm(A: float32[96, 70], B: float32[70, 100]) -> float32[96, 100]:
    C: float32[96, 100] = 0
    for i, j, k in allo.grid(96, 100, 70):
        C[i, j] += A[i, k] * B[k, j]
    return C


def assert_multiplies(built):
    A, B = generator.random((96, 70), np.float32), generator.random((70, 100), np.float32)
    expected = np.zeros((96, 100), np.float32)
    for k in range(70):
        expected += np.outer(A[:, k], B[k])
    assert np.array_equal(built(A, B), expected)


def test_a_product_gets_a_register_tile():
    built = allo.customize(gemm).build()
    assert_multiplies(built)
    assert "vector lanes" in built.loop_report() and "jammed" in built.loop_report()


@pytest.mark.parametrize("factor", [4, 7])
def test_a_hardware_schedule_is_undone(factor):
    schedule = allo.customize(gemm)
    schedule.split("i", factor)
    schedule.split("j", factor)
    schedule.reorder("i.outer", "j.outer", "i.inner", "j.inner")
    schedule.pipeline("k")
    built = schedule.build()
    assert_multiplies(built)
    assert "joined" in built.loop_report() and "jammed" in built.loop_report()


def test_fused_loops_are_separated():
    schedule = allo.customize(gemm)
    schedule.fuse("i", "j", "k")
    built = schedule.build()
    assert_multiplies(built)
    assert "separated" in built.loop_report() and "jammed" in built.loop_report()


@pytest.mark.parametrize("T", [Int(2), UInt(3), Int(12), UInt(17), Int(40), UInt(63)], ids=str)
def test_odd_widths_in_lanes(T):
    def kernel(A: T[70], B: T[70], F: float32[70], c: T, R: T[10, 70]):
        for i in range(70):
            R[0, i] = A[i] + B[i] - c
            R[1, i] = A[i] << (B[i] & 63)
            R[2, i] = A[i] >> (B[i] & 63)
            R[3, i] = ~A[i] ^ c
            R[4, i] = F[i]
            R[5, i] = max(A[i], c) if A[i] < B[i] else -B[i]
            R[6, i] = A[i] // 3
            R[7, i] = A[i] % 5
            R[8, i] = A[i].reverse()
            R[9, i] = i
            F[i] = A[i]

    schedule = allo.customize(kernel)
    built, reference = schedule.build(), schedule.build(target="interpreter")
    assert "vector lanes" in built.loop_report()
    low, dtype = -(2 ** (T.bits - 1)) * isinstance(T, Int), built.parameters[0][1]
    A, B = generator.integers(low, low + 2**T.bits, (2, 70)).astype(dtype)
    B[::2] &= 1 if T.bits == 2 else 7
    F = (generator.normal(size=70) * 2.0**T.bits).astype(np.float32)
    F[5] = np.nan
    expected, actual = ([A, B, F.copy(), A[3], np.zeros((10, 70), dtype)] for _ in range(2))
    reference(*expected)
    built(*actual)
    assert all(map(np.array_equal, actual, expected))


def test_it_sees_through_calls():
    def product(a: float32, b: float32) -> float32:
        return a * b

    def kernel(A: float32[96, 70], B: float32[70, 100]) -> float32[96, 100]:
        C: float32[96, 100] = 0
        for i, j, k in allo.grid(96, 100, 70):
            C[i, j] += product(A[i, k], B[k, j])
        return C

    built = allo.customize(kernel).build()
    assert_multiplies(built)
    assert "jammed" in built.loop_report()


def test_fixed_point_runs_in_lanes():
    Q = Fixed(16, 8)

    def kernel(A: Q[40, 40], B: Q[40, 40]) -> Q[40, 40]:
        C: Q[40, 40] = 0
        for i, j, k in allo.grid(40, 40, 40):
            C[i, j] += A[i, k] * B[k, j]
        return C

    A, B = generator.integers(-200, 200, (2, 40, 40))
    built = allo.customize(kernel).build()
    assert np.array_equal(built(A / 256, B / 256) * 256, (A[:, :, None] * B >> 8).sum(axis=1))
    assert "vector lanes" in built.loop_report()


def test_the_report_names_the_line_and_the_obstacle():
    def kernel(A: float32[1000], places: int32[1000]):
        for i in range(1, 1000):
            A[i] += A[i - 1]
        for j in range(1000):
            A[places[j]] = 0

    report = allo.customize(kernel).build().loop_report()
    assert f"kernel, line {kernel.__code__.co_firstlineno + 1}, loop `i`: left as written" in report
    assert "one iteration depends on another through `A`" in report
    assert "`j` keeps its order: it holds a check that may fail" in report


@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 63, 1000, 100_003])
def test_open_lengths_at_every_alignment(length):
    def kernel(A: float32[...], B: float32[...], n: int32):
        for i in range(n):
            B[i] = A[i] * 2 + B[i]

    built = allo.customize(kernel).build()
    A = generator.random(length + 1, np.float32)
    for offset in range(17):
        whole = np.ones(length + 40, np.float32)
        expected = whole.copy()
        expected[offset : offset + length] += A[:length] * 2
        built(A, whole[offset:], length)
        assert np.array_equal(whole, expected)


def test_stopped_lanes_do_not_divide():
    def kernel(A: int32[37], B: int32[37], C: int32[37]):
        for i in range(37):
            C[i] = A[i] // ((B[i] & 7) + 1) if A[i] > 0 else A[i] % (-(B[i] & 3) - 1)

    A, B = generator.integers(-(2**31), 2**31, (2, 37), np.int32)
    C = np.zeros(37, np.int32)
    allo.customize(kernel).build()(A, B, C)
    assert np.array_equal(C, np.where(A > 0, A // ((B & 7) + 1), A % (-(B & 3) - 1)))


@pytest.mark.parametrize("T", [int8, int16, float32, int64, float64], ids=str)
def test_vectors_stay_inside_their_arrays(T):
    def kernel(A: T[21, 37], B: T[21, 37], x: T[73], y: T[37]):
        for i in range(21):
            for j in range(1, 37):
                B[i, j] = B[i, j - 1] + A[i, j]
        for j in range(37):
            y[36 - j] = x[2 * j] + x[72 - 2 * j]
            if j > 0:
                y[36 - j] += x[j - 1]

    schedule = allo.customize(kernel)
    reference = schedule.build(target="interpreter")
    dtype = reference.parameters[0][1]
    inputs = [generator.integers(0, 9, shape).astype(dtype) for shape in [(21, 37)] * 2 + [73, 37]]
    expected = [each.copy() for each in inputs]
    reference(*expected)

    def run(tuning):
        for processor in PROCESSORS:
            built = Forced(schedule, tuning, processor)
            for wall_first in (False, True):
                actual = [beside_a_wall(each, wall_first) for each in inputs]
                built(*actual)
                assert all(map(np.array_equal, actual, expected)), processor

    in_a_child(run, [None, *range(6)])


@pytest.mark.parametrize("narrow", [int8, int16, int32], ids=str)
@pytest.mark.parametrize("length", [3, 5, 9, 17, 65])
def test_a_narrowing_store_of_one_lane_writes_one_element(narrow, length):
    def kernel(A: int64[length], B: narrow[length + 8], C: narrow[length + 8]):
        for i in range(length):
            B[i] = A[i] >> 35
        for i in range(length):
            if i == 1:
                C[i] = A[i] >> 35

    A = generator.integers(0, 2**62, length)
    for tuning in [None, *range(6)]:
        built = Forced(allo.customize(kernel), tuning)
        B, C = np.ones((2, length + 8), built.parameters[1][1])
        built(A, B, C)
        assert np.array_equal(B, [*(A >> 35).astype(B.dtype), *[1] * 8])
        assert np.array_equal(C, [1, B[1], *[1] * (length + 6)])
