//! Float addition and multiplication, shaped for lookup tables and carry chains. They are most of a float
//! design's area, so each does only the shifts that it needs, and rounds in a single adder.

mod add;
mod multiply;
mod shifts;

pub use add::add;
use alluvion_ir::{Scalar, Term};
use alluvion_numeric::{FloatFormat, Rounding, Specials};
pub use multiply::multiply;

use super::format_of;
use crate::lower::retype::{container, low_bits};

/// A type that holds a format's bits, and its significand with a carry and guard bits.
fn word(format: FloatFormat) -> Scalar {
    container(format.width().max(format.precision() + 6))
}

/// The exponent field of the largest finite number.
fn top_exponent(format: FloatFormat) -> i32 {
    (format.max_finite_bits() >> format.mantissa_bits) as i32
}

fn bit(integer: Term, place: u32) -> Term {
    (integer >> place).cast(Scalar::BOOL)
}

/// A float's bits without its sign.
fn magnitude(float: Term) -> Term {
    let format = format_of(float);
    low_bits(float.bits().cast(word(format)), format.width() - 1)
}

/// What a magnitude says.
#[derive(Clone, Copy)]
struct Fields<'f> {
    /// Biased. A subnormal that is not flushed has that of the least normal number.
    exponent: Term<'f>,
    /// With the hidden bit. It means nothing for a subnormal that is flushed.
    significand: Term<'f>,
    /// Zero counts as one.
    is_subnormal: Term<'f>,
    is_zero: Term<'f>,
    is_infinite: Term<'f>,
    /// Apart from the NaN that takes the place of minus zero, which only the sign shows.
    is_nan: Term<'f>,
}

impl<'f> Fields<'f> {
    fn of(magnitude: Term<'f>, format: FloatFormat) -> Self {
        let (stored, never) = (u32::from(format.mantissa_bits), magnitude.formula.truth(false));
        let (field, mantissa) = ((magnitude >> stored).cast(Scalar::INT32), low_bits(magnitude, stored));
        let (is_subnormal, is_top) = (field.eq(0), field.eq((1 << format.exponent_bits) - 1));
        let is_blank = mantissa.eq(0);
        let (is_infinite, is_nan) = match format.specials {
            Specials::Ieee => (is_top & is_blank, is_top & !is_blank),
            Specials::NanAtTop => (never, magnitude.eq(format.nan_bits())),
            Specials::NanAtMinusZero | Specials::None => (never, never),
        };
        let (exponent, hidden, is_zero) = if format.flush_subnormals {
            (field, magnitude.like(1), is_subnormal)
        } else {
            let hidden = (!is_subnormal).cast(magnitude.scalar());
            (field | is_subnormal.cast(Scalar::INT32), hidden, is_subnormal & is_blank)
        };
        Self {
            exponent,
            significand: hidden << stored | mantissa,
            is_subnormal,
            is_zero,
            is_infinite,
            is_nan,
        }
    }
}

/// Whether either float is the NaN that [`Fields`] cannot see.
fn has_nan_at_minus_zero<'f>(left: Term<'f>, right: Term<'f>) -> Term<'f> {
    let format = format_of(left);
    if format.specials != Specials::NanAtMinusZero {
        return left.formula.truth(false);
    }
    left.bits().eq(format.sign_bit()) | right.bits().eq(format.sign_bit())
}

/// Whether a magnitude grows by one. `guard` is the first bit that was dropped, and `sticky` is any other.
fn rounds_up<'f>(rounding: Rounding, negative: Term<'f>, [last, guard, sticky]: [Term<'f>; 3]) -> Term<'f> {
    if rounding == Rounding::NearestEven {
        return guard & (sticky | last);
    }
    let [if_negative, if_positive] =
        [true, false].map(|sign| guard.formula.truth(rounding.favours_magnitude(sign)));
    let grows = negative.select(if_negative, if_positive);
    if rounding.is_nearest() { guard & (sticky | grows) } else { (guard | sticky) & grows }
}

/// A result before its rounding. Of the three flags at the end, a later one wins.
struct Unrounded<'f> {
    negative: Term<'f>,
    /// The exponent field is this plus the hidden bit. It is not negative, unless the result is zero.
    height: Term<'f>,
    /// Whether the height alone is above [`top_exponent`]. That of a finite sum never is.
    is_too_high: Term<'f>,
    hidden: Term<'f>,
    mantissa: Term<'f>,
    rounds_up: Term<'f>,
    is_zero: Term<'f>,
    is_infinite: Term<'f>,
    is_nan: Term<'f>,
}

impl<'f> Unrounded<'f> {
    fn pack(self, format: FloatFormat) -> Term<'f> {
        let (stored, word) = (u32::from(format.mantissa_bits), word(format));
        let mut overflows = self.is_too_high | self.height.eq(top_exponent(format)) & self.hidden;
        let height = low_bits(self.height, format.exponent_bits.into()).cast(word);
        let increment = self.hidden.cast(word) << stored | self.rounds_up.cast(word);
        let rounded = (height << stored | self.mantissa.cast(word)) + increment;
        // In IEEE's formats, a carry out of the largest number gives infinity by itself.
        if format.specials != Specials::Ieee || format.saturate {
            overflows = overflows | rounded.gt(format.max_finite_bits());
        }
        let mut is_zero = self.is_zero;
        if format.specials == Specials::NanAtMinusZero {
            is_zero = is_zero | rounded.eq(0) & !overflows;
        }
        // Exceptions come last, where the reset of the result's register makes them for free.
        let plain = self.negative.cast(word) << (format.width() - 1) | low_bits(rounded, format.width() - 1);
        let is_exception = overflows | is_zero | self.is_infinite | self.is_nan;
        let bits = plain.unless(is_exception, self.exception(format, is_zero));
        bits.cast(Scalar::Float(format).raw()).bitcast(Scalar::Float(format))
    }

    /// The bits of a result that is NaN, infinite, zero, or else too large.
    fn exception(&self, format: FloatFormat, is_zero: Term<'f>) -> Term<'f> {
        let with_sign = |bits: &dyn Fn(bool) -> u128| {
            self.negative.formula.constant(word(format), bits(false)).unless(self.negative, bits(true))
        };
        let has_minus_zero = format.specials != Specials::NanAtMinusZero;
        with_sign(&|negative| format.beyond_range(negative, false))
            .unless(
                is_zero,
                with_sign(&|negative| u128::from(negative && has_minus_zero) * format.sign_bit()),
            )
            .unless(self.is_infinite, with_sign(&|negative| format.beyond_range(negative, true)))
            .unless(self.is_nan, format.nan_bits())
    }
}
