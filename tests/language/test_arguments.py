"""What a built module accepts, and what it refuses before it runs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import Int, float32, int32


def accumulate(source: Int(12)[2, 3], total: int32[2, 3], gain: int32):
    for i, j in allo.grid(2, 3):
        total[i, j] += source[i, j] * gain


@pytest.fixture(scope="module", params=["llvm", "interpreter"])
def run(request):
    return allo.customize(accumulate).build(target=request.param)


VALUES = np.arange(6).reshape(2, 3) - 2
READ_ONLY = np.broadcast_to(VALUES.astype(np.int16), (2, 3))


@pytest.mark.parametrize(
    "source",
    [VALUES, VALUES.tolist(), VALUES * 1.0, VALUES.astype(">i4"), VALUES.T.copy().T, READ_ONLY],
)
def test_any_form_of_an_input_gives_the_same_result(run, source):
    total = np.zeros((2, 3), np.int32)
    run(source, total, gain=np.int8(3))
    assert_array_equal(total, VALUES * 3)
    assert_array_equal(source, VALUES)


def test_the_caller_sees_writes_through_strides_and_wider_types(run):
    backing = np.ones((2, 6), np.float64)
    run(VALUES, backing[:, ::2], 2)
    assert_array_equal(backing[:, ::2], 1 + 2 * VALUES)
    assert_array_equal(backing[:, 1::2], 1)


def test_a_python_integer_may_be_a_bit_pattern(run):
    total = np.zeros((2, 3), np.int32)
    run(VALUES, total, 0xFFFFFFFF)
    assert_array_equal(total, -VALUES)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"source": VALUES.T}, ValueError, r"`source: .* shape \(3, 2\)"),
        ({"source": VALUES + 2045}, ValueError, r"`source: .* 2048 at \[1, 2\]"),
        ({"source": (VALUES + 2045).astype(np.int16)}, ValueError, "2048"),
        ({"source": VALUES / 2}, ValueError, "-0.5"),
        ({"total": np.zeros((2, 3), np.int16)}, TypeError, "pass an array of int32"),
        ({"total": np.broadcast_to(np.int32(0), (2, 3))}, ValueError, "read-only"),
        ({"total": VALUES.tolist()}, TypeError, "NumPy array"),
        ({"gain": 2**32}, ValueError, "`gain: int32` cannot hold"),
        ({"gain": "3"}, TypeError, "one number"),
    ],
)
def test_a_bad_argument_is_named(run, changes, error, words):
    arguments = {"source": VALUES, "total": np.zeros((2, 3), np.int32), "gain": 1} | changes
    with pytest.raises(error, match=words):
        run(**arguments)


def test_the_count_must_match(run):
    with pytest.raises(TypeError, match="missing the argument `total`"):
        run(VALUES)


def test_one_array_twice_is_refused_only_if_it_is_written():
    def add(A: float32[4], B: float32[4], C: float32[4]):
        C[:] = A + B

    run = allo.customize(add).build()
    memory = np.ones(8, np.float32)
    run(memory[::2], memory[::2], memory[1::2])
    assert_array_equal(memory, [1, 2] * 4)
    with pytest.raises(ValueError, match="`C` and `A` share memory"):
        run(memory[:4], np.ones(4), memory[2:6])
