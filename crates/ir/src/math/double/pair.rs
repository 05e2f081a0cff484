//! Numbers of twice the precision, as the sum of two float64s, and the other tools that the definitions share.

use std::ops::{Add, Div, Mul, Neg};

use alluvion_numeric::FloatFormat;

use crate::{Scalar, Term, Unary};

/// Coefficients from the constant term up. The leading ones need a pair's precision.
pub struct Polynomial {
    pub leading: &'static [[f64; 2]],
    pub rest: &'static [f64],
}

/// What `coefficients.py` derives.
pub struct Tables {
    pub ln2: [f64; 2],
    pub log2_e: [f64; 2],
    pub log10_e: [f64; 2],
    pub quarter_pi: [f64; 2],
    pub erf_limit: f64,
    /// `e^r = 1 + r + r^2/2 + r^3 P(r)`
    pub exp: Polynomial,
    /// This and the other odd functions are `x + x^3 P(x^2)`.
    pub atanh: Polynomial,
    pub precise_atanh: Polynomial,
    pub sin: Polynomial,
    pub atan: Polynomial,
    /// `cos x = 1 - x^2/2 + x^4 P(x^2)`
    pub cos: Polynomial,
    /// `erf x = x P(x^2)`
    pub erf: Polynomial,
    /// `log(1 - erf x) = P(x - 1.25)`
    pub log_erfc: Polynomial,
}

pub const FORMAT: FloatFormat = FloatFormat::DOUBLE;

pub fn signed_bits(float: Term) -> Term {
    float.bitcast(Scalar::INT64)
}

/// Adding this to a float of moderate size rounds it to an integer, held in the sum's lowest bits.
pub fn integer_anchor(float: Term) -> Term {
    float.like(1.5 * 2f64.powi(FORMAT.mantissa_bits.into()))
}

/// Two to an integer power within the normal range.
pub fn power_of_two(exponent: Term) -> Term {
    ((exponent + FORMAT.bias) << u32::from(FORMAT.mantissa_bits)).bitcast(Scalar::FLOAT64)
}

impl Polynomial {
    /// Only the coefficients after the leading ones, in working precision.
    pub fn rest_at<'f>(&self, x: Term<'f>) -> Term<'f> {
        let coefficients = self.rest.iter().rev().map(|coefficient| x.like(*coefficient));
        coefficients.reduce(|sum, coefficient| sum.fma(x, coefficient)).expect("there are coefficients")
    }

    pub fn at<'f>(&self, x: Pair<'f>) -> Pair<'f> {
        let rest = Pair::from(self.rest_at(x.high));
        self.leading.iter().rev().fold(rest, |sum, coefficient| x.like(*coefficient) + sum * x)
    }

    /// `x + x^3 P(x^2)`, for a small `x`.
    pub fn odd_at<'f>(&self, x: Pair<'f>) -> Pair<'f> {
        let square = x * x;
        if !self.leading.is_empty() {
            return x.plus_smaller(self.at(square) * (square * x));
        }
        let low = x.low.map(|low| (square.high * (3.0 * self.rest[0])).fma(low, low));
        let tail = (square.high * x.high).fma(self.rest_at(square.high), low.unwrap_or(x.high.like(0.0)));
        Pair::ordered_sum(x.high, tail)
    }
}

/// `high + low`, where `low` is at most a few units in the last place of the operands' `high`.
#[derive(Clone, Copy)]
pub struct Pair<'f> {
    pub high: Term<'f>,
    /// `None` saves the arithmetic on a zero.
    pub low: Option<Term<'f>>,
}

impl<'f> From<Term<'f>> for Pair<'f> {
    fn from(high: Term<'f>) -> Self {
        Self { high, low: None }
    }
}

impl<'f> Pair<'f> {
    pub fn new(high: Term<'f>, low: Term<'f>) -> Self {
        Self { high, low: Some(low) }
    }

    /// The exact sum of a term and one that is no larger.
    pub fn ordered_sum(larger: Term<'f>, smaller: Term<'f>) -> Self {
        let high = larger + smaller;
        Self::new(high, smaller - (high - larger))
    }

    pub fn like(self, [high, low]: [f64; 2]) -> Self {
        Self { high: self.high.like(high), low: (low != 0.0).then(|| self.high.like(low)) }
    }

    pub fn rounded(self) -> Term<'f> {
        self.low.map_or(self.high, |low| self.high + low)
    }

    /// The same number with `high` as near as it can be. Needed after a sum that may cancel.
    pub fn normalized(self) -> Self {
        self.low.map_or(self, |low| Self::ordered_sum(self.high, low))
    }

    pub fn low_or_zero(self) -> Term<'f> {
        self.low.unwrap_or_else(|| self.high.like(0.0))
    }

    /// Applies an exact operation, such as scaling by a power of two, to both halves.
    pub fn map(self, change: impl Fn(Term<'f>) -> Term<'f>) -> Self {
        Self { high: change(self.high), low: self.low.map(change) }
    }

    /// This pair, or `replacement` where `condition` holds.
    pub fn unless(self, condition: Term<'f>, replacement: Self) -> Self {
        let high = self.high.unless(condition, replacement.high);
        let low = self.low.or(replacement.low);
        Self { high, low: low.map(|_| self.low_or_zero().unless(condition, replacement.low_or_zero())) }
    }

    /// The sum with a pair that is no larger, unless this one is zero.
    pub fn plus_smaller(self, other: Self) -> Self {
        Self::ordered_sum(self.high, other.high).with_lows(self, other)
    }

    fn with_lows(self, left: Self, right: Self) -> Self {
        let low = [left.low, right.low, self.low].into_iter().flatten().reduce(|sum, low| sum + low);
        Self { low, ..self }
    }

    pub fn square_root(self) -> Self {
        let root = self.high.unary(Unary::SquareRoot);
        let excess = (-root).fma(root, self.high) + self.low_or_zero();
        Self::new(root, (excess / (root + root)).unless(root.eq(0.0), 0.0))
    }
}

impl<'f, Other: Into<Pair<'f>>> Add<Other> for Pair<'f> {
    type Output = Self;

    fn add(self, other: Other) -> Self {
        let other = other.into();
        let (sum, error) = self.high.sum_and_error(other.high);
        Self::new(sum, error).with_lows(self, other)
    }
}

impl<'f, Other: Into<Pair<'f>>> Mul<Other> for Pair<'f> {
    type Output = Self;

    fn mul(self, other: Other) -> Self {
        let other = other.into();
        let (product, error) = self.high.product_and_error(other.high);
        let crossed = [(self.high, other.low), (other.high, self.low)];
        Self::new(
            product,
            crossed.iter().fold(error, |sum, (high, low)| low.map_or(sum, |low| high.fma(low, sum))),
        )
    }
}

impl Div for Pair<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let inverse = divisor.high.like(1.0) / divisor.high;
        let quotient = self.high * inverse;
        let excess = (-quotient).fma(divisor.high, self.high);
        let excess = self.low.map_or(excess, |low| excess + low);
        let excess = divisor.low.map_or(excess, |low| (-quotient).fma(low, excess));
        Self::new(quotient, excess * inverse)
    }
}

impl Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(Term::neg)
    }
}
