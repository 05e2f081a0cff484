//! A fixed-point value held exactly in a float, for a processor.

use super::two_to;
use crate::{Scalar, Term, Unary};

/// `term * 2^scale`. A later operation can usually take the scale in for nothing.
#[derive(Clone, Copy)]
pub struct Real<'d> {
    term: Term<'d>,
    scale: i32,
}

/// Adding this to a number of moderate size rounds it to `fraction` bits, held in the sum's lowest bits.
fn anchor(float: Scalar, fraction: i32) -> f64 {
    1.5 * two_to(if float == Scalar::FLOAT32 { 23 } else { 52 } - fraction)
}

impl<'d> Real<'d> {
    pub fn new(term: Term<'d>, scale: i32) -> Self {
        Self { term, scale }
    }

    /// From a raw value of under 51 bits. Few processors can convert a vector of 64-bit integers.
    pub fn of_long(raw: Term<'d>, fraction: i32) -> Self {
        let anchor = anchor(Scalar::FLOAT64, fraction);
        Self::new((raw + anchor.to_bits()).bitcast(Scalar::FLOAT64) - anchor, 0)
    }

    pub fn parts(self) -> (Term<'d>, i32) {
        (self.term, self.scale)
    }

    pub fn is_single(self) -> bool {
        self.term.scalar() == Scalar::FLOAT32
    }

    /// The term that would stand for this number at another scale.
    fn at(self, scale: i32) -> Term<'d> {
        if scale == self.scale { self.term } else { self.term * two_to(self.scale - scale) }
    }

    /// With a scale of zero.
    pub fn normal(self) -> Self {
        Self::new(self.at(0), 0)
    }

    pub fn map(self, change: impl FnOnce(Term<'d>) -> Term<'d>) -> Self {
        Self { term: change(self.term), ..self }
    }

    pub fn cast(self, float: Scalar) -> Self {
        self.map(|term| term.cast(float))
    }

    pub fn scaled(self, exponent: i32) -> Self {
        Self { scale: self.scale + exponent, ..self }
    }

    pub fn floor(self, fraction: i32) -> Self {
        Self::new(self.at(-fraction).unary(Unary::Floor), -fraction)
    }

    pub fn unless(self, condition: Term<'d>, replacement: Self) -> Self {
        let float =
            if self.is_single() && replacement.is_single() { Scalar::FLOAT32 } else { Scalar::FLOAT64 };
        replacement.cast(float).map(|term| self.cast(float).at(replacement.scale).unless(condition, term))
    }

    /// `self + sign * other`, which the type must hold.
    pub fn plus(self, other: Self, sign: f64) -> Self {
        self.map(|term| match other.scale - self.scale {
            0 if sign > 0.0 => term + other.term,
            0 => term - other.term,
            gap => other.term.fma(sign * two_to(gap), term),
        })
    }

    /// The product, which the type must hold.
    pub fn times(self, other: Self) -> Self {
        Self::new(self.term * other.term, self.scale + other.scale)
    }

    /// `self - left * right`, which the type must hold. It is one operation if `right` is a constant.
    pub fn less_product(self, left: Self, right: Self) -> Self {
        self.map(|term| left.term.fma(-right.at(self.scale - left.scale), term))
    }

    /// The product, rounded to nearest even at `fraction` bits.
    pub fn anchored_product(self, other: Self, fraction: i32) -> Anchored<'d> {
        let scale = self.scale + other.scale;
        let anchor = anchor(self.term.scalar(), fraction + scale);
        Anchored { sum: self.term.fma(other.term, anchor), anchor, scale }
    }
}

/// A rounded number plus the anchor that rounded it.
#[derive(Clone, Copy)]
pub struct Anchored<'d> {
    sum: Term<'d>,
    anchor: f64,
    scale: i32,
}

impl<'d> Anchored<'d> {
    pub fn is_single(self) -> bool {
        self.sum.scalar() == Scalar::FLOAT32
    }

    /// The sum's bits, which are the number's raw value plus the second result.
    pub fn bits(self) -> (Term<'d>, u64) {
        let offset =
            if self.is_single() { (self.anchor as f32).to_bits().into() } else { self.anchor.to_bits() };
        (self.sum.bitcast(Scalar::signed(self.sum.scalar().width())), offset)
    }

    /// The sum, and how much it is above the number.
    pub fn sum(self) -> (Real<'d>, f64) {
        (Real::new(self.sum, self.scale), self.anchor * two_to(self.scale))
    }

    pub fn real(self) -> Real<'d> {
        Real::new(self.sum - self.anchor, self.scale)
    }
}
