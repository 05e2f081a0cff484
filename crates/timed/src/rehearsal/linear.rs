//! Integers that stand for many trips at once. Each open *level* is a loop that is being jumped over, and numbers its
//! periods from zero. An operation that would not stay linear through all of them leaves the level with fewer.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use alluvion_ir::{BigInt, Binary, Predicate, Scalar};

pub const MAX_LEVELS: usize = 5;
/// The most bits of a register. Sums and products wrap in 128, which leaves these right.
pub const WIDEST: u32 = 100;
const ENDLESS: i128 = 1 << 120;

/// The base, plus each slope times the number of its level's period.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Linear {
    pub base: i128,
    pub slopes: [i128; MAX_LEVELS],
}

impl From<i128> for Linear {
    fn from(base: i128) -> Self {
        Self { base, ..Self::default() }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i128> {
        (self.slopes == [0; MAX_LEVELS]).then_some(self.base)
    }

    /// Its value in one period of a level.
    pub fn at(mut self, level: usize, period: i128) -> Self {
        self.base = self.base.wrapping_add(std::mem::take(&mut self.slopes[level]).wrapping_mul(period));
        self
    }

    fn zip(self, other: Self, combine: impl Fn(i128, i128) -> i128) -> Self {
        let slopes = std::array::from_fn(|level| combine(self.slopes[level], other.slopes[level]));
        Self { base: combine(self.base, other.base), slopes }
    }
}

impl Add for Linear {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i128::wrapping_add)
    }
}

impl Sub for Linear {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, i128::wrapping_sub)
    }
}

impl Mul<i128> for Linear {
    type Output = Self;

    fn mul(self, factor: i128) -> Self {
        self.zip(self, |own, _| own.wrapping_mul(factor))
    }
}

pub struct Level {
    /// How many go as the first does, as far as is known.
    pub periods: i128,
    /// The least factor for the period's length at which some remainder would no longer change.
    pub wanted_factor: Option<i128>,
    /// Whether the loop's variables moved otherwise than was guessed.
    pub was_misjudged: bool,
    /// The periods that it was opened with.
    room: i128,
}

/// The outermost first.
#[derive(Default)]
pub struct Levels(pub Vec<Level>);

/// Rounding down. Most divisors are powers of two, and a division of 128 bits is slow.
fn divided(number: i128, divisor: i128) -> (i128, i128) {
    match divisor & (divisor - 1) {
        0 => (number >> divisor.trailing_zeros(), number & (divisor - 1)),
        _ => (number.div_euclid(divisor), number.rem_euclid(divisor)),
    }
}

impl Levels {
    pub fn open(&mut self, room: i128) -> usize {
        self.0.push(Level { periods: room, wanted_factor: None, was_misjudged: false, room });
        self.0.len() - 1
    }

    /// Keeps only periods in which a number stays in a range that holds its base. Inner levels are served first.
    pub fn confine(&mut self, number: Linear, low: i128, high: i128) {
        let mut margins = [number.base - low, high - number.base].map(i128::unsigned_abs);
        for (level, slope) in self.0.iter_mut().zip(number.slopes).rev().filter(|(_, slope)| *slope != 0) {
            let (margin, slope) = (&mut margins[usize::from(slope > 0)], slope.unsigned_abs());
            if slope.saturating_mul(level.periods as u128 - 1) > *margin {
                level.periods = (*margin / slope + 1) as i128;
            }
            *margin -= slope * (level.periods as u128 - 1);
        }
    }

    /// Keeps only periods in which it does not change.
    pub fn constant(&mut self, number: Linear) -> i128 {
        self.confine(number, number.base, number.base);
        number.base
    }

    /// The quotient and the remainder, for a positive divisor.
    pub fn divide(&mut self, number: Linear, divisor: i128) -> (Linear, Linear) {
        let (quotient, remainder) = divided(number.base, divisor);
        let (mut quotient, mut remainder) = (Linear::from(quotient), Linear::from(remainder));
        for (place, level) in self.0.iter_mut().enumerate().filter(|(place, _)| number.slopes[*place] != 0) {
            let (mut whole, mut rest) = divided(number.slopes[place], divisor);
            if 2 * rest > divisor {
                (whole, rest) = (whole + 1, rest - divisor);
            }
            (quotient.slopes[place], remainder.slopes[place]) = (whole, rest);
            if rest.abs().saturating_mul(level.room) >= divisor {
                let factor = divisor / num_integer::gcd(divisor, rest);
                level.wanted_factor = Some(level.wanted_factor.map_or(factor, |known| known.min(factor)));
            }
        }
        self.confine(remainder, 0, divisor - 1);
        (quotient, remainder)
    }

    pub fn low_bits(&mut self, number: Linear, width: u32) -> Linear {
        self.divide(number, 1 << width).1
    }

    pub fn wrap(&mut self, number: Linear, scalar: Scalar) -> Linear {
        let half = Linear::from(i128::from(scalar.is_signed()) << (scalar.width() - 1));
        self.low_bits(number + half, scalar.width()) - half
    }

