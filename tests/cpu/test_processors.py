"""Code for each level of x86-64 gives the same bits, and stays inside its arrays."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.backend.llvm import processors
from alluvion.ir.types import float16, float32, float64, int32
from tests.differential.guarded import beside_a_wall, in_a_child


def doubled(A: float32[640]):
    for i in range(640):
        A[i] *= 2


def test_the_level_sets_the_width_of_vectors():
    schedule = allo.customize(doubled)
    for processor, lanes in [("x86-64", 4), ("x86-64-v2", 4), ("x86-64-v3", 8), ("x86-64-v4", 16)]:
        assert f"in {lanes} vector lanes" in schedule.module.loop_report(processor)
        if processor in processors():
            assert f"in {lanes} vector lanes" in schedule.build(processor=processor).loop_report()
        else:
            with pytest.raises(ValueError, match=f"cannot run code for {processor}: it lacks"):
                schedule.build(processor=processor)


def test_an_unknown_processor_is_refused():
    with pytest.raises(ValueError, match="unknown processor 'z80'; choose from .*native"):
        allo.customize(doubled).build(processor="z80")
    with pytest.raises(TypeError, match="no option 'processor'"):
        allo.customize(doubled).build("interpreter", processor="native")


@pytest.mark.parametrize("T", [float16, float32, float64], ids=str)
def test_what_older_processors_lack_gives_the_same_bits(T):
    """They have no instruction to round to an integer, fuse a product or convert a half."""

    def kernel(A: T[37], R: T[5, 37]):
        for i in range(37):
            R[0, i] = math.floor(A[i])
            R[1, i] = math.ceil(A[i])
            R[2, i] = math.trunc(A[i])
            R[3, i] = round(A[i])
            R[4, i] = math.exp(A[i]) + math.sin(A[i])

    schedule = allo.customize(kernel)
    reference = schedule.build("interpreter")
    A = np.linspace(-4.5, 4.5, 37).astype(reference.parameters[0][1])
    expected = np.zeros((5, 37), A.dtype)
    reference(A, expected)
    assert_array_equal(expected[:4], [np.floor(A), np.ceil(A), np.trunc(A), np.rint(A)])
    for processor in processors():
        R = np.zeros_like(expected)
        schedule.build(processor=processor)(A, R)
        assert R.tobytes() == expected.tobytes(), processor


@pytest.mark.parametrize("processor", processors())
def test_masked_loads_in_a_last_partial_vector(processor):
    """With AVX2, the idle half of the vector has a constant mask that two loads share."""

    def run(length):
        def kernel(
            A: float64[length], B: float64[length], C: float32[length], D: float32[2 * length]
        ):
            for i in range(length):
                if C[i] > 1:
                    C[i] = math.sqrt(abs(B[i])) - A[i] * 0.5
            for j in range(length):
                D[2 * length - 1 - 2 * j] = A[j]

        A, B, C = np.full(length, 4.0), np.full(length, 25.0), np.full(length, 2, np.float32)
        A, B, C = (beside_a_wall(array, wall_first=False) for array in (A, B, C))
        allo.customize(kernel).build(processor=processor)(A, B, C, np.zeros(2 * length, np.float32))
        assert_array_equal(C, 3)

    in_a_child(run, [1497, 1500, 1503])


def test_a_crash_is_reported_with_its_seed():
    def read_past_the_end(seed):
        array = beside_a_wall(np.zeros(4), wall_first=False)
        return np.lib.stride_tricks.as_strided(array, [4 + seed]).sum()

    with pytest.raises(AssertionError, match="seed 1: the process died"):
        in_a_child(read_past_the_end, [0, 1])


@pytest.mark.parametrize("processor", processors())
def test_a_reversed_row_that_llvm_vectorises_wrongly(processor):
    def kernel(A: int32[6, 16], C: int32[6, 16], gain: int32):
        B: int32[6, 16] = 0
        for i, j in allo.grid(6, 16):
            B[i, j] = A[i, (A[i, j] & 255) % 16] - j
        D: int32[6, 16] = 0
        for y, x in allo.grid(6, 16):
            D[y, 15 - x] = B[x % 6, y] - B[y, x] - gain
        for v, u in allo.grid(6, 16):
            C[v, u] = D[v, u] ^ B[v, u] ^ gain + gain

    A = np.random.default_rng(0).integers(0, 999, (6, 16), np.int32)
    B = np.take_along_axis(A, A % 16, axis=1) - np.arange(16)
    D = (B[np.arange(16) % 6, :6].T - B - 7)[:, ::-1]
    C = np.zeros_like(A)
    allo.customize(kernel).build(processor=processor)(A, C, 7)
    assert_array_equal(C, D ^ B ^ 14)
