//! What can be known of an integer before the run.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, Atom, BigInt, Binary, Predicate, Scalar, Value};
use num_integer::Integer;
use num_traits::ToPrimitive;

/// Why something is not known: a bit for each loop around it whose counter matters, and [`DATA`].
pub type Sources = u64;
pub const DATA: Sources = 1 << 63;

/// Stands for no bound at all.
const HUGE: i128 = 1 << 100;

/// One of `low, low + stride, ..., high`.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub low: i128,
    pub high: i128,
    /// Zero for a single value.
    pub stride: i128,
    pub sources: Sources,
    /// Whether it takes every one of those values.
    pub exact: bool,
}

impl Estimate {
    pub fn point(value: i128) -> Self {
        Self { low: value, high: value, stride: 0, sources: 0, exact: true }
    }

    pub fn between(low: i128, high: i128, sources: Sources) -> Self {
        if low == high { Self::point(low) } else { Self { low, high, stride: 1, sources, exact: false } }
    }

    pub fn any(scalar: Scalar, sources: Sources) -> Self {
        match (scalar.width(), scalar.is_signed()) {
            (width @ ..=90, true) if scalar.is_integer() => {
                Self::between(-(1 << (width - 1)), (1 << (width - 1)) - 1, sources)
            }
            (width @ ..=90, false) if scalar.is_integer() => Self::between(0, (1 << width) - 1, sources),
            _ => Self::between(-HUGE, HUGE, sources),
        }
    }

    pub fn of_raw(scalar: Scalar, raw: &BigInt) -> Self {
        let known = raw.to_i128().filter(|raw| scalar.is_integer() && raw.unsigned_abs() < HUGE as u128);
        known.map_or(Self::any(scalar, DATA), Self::point)
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    fn is_bounded(self) -> bool {
        -HUGE < self.low && self.high < HUGE
    }

    /// The value once it is stored as `scalar`.
    pub fn wrapped(self, scalar: Scalar) -> Self {
        let room = Self::any(scalar, self.sources | if self.sources == 0 { DATA } else { 0 });
        let fits = room.low <= self.low && self.high <= room.high;
        match self.as_point() {
            _ if !scalar.is_integer() || !self.is_bounded() => room,
            _ if fits
                && (scalar.is_signed() || self.low >= 0)
                && (room.is_bounded() || scalar.width() > 101) =>
            {
                self
            }
            Some(point) => Self::of_raw(scalar, &scalar.wrap(point.into())),
            None => room,
        }
    }

    pub fn union(self, other: Self, sources: Sources) -> Self {
        Self::between(
            self.low.min(other.low),
            self.high.max(other.high),
            self.sources | other.sources | sources,
        )
    }

    fn plus(self, other: Self) -> Self {
        let (fine, coarse) = if self.stride <= other.stride { (self, other) } else { (other, self) };
        let fills = fine.stride == 0
            || fine.sources & coarse.sources == 0
                && coarse.stride % fine.stride == 0
                && fine.high - fine.low + fine.stride >= coarse.stride;
        Self {
            low: self.low + other.low,
            high: self.high + other.high,
            stride: self.stride.gcd(&other.stride),
            sources: self.sources | other.sources,
            exact: self.exact && other.exact && fills,
        }
    }

    fn times(self, factor: i128) -> Self {
        let scale = |bound: i128| bound.saturating_mul(factor).clamp(-HUGE, HUGE);
        let (first, last) = (scale(self.low), scale(self.high));
        match factor {
            0 => Self::point(0),
            _ if first.abs() == HUGE || last.abs() == HUGE => Self::between(-HUGE, HUGE, self.sources | DATA),
            _ => Self {
                low: first.min(last),
                high: first.max(last),
                stride: self.stride * factor.abs(),
                ..self
            },
        }
    }

    pub fn of_affine(expression: &Affine, value_of: &impl Fn(Value) -> Self) -> Self {
        let start = Self::point(expression.constant.into());
        let sum = expression.terms().iter().fold(start, |sum, (atom, coefficient)| {
            let atom = match atom {
                Atom::Value(value) => value_of(*value),
                Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                    let (inner, divisor) = (Self::of_affine(inner, value_of), i128::from(*divisor));
                    let (first, last) = (inner.low.div_euclid(divisor), inner.high.div_euclid(divisor));
                    match atom {
                        Atom::FloorDivide(..) => Self::between(first, last, inner.sources),
                        _ if first == last => inner.plus(Self::point(-first * divisor)),
                        _ if inner.stride % divisor == 0 => Self::point(inner.low.rem_euclid(divisor)),
                        _ => Self::between(0, divisor - 1, inner.sources),
                    }
                }
            };
            sum.plus(atom.times((*coefficient).into()))
        });
        sum.wrapped(Scalar::Index)
    }

