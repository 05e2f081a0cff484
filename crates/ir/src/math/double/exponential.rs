//! `exp`, and the functions that are built on it.

use std::f64::consts::LN_2;

use super::coefficients::TABLES;
use super::pair::{FORMAT, Pair, integer_anchor, power_of_two, signed_bits};
use crate::Term;

/// `2^exponent * e^rest`, with `rest` within half of `ln 2` from zero.
struct Reduced<'f> {
    exponent: Term<'f>,
    rest: Pair<'f>,
}

/// Two to plus or minus this power is well out of range.
fn exponent_reach() -> f64 {
    (4 - FORMAT.least_exponent()) as f64
}

fn clamp(x: Term, reach: f64) -> Term {
    x.min(reach).max(-reach)
}

/// `x * factor` rounded to an integer: as a float, and as an integer.
fn nearest_integer(x: Term, factor: f64) -> (Term, Term) {
    let anchor = integer_anchor(x);
    let anchored = x.fma(factor, anchor);
    (anchored - anchor, signed_bits(anchored) - signed_bits(anchor))
}

impl<'f> Reduced<'f> {
    fn of(x: Pair<'f>) -> Self {
        let [ln2_high, ln2_low] = TABLES.ln2;
        let high = clamp(x.high, exponent_reach() * LN_2);
        let (count, exponent) = nearest_integer(high, TABLES.log2_e[0]);
        let low = match x.low {
            Some(low) => count.fma(-ln2_low, low.unless(high.ne(x.high), 0.0)),
            None => count * -ln2_low,
        };
        Self { exponent, rest: Pair::new(count.fma(-ln2_high, high), low) }
    }

    /// `value * 2^exponent`, in two steps so that it overflows and underflows as it should.
    fn scale(value: Term<'f>, exponent: Term<'f>) -> Term<'f> {
        let half = exponent >> 1;
        value * power_of_two(half) * power_of_two(exponent - half)
    }

    fn value(self) -> Term<'f> {
        let rest = self.rest.rounded();
        let tail = (rest * rest).fma(TABLES.exp.rest_at(rest).fma(rest, 0.5), self.rest.low_or_zero());
        let head = Pair::ordered_sum(rest.like(1.0), self.rest.high);
        Self::scale(head.high + (head.low_or_zero() + tail), self.exponent)
    }

    /// `e^rest - 1`, to a few more bits than a float holds.
    fn growth(&self) -> Pair<'f> {
        let rest = Pair::from(self.rest.high) + self.rest.low_or_zero();
        let half_square = rest * rest.map(|half| half * 0.5);
        let cube = half_square.high * (rest.high + rest.high);
        let tail = cube.fma(TABLES.exp.rest_at(rest.high), half_square.low_or_zero());
        let sum = rest.plus_smaller(half_square.high.into());
        Pair::ordered_sum(sum.high, sum.low_or_zero() + tail)
    }

    /// Two to the `-multiple * exponent`, or something negligible where that is.
    fn inverse_power(&self, multiple: i32) -> Term<'f> {
        power_of_two(-(self.exponent * multiple).min(100))
    }

    /// `e^rest - 2^-exponent`, which is the whole less one, before scaling.
    fn less_one(&self) -> Pair<'f> {
        let inverse = self.inverse_power(1);
        ((Pair::from(inverse.like(1.0)) + -inverse) + self.growth()).normalized()
    }
}

pub fn exp(x: Pair) -> Term {
    Reduced::of(x).value()
}

/// As [`exp`], with less error for a caller that has made some of its own.
pub fn precise_exp(x: Pair) -> Term {
    let reduced = Reduced::of(x);
    Reduced::scale(x.like([1.0, 0.0]).plus_smaller(reduced.growth()).rounded(), reduced.exponent)
}

pub fn exp2(x: Term) -> Term {
    let x = clamp(x, exponent_reach());
    let (count, exponent) = nearest_integer(x, 1.0);
    let fraction = Pair::from(x - count);
    Reduced { exponent, rest: fraction * fraction.like(TABLES.ln2) }.value()
}

/// Below this, an odd function whose slope at zero is one rounds to its argument.
pub fn is_tiny(x: Term) -> Term {
    x.abs().lt(2f64.powi(-(FORMAT.precision() as i32) / 2 - 1))
}

/// Past this, `e^-x` is lost beside one.
fn saturation() -> f64 {
    f64::from(FORMAT.precision() + 3) * LN_2
}

pub fn expm1(x: Term) -> Term {
    let reduced = Reduced::of(x.max(-saturation()).into());
    let negligible = x.abs().lt(2f64.powi(-(FORMAT.precision() as i32) - 1));
    Reduced::scale(reduced.less_one().high, reduced.exponent).unless(negligible, x)
}

/// `(e^2x - 1) / (e^2x + 1)`
pub fn tanh(x: Term) -> Term {
    let reduced = Reduced::of((x.abs() * 2.0).min(saturation()).into());
    let numerator = reduced.less_one();
    let denominator = numerator + reduced.inverse_power(1) * 2.0;
    (numerator / denominator).rounded().times_sign_of(x).unless(is_tiny(x), x)
}

/// `(e^|x| + sign * e^-|x|) / 2`
fn hyperbolic(x: Term, sign: f64) -> Term {
    let reduced = Reduced::of(x.abs().into());
    let rising = Pair::from(x.like(1.0)).plus_smaller(reduced.growth());
    let falling = Pair::from(reduced.inverse_power(2) * sign) / rising;
    Reduced::scale((rising + falling).rounded(), reduced.exponent - 1)
}

pub fn sinh(x: Term) -> Term {
    hyperbolic(x, -1.0).times_sign_of(x).unless(is_tiny(x), x)
}

pub fn cosh(x: Term) -> Term {
    hyperbolic(x, 1.0)
}

pub fn erf(x: Term) -> Term {
    let size = x.abs();
    let slope = TABLES.erf.at(Pair::from(size) * size).normalized();
    // Scaled up, so that the smaller product does not underflow.
    let raised = size * 2f64.powi(64);
    let near = raised.fma(slope.high, raised * slope.low_or_zero()) * 2f64.powi(-64);
    let far = x.like(1.0) - exp(TABLES.log_erfc.at((size.min(TABLES.erf_limit) - 1.25).into()));
    size.lt(1.25).select(near, far).times_sign_of(x)
}
