//! Binary float formats: a sign bit, a biased exponent and a mantissa with a hidden bit.

use std::fmt;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use crate::names::finish_call;
use crate::scalar::within;
use crate::{Exact, Named, Rounding};

/// Which bit patterns are not finite numbers.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// No infinities; the all-ones magnitude is NaN.
    #[strum(serialize = "fn")]
    NanAtTop,
    /// No infinities and one zero; the pattern of minus zero is NaN.
    #[strum(serialize = "fnuz")]
    NanAtMinusZero,
    /// Every pattern is a finite number.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatFormat {
    pub exponent_bits: u8,
    /// Stored bits, without the hidden one.
    pub mantissa_bits: u8,
    pub bias: i32,
    pub specials: Specials,
    pub rounding: Rounding,
    /// Overflow gives the largest finite value.
    pub saturate: bool,
    /// Subnormal operands and results count as zero.
    pub flush_subnormals: bool,
}

impl FloatFormat {
    pub const HALF: Self = Self::ieee(5, 10);
    pub const BRAIN: Self = Self::ieee(8, 7);
    pub const SINGLE: Self = Self::ieee(8, 23);
    pub const DOUBLE: Self = Self::ieee(11, 52);

    /// The formats that have a name: NumPy's or ml_dtypes', and `tfloat32`.
    pub const NAMED: &[(&str, Self)] = &[
        ("float16", Self::HALF),
        ("bfloat16", Self::BRAIN),
        ("tfloat32", Self::ieee(8, 10)),
        ("float32", Self::SINGLE),
        ("float64", Self::DOUBLE),
        ("float8_e3m4", Self::ieee(3, 4)),
        ("float8_e4m3", Self::ieee(4, 3)),
        ("float8_e5m2", Self::ieee(5, 2)),
        ("float8_e4m3fn", Self::with_specials(4, 3, Specials::NanAtTop)),
        ("float8_e4m3fnuz", Self::with_specials(4, 3, Specials::NanAtMinusZero)),
        ("float8_e5m2fnuz", Self::with_specials(5, 2, Specials::NanAtMinusZero)),
        ("float8_e4m3b11fnuz", Self { bias: 11, ..Self::with_specials(4, 3, Specials::NanAtMinusZero) }),
        ("float6_e2m3fn", Self::with_specials(2, 3, Specials::None)),
        ("float6_e3m2fn", Self::with_specials(3, 2, Specials::None)),
        ("float4_e2m1fn", Self::with_specials(2, 1, Specials::None)),
    ];

    /// With the bias that is usual for such a format.
    pub const fn with_specials(exponent_bits: u8, mantissa_bits: u8, specials: Specials) -> Self {
        let ieee = Self::ieee(exponent_bits, mantissa_bits);
        Self { specials, bias: ieee.bias + matches!(specials, Specials::NanAtMinusZero) as i32, ..ieee }
    }

    /// As [`FloatFormat::with_specials`], for sizes that may be impossible.
    pub fn checked(exponent_bits: i64, mantissa_bits: i64, specials: Specials) -> Result<Self, String> {
        within("a float's exponent bits", exponent_bits, 2, 15)?;
        within("a float's mantissa bits", mantissa_bits, 1, 112)?;
        Ok(Self::with_specials(exponent_bits as u8, mantissa_bits as u8, specials))
    }

    pub const fn ieee(exponent_bits: u8, mantissa_bits: u8) -> Self {
        Self {
            exponent_bits,
            mantissa_bits,
            bias: (1 << (exponent_bits - 1)) - 1,
            specials: Specials::Ieee,
            rounding: Rounding::NearestEven,
            saturate: false,
            flush_subnormals: false,
        }
    }

    pub const fn width(self) -> u32 {
        1 + self.exponent_bits as u32 + self.mantissa_bits as u32
    }

    /// Significant bits of a normal number.
    pub const fn precision(self) -> u32 {
        self.mantissa_bits as u32 + 1
    }

    /// The smallest subnormal is two to this power.
    pub const fn least_exponent(self) -> i64 {
        1 - self.bias as i64 - self.mantissa_bits as i64
    }

    /// The same for the smallest value that is not flushed to zero.
    pub(crate) const fn least_kept_exponent(self) -> i64 {
        if self.flush_subnormals { 1 - self.bias as i64 } else { self.least_exponent() }
    }

    /// The largest finite value is below two to this power.
    pub const fn exponent_limit(self) -> i64 {
        (self.max_finite_bits() >> self.mantissa_bits) as i64 - self.bias as i64 + 1
    }

    pub const fn sign_bit(self) -> u128 {
        1 << (self.width() - 1)
    }

    const fn top_exponent_bits(self) -> u128 {
        ((1 << self.exponent_bits) - 1) << self.mantissa_bits
    }

