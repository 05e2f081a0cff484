//! Real numbers without rounding error, with IEEE 754's signed zeros, infinities and NaN.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};
use num_integer::Integer;
use num_traits::{Signed, Zero};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Rounding {
    /// Toward minus infinity.
    Floor,
    /// Toward plus infinity.
    Ceiling,
    TowardZero,
    NearestEven,
    /// To nearest; ties go away from zero.
    NearestAway,
    /// To nearest; ties go toward zero.
    NearestTowardZero,
    /// To nearest; ties go toward plus infinity.
    NearestUp,
    /// To nearest; ties go toward minus infinity.
    NearestDown,
}

impl Rounding {
    pub fn is_nearest(self) -> bool {
        !matches!(self, Self::Floor | Self::Ceiling | Self::TowardZero)
    }

    /// Whether a number of this sign goes away from zero when it is inexact or, for the nearest
    /// modes, when it ties. Ties to even have no such rule, and give false.
    pub fn favours_magnitude(self, negative: bool) -> bool {
        match self {
            Self::Floor | Self::NearestDown => negative,
            Self::Ceiling | Self::NearestUp => !negative,
            Self::NearestAway => true,
            Self::TowardZero | Self::NearestTowardZero | Self::NearestEven => false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Exact {
    NotANumber,
    Infinite {
        negative: bool,
    },
    /// `±magnitude * 2^exponent`
    Finite {
        negative: bool,
        magnitude: BigUint,
        exponent: i64,
    },
}

use Exact::{Finite, Infinite, NotANumber};
use serde::{Deserialize, Serialize};

fn with_sign(negative: bool, magnitude: BigUint) -> BigInt {
    BigInt::from_biguint(if negative { Sign::Minus } else { Sign::Plus }, magnitude)
}

impl Exact {
    /// `integer * 2^exponent`
    pub fn scaled(integer: &BigInt, exponent: i64) -> Self {
        Finite { negative: integer.is_negative(), magnitude: integer.magnitude().clone(), exponent }
    }

    pub fn zero(negative: bool) -> Self {
        Finite { negative, magnitude: BigUint::zero(), exponent: 0 }
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Finite { magnitude, .. } if magnitude.is_zero())
    }

    pub fn is_negative(&self) -> bool {
        matches!(self, Infinite { negative: true } | Finite { negative: true, .. })
    }

    pub fn negated(mut self) -> Self {
        if let Infinite { negative } | Finite { negative, .. } = &mut self {
            *negative = !*negative;
        }
        self
    }

    /// The value in units of `2^unit`, rounded to an integer. Zero for a value that is not finite.
    pub fn round_at(&self, unit: i64, rounding: Rounding) -> BigInt {
        let Finite { negative, magnitude, exponent } = self else { return BigInt::zero() };
        if *exponent >= unit {
            return with_sign(*negative, magnitude << (exponent - unit) as u64);
        }
        let dropped = (unit - exponent) as u64;
        let kept = magnitude >> dropped;
        let half = magnitude.bit(dropped - 1);
        let below_half = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped - 1);
        let grows = match rounding {
            Rounding::Floor => *negative && (half || below_half),
            Rounding::Ceiling => !negative && (half || below_half),
            Rounding::TowardZero => false,
            Rounding::NearestEven => half && (below_half || kept.is_odd()),
            Rounding::NearestAway => half,
            Rounding::NearestTowardZero => half && below_half,
            Rounding::NearestUp => half && (below_half || !negative),
            Rounding::NearestDown => half && (below_half || *negative),
        };
        with_sign(*negative, kept + u32::from(grows))
    }

    /// The sum. `rounding` only decides the sign of an exact zero, as IEEE 754 has it.
    pub fn add(&self, other: &Self, rounding: Rounding) -> Self {
        match (self, other) {
            (NotANumber, _) | (_, NotANumber) => NotANumber,
            (Infinite { negative: left }, Infinite { negative: right }) if left != right => NotANumber,
            (Infinite { negative }, _) | (_, Infinite { negative }) => Infinite { negative: *negative },
            (Finite { exponent: left, .. }, Finite { exponent: right, .. }) => {
                let unit = *left.min(right);
                let sum = self.round_at(unit, rounding) + other.round_at(unit, rounding);
                if !sum.is_zero() {
                    Self::scaled(&sum, unit)
                } else if self.is_negative() == other.is_negative() {
                    Self::zero(self.is_negative())
                } else {
                    Self::zero(rounding == Rounding::Floor)
                }
            }
        }
    }

    pub fn multiply(&self, other: &Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (NotANumber, _) | (_, NotANumber) => NotANumber,
            (Finite { magnitude: left, exponent: x, .. }, Finite { magnitude: right, exponent: y, .. }) => {
                Finite { negative, magnitude: left * right, exponent: x + y }
            }
            _ if self.is_zero() || other.is_zero() => NotANumber,
            _ => Infinite { negative },
        }
    }

    /// A stand-in for the quotient that rounds as the quotient does, to `precision` bits or fewer.
    pub fn divide(&self, other: &Self, precision: u32) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (NotANumber, _) | (_, NotANumber) | (Infinite { .. }, Infinite { .. }) => NotANumber,
            (Infinite { .. }, _) => Infinite { negative },
            (_, Infinite { .. }) => Self::zero(negative),
            _ if other.is_zero() && self.is_zero() => NotANumber,
            _ if other.is_zero() => Infinite { negative },
            (Finite { magnitude: left, exponent: x, .. }, Finite { magnitude: right, exponent: y, .. }) => {
                let scale = right.bits() + u64::from(precision) + 2;
                let (quotient, remainder) = (left << scale).div_rem(right);
                Self::sticky(negative, quotient, x - y - scale as i64, !remainder.is_zero())
            }
        }
    }

    /// A stand-in for the root that rounds as the root does, to `precision` bits or fewer.
    pub fn square_root(&self, precision: u32) -> Self {
        match self {
            _ if self.is_zero() => self.clone(),
            _ if self.is_negative() => NotANumber,
            Finite { magnitude, exponent, .. } => {
                let scale = 2 * (i64::from(precision) + 2) + exponent.rem_euclid(2);
                let square = magnitude << scale as u64;
                let root = square.sqrt();
                let inexact = &root * &root != square;
                Self::sticky(false, root, (exponent - scale) / 2, inexact)
            }
            _ => self.clone(),
        }
    }

    /// Appends one bit that records whether anything was dropped below `magnitude`.
    fn sticky(negative: bool, magnitude: BigUint, exponent: i64, inexact: bool) -> Self {
        Finite { negative, magnitude: (magnitude << 1u32) + u32::from(inexact), exponent: exponent - 1 }
    }

    /// `None` when either is NaN. The two zeros are equal.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        if let (Infinite { negative: left }, Infinite { negative: right }) = (self, other) {
            return Some(right.cmp(left));
        }
        match self.add(&other.clone().negated(), Rounding::NearestEven) {
            NotANumber => None,
            difference if difference.is_zero() => Some(Ordering::Equal),
            difference if difference.is_negative() => Some(Ordering::Less),
            _ => Some(Ordering::Greater),
        }
    }
}
