"""Fixed point and floats."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import alluvion as allo
from alluvion.ir.types import (
    Fixed,
    Int,
    UInt,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int32,
)
from tests.helpers import agreed


def test_signed_fixed_point_ordering():
    """Negative fixed-point values order below positive ones."""
    Q = Fixed(12, 4)

    def lower(p: Q[5], q: Q[5]) -> Q[5]:
        small: Q[5] = 0
        for n in range(5):
            if p[n] < q[n]:
                small[n] = p[n]
            else:
                small[n] = q[n]
        return small

    xs = np.array([-1.5, 2.25, -7.0, 0.0625, 3.0])
    ys = np.array([0.5, -0.125, -6.5, 0.0, 9.75])
    assert_array_equal(allo.customize(lower).build()(xs, ys), np.minimum(xs, ys))


def test_narrow_integer_widens_to_fixed_point():
    """An integer keeps its value and sign in a fixed-point type that can hold it."""
    Q = Fixed(20, 11)

    def widen(code: Int(7)[6]) -> Q[6]:
        volts: Q[6] = 0
        for n in range(6):
            volts[n] = code[n]
        return volts

    data = np.array([-64, -1, 0, 1, 37, 63], np.int32)
    assert_array_equal(allo.customize(widen).build()(data), data.astype(float))


def test_fixed_point_constant_table():
    """A fixed-point table can be initialised from a NumPy array."""
    Q = Fixed(14, 6)
    window = np.array([0.125, -0.75, 1.5, -2.015625, 0.5])

    def taper(sample: Q[5]) -> Fixed(28, 12)[5]:
        weight: Q[5] = window
        shaped: Fixed(28, 12)[5] = 0
        for n in range(5):
            shaped[n] = sample[n] * weight[n]
        return shaped

    data = np.array([4.0, 2.5, -3.0, 1.0, -0.25])
    assert_array_equal(allo.customize(taper).build()(data), data * window)


def test_exponential_of_half_precision():
    """allo.exp accepts float16 and is right to half precision."""

    def decay(t: float16[6]) -> float16[6]:
        e: float16[6] = 0
        for n in range(6):
            e[n] = allo.exp(t[n])
        return e

    data = np.array([-4, -1.5, -0.25, 0, 0.75, 3], np.float16)
    got = allo.customize(decay).build()(data)
    assert_allclose(got.astype(float), np.exp(data.astype(float)), rtol=2e-3)


def test_bfloat16_ordering():
    """Two bfloat16 values can be compared."""

    def wins(p: float32[4], q: float32[4]) -> int32[4]:
        flag: int32[4] = 0
        for n in range(4):
            left: bfloat16 = p[n]
            right: bfloat16 = q[n]
            if left >= right:
                flag[n] = 1
        return flag

    xs = np.array([1.5, -2.0, 0.25, -8.0], np.float32)
    ys = np.array([1.0, 3.0, 0.25, -4.0], np.float32)
    assert_array_equal(allo.customize(wins).build()(xs, ys), xs >= ys)


def test_function_from_the_math_module():
    """A function from Python's math module works on a run-time value."""

    def radius(u: float32[3], v: float32[3]) -> float32[3]:
        r: float32[3] = 0
        for n in range(3):
            r[n] = math.sqrt(u[n] * u[n] + v[n] * v[n])
        return r

    xs = np.array([3, 5, -8], np.float32)
    ys = np.array([4, 12, 15], np.float32)
    assert_allclose(allo.customize(radius).build()(xs, ys), [5, 13, 17], rtol=1e-6)


def test_a_literal_takes_the_format_of_its_partner():
    def scale(x: float64, y: float32, n: int32) -> (float64, float64, float64):
        return x * 0.1, y * 0.1, n * 0.1

    single = float(np.float32(3) * np.float32(0.1))
    assert agreed(scale, 3.0, 3.0, 3, cpp=True) == (3.0 * 0.1, single, 3 * 0.1)


def test_float_to_integer_truncates_and_saturates():
    def whole(x: float32[6]) -> (int8[6], UInt(5)[6]):
        return x, x

    signed, unsigned = agreed(whole, np.array([-1.9, 1.9, 1e9, -1e9, np.nan, np.inf]), cpp=True)
    assert signed.tolist() == [-1, 1, 127, -128, 0, 127]
    assert unsigned.tolist() == [0, 1, 31, 0, 0, 31]


def test_fixed_point_floors_and_wraps_but_gives_integers_toward_zero():
    def convert(x: float32[3]) -> (Fixed(6, 2)[3], int32[3]):
        q: Fixed(6, 2)[3] = x
        return q, q

    fixed, whole = agreed(convert, np.array([-1.3, 1.3, 8.0]), cpp=True)
    assert fixed.tolist() == [-1.5, 1.25, -8.0]
    assert whole.tolist() == [-1, 1, -8]


def test_two_formats_meet_in_one_that_holds_both():
    def add(a: float16, b: bfloat16) -> float64:
        return a + b

    assert agreed(add, 1 + 2.0**-10, 256.0) == 257 + 2.0**-10


def test_nothing_is_fused():
    def residue(a: float32, b: float32) -> float32:
        return a * a - b

    a = np.float32(1 + 2.0**-12)
    assert agreed(residue, a, a * a, cpp=True) == 0
