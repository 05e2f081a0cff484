//! The multiplier. It multiplies the significands as they are, and one shifter then both normalizes the product
//! of a subnormal and makes a subnormal of a product that is too small.

use alluvion_ir::Term;
use alluvion_numeric::FloatFormat;

use super::shifts::{bits_for, leading_zeros, shift_right};
use super::{Fields, Unrounded, bit, format_of, has_nan_at_minus_zero, magnitude, rounds_up, top_exponent};
use crate::lower::retype::{container, low_bits};

/// The product's leading bit is one of the top two of its `precision + 2`, unless the result is subnormal.
struct Aligned<'f> {
    significand: Term<'f>,
    sticky: Term<'f>,
    /// How far the lower of those two lies above the subnormals. It is negative if the product was shifted down.
    height: Term<'f>,
}

pub fn multiply<'f>(left: Term<'f>, right: Term<'f>) -> Term<'f> {
    let format = format_of(left);
    let precision = format.precision();
    let [x, y] = [left, right].map(|factor| Fields::of(magnitude(factor), format));
    let Aligned { significand, sticky, height } =
        if format.flush_subnormals { align_normal(x, y, format) } else { align(x, y, format) };
    let hidden = bit(significand, precision + 1);
    let rises = !hidden & height.gt(0);
    let kept = rises.select(low_bits(significand, precision), low_bits(significand >> 1, precision));
    let (mantissa, negative) = (kept >> 1, left.has_sign() ^ right.has_sign());
    let dropped = [bit(kept, 1), bit(kept, 0), sticky | bit(significand, 0) & !rises];
    let rounds_up = rounds_up(format.rounding, negative, dropped);
    let mut is_zero = x.is_zero | y.is_zero;
    let (mut is_tiny, mut floor) = (height.lt(0), height.max(0));
    if format.flush_subnormals {
        let becomes_normal = mantissa.eq((1u128 << (precision - 1)) - 1) & rounds_up;
        if format.rounding.is_nearest() {
            floor = height;
        } else {
            is_tiny = height.lt(-1);
        }
        is_zero = is_zero | is_tiny | !hidden & !rises & !becomes_normal;
    }
    let is_undefined = x.is_infinite & y.is_zero | y.is_infinite & x.is_zero;
    Unrounded {
        negative,
        height: floor,
        is_too_high: floor.gt(top_exponent(format)),
        hidden,
        mantissa,
        rounds_up,
        is_zero,
        is_infinite: x.is_infinite | y.is_infinite,
        is_nan: x.is_nan | y.is_nan | is_undefined | has_nan_at_minus_zero(left, right),
    }
    .pack(format)
}

fn product<'f>(x: Fields<'f>, y: Fields<'f>, bits: u32) -> Term<'f> {
    x.significand.cast(container(bits)) * y.significand.cast(container(bits))
}

fn align<'f>(x: Fields<'f>, y: Fields<'f>, format: FloatFormat) -> Aligned<'f> {
    let precision = format.precision();
    // With any usual bias, a product of two subnormals is below every normal number, and its zeros do not matter.
    let (zeros, most_zeros) = if format.bias >= 1 {
        (leading_zeros(x.is_subnormal.select(x.significand, y.significand), precision), precision - 1)
    } else {
        (leading_zeros(x.significand, precision) + leading_zeros(y.significand, precision), 2 * precision - 2)
    };
    // The product starts this far to the left, and only shifts right. To count down from it takes no adder.
    let start = (1i32 << bits_for(most_zeros)) - 1;
    let to_normalize = low_bits(zeros, bits_for(most_zeros)) ^ start;
    let to_subnormal = zeros.like(start + format.bias) - (x.exponent + y.exponent);
    let height = to_normalize - to_subnormal;
    let count_bits = bits_for(start as u32 + precision + 1);
    let last = (1 << count_bits) - 1;
    let down = low_bits(to_subnormal, count_bits).unless(to_subnormal.gt(last), last);
    let raised = start as u32 + 2 - precision;
    let product = product(x, y, 2 * precision + raised) << raised;
    let (shifted, sticky) = shift_right(product, height.lt(0).select(down, to_normalize), count_bits);
    Aligned { significand: low_bits(shifted, precision + 2), sticky, height }
}

/// Where subnormals are flushed, it only matters whether a small product rounds up to the least normal number.
/// To the nearest, that takes no shift. Rounding away from zero reaches it from one place further down.
fn align_normal<'f>(x: Fields<'f>, y: Fields<'f>, format: FloatFormat) -> Aligned<'f> {
    let (precision, height) = (format.precision(), x.exponent + y.exponent - format.bias);
    let product = product(x, y, 2 * precision);
    let (mut significand, mut sticky) = (product >> (precision - 2), low_bits(product, precision - 2).ne(0));
    if !format.rounding.is_nearest() {
        sticky = sticky | height.lt(0) & bit(significand, 0);
        significand = significand.unless(height.lt(0), significand >> 1);
    }
    Aligned { significand, sticky, height }
}
