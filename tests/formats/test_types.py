"""The number types as Python objects: options, limits, and conversions of arrays."""

import math
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import alluvion as allo
import alluvion.dataflow as df
from alluvion.ir import types
from alluvion.ir.types import BFloat, Fixed, Float, Int, Stream, UFixed, float8_e4m3fn, float16


def test_one_format_has_several_spellings():
    assert BFloat(5, 10) == Float(16, 10) == float16
    assert len({BFloat(8, 10), Float(19, 10), types.tfloat32}) == 1
    assert BFloat(5, 10, saturate=True) != float16
    assert Fixed(8, 4, overflow="saturate") != Fixed(8, 4)
    assert repr(BFloat(4, 3, specials="fn")) == "float8_e4m3fn"
    assert repr(BFloat(6, 9, bias=20, saturate=True)) == "BFloat(6, 9, bias=20, saturate=True)"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BFloat(1, 3), "exponent bits must be from 2 to 15, not 1"),
        (lambda: BFloat(300, 3), "exponent bits must be from 2 to 15, not 300"),
        (lambda: BFloat(5, -1), "mantissa bits must be from 1 to 112, not -1"),
        (lambda: BFloat(5, 113), "mantissa bits must be from 1 to 112, not 113"),
        (lambda: Float(8, 7), "exponent bits must be from 2 to 15, not 0"),
        (lambda: BFloat(5, 2, bias=10**6), "bias must be from"),
        (lambda: BFloat(5, 2, rounding="up"), "`rounding` must be one of 'floor', .* not 'up'"),
        (lambda: BFloat(5, 2, specials="inf"), "`specials` must be one of 'ieee'"),
        (lambda: Fixed(0, 0), "width must be from 1"),
        (lambda: Fixed(8, 4, overflow="clip"), "`overflow` must be one of 'wrap'"),
        (lambda: UFixed(8, 4, overflow="wrap_sign_magnitude"), "only a signed type"),
        (lambda: float8_e4m3fn.from_bits([256]), "from 0 to 255"),
        (lambda: float8_e4m3fn.from_bits(np.array([-1])), "from 0 to 255"),
    ],
)
def test_the_impossible_is_a_clear_error(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_limits():
    assert (Fixed(8, 4).min, Fixed(8, 4).max, Fixed(8, 4).eps) == (-8, 7.9375, 0.0625)
    assert (UFixed(4, -2).min, UFixed(4, -2).max, UFixed(4, -2).eps) == (0, 60, 4)
    assert (Int(100).min, Int(100).max) == (-(2**99), 2**99 - 1)
    assert BFloat(15, 112).max == (2**113 - 1) * 2 ** (16384 - 113)
    assert BFloat(5, 10, flush_subnormals=True).smallest_subnormal == 2**-14


def test_fixed_point_bits():
    T = Fixed(12, 4)
    values = np.array([[-128, -0.0625], [1.53, 130]])
    assert T.round(values).tolist() == [[-128, -0.0625], [1.5, -126]]
    assert T.to_bits(values).tolist() == [[0x800, 0xFFF], [0x018, 0x820]]
    assert T.from_bits(T.to_bits(values)).tolist() == T.round(values).tolist()


def test_single_numbers_lists_and_strided_arrays():
    assert float8_e4m3fn.round(0.3) == 0.3125
    assert float8_e4m3fn.to_bits([1, Fraction(1, 3), -math.inf]).tolist() == [0x38, 0x2B, 0x7F]
    assert float8_e4m3fn.round(np.arange(40.0)[::-19]).tolist() == [40, 20, 1]
    assert Int(4).round([9, 9.5, math.nan]).tolist() == [-7, 7, 0]
    assert Int(70).to_bits(-1) == 2**70 - 1
    assert float16.round(np.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("T", [BFloat(12, 60), BFloat(15, 63), BFloat(15, 112)], ids=repr)
def test_formats_wider_than_float64_lose_nothing(T):
    def third(X: T[2]) -> T[2]:
        return X / 3

    found = allo.customize(third).build()([1, 2**2000])
    significand = round(Fraction(2 ** (T.mantissa_bits + 2), 3))
    expected = [Fraction(significand * scale, 2 ** (T.mantissa_bits + 2)) for scale in (1, 2**2000)]
    assert [Fraction(*value.as_integer_ratio()) for value in found] == expected
    assert (allo.customize(third).build()(found * 3) == found).all()
    assert (T.from_bits(T.to_bits(found)) == found).all()


def test_tables_and_mixed_formats():
    table = np.array([0.1, -3.3, 1000.0])
    Saturating = BFloat(4, 3, specials="fn", saturate=True)

    def scale(x: types.float8_e5m2) -> types.float32[3]:
        weights: Saturating[3] = table
        out: types.float32[3]
        for i in range(3):
            out[i] = weights[i] * x
        return out

    assert allo.customize(scale).build()(1.5).tolist() == [0.1015625 * 1.5, -3.25 * 1.5, 448 * 1.5]


@pytest.mark.parametrize(
    "T",
    [float8_e4m3fn, BFloat(7, 11), BFloat(12, 51), Fixed(9, 3, rounding="nearest_up")],
    ids=repr,
)
def test_stream_items(T):
    @df.region()
    def squares(X: T[50], Y: T[50]):
        pipe: Stream[T, 2]

        @df.kernel(mapping=[1], args=[X])
        def produce(source: T[50]):
            for i in range(50):
                pipe.put(source[i] * source[i])

        @df.kernel(mapping=[1], args=[Y])
        def consume(sink: T[50]):
            for i in range(50):
                sink[i] = -pipe.get()

    X, Y = T.round(np.arange(-25, 25) / 8), T.round(np.zeros(50))
    df.build(squares, target="simulator")(X, Y)
    np.testing.assert_array_equal(Y, -T.round(X.astype(np.float64) ** 2))


def test_the_example_plots_errors_that_fall_with_width(tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/format_sweep.py")
    errors = example["sweep"]()
    for values in errors.values():
        assert values == sorted(values, reverse=True) and 0 < values[-1] < 1e-4
    example["plot"](errors, tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "narrow, wide, lossy",
    [
        (Int(8), Fixed(8, 0, overflow="saturate"), Fixed(8, 0, overflow="saturate_symmetric")),
        (Fixed(4, 20), BFloat(5, 10), BFloat(5, 10, flush_subnormals=True)),
    ],
)
def test_an_array_is_written_only_through_a_type_that_keeps_its_values(narrow, wide, lossy):
    source = """
    def clear(X: Taken[2]):
        X[0] = 0

    def top(A: Given[2]):
        clear(A)
    """
    allo.customize(source, global_vars={"Given": narrow, "Taken": wide})
    with pytest.raises(allo.CompileError, match="writes this argument"):
        allo.customize(source, global_vars={"Given": narrow, "Taken": lossy})
