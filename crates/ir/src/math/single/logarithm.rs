//! Logarithms, and powers through them.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::exponential::{EARLY_ERROR, power_of_two};
use super::{WORKING, is_below, is_beyond, is_nan, is_zero, moderate};
use crate::math::datapath::{Datapath, Floating, Number, approximate_by_pieces, two_to};
use crate::{Scalar, Term};

/// `2^exponent * (1 + excess)`, with the excess from -1/4 to 1/2.
struct Reduced<'d> {
    exponent: Number<'d>,
    excess: Number<'d>,
}

impl<'d> Reduced<'d> {
    fn of(Floating { significand, exponent }: Floating<'d>) -> Self {
        let (path, significand) = (significand.path, significand.as_integer());
        let is_high = significand.has_bit(-1);
        let factor = significand.unless(is_high, significand.scaled(-1));
        let below_half = 0.5 - two_to(-factor.fraction);
        Self {
            exponent: exponent.as_integer() + path.number(is_high, 0, 0, 1),
            excess: (factor - path.integer(1)).within(-0.25, below_half),
        }
    }
}

/// `scale * log(1 + excess) / excess`, with a relative error. The logarithm is then as accurate near one as
/// anywhere else.
fn slope(excess: Number, scale: f64, error: f64) -> Number {
    approximate_by_pieces(excess, -5, error * scale * 0.81, |_, z| scale * libm::log1p(z) / z)
}

fn is_infinite(x: Term) -> Term {
    is_beyond(x, f32::MAX)
}

/// `scale * log(x)`
fn logarithm<'d>(path: &'d Datapath<'d>, x: Term<'d>, scale: f64) -> Term<'d> {
    let Reduced { exponent, excess } = Reduced::of(Floating::of(path, x));
    let slope = slope(excess, scale, 0.42 * two_to(-24));
    let part = excess.times(slope, excess.fraction + slope.fraction);
    let whole = exponent.times(path.constant(scale * LN_2, 33), 33);
    // One normaliser serves both: a sum has bits before the point, and a lone part has many after it.
    let far = Floating::from(whole + part.floor(31));
    let near = Floating { significand: part.scaled(8), exponent: path.integer(-8) };
    let result = far.unless(exponent.is_zero(), near).rounded();
    result
        .unless(is_infinite(x), f64::INFINITY)
        .unless(x.has_sign(), f64::NAN)
        .unless(is_zero(x), f64::NEG_INFINITY)
}

pub fn log<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    logarithm(path, x, 1.0)
}

pub fn log2<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    logarithm(path, x, LOG2_E)
}

pub fn log10<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    logarithm(path, x, LOG10_E)
}

pub fn log1p<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    // The smaller of one and `|x|` is shifted down, and joins the other.
    let (size, one, is_small) = (Floating::of_normal(path, x), path.integer(1), is_below(x, 0));
    let significand = size.significand.as_integer();
    let (larger, smaller) = (significand.unless(is_small, one), one.unless(is_small, significand));
    let addend = smaller.padded(WORKING).shifted_down(size.exponent.abs()).negated_if(x.has_sign());
    let sum = Floating {
        significand: (larger + addend).within(two_to(-24), 3.0),
        exponent: size.exponent.max(path.integer(0)),
    };
    let Reduced { exponent, excess } = Reduced::of(sum.normalized(WORKING));
    // Near zero the excess is `x` itself, which has bits that the sum lost.
    let is_near = is_below(x, -2);
    let near = moderate(path, x, -25, -2);
    let factor = excess.unless(is_near, significand.scaled(-2));
    let part = factor.times(slope(excess.floor(WORKING), 1.0, 0.42 * two_to(-24)), 30);
    let whole = exponent.times(path.constant(LN_2, 33), 30);
    let magnitude = Floating {
        significand: (whole + part).abs().within(0.125, 89.0),
        exponent: path.integer(0).unless(is_near, near.exponent + path.integer(2)),
    };
    let result = magnitude.rounded().times_sign_of(x).unless(is_below(x, -25) | is_infinite(x), x);
    let limit = x.like(f64::NEG_INFINITY).unless(is_beyond(x, 1.0), f64::NAN);
    result.unless(x.has_sign() & !is_small, limit)
}

/// Whether a float is a whole number, and whether it is an odd one.
fn parity<'d>(path: &'d Datapath<'d>, y: Term<'d>) -> (Term<'d>, Term<'d>) {
    let Floating { significand, exponent } = Floating::of_normal(path, y);
    // The units' bit is shifted to the top of a word, which leaves the fraction below it.
    let count = exponent.clamp(-1.0, 24.0) + path.integer(8);
    let word = significand.raw.cast(Scalar::unsigned(32)) << count.within(7.0, 32.0).raw;
    ((word << 1).eq(0) & !is_below(y, 0) | is_zero(y), word.eq(1u32 << 31) & !is_below(y, 0))
}

/// `2^(y * log2 |x|)`. The power magnifies the logarithm's error up to 150 times, so that has 35 bits.
pub fn power<'d>(path: &'d Datapath<'d>, x: Term<'d>, y: Term<'d>) -> Term<'d> {
    let Reduced { exponent, excess } = Reduced::of(Floating::of(path, x));
    let (is_near, is_less) = (exponent.is_zero(), is_below(x, 0));
    let near = Floating::from(excess.abs()).normalized(23);
    let factor = excess.unless(is_near, near.significand.as_integer().scaled(-1));
    let part = factor.times(slope(excess, LOG2_E, two_to(-34)), 37);
    let logarithm = (exponent + part).abs().within(0.25, 150.0);
    let size = Floating::of_normal(path, y);
    let scale = path.integer(0).unless(is_near, near.exponent + path.integer(1)) + size.exponent;
    // From this exponent up, the product is past any float's.
    let product =
        Floating { significand: logarithm.times(size.significand, 37), exponent: scale.clamp(-40.0, 10.0) };
    let is_huge = is_zero(x) | is_infinite(x);
    let limit = path.integer(152);
    let amount = product.fixed(WORKING).min(limit).unless(is_huge, limit).negated_if(is_less ^ y.has_sign());
    let is_one = !is_less & !is_beyond(x, 1.0);
    let magnitude = power_of_two(amount, EARLY_ERROR).rounded().unless(is_one, 1.0);
    let (is_whole, is_odd) = parity(path, y);
    let is_undefined = x.has_sign() & !is_huge & !is_whole;
    (magnitude.unless(is_odd, magnitude.times_sign_of(x)))
        .unless(is_undefined | is_nan(x) | is_nan(y), f64::NAN)
        .unless(is_zero(y) | is_one & !x.has_sign(), 1.0)
}
