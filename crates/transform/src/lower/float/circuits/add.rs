//! The adder: order the terms, align the smaller, add, and normalize.

use alluvion_ir::Term;
use alluvion_numeric::Rounding;

use super::shifts::{bits_for, normalize, shift_right};
use super::{Fields, Unrounded, bit, format_of, has_nan_at_minus_zero, magnitude, rounds_up, word};
use crate::lower::retype::low_bits;

pub fn add<'f>(left: Term<'f>, right: Term<'f>, subtracts: bool) -> Term<'f> {
    let (format, formula) = (format_of(left), left.formula);
    let (precision, word, flushes) = (format.precision(), word(format), format.flush_subnormals);
    let (left_sign, right_sign) = (left.has_sign(), right.has_sign() ^ formula.truth(subtracts));
    let (x, y) = (magnitude(left), magnitude(right));
    let swaps = y.gt(x);
    let [larger, smaller] = [swaps.select(y, x), swaps.select(x, y)].map(|term| Fields::of(term, format));

    // Below the last place come two guard bits, and one that stands for all the rest.
    let (distance, count_bits) = (larger.exponent - smaller.exponent, bits_for(precision + 2));
    let distance = low_bits(distance, format.exponent_bits.into());
    let vanishes = if flushes { smaller.is_zero } else { formula.truth(false) };
    let count = low_bits(distance, count_bits)
        .unless((distance >> count_bits).ne(0) | vanishes, (1 << count_bits) - 1);
    let (aligned, sticky) = shift_right(smaller.significand << 2, count, count_bits);
    let aligned = aligned << 1 | (sticky & !vanishes).cast(word);

    // One adder also subtracts: it takes the complement, and a carry through one more low bit.
    let (opposed, bits) = (left_sign ^ right_sign, precision + 4);
    let addend = aligned ^ aligned.like(0).unless(opposed, (1u128 << bits) - 1);
    let carry = opposed.cast(word);
    let sum = low_bits(((larger.significand << 4 | 1) + (addend << 1 | carry)) >> 1, bits);

    // A sum that is subnormal is exact, so one that is flushed needs no limit to its shift.
    let (normal, count) = normalize(sum, bits, (!flushes).then_some(larger.exponent));
    let (hidden, height) = (bit(normal, bits - 1), larger.exponent - count);
    let is_nothing = if flushes { !hidden | larger.is_zero } else { sum.eq(0) };
    let negative = swaps
        .select(right_sign, left_sign)
        .unless(opposed & is_nothing, formula.truth(format.rounding == Rounding::Floor));
    let dropped = [bit(normal, 4), bit(normal, 3), low_bits(normal, 3).ne(0)];
    // A NaN is larger than any other term, so an exponent like an infinity's can only be another infinity's.
    let are_both_infinite = larger.is_infinite & distance.eq(0);
    Unrounded {
        negative,
        height,
        is_too_high: formula.truth(false),
        hidden: if flushes { formula.truth(true) } else { hidden },
        mantissa: low_bits(normal >> 4, precision - 1),
        rounds_up: rounds_up(format.rounding, negative, dropped),
        is_zero: if flushes { is_nothing | height.lt(0) } else { is_nothing },
        is_infinite: larger.is_infinite,
        is_nan: larger.is_nan | are_both_infinite & opposed | has_nan_at_minus_zero(left, right),
    }
    .pack(format)
}
