//! `exp`, and the functions that grow as it does.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Levelling, TINY, WORKING, is_below, moderate};
use crate::Term;
use crate::math::datapath::{
    Datapath, Floating, Number, approximate_by_pieces, magnitude_of, polynomials, two_to, value_of,
};

/// The table has `2^STEP_BITS` powers of two in each binade.
const STEP_BITS: i32 = 4;
const STEPS: usize = 1 << STEP_BITS;
/// Past this, `e^x` overflows or rounds to zero.
pub const EXP_LIMIT: f32 = 104.0;
/// What a power from one to two may err by, if it is rounded next.
pub const LAST_ERROR: f64 = 0.68 / (1 << 24) as f64;
/// The same where more steps follow.
pub const EARLY_ERROR: f64 = 0.3 / (1 << 24) as f64;

/// `x = steps * ln 2 + rest`, where `steps` has [`STEP_BITS`] bits after the point.
struct Reduced<'d> {
    steps: Number<'d>,
    rest: Number<'d>,
}

impl<'d> Reduced<'d> {
    /// `ln 2` comes in two parts that each fit a hardware multiplier (Cody and Waite's method).
    fn of(x: Number<'d>) -> Self {
        let path = x.path;
        let steps = x.floor(10).times(path.constant(LOG2_E, 16), STEP_BITS);
        let high = path.constant(LN_2, 17);
        let low = path.constant(high.least() - LN_2, 35);
        let rest = x.less_product(steps, high, 0.0238) + steps.times(low, x.fraction);
        Self { steps, rest: rest.within(-0.0234, 0.0234) }
    }
}

fn step_power(step: usize) -> f64 {
    libm::exp2(step as f64 / STEPS as f64)
}

/// `e^x`, with a significand near the range from one to two that errs by at most `error`.
pub fn exponential(x: Number, error: f64) -> Floating {
    let Reduced { steps, rest } = Reduced::of(x);
    let significand = polynomials(steps, STEPS, rest, error, |step, rest| step_power(step) * libm::exp(rest));
    Floating { significand, exponent: steps.as_integer().floor(0) }
}

/// The same for `2^x`.
pub fn power_of_two(x: Number, error: f64) -> Floating {
    let one = x.path.integer(1);
    let steps = x.times(one, STEP_BITS);
    let rest = x.less_product(steps, one, two_to(-STEP_BITS - 1));
    let significand = polynomials(steps, STEPS, rest, error, |step, rest| step_power(step) * libm::exp2(rest));
    Floating { significand, exponent: steps.as_integer().floor(0) }
}

pub fn exp<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    exponential(value_of(path, x, WORKING, EXP_LIMIT), LAST_ERROR).rounded()
}

pub fn exp2<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    power_of_two(value_of(path, x, WORKING, 152.0), LAST_ERROR).rounded()
}

/// Near zero, the polynomial that would give `e^x` gives `(e^x - 1) / x` from a second half of its table.
pub fn expm1<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let Reduced { steps, rest } = Reduced::of(value_of(path, x, WORKING + 1, 89.0));
    let steps = steps.as_integer();
    let is_near = (steps + path.constant(0.5, 1)).floor(0).is_zero();
    let index = steps.below(0).unless(is_near, steps.below(0) + path.integer(1));
    let value = polynomials(index, 2 * STEPS, rest, 0.15 * two_to(-24), |piece, rest| {
        if piece < STEPS {
            return step_power(piece) * libm::exp(rest);
        }
        let step = (piece + STEPS / 2) % STEPS;
        let x = (step as f64 / STEPS as f64 - 0.5) * LN_2 + rest;
        libm::expm1(x) / x
    });
    // The smaller of one and the power is shifted down, and taken from the other.
    let (exponent, one, is_negative) = (steps.floor(0), path.constant(1.0, WORKING), x.has_sign());
    let (larger, smaller) = (value.unless(is_negative, one), one.unless(is_negative, value));
    let far = Floating {
        significand: (larger - smaller.shifted_down(exponent.abs())).within(0.25, 2.0),
        exponent: exponent.max(path.integer(0)),
    };
    let near = moderate(path, x, -25, 0).times(value, WORKING);
    far.unless(is_near, near).rounded().times_sign_of(x).unless(is_below(x, -25), x)
}

/// `x` times `sinh(x) / x`, or `e^x` times `(1 - e^-2x) / 2`.
pub fn sinh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let levelling = Levelling { limit: 9.125, shrinks: true, place: -2, error: 0.14 * two_to(-24) };
    let (factor, is_near) = levelling.fit(path, x, |x| libm::sinh(x) / x / 2.0, |x| -libm::expm1(-2.0 * x));
    let power = exponential(magnitude_of(path, x, WORKING, 90.0), 0.2 * two_to(-24));
    let half = Floating { exponent: power.exponent - path.integer(1), ..power };
    let near = moderate(path, x, TINY, 0);
    let twice = Floating { exponent: near.exponent + path.integer(1), ..near };
    let product = half.unless(is_near, twice).times(factor, WORKING + 1);
    product.rounded().times_sign_of(x).unless(is_below(x, TINY), x)
}

/// `e^(|x| + log((1 + e^-2|x|) / 2))`
pub fn cosh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let level = magnitude_of(path, x, 27, 9.75).as_integer();
    let correction = approximate_by_pieces(level, -1, 0.18 * two_to(-24), |_, x| libm::log1p(libm::exp(-2.0 * x)) - LN_2);
    exponential(magnitude_of(path, x, WORKING, 90.0) + correction, EARLY_ERROR).rounded()
}
