//! A float taken apart into integers, and put together again with one rounding.

use alluvion_ir::{Scalar, Term};
use alluvion_numeric::{FixedFormat, FloatFormat, Overflow, Specials};

use super::format_of;
use crate::lower::retype::{container, low_bits, signed};
use crate::lower::rounding::{Sign, confine, shift_rounding, shift_sticky};

/// `±significand * 2^exponent`, unless it is NaN or else infinite.
#[derive(Clone, Copy)]
pub struct Parts<'f> {
    pub nan: Term<'f>,
    pub infinite: Term<'f>,
    pub negative: Term<'f>,
    pub exponent: Term<'f>,
    /// Unsigned, and below `2^bits`. In an inexact result, a low bit stands for all that was dropped.
    pub significand: Term<'f>,
    pub bits: u32,
    /// The most leading zeros, among those bits, of a significand that is not zero.
    pub slack: u32,
    /// Whether the target is a processor, whose float conversion finds a leading bit quickly.
    pub has_floats: bool,
}

/// A float's bit pattern without its sign, which orders as its magnitude does.
pub fn body(float: Term) -> Term {
    let format = format_of(float);
    let body = float.bits().cast(container(format.width())) & (format.sign_bit() - 1);
    if format.flush_subnormals { body.unless(body.lt(1u128 << format.mantissa_bits), 0) } else { body }
}

pub fn is_nan(float: Term) -> Term {
    let format = format_of(float);
    match format.specials {
        Specials::Ieee => body(float).gt(format.max_finite_bits() + 1),
        Specials::NanAtTop => body(float).gt(format.max_finite_bits()),
        Specials::NanAtMinusZero => float.bits().eq(format.sign_bit()),
        Specials::None => float.formula.truth(false),
    }
}

/// The leading zeros among `bits` bits, when fewer than 64. For zero it is some count below `bits`.
fn leading_zeros(significand: Term, bits: u32) -> Term {
    let seen = bits.min(64);
    let top = (significand >> (bits - seen)).cast(container(seen)) | 1;
    let format = if seen <= 32 { FloatFormat::SINGLE } else { FloatFormat::DOUBLE };
    // With no two set bits adjacent, rounding cannot carry into the exponent.
    let sparse = if seen > format.precision() { top & !(top >> 1) } else { top };
    let integer = if seen < top.scalar().width() { signed(top.scalar()) } else { top.scalar() };
    let field = sparse.cast(integer).cast(Scalar::Float(format)).bits() >> u32::from(format.mantissa_bits);
    let field = field.cast(Scalar::INT32);
    (field.like(format.bias + seen as i32 - 1) - field).max(0).min(seen - 1)
}

impl<'f> Parts<'f> {
    pub fn of(float: Term<'f>) -> Self {
        let (format, body) = (format_of(float), body(float));
        let stored = u32::from(format.mantissa_bits);
        let above_least = (body >> stored).max(1) - 1;
        let significand = low_bits(body - (above_least << stored), format.precision());
        Self {
            nan: is_nan(float),
            infinite: match format.specials {
                Specials::Ieee => body.eq(format.max_finite_bits() + 1),
                _ => float.formula.truth(false),
            },
            negative: float.has_sign(),
            exponent: above_least.cast(Scalar::INT32) + format.least_exponent(),
            significand: significand.cast(container(format.precision())),
            bits: format.precision(),
            slack: if format.flush_subnormals { 0 } else { stored },
            has_floats: false,
        }
    }

    /// `integer / 2^fraction`
    pub fn of_integer(integer: Term<'f>, fraction: i32) -> Self {
        let (formula, bits) = (integer.formula, integer.scalar().width());
        let negative = if integer.scalar().is_signed() { integer.lt(0) } else { formula.truth(false) };
        let magnitude = integer.unless(negative, -integer).cast(Scalar::unsigned(bits));
        Self {
            nan: formula.truth(false),
            infinite: formula.truth(false),
            negative,
            exponent: formula.constant(Scalar::INT32, -fraction),
            significand: magnitude.cast(container(bits)),
            bits,
            slack: bits - 1,
            has_floats: false,
        }
    }

