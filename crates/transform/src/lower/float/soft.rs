//! Float arithmetic on integers alone. It serves every format, and its size follows the format's.

use alluvion_ir::{Binary, Predicate, Scalar, Term, Unary};
use alluvion_numeric::{FixedFormat, Overflow, Rounding, Specials};

use super::parts::{Parts, body, is_nan};
use super::{circuits, format_of};
use crate::lower::retype::{container, low_bits, signed};
use crate::lower::rounding::{Sign, shift_rounding, shift_sticky};

#[derive(Clone, Copy)]
pub struct Soft {
    /// See [`Parts::has_floats`].
    pub has_floats: bool,
}

impl Soft {
    fn parts(self, float: Term) -> Parts {
        Parts { has_floats: self.has_floats, ..Parts::of(float) }
    }

    pub fn unary(self, operator: Unary, operand: Term) -> Term {
        let format = format_of(operand);
        let rounding = match operator {
            Unary::Negate | Unary::Absolute => {
                let (bits, sign) = (operand.bits(), format.sign_bit());
                let mut changed = if operator == Unary::Negate { bits ^ sign } else { bits & (sign - 1) };
                if format.specials == Specials::NanAtMinusZero {
                    changed = changed.unless((bits & (sign - 1)).eq(0), bits);
                }
                return changed.bitcast(operand.scalar());
            }
            Unary::SquareRoot => return square_root(self.parts(operand)).round(format),
            Unary::Floor => Rounding::Floor,
            Unary::Ceiling => Rounding::Ceiling,
            Unary::Truncate => Rounding::TowardZero,
            Unary::RoundEven | Unary::ReverseBits => Rounding::NearestEven,
        };
        whole(self.parts(operand), rounding).round(format)
    }

    /// Addition, subtraction, multiplication or division.
    pub fn binary<'f>(self, operator: Binary, left: Term<'f>, right: Term<'f>) -> Term<'f> {
        match operator {
            Binary::Add | Binary::Subtract if !self.has_floats => {
                return circuits::add(left, right, operator == Binary::Subtract);
            }
            Binary::Multiply if !self.has_floats => return circuits::multiply(left, right),
            _ => {}
        }
        let (format, x, y) = (format_of(left), self.parts(left), self.parts(right));
        match operator {
            Binary::Add => add(x, y, format.rounding),
            Binary::Subtract => add(x, Parts { negative: !y.negative, ..y }, format.rounding),
            Binary::Multiply => multiply(x, y, false),
            _ => divide(x, y),
        }
        .round(format)
    }

    pub fn fused_multiply_add<'f>(self, left: Term<'f>, right: Term<'f>, addend: Term<'f>) -> Term<'f> {
        let format = format_of(left);
        let product = multiply(self.parts(left), self.parts(right), true).normalized();
        let addend = self.parts(addend).normalized().widened(product.bits);
        // A zero takes the other term's exponent, so that it never counts as the larger.
        let beside = |term: Parts<'f>, other: Parts<'f>| Parts {
            exponent: term.exponent.unless(term.is_zero(), other.exponent),
            ..term
        };
        add(beside(product, addend), beside(addend, product), format.rounding).round(format)
    }

    pub fn cast(self, operand: Term, target: Scalar) -> Term {
        let parts = if operand.scalar().is_float() {
            self.parts(operand)
        } else {
            Parts { has_floats: self.has_floats, ..Parts::of_integer(operand, 0) }
        };
        match target {
            Scalar::Float(format) => parts.round(format),
            _ => parts.to_fixed(FixedFormat {
                rounding: Rounding::TowardZero,
                overflow: Overflow::Saturate,
                ..FixedFormat::new(target.width(), 0, target.is_signed())
            }),
        }
    }
}

pub fn compare<'f>(predicate: Predicate, left: Term<'f>, right: Term<'f>) -> Term<'f> {
    let [x, y] = [left, right].map(|float| {
        let magnitude = body(float);
        let magnitude = magnitude.cast(signed(magnitude.scalar()));
        magnitude.unless(float.has_sign(), -magnitude)
    });
    let (holds, unordered) = (x.compare(predicate, y), is_nan(left) | is_nan(right));
    if predicate == Predicate::NotEqual { holds | unordered } else { holds & !unordered }
}

