//! The functions of a float32: a range reduction, then short polynomials in fixed point.
//!
//! A result is within a unit in the last place if it errs by under `2^-25` of itself before it is rounded.
//! The errors that are asked of the polynomials keep to that, and `make check-math` tries every argument.

mod activation;
mod circular;
mod exponential;
mod inverse;
mod logarithm;

use super::MathFunction;
use super::datapath::{Datapath, Floating, is_beyond, two_to};
use crate::Term;

/// The bits after the point of a number near one that is about to be rounded.
const WORKING: i32 = 28;

pub fn apply<'d>(function: MathFunction, path: &'d Datapath<'d>, x: Term<'d>, y: Term<'d>) -> Term<'d> {
    use MathFunction::*;
    let unary = match function {
        Exp => exponential::exp,
        Exp2 => exponential::exp2,
        Expm1 => exponential::expm1,
        Sinh => exponential::sinh,
        Cosh => exponential::cosh,
        Log => logarithm::log,
        Log2 => logarithm::log2,
        Log10 => logarithm::log10,
        Log1p => logarithm::log1p,
        Sin => circular::sin,
        Cos => circular::cos,
        Tan => circular::tan,
        Asin => inverse::asin,
        Acos => inverse::acos,
        Atan => inverse::atan,
        Tanh => activation::tanh,
        Erf => activation::erf,
        Sigmoid => activation::sigmoid,
        Gelu => activation::gelu,
        GeluTanh => activation::gelu_tanh,
        Atan2 => return inverse::atan2(path, x, y),
        Power => return logarithm::power(path, x, y),
        Modulo | FloorDivide | SquareRoot | Reciprocal => unreachable!("they are defined elsewhere"),
    };
    unary(path, x).unless(is_nan(x), f64::NAN)
}

fn is_nan(x: Term) -> Term {
    is_beyond(x, f32::INFINITY)
}

fn is_zero(x: Term) -> Term {
    !is_beyond(x, 0.0)
}

/// Whether the magnitude is below `2^exponent`.
fn is_below(x: Term, exponent: i32) -> Term {
    !is_beyond(x, (two_to(exponent) as f32).next_down())
}

/// Below `2^TINY`, an odd function whose slope at zero is one rounds to its argument.
const TINY: i32 = -12;

/// The magnitude of an argument whose exponent matters only between two bounds.
fn moderate<'d>(path: &'d Datapath<'d>, x: Term<'d>, least: i32, greatest: i32) -> Floating<'d> {
    let parts = Floating::of_normal(path, x);
    Floating { exponent: parts.exponent.within(least.into(), greatest.into()), ..parts }
}
