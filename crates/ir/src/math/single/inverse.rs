//! The inverses of sine, cosine and tangent.

use std::f64::consts::{FRAC_PI_2, PI};

use super::{TINY, WORKING, is_below, is_beyond, is_nan, is_zero, moderate};
use crate::math::datapath::{
    Datapath, Floating, Number, approximate, approximate_by_pieces, magnitude_of, quotient, square_root,
    two_to,
};
use crate::{Scalar, Term};

/// `base` plus or minus `factor * slope`, or just the product, with its relative accuracy, where `is_alone`.
struct Angle<'d> {
    /// At most one. `fixed` is the same number.
    factor: Floating<'d>,
    fixed: Number<'d>,
    slope: Number<'d>,
    is_alone: Term<'d>,
    base: Number<'d>,
    subtracts: Term<'d>,
}

impl<'d> Angle<'d> {
    fn rounded(self) -> Term<'d> {
        let Floating { significand, exponent } = self.factor;
        let chosen = self.fixed.unless(self.is_alone, significand.as_integer());
        let product = chosen.times(self.slope, WORKING).as_integer();
        let sum = (self.base + product.negated_if(self.subtracts)).within(0.25, 3.2);
        Floating { significand: sum, exponent: sum.path.integer(0).unless(self.is_alone, exponent) }.rounded()
    }
}

/// The angle of a point above the axis, from the ratio of its lesser coordinate to its greater.
fn angle<'d>(ratio: Floating<'d>, is_steep: Term<'d>, is_left: Term<'d>) -> Term<'d> {
    let path = ratio.significand.path;
    let fixed = ratio.fixed(WORKING).min(path.constant(1.0 - two_to(-WORKING), WORKING));
    let slope = approximate(fixed, 0.2 * two_to(-24), |ratio| libm::atan(ratio) / ratio);
    let [zero, upright, flat] = [0.0, FRAC_PI_2, PI].map(|angle| path.constant(angle, WORKING).as_integer());
    let base = zero.unless(is_left, flat).unless(is_steep, upright);
    Angle { factor: ratio, fixed, slope, is_alone: !is_steep & !is_left, base, subtracts: is_steep ^ is_left }
        .rounded()
}

pub fn atan<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let (size, is_steep) = (moderate(path, x, TINY, 128), !is_below(x, 0));
    let inverse = Floating {
        significand: approximate(size.significand.as_integer(), 0.27 * two_to(-24), |x| 1.0 / x),
        exponent: (-size.exponent).within(f64::MIN, 0.0),
    };
    let lesser = Floating { exponent: size.exponent.within(f64::MIN, 0.0), ..size }.unless(is_steep, inverse);
    let exponent = lesser.exponent.max(path.integer(-32));
    let result = angle(Floating { exponent, ..lesser }, is_steep, x.formula.truth(false));
    result.times_sign_of(x).unless(is_below(x, TINY), x)
}

pub fn atan2<'d>(path: &'d Datapath<'d>, y: Term<'d>, x: Term<'d>) -> Term<'d> {
    let [rise, run] = [y, x].map(|side| side.bitcast(Scalar::INT32) & i32::MAX);
    let is_steep = rise.gt(run);
    let [lesser, greater] = [rise.min(run), rise.max(run)].map(|side| side.bitcast(Scalar::FLOAT32));
    let [dividend, divisor] = [lesser, greater].map(|side| Floating::of(path, side));
    let ratio = Floating {
        significand: quotient(dividend.significand, divisor.significand, 27).within(0.49, 2.0),
        exponent: (dividend.exponent - divisor.exponent).within(f64::MIN, 0.0),
    };
    // Two infinities have a ratio of one, as they should.
    let vanishes = is_zero(lesser) | is_beyond(greater, f32::MAX) & !is_beyond(lesser, f32::MAX);
    let ratio =
        ratio.unless(vanishes, Floating { significand: path.integer(1), exponent: path.integer(-160) });
    angle(ratio, is_steep, x.has_sign()).times_sign_of(y).unless(is_nan(greater), f64::NAN)
}

/// The root of `1 - size`, which must be positive for the result to mean anything.
fn root_of_rest(size: Number) -> Floating {
    square_root(Floating::from(size.path.integer(1) - size).normalized(WORKING), 0.24 * two_to(-24))
}

/// `acos(x) / sqrt(1 - x)`, which is smooth up to one.
fn acos_slope(x: f64) -> f64 {
    2.0 * libm::asin(((1.0 - x) / 2.0).sqrt()) / (1.0 - x).sqrt()
}

/// The magnitude, kept below one.
fn below_one<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Number<'d> {
    magnitude_of(path, x, WORKING, 1f32.next_down()).as_integer()
}

pub fn asin<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let (size, is_alone) = (below_one(path, x), is_below(x, -1));
    let slope = approximate_by_pieces(size, -5, 0.35 * two_to(-24), |centre, at| {
        if centre < 0.5 { libm::asin(at) / at } else { acos_slope(at) }
    });
    let base = path.constant(FRAC_PI_2, WORKING).as_integer().unless(is_alone, path.integer(0));
    let (factor, fixed) = (moderate(path, x, TINY, 0), root_of_rest(size).fixed(WORKING));
    let angle = Angle { factor, fixed, slope, is_alone, base, subtracts: !is_alone }.rounded();
    let result = angle.unless(!is_below(x, 0), FRAC_PI_2).times_sign_of(x);
    result.unless(is_below(x, TINY), x).unless(is_beyond(x, 1.0), f64::NAN)
}

pub fn acos<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let (size, is_left) = (below_one(path, x), x.has_sign());
    let (factor, slope) = (root_of_rest(size), approximate(size, 0.35 * two_to(-24), acos_slope));
    let base = path.integer(0).unless(is_left, path.constant(PI, WORKING).as_integer());
    let fixed = factor.fixed(WORKING);
    let angle = Angle { factor, fixed, slope, is_alone: !is_left, base, subtracts: is_left }.rounded();
    angle.unless(!is_below(x, 0), x.like(0.0).unless(is_left, PI)).unless(is_beyond(x, 1.0), f64::NAN)
}
