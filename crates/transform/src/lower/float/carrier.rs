//! Narrow floats carried in float32 or float64, whose arithmetic a processor has in vectors.
//!
//! An operation runs in the carrier and its result is rounded to the format. That rounds twice,
//! which is harmless when the carrier has more than twice the precision. Otherwise the first rounding
//! is made *to odd*, which keeps what the second needs to know. What neither serves gives `None`.

use alluvion_ir::{Binary, Scalar, Term, Unary};
use alluvion_numeric::{FloatFormat, Rounding, Specials};

use super::format_of;
use super::parts::{body, is_nan};
use crate::lower::retype::signed;

#[derive(Clone, Copy)]
pub struct Carrier {
    format: FloatFormat,
    wide: FloatFormat,
}

/// What is known of a value that is about to be rounded.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// A sum of the format's values: it is exact wherever it is subnormal.
    Sum,
    Other,
}

impl Carrier {
    /// The narrowest carrier that serves a format, if any does.
    pub fn of(format: FloatFormat) -> Option<Self> {
        let single = Self::within(format, FloatFormat::SINGLE).filter(|carrier| carrier.may_round_twice());
        single.or(Self::within(format, FloatFormat::DOUBLE))
    }

    /// The carrier in which an array of a format may be kept. A flushed subnormal would lose its
    /// bits there, which a bit cast could see.
    pub fn for_arrays(format: FloatFormat) -> Option<Self> {
        Self::of(format).filter(|_| !format.flush_subnormals)
    }

    fn within(format: FloatFormat, wide: FloatFormat) -> Option<Self> {
        let carrier = Self { format, wide };
        let inside = (3 - i64::from(wide.bias)..=0).contains(&format.least_exponent())
            && (2..wide.exponent_limit()).contains(&format.exponent_limit());
        (format.precision() + 2 <= wide.precision() && (inside || carrier.shares_exponent()))
            .then_some(carrier)
    }

    pub fn scalar(self) -> Scalar {
        Scalar::Float(self.wide)
    }

    /// Whether the format is the carrier with its last bits cut off, as bfloat16 is float32.
    fn shares_exponent(self) -> bool {
        let FloatFormat { mantissa_bits, saturate, flush_subnormals, .. } = self.format;
        self.format == FloatFormat { mantissa_bits, saturate, flush_subnormals, ..self.wide }
    }

    fn may_round_twice(self) -> bool {
        let precision = self.format.precision();
        // The carrier's own subnormals have fewer bits, which products can tell.
        let needed = if self.shares_exponent() { 3 * precision } else { 2 * precision + 2 };
        self.format.rounding.is_nearest() && needed <= self.wide.precision()
    }

    /// Whether every magnitude of the format lies between two to the `-reach` and to the `reach`.
    fn stays_within(self, reach: i64) -> bool {
        -reach <= self.format.least_exponent() && self.format.exponent_limit() <= reach
    }

    /// Whether float64 holds the error of every product, quotient and root that rounding depends on.
    fn has_exact_errors(self) -> bool {
        self.stays_within(if self.format.rounding.is_nearest() { 900 } else { 480 })
    }

    fn spare_bits(self) -> u32 {
        self.wide.precision() - self.format.precision()
    }

    /// The carrier's bit pattern for two to this power.
    fn power_bits(self, exponent: i64) -> i64 {
        (exponent + i64::from(self.wide.bias)) << self.wide.mantissa_bits
    }

    fn least_normal(self) -> f64 {
        Scalar::Float(self.format).to_f64(&(1u128 << self.format.mantissa_bits).into())
    }

    pub fn unpack(self, float: Term) -> Term {
        let Self { format, wide } = self;
        let word = self.scalar().raw();
        let aligned = float.bits().cast(word) << (wide.width() - format.width());
        if self.shares_exponent() && !format.flush_subnormals {
            return aligned.bitcast(self.scalar());
        }
        let body = body(float).cast(signed(word));
        let shifted = body << self.spare_bits();
        let normal = shifted + self.power_bits(-i64::from(format.bias));
        let subnormal = if format.flush_subnormals {
            body.like(0)
        } else {
            let least = self.power_bits(1 - i64::from(format.bias));
            ((shifted + least).bitcast(self.scalar()) - self.least_normal()).bitcast(body.scalar())
        };
        let magnitude = normal.unless(body.lt(1u128 << format.mantissa_bits), subnormal);
        let magnitude = match format.specials {
            Specials::Ieee => {
                magnitude.unless(body.gt(format.max_finite_bits()), shifted | (wide.max_finite_bits() + 1))
            }
            _ => magnitude.unless(is_nan(float), wide.nan_bits()),
        };
        (magnitude.cast(word) | aligned & wide.sign_bit()).bitcast(self.scalar())
    }

