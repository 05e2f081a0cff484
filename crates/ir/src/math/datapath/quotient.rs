//! Quotients and square roots.

use super::{Floating, Number, approximate, approximate_by_pieces, two_to};

/// The root of a normalised number, with a significand from one to two that errs by at most `error`.
pub fn square_root(Floating { significand, exponent }: Floating, error: f64) -> Floating {
    // The second half of the table is for odd exponents.
    let position = significand.below(0).unless(exponent.has_bit(0), significand);
    let root = approximate_by_pieces(position, -4, error, |centre, at| {
        if centre < 1.0 { (1.0 + at).sqrt() } else { (2.0 * at).sqrt() }
    });
    Floating { significand: root, exponent: exponent.scaled(-1).floor(0) }
}

/// `dividend / divisor` within `2^-bits`, by a rough reciprocal and one correction. The
/// dividend is from zero to two, and the divisor from one to two.
pub fn quotient<'d>(dividend: Number<'d>, divisor: Number<'d>, bits: i32) -> Number<'d> {
    // The first quotient errs by under 5 units of this place, and the reciprocal by under 0.8.
    let half = (bits + 4) / 2;
    let reciprocal = approximate(divisor.floor(half + 2), 0.5 * two_to(-half), |x| 1.0 / x).within(0.0, 1.25);
    let rough = dividend.floor(half).times(reciprocal, half);
    // What is left is at most twice the rough quotient's error.
    let left = dividend.less_product(rough, divisor, 7.9 * two_to(-half));
    let correction = left.floor(bits + 2).times(reciprocal, bits + 2);
    rough + correction
}
