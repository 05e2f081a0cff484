//! Operations on whole arrays. Each is written here once, as plain loops that a schedule can name.

mod arguments;
mod layers;
mod nests;
mod products;
mod reductions;
mod shapes;
mod sums;
mod windows;

use crate::function::Lowering;
use crate::view::View;
use crate::{Compiled, Term};
use arguments::Arguments;

type Operation = fn(&mut Lowering, &Arguments) -> Compiled<Term>;

/// The methods of an array that are operations with the array as their first argument.
pub const METHODS: [&str; 17] = [
    "sum",
    "cumsum",
    "mean",
    "var",
    "std",
    "max",
    "min",
    "argmax",
    "argmin",
    "any",
    "all",
    "reshape",
    "flatten",
    "transpose",
    "astype",
    "clip",
    "dot",
];

/// An operation and its parameters, as Python would list them. A `?` marks one that may be left out.
fn operation(function: &str) -> Option<(Operation, &'static str)> {
    Some(match function {
        "matmul" | "bmm" | "dot" => (products::matmul, "lhs rhs name? * dtype?"),
        "linear" => (products::linear, "X A bias? name? * dtype?"),
        "conv1d" | "conv2d" | "conv3d" => {
            (windows::convolution, "inp filter name? * bias? stride? padding? dilation? groups? dtype?")
        }
        "maxpool" => (windows::pool, "inp filter name? * stride? padding? dilation?"),
        "sumpool" | "avgpool" => (windows::pool, "inp filter name? * stride? padding? dilation? dtype?"),
        "sum" | "mean" => (reductions::reduce, "x axis? dtype? * keepdims? name?"),
        "var" | "std" => (reductions::reduce, "x axis? dtype? * ddof? keepdims? name?"),
        "cumsum" => (reductions::cumulative_sum, "x axis? dtype? * name?"),
        "max" | "min" | "argmax" | "argmin" | "any" | "all" => {
            (reductions::reduce, "x axis? * keepdims? name?")
        }
        "softmax" => (layers::softmax, "x name? * axis? dtype?"),
        "layernorm" => (layers::layernorm, "x gamma? beta? eps? name? * dtype?"),
        "gelu" => (layers::gelu, "x name? * approximate? dtype?"),
        "sigmoid" => (layers::sigmoid, "x name? * dtype?"),
        "relu" => (layers::relu, "x name?"),
        "clip" => (layers::clip, "x min? max? name?"),
        "where" => (layers::choose, "condition x y name?"),
        "astype" => (layers::convert, "x dtype"),
        "transpose" => (shapes::transpose, "x axes? name?"),
        "view" | "reshape" => (shapes::reshape, "x shape name?"),
        "flatten" => (shapes::flatten, "x"),
        "concat" => (shapes::concatenate, "x y? axis? name?"),
        "concatenate" => (shapes::concatenate, "x axis?"),
        "tril" | "triu" => (shapes::triangle, "x k? name?"),
        "ones" | "zeros" => (shapes::filled, "shape dtype? name?"),
        _ => return None,
    })
}

/// Whether a call belongs in the kernel even if its arguments are constants. NumPy would give an
/// array that cannot be written, or round and wrap in its own way.
pub fn always_compiled(module: &str, function: &str) -> bool {
    module == "alluvion"
        && operation(function).is_some()
        && !METHODS.contains(&function)
        && function != "view"
}

impl Lowering<'_, '_> {
    /// `None` if there is no such operation.
    pub fn tensor_operation(
        &mut self,
        module: &str,
        function: &str,
        arguments: &[Term],
        keywords: &[(String, Term)],
    ) -> Compiled<Option<Term>> {
        let (operation, parameters) = match (module, function, operation(function)) {
            ("builtins", "sum", _) => (reductions::builtin as Operation, "x start?"),
            ("builtins", "any" | "all", _) => (reductions::builtin as Operation, "x"),
            ("builtins", "max" | "min", _) if matches!(arguments, [Term::Array(_)]) => {
                (reductions::builtin as Operation, "x")
            }
            ("numpy", ..) if arguments.iter().all(Term::is_constant) => return Ok(None),
            ("numpy", "concat", _) => (shapes::concatenate as Operation, "x axis?"),
            ("alluvion" | "numpy", _, Some(found)) => found,
            _ => return Ok(None),
        };
        let arguments = Arguments::bind(self, function, parameters, arguments, keywords)?;
        // The elements are numbers to compute with, even where the result is a subscript.
        let subscript = self.subscript.take();
        let result = operation(self, &arguments);
        self.subscript = subscript;
        result.map(Some)
    }

    /// `array.method(...)`, for one of [`METHODS`].
    pub fn tensor_method(
        &mut self,
        array: View,
        method: &str,
        mut arguments: Vec<Term>,
        keywords: &[(String, Term)],
    ) -> Compiled<Term> {
        if matches!(method, "reshape" | "transpose") && arguments.len() > 1 {
            arguments = vec![Term::Tuple(arguments)];
        }
        arguments.insert(0, Term::Array(array));
        let result = self.tensor_operation("numpy", method, &arguments, keywords)?;
        Ok(result.expect("each method is an operation"))
    }
}
