//! Shifters that take two bits of the count at a time, the highest first. A step is then one lookup table of six
//! inputs for each bit, and a pipeline register can come between any two.

use alluvion_ir::{Scalar, Term};

use super::bit;
use crate::lower::retype::low_bits;

pub fn bits_for(count: u32) -> u32 {
    u32::BITS - count.leading_zeros()
}

/// The place and the width of each digit of a count. An odd bit comes last, where it joins the logic that follows.
fn digits(count_bits: u32) -> Vec<(u32, u32)> {
    let (mut end, mut digits) = (count_bits, Vec::new());
    while end > 0 {
        let width = end.min(2);
        end -= width;
        digits.push((end, width));
    }
    digits
}

/// The integer shifted right by the low `count_bits` bits of a count, and whether a set bit was dropped.
pub fn shift_right<'f>(mut integer: Term<'f>, count: Term<'f>, count_bits: u32) -> (Term<'f>, Term<'f>) {
    let mut sticky = integer.formula.truth(false);
    for (place, width) in digits(count_bits) {
        let digit = low_bits(count >> place, width);
        for run in (0..(1 << width) - 1).filter(|run| run << place < integer.scalar().width()) {
            sticky = sticky | digit.gt(run) & low_bits(integer >> (run << place), 1 << place).ne(0);
        }
        integer = integer >> (digit.cast(integer.scalar()) << place);
    }
    (integer, sticky)
}

/// Shifts an integer of `bits` bits left until its top bit is set, but no further than `limit`. It also gives
/// the count, which means nothing for zero.
pub fn normalize<'f>(mut integer: Term<'f>, bits: u32, limit: Option<Term<'f>>) -> (Term<'f>, Term<'f>) {
    let (formula, count_bits) = (integer.formula, bits_for(bits - 1));
    let mut count = formula.constant(Scalar::INT32, 0);
    // Whether the digits so far are the limit's, so that the next may not pass the limit's either.
    let mut is_tight = limit.map_or(formula.truth(false), |limit| (limit >> count_bits).eq(0));
    for (place, width) in digits(count_bits) {
        let allowed = low_bits(limit.unwrap_or(count) >> place, width);
        let reaches = |digit: u32| {
            if digit << place >= bits {
                return formula.truth(false);
            }
            (integer >> (bits - (digit << place))).eq(0) & (!is_tight | allowed.ge(digit))
        };
        let digit = if width == 1 {
            reaches(1).cast(Scalar::INT32)
        } else {
            let high = reaches(2);
            high.cast(Scalar::INT32) << 1 | high.select(reaches(3), reaches(1)).cast(Scalar::INT32)
        };
        is_tight = is_tight & digit.eq(allowed);
        let moved = if width == 1 {
            integer.unless(bit(digit, 0), integer << (1 << place))
        } else {
            integer << (digit.cast(integer.scalar()) << place)
        };
        (integer, count) = (low_bits(moved, bits), count << width | digit);
    }
    (integer, count)
}

/// The leading zeros among `bits` bits. For zero it is some count that takes no more bits than the others.
pub fn leading_zeros(integer: Term, bits: u32) -> Term {
    if bits == 1 {
        return integer.formula.constant(Scalar::INT32, 0);
    }
    let upper_bits = bits.next_power_of_two() / 2;
    let (upper, lower) = (integer >> (bits - upper_bits), low_bits(integer, bits - upper_bits));
    let is_clear = upper.eq(0);
    let within = is_clear.select(leading_zeros(lower, bits - upper_bits), leading_zeros(upper, upper_bits));
    is_clear.cast(Scalar::INT32) << upper_bits.ilog2() | within
}
