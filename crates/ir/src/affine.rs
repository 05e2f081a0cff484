//! Affine expressions over index values: subscripts and loop bounds.

use std::ops::{Add, Mul, Neg, Sub};

use crate::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// Any value of type `index`.
    Value(Value),
    /// By a constant of at least 2, rounding down.
    FloorDivide(Box<Affine>, i64),
    Modulo(Box<Affine>, i64),
}

/// A constant plus multiples of atoms, in 64-bit arithmetic. Terms are sorted and merged, so equal
/// sums compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Affine {
    terms: Vec<(Atom, i64)>,
    pub constant: i64,
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl From<Value> for Affine {
    fn from(value: Value) -> Self {
        Atom::Value(value).into()
    }
}

impl From<Atom> for Affine {
    fn from(atom: Atom) -> Self {
        Self { terms: vec![(atom, 1)], constant: 0 }
    }
}

impl Affine {
    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn as_value(&self) -> Option<Value> {
        match self.terms[..] {
            [(Atom::Value(value), 1)] if self.constant == 0 => Some(value),
            _ => None,
        }
    }

    /// The multiple of `value` in the sum, or `None` if it also stands under a division.
    pub fn coefficient(&self, value: Value) -> Option<i64> {
        self.terms.iter().try_fold(0, |found, (atom, coefficient)| match atom {
            Atom::Value(other) => Some(if *other == value { *coefficient } else { found }),
            Atom::FloorDivide(inner, _) | Atom::Modulo(inner, _) => (!inner.uses(value)).then_some(found),
        })
    }

    pub fn uses(&self, value: Value) -> bool {
        self.coefficient(value) != Some(0)
    }

    pub fn uses_any(&self, test: impl Fn(Value) -> bool) -> bool {
        let mut found = false;
        self.for_each_value(&mut |value| found |= test(value));
        found
    }

    pub fn for_each_value(&self, visit: &mut impl FnMut(Value)) {
        for (atom, _) in &self.terms {
            match atom {
                Atom::Value(value) => visit(*value),
                Atom::FloorDivide(inner, _) | Atom::Modulo(inner, _) => inner.for_each_value(visit),
            }
        }
    }

    /// How deeply divisions nest.
    pub fn depth(&self) -> usize {
        let depth = |(atom, _): &(Atom, i64)| match atom {
            Atom::Value(_) => 0,
            Atom::FloorDivide(inner, _) | Atom::Modulo(inner, _) => 1 + inner.depth(),
        };
        self.terms.iter().map(depth).max().unwrap_or(0)
    }

    /// The expression with each value replaced.
    pub fn map(&self, replace: &mut impl FnMut(Value) -> Affine) -> Self {
        self.terms.iter().fold(self.constant.into(), |sum: Self, (atom, coefficient)| {
            sum + match atom {
                Atom::Value(value) => replace(*value),
                Atom::FloorDivide(inner, divisor) => inner.map(replace).floor_divide(*divisor),
                Atom::Modulo(inner, divisor) => inner.map(replace).modulo(*divisor),
            } * *coefficient
        })
    }

    pub fn substitute(&self, value: Value, replacement: &Affine) -> Self {
        self.map(&mut |other| if other == value { replacement.clone() } else { other.into() })
    }

    pub fn evaluate(&self, value_of: &mut impl FnMut(Value) -> i64) -> i64 {
        self.terms.iter().fold(self.constant, |sum, (atom, coefficient)| {
            let atom = match atom {
                Atom::Value(value) => value_of(*value),
                Atom::FloorDivide(inner, divisor) => inner.evaluate(value_of).div_euclid(*divisor),
                Atom::Modulo(inner, divisor) => inner.evaluate(value_of).rem_euclid(*divisor),
            };
            sum.wrapping_add(atom.wrapping_mul(*coefficient))
        })
    }

    /// `(quotient, rest)` with `self == quotient * divisor + rest`, moving out every whole multiple.
    pub fn split_multiples(self, divisor: i64) -> (Self, Self) {
        let (mut whole, rest): (Vec<_>, Vec<_>) =
            self.terms.into_iter().partition(|(_, factor)| factor % divisor == 0);
        for (_, factor) in whole.iter_mut() {
            *factor /= divisor;
        }
        let moved = if rest.is_empty() || self.constant % divisor == 0 {
            self.constant.div_euclid(divisor)
        } else {
            0
        };
        (
            Self { terms: whole, constant: moved },
            Self { terms: rest, constant: self.constant.wrapping_sub(moved.wrapping_mul(divisor)) },
        )
    }

    /// `divisor` must be positive.
    pub fn floor_divide(self, divisor: i64) -> Self {
        match self.split_multiples(divisor) {
            (whole, rest) if rest.terms.is_empty() => whole,
            (whole, rest) => whole + Self::from(Atom::FloorDivide(Box::new(rest), divisor)),
        }
    }

    pub fn ceiling_divide(self, divisor: i64) -> Self {
        (self + (divisor - 1)).floor_divide(divisor)
    }

    /// `divisor` must be positive.
    pub fn modulo(self, divisor: i64) -> Self {
        match self.split_multiples(divisor).1 {
            rest if rest.terms.is_empty() => rest,
            rest => Atom::Modulo(Box::new(rest), divisor).into(),
        }
    }
}

impl<Other: Into<Affine>> Add<Other> for Affine {
    type Output = Self;

    fn add(mut self, other: Other) -> Self {
        let other = other.into();
        self.constant = self.constant.wrapping_add(other.constant);
        for (atom, coefficient) in other.terms {
            match self.terms.binary_search_by(|(known, _)| known.cmp(&atom)) {
                Ok(position) => self.terms[position].1 = self.terms[position].1.wrapping_add(coefficient),
                Err(position) => self.terms.insert(position, (atom, coefficient)),
            }
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        self
    }
}

impl<Other: Into<Affine>> Sub<Other> for Affine {
    type Output = Self;

    fn sub(self, other: Other) -> Self {
        self.add(other.into().neg())
    }
}

impl Mul<i64> for Affine {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        self.constant = self.constant.wrapping_mul(factor);
        for (_, coefficient) in self.terms.iter_mut() {
            *coefficient = coefficient.wrapping_mul(factor);
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        self
    }
}

impl Neg for Affine {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}
