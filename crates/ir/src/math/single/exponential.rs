//! `exp`, and the functions that grow as it does.

use std::f64::consts::{LN_2, LOG2_E};

use super::{TINY, WORKING, is_below, moderate};
use crate::Term;
use crate::math::datapath::{Datapath, Floating, Number, magnitude_of, polynomials, two_to, value_of};

/// Past this, `e^x` overflows or rounds to zero.
pub const EXP_LIMIT: f32 = 104.0;
/// What a power from one to two may err by, if it is rounded next.
pub const LAST_ERROR: f64 = 0.68 / (1 << 24) as f64;
/// The same where more steps follow.
pub const EARLY_ERROR: f64 = 0.3 / (1 << 24) as f64;

/// The bits after the point of the multiples of `ln 2` that a table covers. With more of them the rest is
/// smaller, so that a more accurate polynomial's last product still fits a float32.
fn step_bits(error: f64) -> i32 {
    if error < LAST_ERROR { 5 } else { 4 }
}

/// `x = steps * ln 2 + rest`
#[derive(Clone, Copy)]
struct Reduced<'d> {
    steps: Number<'d>,
    rest: Number<'d>,
}

impl<'d> Reduced<'d> {
    /// `ln 2` comes in two parts that each fit a hardware multiplier (Cody and Waite's method).
    fn of(x: Number<'d>, step_bits: i32) -> Self {
        let path = x.path;
        let steps = x.floor(10).times(path.constant(LOG2_E, 16), step_bits);
        // Half a step, and what the rough choice of `steps` adds for an argument of up to 128.
        let reach = LN_2 * two_to(-step_bits - 1) + two_to(-10) + 128.0 * LN_2 * two_to(-17);
        let high = path.constant(LN_2, 17);
        let low = path.constant(high.least() - LN_2, 35);
        let correction = steps.times(low, x.fraction);
        let rest = x.less_product(steps, high, reach + correction.reach()) + correction;
        Self { steps, rest: rest.within(-reach, reach) }
    }

    /// `2^steps * power(rest)`
    fn power(self, error: f64, power: fn(f64) -> f64) -> Floating<'d> {
        let Self { steps, rest } = self;
        let count = 1 << steps.fraction;
        let function = |step: usize, rest| libm::exp2(step as f64 / count as f64) * power(rest);
        Floating {
            significand: polynomials(steps, count, rest, error, function),
            exponent: steps.as_integer().floor(0),
        }
    }
}

/// `e^x`, with a significand near the range from one to two that errs by at most `error`.
pub fn exponential(x: Number, error: f64) -> Floating {
    Reduced::of(x, step_bits(error)).power(error, libm::exp)
}

/// The same for `2^x`.
pub fn power_of_two(x: Number, error: f64) -> Floating {
    let (one, step_bits) = (x.path.integer(1), step_bits(error));
    let steps = x.times(one, step_bits);
    Reduced { steps, rest: x.less_product(steps, one, two_to(-step_bits - 1)) }.power(error, libm::exp2)
}

pub fn exp<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    exponential(value_of(path, x, WORKING, EXP_LIMIT), LAST_ERROR).rounded()
}

pub fn exp2<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    power_of_two(value_of(path, x, WORKING, 152.0), LAST_ERROR).rounded()
}

/// Near zero, the polynomial that would give `e^x` gives `(e^x - 1) / x` from a second half of its table.
pub fn expm1<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    const STEPS: usize = 16;
    let Reduced { steps, rest } = Reduced::of(value_of(path, x, WORKING + 1, 89.0), STEPS.ilog2() as i32);
    let steps = steps.as_integer();
    let is_near = (steps + path.constant(0.5, 1)).floor(0).is_zero();
    let index = steps.below(0).unless(is_near, steps.below(0) + path.integer(1));
    let value = polynomials(index, 2 * STEPS, rest, 0.21 * two_to(-24), |piece, rest| {
        if piece < STEPS {
            return libm::exp2(piece as f64 / STEPS as f64) * libm::exp(rest);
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

/// `(e^|x| + falling) / 2`, where `falling` is `e^-|x|` over its exponent, with or without a minus.
fn hyperbolic<'d>(reduced: Reduced<'d>, falling: Number<'d>) -> Floating<'d> {
    let Floating { significand, exponent } = reduced.power(EARLY_ERROR, libm::exp);
    let sum = significand + falling.padded(WORKING).shifted_down(exponent + exponent);
    Floating { significand: sum.within(0.5, 3.0), exponent: exponent - exponent.path.integer(1) }
}

/// Below `ln 2`, the polynomial that would give `e^-|x|` gives `sinh(x) / x` from a second half of its table.
pub fn sinh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let reduced = Reduced::of(magnitude_of(path, x, WORKING, 90.0), step_bits(EARLY_ERROR));
    let (steps, count) = (reduced.steps.as_integer(), 1 << reduced.steps.fraction);
    let is_near = steps.floor(0).is_zero();
    let index = steps.below(0).unless(is_near, steps.below(0) + path.integer(1));
    let value = polynomials(index, 2 * count, reduced.rest, EARLY_ERROR, |piece, rest| {
        let x = (piece % count) as f64 / count as f64 * LN_2 + rest;
        if piece < count { -libm::exp(-x) } else { libm::sinh(x) / x }
    });
    let near = moderate(path, x, TINY, 0).times(value.within(0.99, 1.1), WORKING);
    let magnitude = hyperbolic(reduced, value).unless(is_near, near).rounded();
    magnitude.times_sign_of(x).unless(is_below(x, TINY), x)
}

pub fn cosh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let reduced = Reduced::of(magnitude_of(path, x, WORKING, 90.0), step_bits(EARLY_ERROR));
    let count = 1 << reduced.steps.fraction;
    let falling = polynomials(reduced.steps, count, reduced.rest, EARLY_ERROR, |piece, rest| {
        libm::exp(-(piece as f64 / count as f64 * LN_2 + rest))
    });
    hyperbolic(reduced, falling).rounded()
}
