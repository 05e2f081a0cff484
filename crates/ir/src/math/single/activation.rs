//! The functions that level off, and the activations that are made of them.

use super::exponential::{EARLY_ERROR, EXP_LIMIT, exponential};
use super::{TINY, WORKING, is_below, is_beyond, is_zero, moderate};
use crate::Term;
use crate::math::datapath::{
    Datapath, Floating, Number, approximate_by_pieces, magnitude_of, quotient, two_to, value_of,
};
use crate::math::reference::{log_gelu_gate, log_gelu_tanh_gate};

/// How to fit a function of `|x|` that levels off.
struct Levelling {
    /// The function is as good as constant from here on.
    limit: f32,
    /// Whether the magnitude loses an eighth, which brings the limit just below a power of two.
    shrinks: bool,
    /// The pieces are `2^place` wide after that.
    place: i32,
    error: f64,
}

impl Levelling {
    /// `near(|x|)` up to about one and `far(|x|)` from there, and whether it is the first.
    fn fit<'d>(
        &self,
        path: &'d Datapath<'d>,
        x: Term<'d>,
        near: fn(f64) -> f64,
        far: fn(f64) -> f64,
    ) -> (Number<'d>, Term<'d>) {
        let size = magnitude_of(path, x, 27, self.limit).as_integer();
        let (mut shrunk, mut factor) = (size, 1.0);
        if self.shrinks {
            factor = 0.875;
            shrunk = (size - size.scaled(-3).floor(27)).within(0.0, size.greatest() * factor);
        }
        let function = |centre: f64, at: f64| if centre < 1.0 { near(at / factor) } else { far(at / factor) };
        (approximate_by_pieces(shrunk, self.place, self.error, function), shrunk.floor(0).is_zero())
    }
}

/// Near zero the polynomial gives the function over `x`, which keeps the relative error small.
pub fn tanh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let levelling = Levelling { limit: 9.125, shrinks: true, place: -3, error: 0.38 * two_to(-24) };
    let (factor, is_near) = levelling.fit(path, x, |x| libm::tanh(x) / x, libm::tanh);
    let scale = Floating::from(path.integer(1)).unless(is_near, moderate(path, x, TINY, 0));
    scale.times(factor, WORKING).rounded().times_sign_of(x).unless(is_below(x, TINY), x)
}

pub fn erf<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let levelling = Levelling { limit: 3.96875, shrinks: false, place: -3, error: 0.3 * two_to(-24) };
    let (factor, is_near) = levelling.fit(path, x, |x| libm::erf(x) / x, libm::erf);
    let scale = Floating::from(path.integer(1)).unless(is_near, Floating::of(path, x));
    scale.times(factor, WORKING).rounded().times_sign_of(x).unless(is_zero(x), x)
}

/// `1 / (1 + e^-x)`, or `e^x / (1 + e^x)` below zero.
pub fn sigmoid<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    let power = exponential(-magnitude_of(path, x, WORKING, EXP_LIMIT), EARLY_ERROR);
    let one = path.integer(1);
    let divisor = (one + power.fixed(WORKING)).within(1.0, 2.001);
    let dividend = Floating::from(one).unless(x.has_sign(), power);
    let significand = quotient(dividend.significand, divisor, 27).within(0.49, 2.0);
    Floating { significand, ..dividend }.rounded()
}

/// A function that goes from zero to one, and that GELU multiplies its argument by.
struct Gate {
    logarithm: fn(f64) -> f64,
    /// Below the first the product underflows, and from the second on it rounds to the argument.
    ends: [f32; 2],
    /// The pieces are `2^place` wide.
    place: i32,
}

impl Gate {
    /// The gate is `e` to a polynomial, so it keeps its relative accuracy however small it gets.
    fn times<'d>(&self, path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
        let [lowest, highest] = [self.ends[0], self.ends[1].next_down()];
        let argument = value_of(path, x, 27, -lowest).as_integer().clamp(lowest.into(), highest.into());
        let logarithm =
            approximate_by_pieces(argument, self.place, 0.2 * two_to(-24), |_, x| (self.logarithm)(x));
        let (gate, size) = (exponential(logarithm, EARLY_ERROR), Floating::of(path, x));
        let product =
            Floating { exponent: gate.exponent + size.exponent, ..size }.times(gate.significand, 26);
        let vanishes = is_beyond(x, -lowest) & x.has_sign();
        let is_open = is_beyond(x, highest) & !x.has_sign();
        product.rounded().unless(vanishes, 0.0).times_sign_of(x).unless(is_zero(x) | is_open, x)
    }
}

pub fn gelu<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    Gate { logarithm: log_gelu_gate, ends: [-14.5, 5.5], place: -1 }.times(path, x)
}

pub fn gelu_tanh<'d>(path: &'d Datapath<'d>, x: Term<'d>) -> Term<'d> {
    Gate { logarithm: log_gelu_tanh_gate, ends: [-10.875, 5.0], place: -2 }.times(path, x)
}
