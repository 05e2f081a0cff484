//! The math functions, each defined once as IR that the interpreter and the back ends all run.
//!
//! Results are within one unit in the last place. Apart from `%` and `//` on formats of great range,
//! a definition is straight-line code without tables, so a loop that calls it runs in vectors.

mod circular;
mod coefficients;
mod exponential;
mod logarithm;
mod pair;
mod remainder;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use alluvion_numeric::{FloatFormat, Named};
use rustc_hash::FxHashMap;

use crate::{Builder, Function, Kind, Scalar, Term};

/// Operands and result share one float type.
/// Each has the name that it has in Python's `math` module, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum MathFunction {
    Exp,
    Exp2,
    Log,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Expm1,
    Log1p,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    #[strum(serialize = "pow")]
    Power,
    /// Python's `%`: the exact remainder, with the divisor's sign.
    #[strum(serialize = "mod")]
    Modulo,
    /// Python's `//`.
    FloorDivide,
}

impl MathFunction {
    pub fn arity(self) -> usize {
        if matches!(self, Self::Atan2 | Self::Power | Self::Modulo | Self::FloorDivide) { 2 } else { 1 }
    }

    /// Why the function has no definition for this type, if it has none.
    pub fn validate(self, scalar: Scalar) -> Result<(), String> {
        match scalar {
            Scalar::Float(format) if FloatFormat::DOUBLE.contains(format) => Ok(()),
            _ => Err(format!(
                "`{}` needs a float format whose values all fit in float64, and {scalar} is not one; \
                 convert the argument to float64 first",
                self.name()
            )),
        }
    }

    /// The function in float32 or float64.
    fn apply<'f>(self, x: Term<'f>, y: Term<'f>) -> Term<'f> {
        match self {
            Self::Exp => exponential::exp(x.into()),
            Self::Exp2 => exponential::exp2(x),
            Self::Expm1 => exponential::expm1(x),
            Self::Sinh => exponential::sinh(x),
            Self::Cosh => exponential::cosh(x),
            Self::Tanh => exponential::tanh(x),
            Self::Erf => exponential::erf(x),
            Self::Log => logarithm::log(x),
            Self::Log2 => logarithm::log2(x),
            Self::Log10 => logarithm::log10(x),
            Self::Log1p => logarithm::log1p(x),
            Self::Power => logarithm::power(x, y),
            Self::Sin => circular::sin(x),
            Self::Cos => circular::cos(x),
            Self::Tan => circular::tan(x),
            Self::Asin => circular::asin(x),
            Self::Acos => circular::acos(x),
            Self::Atan => circular::atan(x),
            Self::Atan2 => circular::atan2(x, y),
            Self::Modulo | Self::FloorDivide => unreachable!("a remainder may need a loop"),
        }
    }
}

/// The function's definition for a type that [`MathFunction::validate`] accepts: no calls, globals
/// or `Math`, and one `Return`.
pub fn definition(function: MathFunction, scalar: Scalar) -> Arc<Function> {
    type Definitions = FxHashMap<(MathFunction, Scalar), Arc<Function>>;
    static DEFINITIONS: LazyLock<Mutex<Definitions>> = LazyLock::new(Mutex::default);
    let mut definitions = DEFINITIONS.lock().unwrap_or_else(PoisonError::into_inner);
    definitions.entry((function, scalar)).or_insert_with(|| Arc::new(define(function, scalar))).clone()
}

fn define(function: MathFunction, scalar: Scalar) -> Function {
    let Scalar::Float(format) = scalar else { unreachable!("math functions take floats") };
    let mut builder = Builder::default();
    let parameters: Vec<_> = (0..function.arity()).map(|_| builder.values.add(scalar)).collect();
    let (x, y) = (parameters[0], parameters[function.arity() - 1]);
    let remainder = matches!(function, MathFunction::Modulo | MathFunction::FloorDivide)
        .then(|| remainder::truncated_remainder(&mut builder, format, x, y));
    // With bits to spare, a second rounding leaves the result within a unit.
    let fits_single = FloatFormat::SINGLE.contains(format) && format.precision() <= 16;
    let working = if fits_single || scalar == Scalar::FLOAT32 { Scalar::FLOAT32 } else { Scalar::FLOAT64 };
    let result = builder.formula(|formula| {
        let [x, y] = [x, y].map(|parameter| formula.term(parameter));
        match remainder.map(|remainder| formula.term(remainder)) {
            Some(remainder) if function == MathFunction::Modulo => remainder::modulo(remainder, y).value,
            Some(remainder) => remainder::floor_divide(remainder, x, y).value,
            None => function.apply(x.cast(working), y.cast(working)).cast(scalar).value,
        }
    });
    builder.effect(Kind::Return(vec![result]));
    Function {
        name: function.name().to_owned(),
        parameters,
        results: vec![builder.values[result].clone()],
        body: builder.block,
        values: builder.values,
        ..Function::default()
    }
}