    pub const fn max_finite_bits(self) -> u128 {
        match self.specials {
            Specials::Ieee => self.top_exponent_bits() - 1,
            Specials::NanAtTop => self.sign_bit() - 2,
            Specials::NanAtMinusZero | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The pattern that a NaN result takes: zero in a format that has none.
    pub const fn nan_bits(self) -> u128 {
        match self.specials {
            Specials::Ieee => self.top_exponent_bits() | 1 << (self.mantissa_bits - 1),
            Specials::NanAtTop => self.sign_bit() - 1,
            Specials::NanAtMinusZero => self.sign_bit(),
            Specials::None => 0,
        }
    }

    /// Whether every value of `other`, finite or not, is a value of this format.
    pub fn contains(self, other: Self) -> bool {
        let largest = |format: Self| format.decode(&format.max_finite_bits().into());
        self == other
            || self.mantissa_bits >= other.mantissa_bits
                && self.least_kept_exponent() <= other.least_exponent()
                && largest(self).compare(&largest(other)).is_some_and(|order| order.is_ge())
                && (self.specials == Specials::Ieee
                    || self.specials == other.specials
                    || (self.specials, other.specials) == (Specials::NanAtTop, Specials::None))
    }

    /// The sign, significand and exponent of a finite value.
    pub(crate) fn finite_parts(self, bits: u128) -> Option<(bool, u128, i64)> {
        let (negative, body) = (bits & self.sign_bit() != 0, bits & (self.sign_bit() - 1));
        if body > self.max_finite_bits()
            || self.specials == Specials::NanAtMinusZero && bits == self.sign_bit()
        {
            return None;
        }
        let hidden = 1u128 << self.mantissa_bits;
        let field = (body >> self.mantissa_bits) as i64;
        let significand = match field {
            0 if self.flush_subnormals => 0,
            0 => body,
            _ => body & (hidden - 1) | hidden,
        };
        Some((negative, significand, self.least_exponent() + (field - 1).max(0)))
    }

    pub(crate) fn decode(self, raw: &BigInt) -> Exact {
        let bits = raw.to_u128().expect("a float's raw value is its bit pattern");
        match self.finite_parts(bits) {
            Some((negative, significand, exponent)) => {
                Exact::Finite { negative, magnitude: significand.into(), exponent }
            }
            None if self.specials == Specials::Ieee
                && bits & (self.sign_bit() - 1) == self.top_exponent_bits() =>
            {
                Exact::Infinite { negative: bits & self.sign_bit() != 0 }
            }
            None => Exact::NotANumber,
        }
    }

    pub(crate) fn encode(self, value: &Exact) -> BigInt {
        let negative = value.is_negative();
        let body = match value {
            Exact::NotANumber => return self.nan_bits().into(),
            Exact::Infinite { .. } => return self.beyond_range(negative, true).into(),
            Exact::Finite { magnitude, .. } if magnitude.is_zero() => BigInt::zero(),
            Exact::Finite { magnitude, exponent, .. } => {
                let top = exponent + magnitude.bits() as i64;
                let unit = (top - i64::from(self.precision())).max(self.least_exponent());
                // The hidden bit lands in the exponent field, so a carry out of the mantissa is right too.
                (BigInt::from(unit - self.least_exponent()) << self.mantissa_bits)
                    + value.round_at(unit, self.rounding).abs()
            }
        };
        self.finite_bits(negative, body.to_u128().unwrap_or(u128::MAX)).into()
    }

    /// The pattern for a rounded finite value, whose exponent and mantissa may be out of range.
    pub(crate) fn finite_bits(self, negative: bool, body: u128) -> u128 {
        match if self.flush_subnormals && body >> self.mantissa_bits == 0 { 0 } else { body } {
            0 if self.specials == Specials::NanAtMinusZero => 0,
            body if body > self.max_finite_bits() => self.beyond_range(negative, false),
            body => self.with_sign(negative, body),
        }
    }

    /// The pattern that an infinity takes, or else a finite value that rounds past the largest.
    pub fn beyond_range(self, negative: bool, infinite: bool) -> u128 {
        let stays_finite = match self.rounding {
            Rounding::TowardZero => !infinite,
            Rounding::Floor => !infinite && !negative,
            Rounding::Ceiling => !infinite && negative,
            _ => false,
        };
        match self.specials {
            _ if self.saturate || stays_finite => self.with_sign(negative, self.max_finite_bits()),
            Specials::None => self.with_sign(negative, self.max_finite_bits()),
            Specials::Ieee => self.with_sign(negative, self.top_exponent_bits()),
            Specials::NanAtTop | Specials::NanAtMinusZero => self.nan_bits(),
        }
    }

    fn with_sign(self, negative: bool, body: u128) -> u128 {
        if negative { body | self.sign_bit() } else { body }
    }
}

impl fmt::Display for FloatFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some((name, _)) = Self::NAMED.iter().find(|(_, format)| format == self) {
            return formatter.write_str(name);
        }
        let usual = Self::with_specials(self.exponent_bits, self.mantissa_bits, self.specials);
        let options = [
            (self.bias != usual.bias, format!("bias={}", self.bias)),
            (self.specials != Specials::Ieee, format!("specials='{}'", self.specials.name())),
            (self.rounding != usual.rounding, format!("rounding='{}'", self.rounding.name())),
            (self.saturate, "saturate=True".to_owned()),
            (self.flush_subnormals, "flush_subnormals=True".to_owned()),
        ];
        write!(formatter, "BFloat({}, {}", self.exponent_bits, self.mantissa_bits)?;
        finish_call(formatter, &options)
    }
}
