//! The least and greatest value that each integer can take.

use cranelift_entity::SecondaryMap;
use num_integer::Integer;
use num_traits::{One, Signed, ToPrimitive, Zero};

use crate::{Affine, Atom, BigInt, Binary, Function, Kind, Operation, Scalar, Value, Values, walk};

/// `low..=high`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: BigInt,
    pub high: BigInt,
}

impl Interval {
    pub fn new(low: impl Into<BigInt>, high: impl Into<BigInt>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    pub fn point(value: impl Into<BigInt>) -> Self {
        let value = value.into();
        Self::new(value.clone(), value)
    }

    /// Every raw value of a type.
    pub fn of(scalar: Scalar) -> Self {
        Self::new(scalar.min_raw(), scalar.max_raw())
    }

    fn spanning(points: impl IntoIterator<Item = BigInt>) -> Self {
        points
            .into_iter()
            .map(Self::point)
            .reduce(|left, right| left.union(&right))
            .expect("there are points")
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new((&self.low).min(&other.low).clone(), (&self.high).max(&other.high).clone())
    }

    pub fn as_point(&self) -> Option<&BigInt> {
        (self.low == self.high).then_some(&self.low)
    }

    pub fn contains_zero(&self) -> bool {
        !self.low.is_positive() && !self.high.is_negative()
    }

    pub fn is_non_negative(&self) -> bool {
        !self.low.is_negative()
    }

    /// Whether it lies in `0..end`.
    pub fn is_below(&self, end: impl Into<BigInt>) -> bool {
        self.is_non_negative() && self.high < end.into()
    }

    pub fn fits(&self, scalar: Scalar) -> bool {
        scalar.holds_raw(&self.low) && scalar.holds_raw(&self.high)
    }

    /// The narrowest integer type that holds it.
    pub fn scalar(&self) -> Scalar {
        Scalar::holding(&self.low, &self.high)
    }

    fn magnitude(&self) -> BigInt {
        self.low.abs().max(self.high.abs())
    }

    fn corners(&self, other: &Self, combine: impl Fn(&BigInt, &BigInt) -> BigInt) -> Self {
        let pairs = [
            (&self.low, &other.low),
            (&self.low, &other.high),
            (&self.high, &other.low),
            (&self.high, &other.high),
        ];
        Self::spanning(pairs.map(|(left, right)| combine(left, right)))
    }

    /// The results of an integer operator before they wrap. `width` is the operands'.
    pub fn combine(&self, operator: Binary, other: &Self, width: u32) -> Self {
        let count = |count: &BigInt| count.to_u32().map_or(width, |count| count.min(width));
        let counts = || if other.is_non_negative() { other.clone() } else { Self::new(0, width) };
        match operator {
            Binary::Add => Self::new(&self.low + &other.low, &self.high + &other.high),
            Binary::Subtract => Self::new(&self.low - &other.high, &self.high - &other.low),
            Binary::Multiply => self.corners(other, |left, right| left * right),
            Binary::Divide | Binary::FloorDivide => {
                // The quotient is extreme at the ends of the divisor's range, or at plus or minus one.
                let divisors = [other.low.clone(), other.high.clone(), BigInt::one(), -BigInt::one()];
                let divisors = divisors
                    .iter()
                    .filter(|divisor| !divisor.is_zero() && (&other.low..=&other.high).contains(divisor));
                let divide = |left: &BigInt, right| {
                    if operator == Binary::Divide { left / right } else { left.div_floor(right) }
                };
                let quotients: Vec<_> = divisors
                    .flat_map(|divisor| [divide(&self.low, divisor), divide(&self.high, divisor)])
                    .collect();
                if quotients.is_empty() { Self::point(0) } else { Self::spanning(quotients) }
            }
            Binary::Remainder => {
                let most = (other.magnitude() - BigInt::one()).max(BigInt::zero());
                Self::new(
                    self.low.clone().clamp(-&most, BigInt::zero()),
                    self.high.clone().clamp(BigInt::zero(), most),
                )
            }
            Binary::Modulo => {
                let high = (&other.high - BigInt::one()).max(BigInt::zero());
                let high = if self.is_non_negative() { high.min(self.high.clone()) } else { high };
                Self::new((&other.low + BigInt::one()).min(BigInt::zero()), high)
            }
            Binary::And if self.is_non_negative() || other.is_non_negative() => {
                let limits = [self, other].into_iter().filter(|operand| operand.is_non_negative());
                Self::new(0, limits.map(|operand| &operand.high).min().expect("one is non-negative").clone())
            }
            Binary::And | Binary::Or | Binary::Xor => Self::of(self.union(other).scalar()),
            Binary::ShiftLeft => self.corners(&counts(), |left, right| left << count(right)),
            Binary::ShiftRight => self.corners(&counts(), |left, right| left >> count(right)),
            Binary::Minimum => self.corners(other, |left, right| left.min(right).clone()),
            Binary::Maximum => self.corners(other, |left, right| left.max(right).clone()),
        }
    }
}

/// An interval for the raw value of each scalar. What memory holds may be anything of its type.
#[derive(Clone, Default)]
pub struct Ranges(SecondaryMap<Value, Option<Interval>>);

impl Ranges {
    pub fn new(function: &Function) -> Self {
        let mut ranges = Self::default();
        walk(&function.body, &mut |operation| ranges.record(operation, &function.values));
        ranges
    }