    pub fn binary(self, operator: Binary, other: Self, scalar: Scalar) -> Self {
        let sources = self.sources | other.sources;
        if !scalar.is_integer() || !self.is_bounded() || !other.is_bounded() {
            return Self::any(scalar, sources | DATA);
        }
        match (operator, self.as_point(), other.as_point()) {
            (Binary::Add, ..) => self.plus(other),
            (Binary::Subtract, ..) => self.plus(other.times(-1)),
            (_, Some(left), Some(right)) => operator
                .evaluate(scalar, (scalar, &left.into()), (scalar, &right.into()))
                .map_or(Self::any(scalar, DATA), |raw| Self::of_raw(scalar, &raw)),
            (Binary::Multiply, Some(factor), _) => other.times(factor),
            (Binary::Multiply, _, Some(factor)) => self.times(factor),
            (Binary::Or, Some(1), _) | (Binary::Or, _, Some(1)) if scalar == Scalar::BOOL => Self::point(1),
            _ => {
                let [left, right] = [self, other].map(|operand| Interval::new(operand.low, operand.high));
                let result = left.combine(operator, &right, scalar.width());
                let bound =
                    |bound: &BigInt| bound.to_i128().filter(|bound| bound.unsigned_abs() < HUGE as u128);
                let bounds = bound(&result.low).zip(bound(&result.high));
                bounds.map_or(Self::any(scalar, sources), |(low, high)| Self::between(low, high, sources))
            }
        }
        .wrapped(scalar)
    }

    pub fn compare(self, predicate: Predicate, other: Self) -> Self {
        use std::cmp::Ordering::*;
        let sources = self.sources | other.sources;
        if !self.is_bounded() || !other.is_bounded() {
            return Self::between(0, 1, sources);
        }
        let orders = [
            (Less, self.low < other.high),
            (Equal, self.low <= other.high && other.low <= self.high),
            (Greater, self.high > other.low),
        ];
        let can_be = |outcome| {
            orders.iter().any(|(order, possible)| *possible && predicate.holds(Some(*order)) == outcome)
        };
        Self::between((!can_be(false)).into(), can_be(true).into(), sources)
    }

    /// The values that are subscripts of an axis of this extent: the first, the step and how many.
    pub fn within(self, extent: usize) -> (usize, usize, usize) {
        let stride = self.stride.max(1);
        let first = if self.low < 0 { self.low.rem_euclid(stride) } else { self.low };
        let last = self.high.min(extent as i128 - 1);
        match first > last {
            true => (0, 1, 0),
            false => {
                (first as usize, stride.min(extent as i128) as usize, ((last - first) / stride + 1) as usize)
            }
        }
    }
}

/// Visits the row-major position of every element that the subscripts may name.
pub fn for_each_position(
    subscripts: &[Estimate],
    shape: &[usize],
    base: usize,
    visit: &mut impl FnMut(usize),
) {
    let Some((subscript, rest)) = subscripts.split_first() else { return visit(base) };
    let (first, step, count) = subscript.within(shape[0]);
    for taken in 0..count {
        for_each_position(rest, &shape[1..], base * shape[0] + first + taken * step, visit)
    }
}