/// The terms have equally many bits, and one with a larger exponent is normalized.
fn add<'f>(x: Parts<'f>, y: Parts<'f>, rounding: Rounding) -> Parts<'f> {
    // Three guard bits, and one for the carry.
    let bits = x.bits + 4;
    let swap = y.exponent.gt(x.exponent) | y.exponent.eq(x.exponent) & y.significand.gt(x.significand);
    let [larger, smaller] = [(y, x), (x, y)]
        .map(|(first, second)| swap.select(first.significand, second.significand).cast(container(bits)) << 3);
    let exponent = x.exponent.max(y.exponent);
    let aligned = shift_sticky(smaller, (exponent - x.exponent.min(y.exponent)).min(bits - 1));
    let opposed = x.negative ^ y.negative;
    let significand = low_bits(opposed.select(larger - aligned, larger + aligned), bits);
    let cancelled = opposed & significand.eq(0);
    Parts {
        nan: x.nan | y.nan | x.infinite & y.infinite & opposed,
        infinite: x.infinite | y.infinite,
        negative: (swap.select(y.negative, x.negative))
            .unless(cancelled, i32::from(rounding == Rounding::Floor))
            .unless(x.infinite, x.negative)
            .unless(y.infinite, y.negative),
        exponent: exponent - 3,
        significand,
        bits,
        slack: bits - 1,
        ..x
    }
}

/// Unless it must be `exact`, the product keeps only what rounding to the factors' precision needs.
fn multiply<'f>(x: Parts<'f>, y: Parts<'f>, exact: bool) -> Parts<'f> {
    let nan = x.nan | y.nan | x.infinite & y.is_zero() | y.infinite & x.is_zero();
    let (x, y) = (x.normalized(), y.normalized());
    let all = x.bits + y.bits;
    let (significand, bits) = if x.has_floats && !exact && all > 64 && x.bits + 3 <= 64 {
        let [left, right] = [x, y].map(|factor| factor.significand << (64 - factor.bits));
        (high_product(left, right), 64)
    } else {
        (x.significand.cast(container(all)) * y.significand.cast(container(all)), all)
    };
    Parts {
        nan,
        infinite: x.infinite | y.infinite,
        negative: x.negative ^ y.negative,
        exponent: x.exponent + y.exponent + (all - bits),
        significand,
        bits,
        slack: 1,
        ..x
    }
}

/// The upper half of a 128-bit product, with its lowest bit set if the lower half is not zero.
/// Vector units multiply only 32 bits by 32.
fn high_product<'f>(left: Term<'f>, right: Term<'f>) -> Term<'f> {
    let halves = |word: Term<'f>| (word >> 32, low_bits(word, 32));
    let ((left_high, left_low), (right_high, right_low)) = (halves(left), halves(right));
    let lowest = left_low * right_low;
    let first = left_high * right_low + (lowest >> 32);
    let second = left_low * right_high + low_bits(first, 32);
    let inexact = low_bits(lowest | second, 32).ne(0);
    (left_high * right_high + (first >> 32) + (second >> 32)) | inexact.cast(left.scalar())
}

fn divide<'f>(x: Parts<'f>, y: Parts<'f>) -> Parts<'f> {
    let (dividend, divisor) = (x.normalized().widened(2 * x.bits + 2), y.normalized());
    let nonzero = divisor.significand.max(1).cast(dividend.significand.scalar());
    let quotient = dividend.significand / nonzero;
    let inexact = (quotient * nonzero).ne(dividend.significand);
    let bits = x.bits + 3;
    let quotient = low_bits(quotient | inexact.cast(quotient.scalar()), bits).cast(container(bits));
    Parts {
        nan: x.nan | y.nan | x.infinite & y.infinite | x.is_zero() & y.is_zero(),
        infinite: x.infinite | y.is_zero(),
        negative: x.negative ^ y.negative,
        exponent: dividend.exponent - divisor.exponent,
        significand: quotient.unless(y.infinite, 0),
        bits,
        slack: 1,
        ..x
    }
}

/// One bit of the root a step, as on paper.
fn square_root(x: Parts) -> Parts {
    let bits = x.bits + 2;
    let square = x.normalized().widened(2 * bits - 1);
    let odd = square.exponent & 1;
    let digits = square.significand.cast(container(2 * bits)) << odd;
    let word = container(bits + 3);
    let (mut root, mut rest) = (x.nan.formula.constant(word, 0), x.nan.formula.constant(word, 0));
    for place in (0..bits).rev() {
        rest = rest << 2 | (digits >> (2 * place) & 3).cast(word);
        let trial = root << 2 | 1;
        let fits = rest.ge(trial);
        rest = low_bits(rest.unless(fits, rest - trial), bits - place + 1);
        root = root << 1 | fits.cast(word);
    }
    Parts {
        nan: x.nan | x.negative & !x.is_zero(),
        exponent: square.exponent >> 1,
        significand: (root | rest.ne(0).cast(word)).cast(container(bits)),
        bits,
        slack: 0,
        ..x
    }
}

/// Rounded to an integer.
fn whole(x: Parts, rounding: Rounding) -> Parts {
    let guarded = x.significand.cast(container(x.bits + 3)) << 2;
    let guarded = shift_sticky(guarded, (-x.exponent).max(0).min(x.bits + 1));
    let significand = shift_rounding(guarded, 2, rounding, Sign::Apart(x.negative)).cast(container(x.bits));
    Parts { significand, exponent: x.exponent.max(0), slack: x.bits - 1, ..x }
}