    /// The format's bits for a carried value.
    pub fn pack(self, carried: Term) -> Term {
        let Self { format, wide } = self;
        let top = carried.bits() >> (wide.width() - format.width());
        let bits = if self.shares_exponent() {
            top
        } else {
            let magnitude = carried.abs();
            let shifted = magnitude.bits() >> self.spare_bits();
            let normal = shifted - (self.power_bits(-i64::from(format.bias)) >> self.spare_bits());
            // Adding this power of two leaves a subnormal's mantissa in the lowest bits.
            let anchor = top.like(self.power_bits(format.least_exponent() + i64::from(wide.mantissa_bits)));
            let subnormal = (magnitude + anchor.bitcast(self.scalar())).bits() - anchor;
            let body = normal.unless(magnitude.lt(self.least_normal()), subnormal);
            let body = match format.specials {
                Specials::Ieee => {
                    body.unless(!magnitude.lt(f64::INFINITY), shifted & (format.sign_bit() - 1))
                }
                Specials::None => body,
                _ => body.unless(carried.is_nan(), format.nan_bits()),
            };
            body | top & format.sign_bit()
        };
        bits.cast(Scalar::Float(format).raw()).bitcast(Scalar::Float(format))
    }

    /// Rounds any float32 or float64 to the format, and carries it.
    pub fn convert(self, native: Term) -> Option<Term> {
        let wider = if native.scalar() == Scalar::FLOAT64 { FloatFormat::DOUBLE } else { self.wide };
        let native = native.cast(Scalar::Float(wider));
        // Rounding relies on a NaN's last bits being zero.
        let native = native.unless(native.is_nan(), wider.nan_bits());
        Some(Self::within(self.format, wider)?.round(native, Origin::Other).cast(self.scalar()))
    }

    fn round(self, value: Term, origin: Origin) -> Term {
        let format = self.format;
        let even = format.rounding == Rounding::NearestEven;
        let mut rounded = if self.shares_exponent() || even && origin == Origin::Sum {
            let (bits, unit) = (value.bits(), 1i64 << self.spare_bits());
            ((bits + (unit / 2 - 1) + (bits >> self.spare_bits() & 1)) & -unit).bitcast(self.scalar())
        } else {
            self.round_by_scaling(value)
        };
        rounded = self.confine(rounded, value);
        if format.flush_subnormals {
            let zero = value.like(0.0).times_sign_of(value);
            rounded = rounded.unless(rounded.abs().lt(self.least_normal()), zero);
        }
        match format.specials {
            Specials::NanAtMinusZero => rounded + 0.0,
            Specials::None => rounded.unless(value.is_nan(), 0.0),
            _ => rounded,
        }
    }

    /// Scales the format's last place to one, rounds to an integer, and scales back.
    fn round_by_scaling(self, value: Term) -> Term {
        let stored = i64::from(self.format.mantissa_bits);
        let mut binade = (value.bitcast(signed(self.scalar())) & (self.wide.max_finite_bits() + 1))
            .max(self.power_bits(1 - i64::from(self.format.bias)));
        if stored == 1 {
            // The scale for an infinity would be zero.
            binade = binade.min(self.power_bits(self.format.exponent_limit()));
        }
        let scale = binade.like(self.power_bits(stored).wrapping_add(self.power_bits(0))) - binade;
        let unit = binade - (stored << self.wide.mantissa_bits);
        whole(value * scale.bitcast(self.scalar()), self.format.rounding) * unit.bitcast(self.scalar())
    }

