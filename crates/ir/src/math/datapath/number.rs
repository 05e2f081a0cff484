//! A fixed-point value with a known range. Arithmetic on it is exact unless it says how it rounds.

use std::ops::{Add, Neg, Sub};

use super::real::Real;
use super::{Datapath, Spelling, bit_length, two_to};
use crate::{Scalar, Term};

/// `raw / 2^fraction`
///
/// Where the spelling has floats, each step is emitted on both `raw` and `real`. The next step reads
/// whichever suits it, and the other is removed as dead code.
#[derive(Clone, Copy)]
pub struct Number<'d> {
    pub path: &'d Datapath<'d>,
    pub raw: Term<'d>,
    pub fraction: i32,
    /// The least and the greatest raw value.
    pub low: i128,
    pub high: i128,
    /// Exactly the same number as a float, if that needs no conversion from `raw`.
    pub(super) real: Option<Real<'d>>,
}

impl<'d> Datapath<'d> {
    /// An integer that is known to lie in a range, as the raw value of a number.
    pub fn number(&'d self, raw: Term<'d>, fraction: i32, low: i128, high: i128) -> Number<'d> {
        Number { path: self, raw: raw.cast(self.integer_type(low, high)), fraction, low, high, real: None }
    }

    /// The nearest constant with this many bits after the point.
    pub fn constant(&'d self, value: f64, fraction: i32) -> Number<'d> {
        let raw = (value * two_to(fraction)).round() as i128;
        let number = self.number(self.formula.constant(self.integer_type(raw, raw), raw), fraction, raw, raw);
        Number { real: (self.spelling == Spelling::Floats).then(|| number.real().normal()), ..number }
    }

    pub fn integer(&'d self, value: i32) -> Number<'d> {
        self.constant(value.into(), 0)
    }
}

impl<'d> Number<'d> {
    pub fn least(self) -> f64 {
        self.low as f64 * two_to(-self.fraction)
    }

    pub fn greatest(self) -> f64 {
        self.high as f64 * two_to(-self.fraction)
    }

    /// The greatest magnitude.
    pub fn reach(self) -> f64 {
        self.greatest().max(-self.least())
    }

    /// The bits of the greatest raw magnitude.
    pub fn bits(self) -> i32 {
        bit_length(self.high.max(-self.low - 1).max(0))
    }

    /// The narrowest float type that holds every value in the range.
    pub(super) fn float_type(self) -> Option<Scalar> {
        match self.bits() {
            ..=24 => Some(Scalar::FLOAT32),
            25..=53 => Some(Scalar::FLOAT64),
            _ => None,
        }
    }

    /// A float64 takes two registers, so a number that fits a word goes on as one instead.
    pub(super) fn with_real(self, real: impl FnOnce() -> Option<Real<'d>>) -> Self {
        let real = if self.path.spelling == Spelling::Floats { real() } else { None };
        Self { real: real.filter(|real| real.is_single() || self.raw.scalar() != Scalar::INT32), ..self }
    }

    /// The same number, on which a processor will go on with integers. That is quicker where the next
    /// steps only add, shift and mask.
    pub fn as_integer(self) -> Self {
        Self { real: None, ..self }
    }

    /// The number as a float. It must have at most 53 bits.
    pub(super) fn real(self) -> Real<'d> {
        let float = self.float_type().unwrap_or(Scalar::FLOAT64);
        match self.real {
            Some(real) => real,
            None if self.raw.scalar() == Scalar::INT64 && self.bits() <= 51 => {
                Real::of_long(self.raw, self.fraction).cast(float)
            }
            None => Real::new(self.raw.cast(float), -self.fraction),
        }
    }

    pub(super) fn is_single(self) -> bool {
        self.real.map_or(self.float_type() == Some(Scalar::FLOAT32), Real::is_single)
    }

    /// The same number, which the caller knows to lie between these bounds.
    pub fn within(self, least: f64, greatest: f64) -> Self {
        let [least, greatest] = [least, greatest].map(|bound| bound * two_to(self.fraction));
        let (low, high) = (self.low.max(least.floor() as i128), self.high.min(greatest.ceil() as i128));
        self.path.number(self.raw, self.fraction, low, high).with_real(|| self.real)
    }

    /// Times `2^exponent`.
    pub fn scaled(self, exponent: i32) -> Self {
        Self { fraction: self.fraction - exponent, real: self.real.map(|real| real.scaled(exponent)), ..self }
    }

    /// Rounded down to at most this many bits after the point.
    pub fn floor(self, fraction: i32) -> Self {
        let dropped = self.fraction - fraction;
        if dropped <= 0 {
            return self;
        }
        let wide = self.path.integer_type(self.low, self.high.max(1 << dropped));
        let raw = self.raw.cast(wide) >> dropped;
        self.path.number(raw, fraction, self.low >> dropped, self.high >> dropped).with_real(|| {
            let floor = self.real?.floor(fraction);
            Some(if self.bits() - dropped <= 24 { floor.cast(Scalar::FLOAT32) } else { floor })
        })
    }

    /// With exactly this many bits after the point. It rounds to nearest, and up from a tie.
    pub fn round(self, fraction: i32) -> Self {
        if fraction >= self.fraction {
            return self.padded(fraction);
        }
        (self.floor(fraction + 1) + self.path.constant(two_to(-fraction - 1), fraction + 1)).floor(fraction)
    }

    /// With at least this many bits after the point.
    pub fn padded(self, fraction: i32) -> Self {
        let added = fraction - self.fraction;
        if added <= 0 {
            return self;
        }
        let (low, high) = (self.low << added, self.high << added);
        let raw = self.raw.cast(self.path.integer_type(low, high.max(1 << added))) << added;
        Self { real: self.real, ..self.path.number(raw, fraction, low, high) }
    }

    /// Modulo `2^place`.
    pub fn below(self, place: i32) -> Self {
        let mask = (1i128 << (self.fraction + place).max(0)) - 1;
        let raw = self.raw.cast(self.path.integer_type(0, mask)) & mask as u128;
        self.path.number(raw, self.fraction, 0, mask)
    }

    /// Whether the bit that is worth `2^place` is set.
    pub fn has_bit(self, place: i32) -> Term<'d> {
        self.padded(-place).floor(-place).below(place + 1).raw.ne(0)
    }

    /// Divided by `2^count` and rounded down. The count is a whole number, and not negative.
    pub fn shifted_down(self, count: Self) -> Self {
        let wide = self.path.integer_type(self.low, self.high.max(3));
        let count = count.within(0.0, f64::MAX).min(self.path.integer(self.bits()));
        let raw = self.raw.cast(wide) >> count.raw;
        self.path.number(raw, self.fraction, self.low.min(0), self.high.max(0))
    }

    /// Both numbers with one fraction, and their raw values in a type that holds either.
    fn aligned(self, other: Self) -> (Self, Self) {
        let (left, right) = (self.padded(other.fraction), other.padded(self.fraction));
        let common = self.path.integer_type(left.low.min(right.low), left.high.max(right.high));
        (Self { raw: left.raw.cast(common), ..left }, Self { raw: right.raw.cast(common), ..right })
    }

    pub fn lt(self, other: Self) -> Term<'d> {
        let (left, right) = self.aligned(other);
        left.raw.lt(right.raw)
    }

    pub fn is_negative(self) -> Term<'d> {
        if self.low < 0 { self.raw.lt(0) } else { self.path.formula.truth(false) }
    }

    pub fn is_zero(self) -> Term<'d> {
        self.raw.eq(0)
    }

    pub fn min(self, other: Self) -> Self {
        let (left, right) = self.aligned(other);
        if left.high <= right.low {
            return self.padded(other.fraction);
        }
        self.path.number(
            left.raw.min(right.raw),
            left.fraction,
            left.low.min(right.low),
            left.high.min(right.high),
        )
    }

    pub fn max(self, other: Self) -> Self {
        let (left, right) = self.aligned(other);
        if left.low >= right.high {
            return self.padded(other.fraction);
        }
        self.path.number(
            left.raw.max(right.raw),
            left.fraction,
            left.low.max(right.low),
            left.high.max(right.high),
        )
    }

    /// The nearest number between two bounds, which are first widened to multiples of the last place.
    pub fn clamp(self, least: f64, greatest: f64) -> Self {
        let unit = two_to(-self.fraction);
        let [least, greatest] =
            [(least.max(self.least()) / unit).floor(), (greatest.min(self.greatest()) / unit).ceil()]
                .map(|units| self.path.constant(units * unit, self.fraction));
        self.max(least).min(greatest)
    }

    pub fn abs(self) -> Self {
        if self.low >= 0 {
            return self;
        }
        let magnitude = self.negated_if(self.is_negative()).within(0.0, self.reach());
        magnitude.with_real(|| Some(self.real?.map(Term::abs)))
    }

    /// This number, or `replacement` where `condition` holds.
    pub fn unless(self, condition: Term<'d>, replacement: Self) -> Self {
        let (left, right) = self.aligned(replacement);
        let raw = left.raw.unless(condition, right.raw);
        let chosen = self.path.number(raw, left.fraction, left.low.min(right.low), left.high.max(right.high));
        chosen.with_real(|| Some(self.real?.unless(condition, replacement.real?)))
    }

    pub fn negated_if(self, condition: Term<'d>) -> Self {
        let reach = self.high.max(-self.low);
        let scalar = self.path.integer_type(-reach, reach);
        // The complement plus one is a single adder, where a negation would need a multiplexer after it.
        let one = condition.cast(scalar);
        self.path.number((self.raw.cast(scalar) ^ -one) + one, self.fraction, -reach, reach)
    }

    /// A sum or a difference in a known range.
    fn combine(self, other: Self, subtracts: bool) -> Self {
        let (left, right) = (self.padded(other.fraction), other.padded(self.fraction));
        let (low, high) = match subtracts {
            true => (left.low - right.high, left.high - right.low),
            false => (left.low + right.low, left.high + right.high),
        };
        let apply = |x: Term<'d>, y: Term<'d>, scalar| {
            if subtracts { x.cast(scalar) - y.cast(scalar) } else { x.cast(scalar) + y.cast(scalar) }
        };
        let raw = apply(left.raw, right.raw, self.path.integer_type(low, high));
        let sum = self.path.number(raw, left.fraction, low, high);
        sum.with_real(|| {
            let is_long = [self, other].iter().any(|term| term.real.is_some_and(|real| !real.is_single()));
            let [x, y] = [self, other].map(|term| if is_long { Some(term.real()) } else { term.real });
            let (x, y, float) = (x?, y?, sum.float_type()?);
            let float = if x.is_single() && y.is_single() { float } else { Scalar::FLOAT64 };
            Some(x.cast(float).plus(y.cast(float), if subtracts { -1.0 } else { 1.0 }))
        })
    }
}

impl Add for Number<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, false)
    }
}

impl Sub for Number<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, true)
    }
}

impl Neg for Number<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        (self.path.constant(0.0, self.fraction) - self.as_integer())
            .with_real(|| Some(self.real?.map(Term::neg)))
    }
}
