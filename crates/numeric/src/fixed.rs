//! Fixed-point formats, with the rounding and overflow modes of `ap_fixed`.

use std::fmt;

use num_bigint::BigInt;
use num_traits::Zero;
use serde::{Deserialize, Serialize};

use crate::names::finish_call;
use crate::{Exact, Named, Rounding, Scalar};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Overflow {
    Wrap,
    Saturate,
    /// A value out of range becomes zero.
    Zero,
    /// Saturates at plus or minus the largest value, so the most negative code is never produced.
    SaturateSymmetric,
    /// Folds back at each end of the range, as in a mirror. For signed formats only.
    WrapSignMagnitude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FixedFormat {
    pub width: u32,
    /// Bits after the binary point. It may be negative, or more than `width`.
    pub fraction: i32,
    pub signed: bool,
    pub rounding: Rounding,
    pub overflow: Overflow,
}

impl FixedFormat {
    /// The format that floors and wraps.
    pub const fn new(width: u32, fraction: i32, signed: bool) -> Self {
        Self { width, fraction, signed, rounding: Rounding::Floor, overflow: Overflow::Wrap }
    }

    pub(crate) fn encode(self, value: &Exact) -> BigInt {
        let scalar = Scalar::Fixed(self);
        let raw = match value {
            // An infinity overflows like any value that is too large, and has no low bits to keep.
            Exact::Infinite { negative } => BigInt::from(if *negative { -1 } else { 1 }) << (self.width + 1),
            _ => value.round_at(-i64::from(self.fraction), self.rounding),
        };
        match self.overflow {
            Overflow::Wrap => scalar.wrap(raw),
            Overflow::WrapSignMagnitude => {
                let mirrored = raw.bit(self.width.into()) != raw.bit(u64::from(self.width - 1));
                scalar.wrap(if mirrored { !raw } else { raw })
            }
            Overflow::Zero if scalar.holds_raw(&raw) => raw,
            Overflow::Zero => BigInt::zero(),
            Overflow::SaturateSymmetric if self.signed => raw.clamp(-scalar.max_raw(), scalar.max_raw()),
            Overflow::Saturate | Overflow::SaturateSymmetric => raw.clamp(scalar.min_raw(), scalar.max_raw()),
        }
    }
}

impl fmt::Display for FixedFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let options = [
            (self.rounding != Rounding::Floor, format!("rounding='{}'", self.rounding.name())),
            (self.overflow != Overflow::Wrap, format!("overflow='{}'", self.overflow.name())),
        ];
        write!(formatter, "{}Fixed({}, {}", if self.signed { "" } else { "U" }, self.width, self.fraction)?;
        finish_call(formatter, &options)
    }
}
