//! The math functions, each defined once as IR that the interpreter and the back ends all run.

use alluvion_numeric::Named;

/// Operands and result share one float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFunction {
    Exp,
    Exp2,
    Log,
    Log2,
    Log10,
    Sin,
    Cos,
    Tan,
    Tanh,
    Erf,
    Power,
    /// Python's `%`: the exact remainder, with the divisor's sign.
    Modulo,
    /// Python's `//`.
    FloorDivide,
}

/// The names in Python's `math` module, where it has one.
impl Named for MathFunction {
    const NAMES: &'static [(&'static str, Self)] = &[
        ("exp", Self::Exp),
        ("exp2", Self::Exp2),
        ("log", Self::Log),
        ("log2", Self::Log2),
        ("log10", Self::Log10),
        ("sin", Self::Sin),
        ("cos", Self::Cos),
        ("tan", Self::Tan),
        ("tanh", Self::Tanh),
        ("erf", Self::Erf),
        ("pow", Self::Power),
        ("mod", Self::Modulo),
        ("floordiv", Self::FloorDivide),
    ];
}

impl MathFunction {
    pub fn arity(self) -> usize {
        if matches!(self, Self::Power | Self::Modulo | Self::FloorDivide) { 2 } else { 1 }
    }
}

/// The function's definition for one float type: no calls, globals or `Math`, and one `Return`.
pub fn definition(function: MathFunction, scalar: crate::Scalar) -> std::sync::Arc<crate::Function> {
    todo!("{function:?} {scalar}")
}
