"""Conversions round once, inside kernels and on the host."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import alluvion as allo
from alluvion.ir import types
from alluvion.ir.types import (
    BFloat,
    Fixed,
    Int,
    UInt,
    bfloat16,
    float16,
    float32,
    float64,
    int64,
    tfloat32,
)
from tests.formats import oracle

IN_ML_DTYPES = [
    "bfloat16",
    *(name for name in dir(types) if name.startswith(("float8_", "float6_", "float4_"))),
]
DIRECTED = [
    BFloat(5, 6, rounding=mode) for mode in ("floor", "ceiling", "toward_zero", "nearest_away")
]
NARROW = [
    float16,
    bfloat16,
    tfloat32,
    types.float8_e4m3fn,
    types.float8_e5m2fnuz,
    BFloat(6, 20, saturate=True),
]


def cast_bits(build, Source, Target, bits):
    SourceBits, TargetBits, count = UInt(Source.bits), UInt(Target.bits), len(bits)

    def cast(X: SourceBits[count]) -> TargetBits[count]:
        out: TargetBits[count]
        for i in range(count):
            converted: Target = X[i].bitcast(Source)
            out[i] = converted.bitcast(TargetBits)
        return out

    return build(cast)(bits)


def around_ties(T, count):
    """The format's values and the midpoints between them, each also nudged either way."""
    bits = oracle.edge_bits(T, count // 6, 0)
    values = oracle.gfloat_decode(T, bits)
    with np.errstate(all="ignore"):
        both = np.concatenate(
            [values, (values + oracle.gfloat_decode(T, bits ^ 1)) / 2, [1e300, -1e-300, math.inf]]
        )
        return np.concatenate([both, both * (1 + 2.0**-45), both * (1 - 2.0**-45)])


@pytest.mark.parametrize("T", NARROW + DIRECTED[:2], ids=repr)
def test_from_float64_in_a_kernel(build, T):
    values = around_ties(T, 300_000 * oracle.SCALE)
    found = cast_bits(build, float64, T, values.view(np.uint64))
    oracle.assert_same_floats(
        oracle.gfloat_decode(T, found), oracle.gfloat_round(T, values), values
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("T", [*NARROW, *DIRECTED, BFloat(4, 5, flush_subnormals=True)], ids=repr)
def test_rounding_arrays(T, dtype):
    with np.errstate(all="ignore"):
        values = around_ties(T, 60_000 * oracle.SCALE).astype(dtype)
    expected = oracle.gfloat_round(T, values.astype(np.float64))
    oracle.assert_same_floats(T.round(values), expected, values)
    oracle.assert_same_floats(oracle.gfloat_decode(T, T.to_bits(values)), expected, values)
    oracle.assert_same_floats(T.from_bits(T.to_bits(values)), expected, values)


@pytest.mark.parametrize("T", [bfloat16, BFloat(11, 40), BFloat(7, 10, rounding="floor")], ids=repr)
def test_from_int64(build, T):
    generator = np.random.default_rng(0)
    count = 5000 * oracle.SCALE
    values = oracle.patterns(generator, 62, count) * 2 >> generator.integers(0, 20, count)
    values = np.concatenate([[2**62 + 2**54 + 1, 2**30 + 2**22 + 1, -(2**63)], values | 1, ~values])
    found = cast_bits(build, int64, T, values.view(np.uint64))
    assert [oracle.decode(T, bits) for bits in found] == [
        oracle.rounded(T, Fraction(x)) for x in values.tolist()
    ]
    np.testing.assert_array_equal(T.to_bits(values), found)


@pytest.mark.parametrize(
    ("Source", "Target"),
    [
        (BFloat(15, 112), float32),
        (float64, BFloat(12, 40)),
        (tfloat32, float16),
        (Fixed(70, 40), bfloat16),
    ],
    ids=repr,
)
def test_between_formats(build, Source, Target):
    if isinstance(Source, Fixed):
        bits = oracle.edge_bits(BFloat(6, 63), 1000, 0) | 1
        values = [Fraction(raw - (raw >> 69 << 70), 2**40) for raw in bits]
    else:
        bits = oracle.edge_bits(Source, 1000, 0)
        values = [oracle.decode(Source, pattern) for pattern in bits]
    for value, found in zip(values, cast_bits(build, Source, Target, bits), strict=True):
        assert oracle.same(oracle.decode(Target, found), oracle.rounded(Target, value))


@pytest.mark.parametrize(
    ("Source", "Target"),
    [(bfloat16, Int(12)), (BFloat(12, 51), int64), (float32, Int(100))],
    ids=repr,
)
def test_to_integers_truncates_and_saturates(build, Source, Target):
    bits, limit = oracle.edge_bits(Source, 2000, 0), 2 ** (Target.bits - 1)
    for pattern, found in zip(bits, cast_bits(build, Source, Target, bits), strict=True):
        value = oracle.decode(Source, pattern)
        expected = 0 if value != value else math.trunc(max(-limit, min(value, limit - 1)))
        assert int(found) == expected % (2 * limit)


@pytest.mark.parametrize("name", IN_ML_DTYPES)
def test_ml_dtypes_arrays_go_in_and_come_back(name):
    T, dtype = getattr(types, name), getattr(ml_dtypes, name)
    values = np.arange(2**T.bits).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
    count = len(values)

    def square(X: T[count], wide: float32[count], written: T[count]) -> T[count]:
        out: T[count]
        for i in range(count):
            out[i] = X[i] * X[i]
            written[i] = wide[i]
        return out

    written = np.zeros_like(values)
    found = allo.customize(square).build()(values, values, written)
    assert found.dtype == T.dtype == dtype
    with np.errstate(all="ignore"):
        oracle.assert_same_floats(found, values * values, values)
        oracle.assert_same_floats(written, values)
    limits = ml_dtypes.finfo(dtype)
    for limit in ("max", "min", "eps", "smallest_normal", "smallest_subnormal"):
        assert getattr(T, limit) == float(getattr(limits, limit)), limit


@pytest.mark.parametrize(
    ("T", "dtype"),
    [
        (BFloat(5, 10), np.float16),
        (BFloat(4, 6), np.float16),
        (tfloat32, np.float32),
        (BFloat(9, 7), np.float64),
    ],
    ids=repr,
)
def test_results_take_the_narrowest_float_that_holds_them(T, dtype):
    def identity(X: T[3]) -> T[3]:
        return X

    values = [T.max, T.smallest_subnormal, -1.5]
    found = allo.customize(identity).build()(np.array(values))
    assert found.dtype == dtype
    assert found.tolist() == values
