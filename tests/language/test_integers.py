"""Integers and their bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import alluvion as allo
from alluvion.ir.types import (
    Fixed,
    Int,
    Struct,
    UInt,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tests.helpers import agreed


def test_unsigned_ordering_with_top_bit_set():
    """Ordering two unsigned values follows their magnitude, top bit included."""

    def brightest(level: uint16[7]) -> uint16[1]:
        peak: uint16[1] = 0
        for n in range(7):
            if level[n] > peak[0]:
                peak[0] = level[n]
        return peak

    data = np.array([12, 41000, 300, 65001, 32767, 32768, 9], np.uint16)
    assert_array_equal(allo.customize(brightest).build()(data), [65001])


def test_literal_wider_than_32_bits():
    """A 64-bit literal keeps all of its bits."""

    def whiten(word: uint64[3]) -> uint64[3]:
        mixed: uint64[3] = 0
        for n in range(3):
            key: uint64 = 0x5DEECE66D1234567
            mixed[n] = word[n] ^ key
        return mixed

    data = [0, 77, 2**50 + 3]
    got = allo.customize(whiten).build()(np.array(data, np.uint64))
    assert [int(v) for v in got] == [v ^ 0x5DEECE66D1234567 for v in data]


def test_bitwise_complement():
    """The ~ operator flips every bit of its operand."""

    def clear_flags(status: uint8[5], ack: uint8[5]) -> uint8[5]:
        pending: uint8[5] = 0
        for n in range(5):
            pending[n] = status[n] & ~ack[n]
        return pending

    xs = np.array([0xFF, 0x3C, 0x81, 0x00, 0xA5], np.uint8)
    ys = np.array([0x0F, 0x04, 0x80, 0xFF, 0x00], np.uint8)
    assert_array_equal(allo.customize(clear_flags).build()(xs, ys), xs & ~ys)


def test_bit_fields_above_bit_64():
    """Fields written above bit 64 of a wide word read back unchanged."""

    def repack(field: uint32[4]) -> uint32[4]:
        beat: UInt(112) = 0
        beat[0:28] = field[0]
        beat[28:56] = field[1]
        beat[56:84] = field[2]
        beat[84:112] = field[3]
        back: uint32[4] = 0
        back[0] = beat[84:112]
        back[1] = beat[56:84]
        back[2] = beat[28:56]
        back[3] = beat[0:28]
        return back

    data = np.array([0xFEDCBA9, 0x8000001, 0xABCDEF7, 0x9555AAA], np.uint32)
    assert_array_equal(allo.customize(repack).build()(data), data[::-1])


def test_remainder_of_a_product_wider_than_128_bits():
    """A remainder is exact when its dividend needs more than 128 bits."""

    def cube_mod(base: uint64[4], modulus: uint64[4]) -> uint64[4]:
        rest: uint64[4] = 0
        for n in range(4):
            rest[n] = (base[n] * base[n] * base[n]) % modulus[n]
        return rest

    xs = [2**63 + 11, 2**64 - 59, 123456789012345, 3]
    ms = [2**61 - 1, 1000003, 2**62 + 135, 5]
    got = allo.customize(cube_mod).build()(np.array(xs, np.uint64), np.array(ms, np.uint64))
    assert [int(v) for v in got] == [pow(x, 3, m) for x, m in zip(xs, ms, strict=True)]


def test_single_bit_reads_as_zero_or_one():
    """A bit taken from a signed word counts as 0 or 1, never as -1."""

    def ones(word: int16[5]) -> int32[5]:
        count: int32[5] = 0
        for n, b in allo.grid(5, 16):
            count[n] += word[n][b]
        return count

    data = [-1, 0, 21845, -32768, 255]
    got = allo.customize(ones).build()(np.array(data, np.int16))
    assert_array_equal(got, [bin(v & 0xFFFF).count("1") for v in data])


def test_mask_as_wide_as_the_operand():
    """Masking with all ones at the operand's own width changes nothing."""

    def keep(octet: uint8[4]) -> int32[4]:
        same: int32[4] = 0
        for n in range(4):
            same[n] = octet[n] & 0xFF
        return same

    data = np.array([0, 127, 128, 255], np.uint8)
    assert_array_equal(allo.customize(keep).build()(data), [0, 127, 128, 255])


def test_augmented_assignment_promotes_like_plain_assignment():
    """x *= y converts its operands exactly as x = x * y does."""

    def fade(gain: float32[4], start: int32[4]) -> int32[4]:
        level: int32[4] = 0
        for n in range(4):
            level[n] = start[n]
            level[n] *= gain[n]
        return level

    gs = np.array([0.5, 0.25, 1.5, -0.75], np.float32)
    vs = np.array([100, 64, 10, 40], np.int32)
    assert_array_equal(allo.customize(fade).build()(gs, vs), [50, 16, 15, -30])


def test_loop_counter_in_shifts_and_xor():
    """A loop counter can be shifted and xor-ed like any other integer."""

    def gray() -> int32[24]:
        code: int32[24] = 0
        for n in range(24):
            code[n] = n ^ (n >> 1)
        return code

    assert_array_equal(allo.customize(gray).build()(), [n ^ (n >> 1) for n in range(24)])


