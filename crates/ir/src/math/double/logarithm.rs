//! Logarithms, and powers through them.

use std::f64::consts::FRAC_1_SQRT_2;

use super::coefficients::TABLES;
use super::exponential::precise_exp;
use super::pair::{FORMAT, Pair, Polynomial, integer_anchor, power_of_two, signed_bits};
use crate::{Term, Unary};

/// `2^exponent * (1 + excess)`, where the second factor is within the root of two from one.
struct Reduced<'f> {
    exponent: Term<'f>,
    excess: Term<'f>,
}

impl<'f> Reduced<'f> {
    /// `x` must be positive and finite for the result to mean anything.
    fn of(x: Term<'f>) -> Self {
        let stored = u32::from(FORMAT.mantissa_bits);
        let subnormal = x.lt(power_of_two(signed_bits(x).like(1 - FORMAT.bias)));
        let bits = signed_bits(x.unless(subnormal, x * 2f64.powi(stored as i32)));
        let binades = (bits - signed_bits(x.like(FRAC_1_SQRT_2))) >> stored;
        let anchor = integer_anchor(x);
        let exponent =
            (signed_bits(anchor) + binades.unless(subnormal, binades - stored)).bitcast(x.scalar());
        Self { exponent: exponent - anchor, excess: (bits - (binades << stored)).bitcast(x.scalar()) - 1.0 }
    }

    /// `log(1 + excess) = 2 atanh(excess / (2 + excess))`
    fn log_of_factor(&self, atanh: &Polynomial) -> Pair<'f> {
        let mut ratio = Pair::from(self.excess) / Pair::ordered_sum(self.excess.like(2.0), self.excess);
        if !atanh.leading.is_empty() {
            ratio = ratio.normalized();
        }
        atanh.odd_at(ratio).map(|half| half + half)
    }

    fn log(&self, atanh: &Polynomial) -> Pair<'f> {
        let exponent = Pair::from(self.exponent);
        (exponent * exponent.like(TABLES.ln2)).plus_smaller(self.log_of_factor(atanh))
    }
}

/// `logarithm`, or what any logarithm of `x` is when `x` is not positive and finite.
fn with_special_cases<'f>(logarithm: Term<'f>, x: Term<'f>) -> Term<'f> {
    x.lt(f64::INFINITY).select(logarithm, x).unless(x.lt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY)
}

pub fn log(x: Term) -> Term {
    with_special_cases(Reduced::of(x).log(&TABLES.atanh).rounded(), x)
}

pub fn log2(x: Term) -> Term {
    let reduced = Reduced::of(x);
    let natural = reduced.log_of_factor(&TABLES.atanh);
    let sum = Pair::from(reduced.exponent).plus_smaller(natural * natural.like(TABLES.log2_e));
    with_special_cases(sum.rounded(), x)
}

pub fn log10(x: Term) -> Term {
    let natural = Reduced::of(x).log(&TABLES.atanh);
    with_special_cases((natural * natural.like(TABLES.log10_e)).rounded(), x)
}

pub fn log1p(x: Term) -> Term {
    let (sum, error) = x.like(1.0).sum_and_error(x);
    let mut reduced = Reduced::of(sum);
    // Near zero the excess is `x` itself, and the rounding of the sum need not be made good.
    let near = reduced.exponent.eq(0.0);
    reduced.excess = reduced.excess.unless(near, x);
    let logarithm = reduced.log(&TABLES.atanh);
    let corrected = logarithm.high + (logarithm.low_or_zero() + (error / sum).unless(near, 0.0));
    let negligible = x.abs().lt(2f64.powi(-(FORMAT.precision() as i32) - 1));
    with_special_cases(corrected, sum).unless(negligible, x)
}

pub fn power<'f>(base: Term<'f>, exponent: Term<'f>) -> Term<'f> {
    let size = base.abs();
    let mut logarithm = Reduced::of(size).log(&TABLES.precise_atanh).normalized();
    logarithm.high = with_special_cases(logarithm.high, size);
    let magnitude = precise_exp(logarithm * exponent).unless(size.eq(1.0) & !exponent.is_nan(), 1.0);
    let is_whole = |number: Term<'f>| number.unary(Unary::Truncate).eq(number);
    let odd = is_whole(exponent) & !is_whole(exponent * 0.5);
    let undefined = base.lt(0.0) & size.lt(f64::INFINITY) & !is_whole(exponent);
    (magnitude.unless(odd, magnitude.times_sign_of(base)))
        .unless(undefined, f64::NAN)
        .unless(exponent.eq(0.0) | base.eq(1.0), 1.0)
}
