"""Variables that start as bare literals."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import alluvion as allo
from alluvion.ir.types import Fixed, Int, float16, float32, float64, int32, int64, uint8, uint64
from tests.helpers import agreed

Q = Fixed(16, 8)


@pytest.mark.parametrize("start", [0, False])
@pytest.mark.parametrize("T", [uint8, int32, int64, uint64, Int(100)], ids=repr)
def test_an_integer_total_keeps_every_bit(T, start):
    def total(A: T[5]) -> Int(128):
        s = start
        for i in range(5):
            s += A[i]
        return s

    assert agreed(total, [T.max] * 5, cpp=T is int64) == 5 * T.max


def test_a_copy_of_a_literal_and_a_choice_among_them_grow_too():
    def totals(A: int64[3], x: float64, fresh: bool) -> (int64, int64, int64, float64):
        start, rest = 0, 0.0
        copied, chosen, least, real = start, 0 if fresh else 1, min(start, 5), rest
        for i in range(3):
            copied += A[i]
            chosen += A[i]
            least += A[i]
            real += x
        return copied, chosen, least, real

    whole = 3 * 2**40
    assert agreed(totals, [2**40] * 3, 0.1, False) == (whole, whole + 1, whole, 0.1 + 0.1 + 0.1)


def test_a_total_over_an_open_size_has_room_for_its_products():
    def energy(A: int32[...]) -> Int(128):
        s = k = 0
        while k < len(A):
            s += A[k] * A[k]
            k += 1
        return s

    assert agreed(energy, np.full(9, -(2**31), np.int32)) == 9 * 2**62


@pytest.mark.parametrize("start", [0, 0.0])
@pytest.mark.parametrize(("T", "format"), [(float16, np.float32), (float64, np.float64)], ids=str)
def test_a_float_total_has_the_widest_format(T, format, start):
    def total(A: T[4]) -> float64:
        s = start
        for i in range(4):
            s += A[i]
        return s

    A = T.round([0.1, 1000.3, 0.007, 3])
    assert agreed(total, A) == np.add.accumulate(A, dtype=format)[-1]


def test_the_literal_itself_is_rounded_only_to_the_final_format():
    def nudged(x: float64) -> (float64, float64):
        s, least = 0.1, 1e300
        s += x
        return s, least

    assert agreed(nudged, 1.0) == (1.1, 1e300)


@pytest.mark.parametrize("start", [0, 0.0])
def test_fixed_point_flows_in_whole(start):
    Fine = Fixed(48, 24)

    def total(A: Fine[4]) -> (float64, float64):
        s = peak = start
        for i in range(4):
            s += A[i]
            peak = max(peak, A[i])
        return s, peak

    A = Fine.round([8e6 + 0.1, 8e6, 2**-24, 5.3])
    assert agreed(total, A) == (float(sum(map(Fraction, A))), A[0])


def test_fixed_point_that_needs_ever_more_bits_is_refused():
    def smooth(A: Q[4]) -> Q:
        level = 0
        for i in range(4):
            level = (level + A[i]) * 0.3
        return level

    with pytest.raises(allo.CompileError, match="(?s)more bits after the point.*level = 0"):
        allo.customize(smooth)


def test_values_flow_through_other_variables_and_lists():
    def sequences(n: int32) -> (int64, int64, int64):
        a, b = 0, 1
        product, sums = 1, [0, 0]
        for i in range(n):
            a, b = b, a + b
            sums[i % 2] += a
            if i < 20:
                grown = product * (i + 1)
                product = grown
        return a, product, sums[0] + sums[1]

    assert agreed(sequences, 80) == (23416728348467685, 2432902008176640000, 61305790721611590)


def test_bits_shifted_into_a_literal_variable_stay():
    def gather(A: uint8[7]) -> (int64, int64):
        big = little = 0
        for i in range(7):
            big = big << 8 | A[i]
            little |= A[i] << 8 * i
        return big, little

    data = bytes(range(249, 256))
    assert agreed(gather, list(data)) == tuple(int.from_bytes(data, o) for o in ("big", "little"))


def test_a_wide_position_still_gives_slices_and_loops_their_sizes():
    def words(A: uint8[16], n: int32) -> int32:
        k = total = 0
        while k < n:
            total += A[k + 1 : k + 3].sum()
            for j in range(k, k + 4):
                total += A[j]
            k += 4
        return total

    s = allo.customize(words)
    s.unroll("j")
    assert s.build()(np.arange(16), 16) == 120 + 60
    assert not [request for request in s.requests() if not request.met]


def test_a_list_takes_the_type_of_the_parameter_that_writes_it():
    def double(A: int32[2]):
        A *= 2

    def counts(x: int32) -> int32:
        seen = [1, 2]
        seen[0] += x
        double(seen)
        return seen[0]

    assert agreed(counts, 4) == 10


def test_python_helpers_run_once_though_the_types_change():
    numbers = itertools.count(1)

    def drawn():
        return next(numbers)

    def total(x: int64) -> int64:
        s = 0
        s += x * drawn()
        return s * drawn()

    assert agreed(total, 2**40) == 2**41 and next(numbers) == 3


def test_a_type_that_is_made_from_its_own_width_is_refused():
    def endless(x: int32) -> int32:
        s = 0
        wider: Int(s.bits + 1) = x
        s = wider
        return s

    with pytest.raises(allo.CompileError, match="keep needing more bits"):
        allo.customize(endless)


@pytest.mark.parametrize("T", [uint8, int32], ids=repr)
def test_unused_bits_cost_no_hardware(T):
    def inferred(A: T[256], n: int32) -> float32:
        count = 0
        total = 0
        for i in range(n):
            total += A[i]
            count += A[i] > 9
        return int32(total) + count

    def declared(A: T[256], n: int32) -> float32:
        count: int32 = 0
        total: int32 = 0
        for i in range(n):
            total += A[i]
            count += A[i] > 9
        return total + count

    first, second = (allo.customize(k).build("timed").resources for k in (inferred, declared))
    assert first.flip_flops <= second.flip_flops and first.lookup_tables <= second.lookup_tables


def test_code_that_only_the_final_type_allows_compiles():
    def kernel(A: float32[4], B: uint8[7]) -> (float32, uint8):
        total = word = 0
        for i in range(4):
            total += A[i]
        mean = total / 4
        mean += 0.5
        for i in range(7):
            word = word << 8 | B[i]
        return mean, word[32:40]

    assert agreed(kernel, [1, 1, 1, 2], [1, 2, 3, 4, 5, 6, 7]) == (1.75, 3)


@pytest.mark.parametrize("use", ["bits.bitcast()", "(bits | 1).bitcast()", "bits.reverse()"])
def test_a_use_that_depends_on_a_grown_width_is_refused(use):
    text = f"def one(e: int32) -> float32:\n    bits = 0\n    bits |= e << 23\n    return {use}"
    with pytest.raises(allo.CompileError, match="(?s)width of `bits`.*bits: int32"):
        allo.customize(text)


def test_a_grown_variable_is_reinterpreted_at_a_stated_width():
    def one(e: int32) -> (float32, float64, float32):
        single = double = same = 0
        single |= e << 23
        double |= (e + 896) << 52
        same = int32(single)
        return single[0:32].bitcast(), double.bitcast(float64), same.bitcast()

    assert agreed(one, 127) == (1, 1, 1)


def test_a_list_of_fractions_is_not_written_as_integers():
    def clear(A: int32[2]):
        A[1] = 0

    def kernel(x: float32) -> float32:
        sums = [0, 0]
        sums[0] += x
        clear(sums)
        return sums[0]

    with pytest.raises(allo.CompileError, match="writes it as integers"):
        allo.customize(kernel)


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
def test_a_helper_that_raises_is_not_run_again(exception):
    calls = []

    def failing():
        calls.append(1)
        raise exception

    def total(x: int64) -> int64:
        s = 0
        s += x
        return s

    def kernel(x: int64) -> int64:
        return total(x) + failing()

    with pytest.raises((allo.CompileError, KeyboardInterrupt)):
        allo.customize(kernel)
    assert len(calls) == 1
