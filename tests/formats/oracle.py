"""Float formats from their definition, in exact fractions, and operands that crowd their edges."""

import math
import operator
import os
from fractions import Fraction

import gfloat
import numpy as np

SCALE = int(os.environ.get("ALLUVION_TEST_SCALE", "1"))
GFLOAT_MODES = {
    "nearest_even": gfloat.RoundMode.TiesToEven,
    "nearest_away": gfloat.RoundMode.TiesToAway,
    "toward_zero": gfloat.RoundMode.TowardZero,
    "floor": gfloat.RoundMode.TowardNegative,
    "ceiling": gfloat.RoundMode.TowardPositive,
}
HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceiling": math.ceil,
    "toward_zero": math.trunc,
    "nearest_even": round,
    "nearest_up": lambda x: math.floor(x + HALF),
    "nearest_down": lambda x: math.ceil(x - HALF),
    "nearest_away": lambda x: math.trunc(x + HALF if x > 0 else x - HALF),
    "nearest_toward_zero": lambda x: math.ceil(x - HALF) if x > 0 else math.floor(x + HALF),
}


def gfloat_format(T):
    return gfloat.FormatInfo(
        repr(T),
        T.bits,
        T.mantissa_bits + 1,
        bias=T.bias,
        is_signed=True,
        domain=gfloat.Domain.Extended if T.specials == "ieee" else gfloat.Domain.Finite,
        has_nz=T.specials != "fnuz",
        num_high_nans={"ieee": 2**T.mantissa_bits - 1, "fn": 1}.get(T.specials, 0),
        has_subnormals=True,
        is_twos_complement=False,
    )


def flushed(T, values):
    if not T.flush_subnormals:
        return values
    zero = 0.0 if T.specials == "fnuz" else np.copysign(0.0, values)
    return np.where(np.abs(values) < 2.0 ** (1 - T.bias), zero, values)


def gfloat_decode(T, bits):
    return flushed(T, gfloat.decode_ndarray(gfloat_format(T), bits.astype(np.int64)))


def gfloat_round(T, values):
    if T.specials == "none":
        values = np.where(np.isnan(values), 0.0, values)
    saturates = T.saturate or T.specials == "none"
    with np.errstate(all="ignore"):
        rounded = gfloat.round_ndarray(
            gfloat_format(T), values, GFLOAT_MODES[T.rounding], saturates
        )
    return flushed(T, rounded)


def assert_same_floats(found, expected, *operands):
    """Zeros must have the same sign, and any NaN equals any other."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    wrong = (found.view(np.uint64) != expected.view(np.uint64)) & ~(
        np.isnan(found) & np.isnan(expected)
    )
    first = wrong.argmax()
    assert not wrong.any(), (
        f"{wrong.sum()} wrong, such as {found.flat[first]!r} for {expected.flat[first]!r} "
        f"from {[operand.flat[first] for operand in operands]}"
    )


def decode(T, bits):
    """A Fraction, or a float for zeros, infinities and NaN. For formats with IEEE's specials."""
    field, mantissa = divmod(int(bits) % 2 ** (T.bits - 1), 2**T.mantissa_bits)
    sign = -1 if int(bits) >> T.bits - 1 else 1
    if field == 2**T.exponent_bits - 1:
        return math.nan if mantissa else sign * math.inf
    significand = mantissa + (2**T.mantissa_bits if field else 0)
    scale = Fraction(2) ** (max(field, 1) - T.bias - T.mantissa_bits)
    return sign * significand * scale if significand else sign * 0.0


def binade(value):
    """The floor of the binary logarithm of a Fraction's size."""
    guess = value.numerator.bit_length() - value.denominator.bit_length()
    return guess - (abs(value) < Fraction(2) ** guess)


def rounded(T, value):
    """What `decode` gives for the result of rounding to `T`."""
    if isinstance(value, float):
        return value
    if value == 0:
        return -0.0 if T.rounding == "floor" else 0.0
    sign = 1 if value > 0 else -1
    unit = Fraction(2) ** (max(binade(value), 1 - T.bias) - T.mantissa_bits)
    result = ROUNDINGS[T.rounding](value / unit) * unit
    largest = decode(T, (2**T.exponent_bits - 1 << T.mantissa_bits) - 1)
    if abs(result) > largest:
        stays_finite = T.rounding in ("toward_zero", "floor" if sign > 0 else "ceiling")
        return sign * (largest if stays_finite else math.inf)
    return result or sign * 0.0


def stand_in(value):
    """A float that behaves as `value` does beside a zero, an infinity or a NaN."""
    return value if isinstance(value, float) else 1.0 if value > 0 else -1.0


def exact(operation, x, y):
    """`operation` on two results of `decode`. Zeros add as when rounding to nearest."""
    if isinstance(x, Fraction) and isinstance(y, Fraction):
        return operation(x, y)
    if operation is operator.add and (x == 0) != (y == 0):
        return x or y
    with np.errstate(all="ignore"):
        return float(operation(np.float64(stand_in(x)), np.float64(stand_in(y))))


def exact_sum(T, x, y):
    if T.rounding == "floor" and x == 0 and y == 0:
        return -(-x - y)
    return exact(operator.add, x, y)


def exact_root(T, x):
    """Something that rounds to `T` as the root does."""
    if isinstance(x, float) or x < 0:
        return math.nan if x < 0 else x
    scale = Fraction(2) ** (T.mantissa_bits + 4 - binade(x) // 2)
    root = math.isqrt(math.floor(x * scale**2))
    return (root + (0 if root**2 == x * scale**2 else HALF)) / scale


def same(x, y):
    return repr(x) == repr(y) if isinstance(x, float) or isinstance(y, float) else x == y


def patterns(generator, width, count):
    """Integers of at most 63 bits: random, or made of long runs, which bring ties and carries."""
    runs = generator.integers(0, 2, count) * (2**width - 1)
    for _ in range(3):
        runs ^= (1 << generator.integers(0, width + 1, count)) - 1
    return np.where(generator.random(count) < 0.6, runs, generator.integers(0, 2**width, count))


def edge_bits(T, count, seed):
    """Bit patterns: anywhere in the range, near one, and where products are subnormal."""
    generator = np.random.default_rng(seed)
    top = 2**T.exponent_bits - 1
    spread = generator.integers(-T.mantissa_bits - 2, T.mantissa_bits + 3, count)
    centres = [T.bias, T.bias // 2, T.bias * 3 // 2, 0, top]
    near = np.clip(
        generator.choice(centres, count, p=[0.5, 0.2, 0.1, 0.1, 0.1]) + spread // 2, 0, top
    )
    field = np.where(
        generator.random(count) < 0.8, near, patterns(generator, T.exponent_bits, count)
    )
    bits = (generator.integers(0, 2, count) << T.exponent_bits | field).astype(
        np.uint64 if T.bits <= 64 else object
    )
    for length in (T.mantissa_bits // 2, (T.mantissa_bits + 1) // 2):
        bits = bits << length | patterns(generator, length, count).astype(bits.dtype)
    return bits
