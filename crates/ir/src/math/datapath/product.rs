//! Products. They round to nearest, and to even from a tie, as a float's fused multiply-add does.

use super::real::{Anchored, Real};
use super::{Number, Spelling, Table, two_to};
use crate::{Scalar, Term};

/// Rounding to this many bits, apart from the sign, can be left to the anchor of a float32 or a float64.
const SINGLE_ANCHOR_BITS: i32 = 22;
const DOUBLE_ANCHOR_BITS: i32 = 51;

impl<'d> Number<'d> {
    /// The product with all its bits, as an integer.
    fn exact_product(self, other: Self) -> Self {
        let corners =
            [self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high];
        let (low, high) = corners
            .into_iter()
            .fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)));
        let scalar = self.path.integer_type(low, high);
        self.path.number(
            self.raw.cast(scalar) * other.raw.cast(scalar),
            self.fraction + other.fraction,
            low,
            high,
        )
    }

    /// The product rounded down, and whether rounding it to nearest adds one to that.
    fn truncated_product(self, other: Self, fraction: i32) -> (Self, Term<'d>) {
        let exact = self.exact_product(other);
        if exact.fraction <= fraction {
            return (exact.padded(fraction), self.path.formula.truth(false));
        }
        let is_past_half = !exact.below(-fraction - 1).is_zero();
        (exact.floor(fraction), exact.has_bit(-fraction - 1) & (is_past_half | exact.has_bit(-fraction)))
    }

    /// `self + other`, plus one unit where `carry` holds. A lowest bit brings the carry into the one adder.
    pub(super) fn sum_with_carry(self, other: Self, carry: Term<'d>) -> Self {
        let [left, right] = [(self, carry), (other, self.path.formula.truth(true))].map(|(number, bit)| {
            let longer = number.padded(number.fraction + 1);
            let scalar = self.path.integer_type(longer.low, longer.high + 1);
            self.path.number(
                longer.raw.cast(scalar) | bit.cast(scalar),
                longer.fraction,
                longer.low,
                longer.high + 1,
            )
        });
        (left + right).floor(self.fraction)
    }

    /// The product plus an anchor, where the spelling has floats and one of them has room for it.
    /// `shape` has the product's fraction and range.
    fn anchored_product(self, other: Self, shape: Self) -> Option<Anchored<'d>> {
        let are_floats = self.float_type().is_some() && other.float_type().is_some();
        if self.path.spelling == Spelling::Integers || !are_floats || shape.bits() > DOUBLE_ANCHOR_BITS {
            return None;
        }
        let is_single = self.is_single() && other.is_single() && shape.bits() <= SINGLE_ANCHOR_BITS;
        let float = if is_single { Scalar::FLOAT32 } else { Scalar::FLOAT64 };
        Some(self.real().cast(float).anchored_product(other.real().cast(float), shape.fraction))
    }

    /// The product, with this many bits after the point.
    pub fn times(self, other: Self, fraction: i32) -> Self {
        let (truncated, carry) = self.truncated_product(other, fraction);
        let is_exact = fraction >= self.fraction + other.fraction;
        let rounded = if is_exact {
            truncated
        } else {
            truncated.sum_with_carry(self.path.constant(0.0, fraction), carry)
        };
        let Some(anchored) = self.anchored_product(other, rounded) else { return rounded };
        let (bits, offset) = anchored.bits();
        self.path.number(bits - offset, fraction, rounded.low, rounded.high).with_real(|| {
            let float = if anchored.is_single() { Scalar::FLOAT32 } else { Scalar::FLOAT64 };
            Some(if is_exact {
                self.real().cast(float).times(other.real().cast(float))
            } else {
                anchored.real()
            })
        })
    }

    /// One step of Horner's rule: the product, rounded to the table's last place, plus the table's entry.
    pub(super) fn times_plus_entry(self, other: Self, table: &Table<'d>) -> Self {
        let ((truncated, carry), entry) = (self.truncated_product(other, table.fraction), table.entry());
        let sum = truncated.sum_with_carry(entry, carry);
        let shape = Self { high: truncated.high + 1, ..truncated };
        let Some(anchored) = self.anchored_product(other, shape) else { return sum };
        let ((bits, offset), word) = (anchored.bits(), sum.raw.scalar());
        // The anchor is taken off the table's entries, which spares a subtraction.
        let raw = match word {
            Scalar::INT32 => bits.cast(word) + table.words_less(offset),
            _ => (bits - offset).cast(word) + entry.raw.cast(word),
        };
        self.path.number(raw, sum.fraction, sum.low, sum.high).with_real(|| {
            if sum.float_type()? == Scalar::FLOAT64 || !anchored.is_single() {
                return Some(
                    anchored.real().cast(Scalar::FLOAT64).plus(entry.real().cast(Scalar::FLOAT64), 1.0),
                );
            }
            let (anchored, anchor) = anchored.sum();
            Some(Real::new(table.floats_less(anchor)?, 0).plus(anchored, 1.0))
        })
    }

    /// `self - left * right`, exactly, where the caller knows that this is within `reach` of zero.
    pub fn less_product(self, left: Self, right: Self, reach: f64) -> Self {
        let fraction = self.fraction.max(left.fraction + right.fraction);
        let bound = (reach * two_to(fraction)).ceil() as i128;
        // The high bits cancel, so they are never computed.
        let scalar = self.path.integer_type(-bound, bound);
        let product = left.raw.cast(scalar) * right.raw.cast(scalar);
        let raw = (self.raw.cast(scalar) << (fraction - self.fraction))
            - (product << (fraction - left.fraction - right.fraction));
        let rest = self.path.number(raw, fraction, -bound, bound);
        if self.real.is_some_and(|real| !real.is_single()) && rest.bits() <= 24 {
            let [whole, left, right] = [self, left, right].map(|number| number.real().cast(Scalar::FLOAT64));
            return rest.with_real(|| Some(whole.less_product(left, right).cast(Scalar::FLOAT32)));
        }
        rest.with_real(|| {
            let is_single = [self, left, right, rest].iter().all(|number| number.is_single());
            is_single.then(|| self.real().less_product(left.real(), right.real()))
        })
    }
}
