//! The math functions, each defined once as IR that the interpreter and the back ends all run.
//!
//! Results are within one unit in the last place. Apart from `%` and `//` on formats of great range, a
//! definition is straight-line code whose tables fit in vector registers, so a loop that calls it runs in
//! vectors, and hardware takes an argument every cycle.

mod datapath;
mod double;
mod fixed;
mod reference;
mod remainder;
mod single;

use std::sync::Arc;

use alluvion_numeric::{FloatFormat, Named};
use rustc_hash::FxHashSet;

use crate::statics::Memo;
use crate::{Block, Builder, Function, Kind, Module, Operation, Scalar, Values};
use datapath::Datapath;
pub use datapath::Spelling;

/// Operands and result share one float type, or else the operands share one fixed-point type and the result
/// has another. A fixed-point result is rounded to nearest and saturates, whatever its type's modes.
///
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
    Sigmoid,
    Gelu,
    /// The approximation of GELU by `tanh`.
    #[strum(serialize = "gelu_tanh")]
    GeluTanh,
    /// Fixed point only, as is the next. Floats have operators for them.
    #[strum(serialize = "sqrt")]
    SquareRoot,
    Reciprocal,
    #[strum(serialize = "pow")]
    Power,
    /// Python's `%`: the exact remainder, with the divisor's sign.
    #[strum(serialize = "mod")]
    Modulo,
    /// Python's `//`.
    #[strum(serialize = "floordiv")]
    FloorDivide,
}

impl MathFunction {
    pub fn arity(self) -> usize {
        if matches!(self, Self::Atan2 | Self::Power | Self::Modulo | Self::FloorDivide) { 2 } else { 1 }
    }

    pub fn takes_floats(self) -> bool {
        !matches!(self, Self::SquareRoot | Self::Reciprocal)
    }

    /// Why the function has no definition between these types, if it has none.
    pub fn validate(self, operand: Scalar, result: Scalar) -> Result<(), String> {
        let name = self.name();
        match (operand, result) {
            (Scalar::Fixed(operand), Scalar::Fixed(result)) if fixed::is_defined(self, operand, result) => {
                Ok(())
            }
            _ if operand != result || operand.is_fixed() || !self.takes_floats() => {
                Err(format!("there is no `{name}` from {operand} to {result}"))
            }
            (Scalar::Float(format), _) if FloatFormat::DOUBLE.contains(format) => Ok(()),
            _ => Err(format!(
                "`{name}` needs a float format whose values all fit in float64, and {operand} is not one; \
                 convert the argument to float64 first"
            )),
        }
    }
}

/// A function between types that [`MathFunction::validate`] accepts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Instance {
    pub function: MathFunction,
    pub operand: Scalar,
    pub result: Scalar,
}

impl Instance {
    /// The one that an operation applies, if it is a `Math`.
    pub fn of(operation: &Operation, values: &Values) -> Option<Self> {
        let Kind::Math(function, operands) = &operation.kind else { return None };
        Some(Self {
            function: *function,
            operand: values.scalar(operands[0]),
            result: values.scalar(operation.result()),
        })
    }

    /// One function, with no calls or `Math` and one `Return`, and the constant tables that it reads.
    pub fn definition(self, spelling: Spelling) -> Arc<Module> {
        static DEFINITIONS: Memo<(Instance, Spelling), Arc<Module>> = Memo::empty();
        DEFINITIONS.get((self, spelling), || Arc::new(self.define(spelling)))
    }

    fn define(self, spelling: Spelling) -> Module {
        let Self { function, operand, result } = self;
        let (mut builder, mut module) = (Builder::default(), Module::default());
        let parameters: Vec<_> = (0..function.arity()).map(|_| builder.values.add(operand)).collect();
        let (x, y) = (parameters[0], parameters[function.arity() - 1]);
        let remainder = match (function, operand) {
            (MathFunction::Modulo | MathFunction::FloorDivide, Scalar::Float(format)) => {
                Some(remainder::truncated_remainder(&mut builder, format, x, y))
            }
            _ => None,
        };
        let value = builder.formula(|formula| {
            let [x, y] = [x, y].map(|parameter| formula.term(parameter));
            let path = Datapath::new(formula, spelling, function.name());
            // A narrower float has a bit to spare, so a second rounding leaves its result within a unit.
            let value = match (remainder.map(|remainder| formula.term(remainder)), result) {
                (Some(remainder), _) if function == MathFunction::Modulo => remainder::modulo(remainder, y),
                (Some(remainder), _) => remainder::floor_divide(remainder, x, y),
                (None, Scalar::Fixed(format)) => fixed::apply(function, &path, x, y, format),
                (None, Scalar::Float(format)) if FloatFormat::SINGLE.contains(format) => {
                    single::apply(function, &path, x.cast(Scalar::FLOAT32), y.cast(Scalar::FLOAT32))
                }
                (None, _) => double::apply(function, x.cast(Scalar::FLOAT64), y.cast(Scalar::FLOAT64)),
            };
            module.globals.extend(path.tables());
            value.cast(result).value
        });
        builder.effect(Kind::Return(vec![value]));
        if remainder.is_none() {
            remove_unused(&mut builder.block);
        }
        let function = Function {
            name: function.name().to_owned(),
            parameters,
            results: vec![builder.values[value].clone()],
            body: builder.block,
            values: builder.values,
            ..Function::default()
        };
        module.functions.insert(function.name.clone(), function.renumbered());
        module.remove_unreachable();
        module
    }
}

/// Leaves only what the last operation of straight-line code depends on.
fn remove_unused(block: &mut Block) {
    let mut used = FxHashSet::default();
    block.reverse();
    block.retain(|operation| {
        let is_needed = operation.is_jump() || used.contains(&operation.result());
        if is_needed {
            used.extend(operation.operands());
        }
        is_needed
    });
    block.reverse();
}
