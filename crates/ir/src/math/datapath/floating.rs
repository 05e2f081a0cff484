//! The ways between float32 and fixed point.

use super::real::Real;
use super::{Datapath, Number, Spelling, bit_length, two_to};
use crate::{Scalar, Term};

const STORED: i32 = 23;
const BIAS: i32 = 127;
const MANTISSA: u32 = (1 << STORED) - 1;
const LEAST_NORMAL: i32 = 1 - BIAS;

/// `significand * 2^exponent`
#[derive(Clone, Copy)]
pub struct Floating<'d> {
    pub significand: Number<'d>,
    pub exponent: Number<'d>,
}

/// A float32's bits without the sign, which order as its magnitude does.
fn body(x: Term) -> Term {
    x.bitcast(Scalar::INT32) & i32::MAX
}

/// Whether the magnitude of a float32 is above `limit`. That of a NaN is above all others.
pub fn is_beyond(x: Term, limit: f32) -> Term {
    body(x).gt(limit.to_bits())
}

/// `|x|` rounded down to `fraction` bits, or `limit` if that is less or `x` is NaN.
pub fn magnitude_of<'d>(path: &'d Datapath<'d>, x: Term<'d>, fraction: i32, limit: f32) -> Number<'d> {
    let size = body(x).min(limit.to_bits()).bitcast(Scalar::FLOAT32);
    let parts = Floating::of_normal(path, size);
    let top = libm::ilogbf(limit);
    let exponent = parts.exponent.within(f64::MIN, top.into());
    let magnitude = Floating { exponent, ..parts }.fixed(fraction).within(0.0, limit.into());
    magnitude.with_real(|| Some(Real::new(size, 0).floor(fraction)))
}

/// As [`magnitude_of`], with the sign of `x`.
pub fn value_of<'d>(path: &'d Datapath<'d>, x: Term<'d>, fraction: i32, limit: f32) -> Number<'d> {
    let magnitude = magnitude_of(path, x, fraction, limit);
    magnitude.negated_if(x.has_sign()).with_real(|| Some(magnitude.real().map(|term| term.times_sign_of(x))))
}

/// The leading bits of a number that is not negative.
struct Leading<'d> {
    /// An integer with its top bit set, unless the number is zero.
    bits: Number<'d>,
    /// The place of that bit.
    exponent: Number<'d>,
    /// Whether any later bit is set.
    is_inexact: Term<'d>,
}

impl<'d> Leading<'d> {
    /// The first `count` bits. A step keeps only the bits that later steps can still bring among them.
    fn of(number: Number<'d>, count: i32) -> Self {
        let (path, width) = (number.path, bit_length(number.high));
        let slack = width - bit_length(number.low.max(1));
        // In these steps the number is a fraction, whose first bit after the point is to be set.
        let mut rest = Number { fraction: width, real: None, ..number };
        let (mut zeros, mut is_inexact): (_, Term) = (path.integer(0), path.formula.truth(false));
        let mut cut = |rest: Number<'d>, fraction: i32| {
            is_inexact = is_inexact | !rest.below(-fraction).is_zero();
            rest.floor(fraction)
        };
        for level in (0..bit_length(slack.into())).rev() {
            let step = 1 << level;
            rest = cut(rest, count + 2 * step - 1);
            let has_room = rest.floor(step).is_zero();
            rest = rest.unless(has_room, rest.below(-step).scaled(step));
            let scalar = path.integer_type(0, (zeros.high + i128::from(step)).max(3));
            let raw = zeros.raw.cast(scalar) | has_room.cast(scalar) << level;
            zeros = path.number(raw, 0, 0, zeros.high + i128::from(step));
        }
        let bits = cut(rest, count).padded(count).scaled(count);
        let exponent = path.integer(width - 1 - number.fraction) - zeros.within(0.0, slack.into());
        Self { bits, exponent, is_inexact }
    }
}