@pytest.mark.parametrize(("x", "y"), [(7, 2), (-7, 2), (7, -2), (-7, -2), (-128, -1), (0, 5)])
def test_division_truncates_and_the_other_two_floor(x, y):
    def divide(a: int8, b: int8) -> (int32, int32, int32):
        return a / b, a // b, a % b

    assert agreed(divide, x, y) == (int(x / y), x // y, x % y)


def test_arithmetic_is_exact_until_it_is_stored():
    def mix(a: uint8, b: uint8, c: int64) -> (int32, int32, uint8, Int(200)):
        return a - b, (a + b) >> 1, a + b, c**3

    assert agreed(mix, 1, 255, -(2**62), cpp=True) == (-254, 128, 0, -(2**186))


def test_comparisons_use_exact_values():
    def below(a: int32, b: uint32, c: int64, f: float32) -> (uint1, uint1, uint1):
        return a < b, f < c, a < -0.5

    assert agreed(below, -1, 2**32 - 1, 2**53 + 1, 2.0**53, cpp=True) == (1, 1, 1)


@pytest.mark.parametrize("count", [0, 7, 8, 300])
def test_shifts_by_a_run_time_count(count):
    def shift(u: uint8, s: int8, n: int32) -> (int32, int32, int32, int64):
        return u << n, u >> n, s >> n, 1 << n

    wanted = (
        0x81 << count & 0xFFFFFFFF,
        0x81 >> count,
        -127 >> count,
        1 << count if count < 64 else 0,
    )
    assert agreed(shift, 0x81, -127, count) == wanted


def test_bool_takes_any_non_zero_value_and_uint1_the_low_bit():
    from alluvion.ir.types import bool

    def flags(x: int32) -> (bool, uint1):
        return x, x

    assert agreed(flags, 2, cpp=True) == (1, 0)


def test_bitcast_to_any_type_of_the_same_width():
    def recast(x: float32, q: Fixed(16, 8)) -> (int32, int16, float16, Fixed(32, 16)):
        return x.bitcast(int32), q.bitcast(int16), q.bitcast(float16), x.bitcast(Fixed(32, 16))

    word = int(np.float32(-1.5).view(np.int32))
    half = np.int16(-25728).view(np.float16)
    assert agreed(recast, -1.5, -100.5, cpp=True) == (word, -25728, half, word / 65536)


def test_struct_fields_are_read_written_and_passed():
    Pixel = Struct({"level": Int(5), "gain": float32})

    def boost(p: Pixel) -> Pixel:
        p["level"] -= 1
        p.gain *= 2
        return p

    def apply(pixels: Pixel[2]) -> Pixel[2]:
        out: Pixel[2]
        out[0] = boost(pixels[1])
        out[1] = {"level": -3, "gain": pixels[0]["gain"]}
        return out

    pixels = np.array([(1, 0.5), (-16, 4.0)], [("level", np.int8), ("gain", np.float32)])
    assert agreed(apply, pixels, cpp=True).tolist() == [(15, 8.0), (-3, 0.5)]


def test_a_left_shift_has_room_for_narrow_operands():
    def join(high: uint8, low: uint8, word: uint32) -> (int32, int32, uint64, int32):
        offset = word[25:31] << 5 | word[8:12] << 1
        return high << 4 | low, offset, word << 20, (high << 24) > 0

    wanted = (0xAB7, 0x3F << 5 | 0xF << 1, 0xFE000F00 << 20, 1)
    assert agreed(join, 0xAB, 7, 0xFE000F00, cpp=True) == wanted


def test_fixed_point_shifts_in_its_own_type_as_ap_fixed_does():
    def scale(x: Fixed(8, 3)) -> (Fixed(25, 10), Fixed(25, 10)):
        return x << 2, x * 4

    assert agreed(scale, 5.375) == (-10.5, 21.5)


@pytest.mark.parametrize("T", [int32, int64], ids=repr)
def test_a_shift_there_and_back_extends_the_sign_for_any_destination(T):
    def fields(x: int32, n: int32) -> (T, T, T):
        return (x << 20) >> 20, (x << 20) >> 24, (x << n) >> n

    assert agreed(fields, 0x1800, 20) == (-2048, -128, -2048)


def test_int_is_exact():
    def whole(a: int32, u: uint32, x: Fixed(48, 8), f: float32) -> (int64, int64, int64, int64):
        return int(a + a), int(u), int(x), int(f)

    found = agreed(whole, 2**30, 2**32 - 1, -(2**35) - 0.5, 2.0**40)
    assert found == (2**31, 2**32 - 1, -(2**35), 2**40)


def test_int1_is_a_flag():
    def flags(A: int32[4], enabled: Int(1)) -> (int32, int32, Int(1)[4]):
        hits: Int(1)[4] = A > 0
        return hits.sum(), A[hits[0]] if enabled == 1 else 0, hits

    count, chosen, hits = agreed(flags, [1, 7, 0, 3], 1, cpp=True)
    assert (count, chosen, hits.tolist()) == (3, 7, [1, 1, 0, 1])
