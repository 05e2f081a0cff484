"""Any argument gives the right value, or an error that names it."""

import array
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Struct, float32, int8, int32, uint7

Point = Struct({"x": int8, "y": float32})


@pytest.fixture(scope="module")
def kernel():
    def shift(A: int32[2], n: int32, p: Point) -> int32:
        A[0] = A[1] + n
        return p.x

    return allo.customize(shift).build()


def call(kernel, **changes):
    arguments = {"A": np.array([0, 10], np.int32), "n": 1, "p": {"x": 5, "y": 0.5}} | changes
    assert kernel(**arguments) == 5
    return arguments["A"][0]


@pytest.mark.parametrize(
    "three", [3.0, np.array(3), np.uint64(3), Fraction(3), Decimal(3), ml_dtypes.bfloat16(3)]
)
def test_numbers_of_any_class(kernel, three):
    assert call(kernel, n=three) == 13


@pytest.mark.parametrize(
    "written",
    [
        np.array([0, 10], ">i4"),
        np.array([10, 0, 0])[::-2],
        np.array([0, 10], object),
        np.frombuffer(bytearray(b"\0\0\0\0\0\n\0\0\0"), "<i4", offset=1),
        array.array("i", [0, 10]),
    ],
)
def test_writes_reach_arrays_of_any_layout(kernel, written):
    assert call(kernel, A=written) == 11


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n", value) for value in [2.5, np.nan, 10**5000, 2**32, "3", None, 1j, [3]]),
        *(("A", value) for value in [[0, 1], np.zeros(3, int), np.zeros(2, np.int8), None]),
        ("A", np.broadcast_to(np.int32(1), (2,))),
        ("A", np.ma.array([1, 2], mask=[0, 1])),
        *(("p", value) for value in [{"x": 5}, {"x": 5, "y": 0, "z": 0}, (5, 0, 0), (300, 0), 0]),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
@pytest.mark.filterwarnings("error")
def test_errors_name_the_argument(kernel, name, value):
    with pytest.raises((TypeError, ValueError), match=f"argument `{name}: "):
        call(kernel, **{name: value})


def test_a_wrong_keyword_is_named(kernel):
    with pytest.raises(TypeError, match="no other parameter `m`"):
        kernel(np.zeros(2, np.int32), m=1, p=(5, 0))


def test_a_struct_of_small_fields_is_not_taken_for_a_wide_integer():
    Pair = Struct({"x": uint7, "y": uint7})

    def swap(pairs: Pair[1]) -> Pair[1]:
        swapped: Pair[1] = {"x": pairs[0].y, "y": pairs[0].x}
        return swapped

    pairs = np.array([(1, 9)], [("x", np.uint8), ("y", np.uint8)])
    assert allo.customize(swap).build()(pairs).tolist() == [(9, 1)]