    pub fn is_zero(self) -> Term<'f> {
        self.significand.eq(0)
    }

    /// The same number with zeros appended, until its significand has at least `bits` bits.
    pub fn widened(self, bits: u32) -> Self {
        let added = bits.saturating_sub(self.bits);
        let significand = self.significand.cast(container(self.bits + added)) << added;
        Self { significand, exponent: self.exponent - added, bits: self.bits + added, ..self }
    }

    /// The same number with the top bit of its significand set, unless it is zero.
    pub fn normalized(self) -> Self {
        let Self { mut significand, mut exponent, bits, .. } = self;
        for step in (0..u32::BITS - self.slack.leading_zeros()).rev().map(|level| 1 << level) {
            if self.has_floats && (4..=32).contains(&step) {
                let zeros = leading_zeros(significand, bits);
                (significand, exponent) = (significand << zeros, exponent - zeros);
                break;
            }
            let has_room = (significand >> (bits - step)).eq(0);
            significand = significand.unless(has_room, significand << step);
            exponent = exponent.unless(has_room, exponent - step);
        }
        Self { significand: low_bits(significand, bits), exponent, slack: 0, ..self }
    }

    /// The nearest float, by the format's own rules.
    pub fn round(self, format: FloatFormat) -> Term<'f> {
        let (precision, stored) = (format.precision(), u32::from(format.mantissa_bits));
        let number = self.normalized().widened(precision + 2);
        let surplus = number.bits - precision;
        // How far the last place of a normal result would lie above that of the subnormals.
        let height = number.exponent + (i64::from(surplus) - format.least_exponent());
        let dropped = (-height).max(0).min(precision + 1) + (surplus - 2);
        let word = container(format.width().max(precision + 3));
        let guarded = shift_sticky(number.significand, dropped).cast(word);
        let rounded = shift_rounding(guarded, 2, format.rounding, Sign::Apart(self.negative));
        // The hidden bit lands in the exponent field, so a carry out of the mantissa is right too.
        let field = height.max(0).min((1 << format.exponent_bits) - 1).cast(word);
        let mut body = ((field << stored) + rounded).unless(self.is_zero(), 0);
        if format.flush_subnormals {
            body = body.unless(body.lt(1u128 << stored), 0);
        }
        let beyond = |infinite: bool| {
            let [positive, negative] = [false, true].map(|negative| format.beyond_range(negative, infinite));
            body.like(positive).unless(self.negative, negative)
        };
        let negative = match format.specials {
            Specials::NanAtMinusZero => self.negative & body.ne(0),
            _ => self.negative,
        };
        let bits = (body | negative.cast(word) << (format.width() - 1))
            .unless(body.gt(format.max_finite_bits()), beyond(false))
            .unless(self.infinite, beyond(true))
            .unless(self.nan, format.nan_bits());
        bits.cast(Scalar::Float(format).raw()).bitcast(Scalar::Float(format))
    }

    /// The raw value in a fixed-point format. NaN gives zero.
    pub fn to_fixed(self, format: FixedFormat) -> Term<'f> {
        let mirrors = format.overflow == Overflow::WrapSignMagnitude;
        let guarded_bits = format.width + 2 + u32::from(mirrors);
        let word = container(self.bits.max(guarded_bits + 1));
        let shift = self.exponent + (format.fraction + 2);
        let left = shift.max(0).min(guarded_bits);
        let kept = shift_sticky(self.significand, (-shift).max(0).min(self.bits)).cast(word);
        let guarded = low_bits(kept << left, guarded_bits);
        let magnitude = shift_rounding(guarded, 2, format.rounding, Sign::Apart(self.negative));
        let magnitude = if mirrors || format.overflow == Overflow::Wrap {
            magnitude.unless(self.infinite, 0)
        } else {
            let huge = (kept >> (left.like(guarded_bits) - left)).ne(0) | self.infinite;
            magnitude.unless(huge, magnitude.like(1) << format.width)
        };
        let magnitude = magnitude.unless(self.nan, 0).cast(signed(word));
        confine(magnitude.unless(self.negative, -magnitude), format)
    }
}