    pub fn compare(&mut self, predicate: Predicate, left: Linear, right: Linear) -> bool {
        use Ordering::{Equal, Greater, Less};
        let (difference, order) = (left - right, left.base.cmp(&right.base));
        let holds = predicate.holds(Some(order));
        let agrees = |other| predicate.holds(Some(other)) == holds;
        // How far the difference may go towards one side.
        let reach = |side: Ordering| match (order == side, agrees(Equal)) {
            (true, _) => ENDLESS,
            (_, true) if agrees(side) => ENDLESS,
            (_, true) => 0,
            (_, false) => -1,
        };
        self.confine(difference, -reach(Less), reach(Greater));
        holds
    }

    /// `None` for a division by zero.
    pub fn binary(
        &mut self,
        operator: Binary,
        left: Linear,
        right: Linear,
        scalar: Scalar,
    ) -> Option<Linear> {
        let (width, zero) = (scalar.width(), Linear::default());
        let exact = match operator {
            Binary::Add => left + right,
            Binary::Subtract => left - right,
            Binary::Multiply if left.as_constant().is_some() => right * left.base,
            Binary::Multiply => left * self.constant(right),
            Binary::Minimum | Binary::Maximum => {
                let is_less = self.compare(Predicate::Less, left, right);
                if is_less == (operator == Binary::Minimum) { left } else { right }
            }
            Binary::And => self.common_bits(left, right, width),
            Binary::Or => left + right - self.common_bits(left, right, width),
            Binary::Xor => left + right - self.common_bits(left, right, width) * 2,
            Binary::ShiftLeft | Binary::ShiftRight => {
                let count = self.constant(right).cast_unsigned().min(width.into());
                if operator == Binary::ShiftLeft {
                    left * (1 << count)
                } else {
                    self.divide(left, 1 << count).0
                }
            }
            _ if self.constant(right) > 0
                && (matches!(operator, Binary::FloorDivide | Binary::Modulo)
                    || self.compare(Predicate::GreaterEqual, left, zero)) =>
            {
                let (quotient, remainder) = self.divide(left, right.base);
                if matches!(operator, Binary::Divide | Binary::FloorDivide) { quotient } else { remainder }
            }
            _ => {
                let [left, right] = [left, right].map(|each| BigInt::from(self.constant(each)));
                i128::try_from(operator.evaluate(scalar, (scalar, &left), (scalar, &right))?).ok()?.into()
            }
        };
        Some(self.wrap(exact, scalar))
    }

    /// The bitwise and, in its low `width` bits.
    fn common_bits(&mut self, left: Linear, right: Linear, width: u32) -> Linear {
        let pairs = [(left, right), (right, left)];
        if let Some((number, mask)) = pairs.iter().find_map(|(own, other)| Some((*own, other.as_constant()?)))
        {
            return self.masked(number, mask, width);
        }
        for (high, low) in pairs {
            let zeros =
                high.slopes.iter().fold(high.base, |all, slope| all | slope).trailing_zeros().min(width);
            if low.base >> zeros == 0 {
                self.confine(low, 0, (1 << zeros) - 1);
                return Linear::default();
            }
        }
        let mask = self.constant(right);
        self.masked(left, mask, width)
    }

    /// Each run of ones in the mask keeps the difference of two remainders.
    fn masked(&mut self, number: Linear, mask: i128, width: u32) -> Linear {
        let (mut mask, mut kept) = (mask & ((1 << width) - 1), Linear::default());
        if let Some(constant) = number.as_constant() {
            return (constant & mask).into();
        }
        while mask != 0 {
            let low = mask.trailing_zeros();
            let end = low + (mask >> low).trailing_ones();
            kept = kept + self.low_bits(number, end) - self.low_bits(number, low);
            mask = mask >> end << end;
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    /// Every period that is kept must give what the operator gives on plain numbers.
    #[test]
    fn operators_agree_with_exact_arithmetic() {
        let mut seed = 1u64;
        let mut draw = |end: i128| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            i128::from(seed >> 33) % end
        };
        let mut jumps = 0;
        for round in 0..40_000 {
            let operator = Binary::VARIANTS[round % Binary::VARIANTS.len()];
            let (scalar, mut levels) =
                (Scalar::integer(1 + draw(12) as u32, draw(2) == 0), Levels::default());
            for _ in 0..2 {
                levels.open(1 + draw(9));
            }
            let [left, right] = [(); 2].map(|()| {
                let mut number = Linear::from((draw(200) - 60) << draw(5));
                for slope in &mut number.slopes[..2] {
                    *slope = (draw(2) * (draw(7) - 3)) << draw(6);
                }
                levels.wrap(number, scalar)
            });
            let predicate = [Predicate::Less, Predicate::NotEqual, Predicate::LessEqual][round % 3];
            let holds = (round % 5 == 0).then(|| levels.compare(predicate, left, right));
            let result = levels.binary(operator, left, right, scalar);
            for outer in 0..levels.0[0].periods {
                for inner in 0..levels.0[1].periods {
                    let at = |number: Linear| BigInt::from(number.at(0, outer).at(1, inner).base);
                    assert_eq!(
                        result.map(at),
                        operator.evaluate(scalar, (scalar, &at(left)), (scalar, &at(right)))
                    );
                    assert!(
                        holds.is_none_or(|holds| holds == predicate.evaluate(scalar, &at(left), &at(right)))
                    );
                    jumps += usize::from(outer > 0 && inner > 0);
                }
            }
        }
        assert!(jumps > 40_000, "only {jumps} periods were jumped over");
    }
}
