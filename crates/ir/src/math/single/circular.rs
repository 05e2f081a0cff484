//! Sine, cosine and tangent.

use std::f64::consts::PI;

use super::{TINY, WORKING, is_below, is_beyond, moderate};
use crate::math::datapath::{
    Datapath, Floating, Number, Table, approximate, approximate_by_pieces, quotient, two_to,
};
use crate::math::double::TWO_OVER_PI;
use crate::{Scalar, Term};

const WORD: Scalar = Scalar::unsigned(32);
const LONG: Scalar = Scalar::unsigned(64);
/// No float32 is nearer than `2^-31` half turns to a zero of these functions, so this leaves 28 good bits.
const FRACTION: i32 = 59;

/// `|x| / pi` modulo two, with 63 bits after the point, of which the last four are left zero.
///
/// It multiplies by just the bits of `1/pi` that matter at the size of `x`: earlier ones add whole turns,
/// and later ones are too small (Payne and Hanek's method). So a huge angle is as exact as any other.
fn half_turns<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let Floating { significand, exponent } = moderate(path, x, TINY, 127);
    // In `TWO_OVER_PI`, the number of the bit that adds one half turn for each unit in the last place of `x`.
    let start = exponent.as_integer() + path.integer(39);
    let word = |later: usize| {
        let entry = |place: usize| i128::from((TWO_OVER_PI[place / 2] >> (32 - place % 2 * 32)) as i32);
        Table::new(start.floor(-5), (later..later + 8).map(entry).collect(), 0).entry().raw.cast(WORD)
    };
    let [first, second, third] = path.window([word(0), word(1), word(2), word(3)], start.below(5));
    let integer = significand.raw.cast(LONG);
    let head = (significand.raw.cast(WORD) * first).cast(LONG) << 32;
    let tail = (integer * (third >> 15).cast(LONG)) >> 17;
    (head + integer * second.cast(LONG) + tail) >> (63 - FRACTION) << (63 - FRACTION)
}

/// The distance of some half turns from the nearest multiple of `2^place`.
fn distance<'d>(path: &'d Datapath<'d>, half_turns: Term<'d>, place: i32) -> Number<'d> {
    let offset = (half_turns << (1 - place)).cast(Scalar::INT64) >> (64 - FRACTION - place);
    // The complement is short of the negation by a unit that does not matter.
    let magnitude = offset ^ offset >> 63;
    path.number(magnitude, FRACTION, 0, (1 << (FRACTION + place - 1)) - 1)
}

/// A distance with its leading zeros taken off. A first step leaves few enough bits for a float64.
fn normalized(distance: Number) -> Floating {
    let (path, is_small) = (distance.path, distance.floor(16).is_zero());
    let shorter = distance.floor(44).unless(is_small, distance.below(-16).scaled(15));
    let exponent = path.integer(0).unless(is_small, path.integer(-15));
    Floating { significand: shorter.within(two_to(-17), 0.5), exponent }.normalized(WORKING)
}

/// The sine of some half turns, as their distance from a whole number times a polynomial.
fn sine<'d>(path: &'d Datapath<'d>, half_turns: Term<'d>) -> Term<'d> {
    let distance = distance(path, half_turns, 0);
    let slope = approximate(distance.floor(WORKING), 0.62 * two_to(-24), |at| libm::sin(PI * at) / at);
    normalized(distance).times(slope, 26).rounded().times_sign_of((half_turns >> 32).cast(WORD))
}

pub fn sin<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let result = sine(path, half_turns(path, x)).times_sign_of(x);
    result.unless(is_below(x, TINY), x).unless(is_beyond(x, f32::MAX), f64::NAN)
}

pub fn cos<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let result = sine(path, half_turns(path, x) + (1u64 << 62));
    result.unless(is_below(x, TINY), 1.0).unless(is_beyond(x, f32::MAX), f64::NAN)
}

/// A polynomial times the distance from a zero, or over the distance from a pole.
pub fn tan<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let half_turns = half_turns(path, x);
    let distance = distance(path, half_turns, -1);
    let is_near_pole = ((half_turns + (1u64 << 61)) & 1u64 << 62).ne(0);
    // The second half of the table is for poles. Both halves are scaled to lie near one.
    let short = distance.floor(WORKING + 1);
    let position = short.unless(is_near_pole, short + path.constant(0.25, 2));
    let factor = approximate_by_pieces(position, -6, 0.17 * two_to(-24), |centre, at| match centre < 0.25 {
        true => libm::tan(PI * at) / at / 4.0,
        false => 4.0 * (at - 0.25) / libm::tan(PI * (at - 0.25)),
    });
    let Floating { significand, exponent } = normalized(distance);
    let near_pole = Floating {
        significand: quotient(factor, significand, 27).within(0.49, 1.3),
        exponent: path.integer(-2) - exponent,
    };
    let near_zero = Floating { significand, exponent: exponent + path.integer(2) }
        .times(factor.within(0.75, 1.3), WORKING);
    let magnitude = near_zero.unless(is_near_pole, near_pole).rounded();
    let result = magnitude.times_sign_of((half_turns >> 31).cast(WORD)).times_sign_of(x);
    result.unless(is_below(x, TINY), x).unless(is_beyond(x, f32::MAX), f64::NAN)
}