impl<'d> From<Number<'d>> for Floating<'d> {
    fn from(significand: Number<'d>) -> Self {
        Self { significand, exponent: significand.path.integer(0) }
    }
}

impl<'d> Floating<'d> {
    /// The magnitude of a float32. A subnormal or a zero counts as some number below the least normal one.
    pub fn of_normal(path: &'d Datapath<'d>, x: Term<'d>) -> Self {
        let mantissa = body(x) & MANTISSA;
        let significand = path.number(mantissa | (MANTISSA + 1), STORED, 1 << STORED, (2 << STORED) - 1);
        Self {
            significand: significand
                .with_real(|| Some(Real::new((mantissa | 1f32.to_bits()).bitcast(Scalar::FLOAT32), 0))),
            exponent: path.number(body(x) >> STORED, 0, 0, 255) - path.integer(BIAS),
        }
    }

    /// The magnitude of a float32 that is not zero, with a significand from one to two.
    pub fn of(path: &'d Datapath<'d>, x: Term<'d>) -> Self {
        let (normal, is_subnormal) = (Self::of_normal(path, x), (body(x) >> STORED).eq(0));
        if path.spelling == Spelling::Floats {
            let raised = Self::of_normal(path, x.unless(is_subnormal, x * two_to(STORED)));
            let exponent = raised.exponent.unless(is_subnormal, raised.exponent - path.integer(STORED));
            return Self { exponent: exponent.as_integer(), ..raised };
        }
        let hidden = (!is_subnormal).cast(Scalar::INT32) << STORED;
        let significand = path.number(body(x) & MANTISSA | hidden, STORED, 0, (2 << STORED) - 1);
        let exponent = normal.exponent.unless(is_subnormal, path.integer(LEAST_NORMAL));
        Self { significand, exponent }.normalized(STORED)
    }

    /// The same number, rounded down to a significand from one to two with this many bits after the point.
    /// It must be positive for the result to mean anything.
    pub fn normalized(self, fraction: i32) -> Self {
        let Self { significand, exponent } = self;
        let (path, one) = (significand.path, 1i128 << fraction);
        let significand = significand.within(0.0, f64::MAX);
        let leading = Leading::of(significand, fraction + 1);
        let (raw, place) = match significand.float_type().filter(|_| path.spelling == Spelling::Floats) {
            None => (leading.bits.raw, leading.exponent),
            Some(_) => {
                let (real, scale) = significand.real().parts();
                let (stored, bias) = if significand.is_single() { (STORED, BIAS) } else { (52, 1023) };
                let bits = real.bitcast(Scalar::signed(real.scalar().width()));
                let mantissa = bits & ((1u64 << stored) - 1) | 1u64 << stored;
                let mantissa = path.number(mantissa, stored, 1 << stored, (2 << stored) - 1);
                let Number { low, high, .. } = leading.exponent;
                (
                    mantissa.floor(fraction).padded(fraction).raw,
                    path.number((bits >> stored) + (scale - bias), 0, low, high),
                )
            }
        };
        Self { significand: path.number(raw, fraction, one, 2 * one - 1), exponent: exponent + place }
    }