    /// Applies the format's rule for overflow to the rounding of `value`.
    fn confine<'f>(self, rounded: Term<'f>, value: Term<'f>) -> Term<'f> {
        let (format, scalar) = (self.format, Scalar::Float(self.format));
        let largest = scalar.to_f64(&format.max_finite_bits().into());
        if format.saturate || format.specials == Specials::None {
            return rounded.min(largest).max(-largest);
        }
        if self.shares_exponent() {
            return rounded;
        }
        if format.specials == Specials::Ieee && format.rounding.is_nearest() {
            // What overflows the format overflows the carrier on the way.
            let headroom = (self.wide.exponent_limit() - format.exponent_limit()) as i32;
            return rounded * 2f64.powi(headroom) * 2f64.powi(-headroom);
        }
        let beyond = |negative, infinite| scalar.to_f64(&format.beyond_range(negative, infinite).into());
        if format.rounding.is_nearest() {
            return rounded.unless(rounded.abs().gt(largest), f64::NAN);
        }
        let infinity = value.like(beyond(false, true)).times_sign_of(value);
        (rounded.unless(rounded.gt(largest), beyond(false, false)))
            .unless(rounded.lt(-largest), beyond(true, false))
            .unless(value.abs().eq(f64::INFINITY), infinity)
    }

    pub fn unary(self, operator: Unary, operand: Term) -> Option<Term> {
        let result = operand.unary(operator);
        Some(match operator {
            Unary::Negate if self.format.specials == Specials::NanAtMinusZero => result + 0.0,
            Unary::Negate | Unary::Absolute => result,
            Unary::SquareRoot if !self.may_round_twice() => {
                let error = self.has_exact_errors().then(|| (-result).fma(result, operand))?;
                self.round(to_odd(result, error), Origin::Other)
            }
            _ => self.round(result, Origin::Other),
        })
    }

    pub fn binary<'f>(self, operator: Binary, left: Term<'f>, right: Term<'f>) -> Option<Term<'f>> {
        let origin =
            if matches!(operator, Binary::Add | Binary::Subtract) { Origin::Sum } else { Origin::Other };
        let result = match operator {
            Binary::Minimum | Binary::Maximum => return Some(left.binary(operator, right)),
            _ if self.may_round_twice() => left.binary(operator, right),
            Binary::Add => self.sum_to_odd(left, right),
            Binary::Subtract => self.sum_to_odd(left, -right),
            _ if !self.has_exact_errors() => return None,
            Binary::Multiply if self.has_exact_products() => left * right,
            Binary::Multiply => {
                let (product, error) = left.product_and_error(right);
                to_odd(product, error)
            }
            _ => {
                let quotient = left / right;
                to_odd(quotient, (-quotient).fma(right, left).times_sign_of(right))
            }
        };
        Some(self.round(result, origin))
    }

    fn has_exact_products(self) -> bool {
        2 * self.format.precision() <= FloatFormat::DOUBLE.precision() && self.stays_within(480)
    }

    pub fn fused_multiply_add<'f>(self, operands: [Term<'f>; 3]) -> Option<Term<'f>> {
        let double = Self::within(self.format, FloatFormat::DOUBLE).filter(|_| self.has_exact_products())?;
        let [left, right, addend] = operands.map(|operand| operand.cast(Scalar::FLOAT64));
        Some(double.round(self.sum_to_odd(left * right, addend), Origin::Other).cast(self.scalar()))
    }

    fn sum_to_odd<'f>(self, left: Term<'f>, right: Term<'f>) -> Term<'f> {
        // Under floor, terms that cancel give minus zero.
        let mirror = |term: Term<'f>| if self.format.rounding == Rounding::Floor { -term } else { term };
        let (sum, error) = mirror(left).sum_and_error(mirror(right));
        mirror(to_odd(sum, error))
    }
}

/// The neighbour of `nearest + error` whose last bit is set, unless `error` is zero or NaN.
fn to_odd<'f>(nearest: Term<'f>, error: Term<'f>) -> Term<'f> {
    let bits = nearest.bits();
    let overshot = (bits ^ error.bits()) >> (format_of(nearest).width() - 1);
    bits.unless(error.abs().gt(0.0), (bits - overshot) | 1).bitcast(nearest.scalar())
}

/// Rounds a float32 or float64 to an integer, keeping its sign.
fn whole(value: Term, rounding: Rounding) -> Term {
    let directed = match rounding {
        Rounding::NearestEven => return value.unary(Unary::RoundEven),
        Rounding::Floor | Rounding::NearestDown => value.unary(Unary::Floor),
        Rounding::Ceiling | Rounding::NearestUp => value.unary(Unary::Ceiling),
        Rounding::TowardZero | Rounding::NearestTowardZero => value.unary(Unary::Truncate),
        Rounding::NearestAway => value + value.like(0.5).times_sign_of(value),
    };
    if !rounding.is_nearest() {
        return directed;
    }
    let nearest = value.unary(Unary::RoundEven);
    nearest.unless((value - nearest).abs().eq(0.5), directed)
}
