//! What each scalar operator computes. The interpreter and constant folding both come here.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use crate::{Exact, FloatFormat, Rounding, Scalar, Specials};

/// The result has the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::VariantArray, Serialize, Deserialize)]
pub enum Unary {
    /// Floats only: it flips the sign bit. Other types subtract from zero.
    Negate,
    /// Floats only: it clears the sign bit.
    Absolute,
    SquareRoot,
    Floor,
    Ceiling,
    Truncate,
    RoundEven,
    /// Integers only.
    ReverseBits,
}

/// Integer and float operands share the result's type, and integers wrap. Fixed-point operands
/// may each have their own format: the exact result is converted to the result's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::VariantArray, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// Integers and fixed point truncate toward zero.
    Divide,
    /// What `Divide` leaves, with the dividend's sign. Integers only, as are all down to the shifts.
    Remainder,
    FloorDivide,
    /// What `FloorDivide` leaves, with the divisor's sign.
    Modulo,
    And,
    Or,
    Xor,
    /// The count is read as unsigned; one at or past the width shifts everything out.
    ShiftLeft,
    ShiftRight,
    /// Python's rule, which matters for NaN: `right if right < left else left`.
    Minimum,
    /// `right if right > left else left`
    Maximum,
}

/// With NaN on either side only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Predicate {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

impl Unary {
    pub fn accepts(self, scalar: Scalar) -> bool {
        if self == Self::ReverseBits { scalar.is_integer() } else { scalar.is_float() }
    }

    pub fn evaluate(self, scalar: Scalar, raw: &BigInt) -> BigInt {
        let Scalar::Float(format) = scalar else {
            let width = u64::from(scalar.width());
            let mut reversed = BigInt::zero();
            for bit in (0..width).filter(|bit| raw.bit(*bit)) {
                reversed.set_bit(width - 1 - bit, true);
            }
            return scalar.wrap(reversed);
        };
        let value = format.decode(raw);
        let sign = BigInt::from(format.sign_bit());
        let rounding = match self {
            // Zero and NaN share every bit but the sign in these formats, and neither has a sign.
            Self::Negate | Self::Absolute
                if format.specials == Specials::NanAtMinusZero && (raw.is_zero() || *raw == sign) =>
            {
                return raw.clone();
            }
            Self::Negate => return raw ^ sign,
            Self::Absolute => return raw & (sign - 1),
            Self::SquareRoot => return format.encode(&value.square_root(format.precision())),
            Self::Floor => Rounding::Floor,
            Self::Ceiling => Rounding::Ceiling,
            Self::Truncate => Rounding::TowardZero,
            Self::RoundEven | Self::ReverseBits => Rounding::NearestEven,
        };
        format.encode(&match value {
            Exact::Finite { negative, .. } => {
                Exact::Finite { negative, magnitude: value.round_at(0, rounding).into_parts().1, exponent: 0 }
            }
            _ => value,
        })
    }
}

impl Binary {
    pub fn accepts(self, scalar: Scalar) -> bool {
        scalar.is_integer()
            || matches!(
                self,
                Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Minimum | Self::Maximum
            )
    }

    /// Whether a zero on the right is an error, for types other than floats.
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Remainder | Self::FloorDivide | Self::Modulo)
    }

    /// The raw result, or `None` for an integer or fixed-point division by zero.
    pub fn evaluate(
        self,
        result: Scalar,
        left: (Scalar, &BigInt),
        right: (Scalar, &BigInt),
    ) -> Option<BigInt> {
        if self.divides() && !result.is_float() && right.1.is_zero() {
            return None;
        }
        if result.is_integer() {
            return Some(result.wrap(self.on_integers(result.width(), left.1, right.1)));
        }
        let (x, y) = (left.0.decode(left.1), right.0.decode(right.1));
        let rounding =
            if let Scalar::Float(format) = result { format.rounding } else { Rounding::NearestEven };
        let exact = match (self, result) {
            (Self::Add, _) => x.add(&y, rounding),
            (Self::Subtract, _) => x.add(&y.negated(), rounding),
            (Self::Multiply, _) => x.multiply(&y),
            (Self::Divide, Scalar::Float(format)) => x.divide(&y, format.precision()),
            (Self::Divide, _) => {
                let scale = i64::from(result.fraction() - left.0.fraction() + right.0.fraction());
                let quotient = (left.1 << scale.max(0) as u64) / (right.1 << (-scale).max(0) as u64);
                Exact::scaled(&quotient, -i64::from(result.fraction()))
            }
            _ => {
                let wanted = if self == Self::Minimum { Ordering::Less } else { Ordering::Greater };
                let (scalar, raw) = if y.compare(&x) == Some(wanted) { right } else { left };
                return Some(result.convert(scalar, raw));
            }
        };
        Some(result.encode(&exact))
    }

    fn on_integers(self, width: u32, left: &BigInt, right: &BigInt) -> BigInt {
        let count =
            || Scalar::unsigned(width).wrap(right.clone()).to_u32().map_or(width, |count| count.min(width));
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Remainder => left % right,
            Self::FloorDivide => left.div_floor(right),
            Self::Modulo => left.mod_floor(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left << count(),
            Self::ShiftRight => left >> count(),
            Self::Minimum => left.min(right).clone(),
            Self::Maximum => left.max(right).clone(),
        }
    }
}

impl Predicate {
    pub fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::NotEqual, |order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterEqual => order.is_ge(),
        })
    }

    pub fn evaluate(self, scalar: Scalar, left: &BigInt, right: &BigInt) -> bool {
        self.holds(match scalar {
            Scalar::Float(format) => format.decode(left).compare(&format.decode(right)),
            _ => Some(left.cmp(right)),
        })
    }

    /// The opposite test, for types without NaN.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterEqual,
            Self::LessEqual => Self::Greater,
            Self::Greater => Self::LessEqual,
            Self::GreaterEqual => Self::Less,
        }
    }
}

/// `left * right + addend`, rounded once.
pub fn fused_multiply_add(format: FloatFormat, left: &BigInt, right: &BigInt, addend: &BigInt) -> BigInt {
    let product = format.decode(left).multiply(&format.decode(right));
    format.encode(&product.add(&format.decode(addend), format.rounding))
}