    /// Rounded down to this many bits after the point. The exponent's range must be modest at its top.
    pub fn fixed(self, fraction: i32) -> Number<'d> {
        let top = self.exponent.high as i32;
        let raised = self.significand.as_integer().scaled(top).floor(fraction).padded(fraction);
        raised.shifted_down(self.exponent.path.integer(top) - self.exponent)
    }

    /// This number, or `replacement` where `condition` holds.
    pub fn unless(self, condition: Term<'d>, replacement: Self) -> Self {
        Self {
            significand: self.significand.unless(condition, replacement.significand),
            exponent: self.exponent.unless(condition, replacement.exponent),
        }
    }

    /// The product, with this many bits after the point of its significand.
    pub fn times(self, factor: Number<'d>, fraction: i32) -> Self {
        Self { significand: self.significand.times(factor, fraction), ..self }
    }

    /// The float32 that results from rounding to 24 bits, and once more if the number is subnormal.
    pub fn rounded(self) -> Term<'d> {
        let Self { significand, exponent } = self;
        let may_be_zero = significand.low <= 0;
        let least = exponent.low as i32 + bit_length(significand.low.max(1)) - 1 - significand.fraction;
        let greatest = exponent.high as i32 + significand.bits() - significand.fraction;
        let ends = Ends { may_be_zero, underflows: least < LEAST_NORMAL, overflows: greatest > BIAS };
        match significand.path.spelling {
            Spelling::Integers => self.rounded_by_integers(ends),
            Spelling::Floats => self.rounded_by_floats(ends),
        }
    }

    fn rounded_by_floats(self, ends: Ends) -> Term<'d> {
        let Self { significand, exponent } = self;
        let (float, offset) = match significand.real {
            None if significand.raw.scalar() == Scalar::INT32 => (significand.raw, -significand.fraction),
            _ => significand.real().parts(),
        };
        let float = float.cast(Scalar::FLOAT32);
        let scaled = |exponent: Term<'d>| match ends.may_be_zero {
            true => float * ((exponent + (offset + BIAS)) << STORED).bitcast(Scalar::FLOAT32),
            false => {
                (float.bitcast(Scalar::INT32) + ((exponent + offset) << STORED)).bitcast(Scalar::FLOAT32)
            }
        };
        if !ends.underflows && !ends.overflows {
            return scaled(exponent.raw);
        }
        // Two steps, so that only the second can leave the normal range.
        let exponent = exponent.clamp(-190.0, 220.0).raw;
        let half = exponent >> 1;
        scaled(half) * ((exponent - half + BIAS) << STORED).bitcast(Scalar::FLOAT32)
    }

    fn rounded_by_integers(self, ends: Ends) -> Term<'d> {
        let (path, magnitude) = (self.significand.path, self.significand.abs());
        let leading = Leading::of(magnitude, STORED + 2);
        let field = self.exponent + leading.exponent + path.integer(BIAS);
        let (mut kept, mut rounds_up) = halved(leading.bits, leading.is_inexact);
        if ends.underflows {
            let rounded = kept.sum_with_carry(path.integer(0), rounds_up);
            let count = (path.integer(1) - field).clamp(0.0, 31.0);
            let (mut rest, mut is_inexact) = (rounded.padded(1), path.formula.truth(false));
            for level in 0..5 {
                let (step, shifts) = (1 << level, count.has_bit(level));
                is_inexact = is_inexact | shifts & !rest.below(step - 1).is_zero();
                rest = rest.unless(shifts, rest.scaled(-step).floor(1));
            }
            (kept, rounds_up) = halved(rest.scaled(1), is_inexact);
        }
        // The hidden bit lands in the exponent field, so a carry out of the mantissa is right too.
        let above_least = (field - path.integer(1)).max(path.integer(0)).below(8).scaled(STORED).padded(0);
        let mut body = above_least.sum_with_carry(kept, rounds_up).raw.cast(Scalar::unsigned(31));
        if ends.overflows {
            body = body.unless(path.integer(2 * BIAS).lt(field), f32::INFINITY.to_bits());
        }
        if ends.may_be_zero {
            body = body.unless(!leading.bits.has_bit(STORED + 1), 0);
        }
        let word = Scalar::unsigned(32);
        (self.significand.is_negative().cast(word) << 31 | body.cast(word)).bitcast(Scalar::FLOAT32)
    }
}

/// What a result may be besides a normal number.
#[derive(Clone, Copy)]
struct Ends {
    may_be_zero: bool,
    underflows: bool,
    overflows: bool,
}

/// An integer without its last bit, and whether rounding to nearest even adds one to that.
fn halved<'d>(integer: Number<'d>, is_inexact: Term<'d>) -> (Number<'d>, Term<'d>) {
    (integer.scaled(-1).floor(0), integer.has_bit(0) & (is_inexact | integer.has_bit(1)))
}
