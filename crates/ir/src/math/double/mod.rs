//! The functions of a float64, in float64 arithmetic on pairs. They have no tables.

mod circular;
mod coefficients;
mod exponential;
mod logarithm;
mod pair;

use std::f64::consts::{FRAC_1_SQRT_2, PI};

pub use coefficients::TWO_OVER_PI;

use super::MathFunction;
use super::reference::GELU_CUBIC;
use crate::Term;

pub fn apply<'f>(function: MathFunction, x: Term<'f>, y: Term<'f>) -> Term<'f> {
    use MathFunction::*;
    match function {
        Exp => exponential::exp(x.into()),
        Exp2 => exponential::exp2(x),
        Expm1 => exponential::expm1(x),
        Sinh => exponential::sinh(x),
        Cosh => exponential::cosh(x),
        Tanh => exponential::tanh(x),
        Erf => exponential::erf(x),
        Log => logarithm::log(x),
        Log2 => logarithm::log2(x),
        Log10 => logarithm::log10(x),
        Log1p => logarithm::log1p(x),
        Power => logarithm::power(x, y),
        Sin => circular::sin(x),
        Cos => circular::cos(x),
        Tan => circular::tan(x),
        Asin => circular::asin(x),
        Acos => circular::acos(x),
        Atan => circular::atan(x),
        Atan2 => circular::atan2(x, y),
        // These three are their textbook formulas, and each step rounds.
        Sigmoid => x.like(1.0) / (exponential::exp((-x).into()) + 1.0),
        Gelu => x * 0.5 * (exponential::erf(x * FRAC_1_SQRT_2) + 1.0),
        GeluTanh => x * 0.5 * (exponential::tanh((x + x * GELU_CUBIC * x * x) * (2.0 / PI).sqrt()) + 1.0),
        Modulo | FloorDivide | SquareRoot | Reciprocal => unreachable!("they are defined elsewhere"),
    }
}
