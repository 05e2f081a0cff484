//! The scalar types, and conversion among them.

use std::fmt;

use num_bigint::BigInt;
use num_traits::{One, Signed, ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use crate::{Exact, FixedFormat, FloatFormat, Overflow, Rounding};

/// The widest integer that a program may declare or compute.
pub const MAX_WIDTH: u32 = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    Integer {
        width: u32,
        signed: bool,
    },
    /// A loop counter or subscript: a signed 64-bit integer that affine expressions may use.
    Index,
    Fixed(FixedFormat),
    Float(FloatFormat),
}

pub(crate) fn within(what: &str, value: i64, low: i64, high: i64) -> Result<(), String> {
    if (low..=high).contains(&value) {
        Ok(())
    } else {
        Err(format!("{what} must be from {low} to {high}, not {value}"))
    }
}

impl Scalar {
    pub const BOOL: Self = Self::unsigned(1);
    pub const INT32: Self = Self::signed(32);
    pub const INT64: Self = Self::signed(64);
    pub const FLOAT16: Self = Self::Float(FloatFormat::HALF);
    pub const BFLOAT16: Self = Self::Float(FloatFormat::BRAIN);
    pub const FLOAT32: Self = Self::Float(FloatFormat::SINGLE);
    pub const FLOAT64: Self = Self::Float(FloatFormat::DOUBLE);

    pub const fn integer(width: u32, signed: bool) -> Self {
        Self::Integer { width, signed }
    }

    pub const fn signed(width: u32) -> Self {
        Self::integer(width, true)
    }

    pub const fn unsigned(width: u32) -> Self {
        Self::integer(width, false)
    }

    /// The narrowest integer type that holds `low..=high`.
    pub fn holding(low: &BigInt, high: &BigInt) -> Self {
        let magnitude = |bound: &BigInt| if bound.is_negative() { (!bound).bits() } else { bound.bits() };
        let signed = low.is_negative();
        let width = magnitude(low).max(magnitude(high)) + u64::from(signed);
        Self::integer(width.clamp(1, u64::from(u32::MAX)) as u32, signed)
    }

    /// Why this type cannot exist, if it cannot.
    pub fn validate(self) -> Result<Self, String> {
        if let Self::Float(format) = self {
            FloatFormat::checked(format.exponent_bits.into(), format.mantissa_bits.into(), format.specials)?;
            within("a float's bias", format.bias.into(), -32768, 32768)?;
        }
        if let Self::Fixed(FixedFormat { signed: false, overflow: Overflow::WrapSignMagnitude, .. }) = self {
            return Err("only a signed type can wrap by sign and magnitude".into());
        }
        within("a type's width", self.width().into(), 1, MAX_WIDTH.into())?;
        within("a type's fraction bits", self.fraction().into(), -i64::from(MAX_WIDTH), MAX_WIDTH.into())?;
        Ok(self)
    }

    pub const fn width(self) -> u32 {
        match self {
            Self::Integer { width, .. } => width,
            Self::Index => 64,
            Self::Fixed(format) => format.width,
            Self::Float(format) => format.width(),
        }
    }

    /// Whether the raw value is two's complement. A float's is its unsigned bit pattern.
    pub const fn is_signed(self) -> bool {
        match self {
            Self::Integer { signed, .. } => signed,
            Self::Index => true,
            Self::Fixed(format) => format.signed,
            Self::Float(_) => false,
        }
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Index)
    }

    pub const fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// Bits after the binary point of a fixed-point type; zero for the others.
    pub const fn fraction(self) -> i32 {
        match self {
            Self::Fixed(format) => format.fraction,
            _ => 0,
        }
    }

    /// The integer type of this type's raw values.
    pub const fn raw(self) -> Self {
        Self::integer(self.width(), self.is_signed())
    }

    pub fn min_raw(self) -> BigInt {
        if self.is_signed() { -(BigInt::one() << (self.width() - 1)) } else { BigInt::zero() }
    }

    pub fn max_raw(self) -> BigInt {
        (BigInt::one() << (self.width() - u32::from(self.is_signed()))) - 1
    }

    pub fn holds_raw(self, raw: &BigInt) -> bool {
        let room = u64::from(self.width() - u32::from(self.is_signed()));
        if raw.is_negative() { self.is_signed() && (!raw).bits() <= room } else { raw.bits() <= room }
    }

    /// The raw value with the same low bits as `raw`. Between equal widths this is a bit cast.
    pub fn wrap(self, raw: BigInt) -> BigInt {
        if self.holds_raw(&raw) {
            return raw;
        }
        let modulus = BigInt::one() << self.width();
        let low = raw & (&modulus - BigInt::one());
        if self.is_signed() && low.bit(u64::from(self.width() - 1)) { low - modulus } else { low }
    }

    pub fn decode(self, raw: &BigInt) -> Exact {
        match self {
            Self::Float(format) => format.decode(raw),
            _ => Exact::scaled(raw, -i64::from(self.fraction())),
        }
    }

    /// Rounds once, by this type's own rule. Integers truncate and wrap.
    pub fn encode(self, value: &Exact) -> BigInt {
        match self {
            Self::Float(format) => format.encode(value),
            Self::Fixed(format) => format.encode(value),
            _ => self.wrap(self.round_to_integer(value)),
        }
    }

    /// Converts a raw value of type `source` to this type. Floats saturate on the way to integers.
    pub fn convert(self, source: Scalar, raw: &BigInt) -> BigInt {
        if self == source {
            raw.clone()
        } else if self.is_integer() && source.is_integer() {
            self.wrap(raw.clone())
        } else if self.is_integer() && source.is_float() {
            self.saturate(&source.decode(raw))
        } else {
            self.encode(&source.decode(raw))
        }
    }

    /// A float's value in an integer type: truncated, and the nearest that the type holds.
    pub fn saturate(self, value: &Exact) -> BigInt {
        self.round_to_integer(value).clamp(self.min_raw(), self.max_raw())
    }

    fn round_to_integer(self, value: &Exact) -> BigInt {
        match value {
            Exact::NotANumber => BigInt::zero(),
            Exact::Infinite { negative: true } => self.min_raw(),
            Exact::Infinite { negative: false } => self.max_raw(),
            Exact::Finite { .. } => value.round_at(0, Rounding::TowardZero),
        }
    }

    pub fn encode_f64(self, value: f64) -> BigInt {
        self.convert(Self::FLOAT64, &value.to_bits().into())
    }

    /// The nearest float64.
    pub fn to_f64(self, raw: &BigInt) -> f64 {
        f64::from_bits(Self::FLOAT64.convert(self, raw).to_u64().expect("a float64 has 64 bits"))
    }
}

/// The name that a user writes.
impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::BOOL => write!(formatter, "bool"),
            Self::Integer { width: width @ (8 | 16 | 32 | 64), signed } => {
                write!(formatter, "{}int{width}", if signed { "" } else { "u" })
            }
            Self::Integer { width, signed } => {
                write!(formatter, "{}Int({width})", if signed { "" } else { "U" })
            }
            Self::Index => write!(formatter, "index"),
            Self::Fixed(format) => format.fmt(formatter),
            Self::Float(format) => format.fmt(formatter),
        }
    }
}