    pub fn set(&mut self, value: Value, interval: Interval) {
        self.0[value] = Some(interval);
    }

    pub fn of(&self, value: Value, values: &Values) -> Interval {
        self.0[value].clone().unwrap_or_else(|| Interval::of(values.scalar(value)))
    }

    /// The expression's range if nothing wrapped. It may then exceed an `index`.
    pub fn of_affine(&self, expression: &Affine) -> Interval {
        expression.terms().iter().fold(Interval::point(expression.constant), |sum, (atom, coefficient)| {
            let atom = match atom {
                Atom::Value(value) => self.0[*value].clone().unwrap_or_else(|| Interval::of(Scalar::Index)),
                Atom::FloorDivide(inner, divisor) => {
                    self.of_affine(inner).combine(Binary::FloorDivide, &Interval::point(*divisor), 64)
                }
                Atom::Modulo(inner, divisor) => {
                    self.of_affine(inner).combine(Binary::Modulo, &Interval::point(*divisor), 64)
                }
            };
            let (low, high) = if *coefficient < 0 { (atom.high, atom.low) } else { (atom.low, atom.high) };
            Interval::new(sum.low + low * coefficient, sum.high + high * coefficient)
        })
    }

    /// The range of the expression's 64-bit value.
    pub fn of_index(&self, expression: &Affine) -> Interval {
        Some(self.of_affine(expression))
            .filter(|interval| interval.fits(Scalar::Index))
            .unwrap_or_else(|| Interval::of(Scalar::Index))
    }

    /// The range of an integer operation's result if it did not wrap.
    pub fn unwrapped(&self, operation: &Operation, values: &Values) -> Option<Interval> {
        let scalar = values.scalar(*operation.results.first()?);
        let of = |value: &Value| self.of(*value, values);
        Some(match &operation.kind {
            Kind::Constant(raw) => Interval::point(raw.clone()),
            Kind::Binary(operator, left, right) if scalar.is_integer() => {
                of(left).combine(*operator, &of(right), scalar.width())
            }
            Kind::Select(_, chosen, otherwise) => of(chosen).union(&of(otherwise)),
            Kind::Cast(operand) if scalar.is_integer() && values.scalar(*operand).is_integer() => of(operand),
            Kind::Bitcast(operand) => of(operand),
            Kind::Apply(expression) => self.of_affine(expression),
            Kind::Length(_) => Interval::new(0, 1u64 << 48),
            _ => return None,
        })
    }

    /// Learns about the operation's result, or its counter. Its operands must be recorded already.
    pub fn record(&mut self, operation: &Operation, values: &Values) {
        if let Kind::For(counted) = &operation.kind {
            self.record_counter(counted.counter, &counted.lower, &counted.upper, counted.step);
        } else if let Some(interval) = self.unwrapped(operation, values)
            && interval.fits(values.scalar(operation.result()))
        {
            self.set(operation.result(), interval);
        }
    }

    pub fn record_counter(&mut self, counter: Value, lower: &[Affine], upper: &[Affine], step: i64) {
        let low = lower.iter().map(|bound| self.of_index(bound).low).max().unwrap_or_default();
        let end = upper.iter().map(|bound| self.of_index(bound).high).min().unwrap_or_default();
        let mut high = (end - BigInt::one()).max(low.clone());
        if matches!(lower, [only] if only.as_constant().is_some()) {
            high -= (&high - &low) % step;
        }
        self.set(counter, Interval { low, high });
    }
}
