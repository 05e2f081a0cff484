//! What a pass may assume that earlier passes have removed.

use alluvion_dataflow::is_region;
use alluvion_ir::{Diagnostic, Function, Kind, Module, Operation, Scalar, Span, Type};

use crate::loops::find;

pub struct Requirement {
    /// What must be gone.
    pub removed: &'static str,
    /// The pass that removes it.
    pub remedy: &'static str,
    /// The first place in a function that still has it.
    pub find: fn(&Module, &Function) -> Option<Span>,
}

impl Requirement {
    pub const NO_RESULTS: Self = Self {
        removed: "a function that has results",
        remedy: "lower-results",
        find: |_, function| (!function.results.is_empty()).then(|| function.span.clone()),
    };
    pub const NO_MATH: Self = Self {
        removed: "math functions",
        remedy: "lower-math",
        find: |_, function| find_operation(function, |operation| matches!(operation.kind, Kind::Math(..))),
    };
    pub const NO_FIXED_POINT: Self = Self {
        removed: "fixed point",
        remedy: "lower-fixed",
        find: |_, function| find_type(function, |found| found.element().is_fixed()),
    };
    pub const NO_CUSTOM_FLOATS: Self = Self {
        removed: "floats other than float32 and float64",
        remedy: "lower-bfloat",
        find: |_, function| {
            find_type(function, |found| {
                found.element().is_float() && !matches!(found.element(), Scalar::FLOAT32 | Scalar::FLOAT64)
            })
        },
    };
    pub const NO_STREAM_ARRAYS: Self = Self {
        removed: "arrays of streams",
        remedy: "expand-instances",
        find: |_, function| {
            find_type(function, |found| matches!(found, Type::Stream(stream) if !stream.shape.is_empty()))
        },
    };
    pub const NO_PLAIN_CALLS: Self = Self {
        removed: "calls that start no region or kernel",
        remedy: "inline-all",
        find: |module, function| {
            if is_region(function) {
                return None;
            }
            find_operation(
                function,
                |operation| matches!(&operation.kind, Kind::Call { callee, .. } if !is_region(&module.functions[callee])),
            )
        },
    };

    pub(super) fn check(&self, module: &Module, pass: &str) -> Result<(), Diagnostic> {
        let Some(span) = module.functions.values().find_map(|function| (self.find)(module, function)) else {
            return Ok(());
        };
        let problem = format!("the pass `{pass}` cannot take {}", self.removed);
        Err(Diagnostic::new("pass-order", problem, &span.first_line())
            .help(format!("run `{}` first", self.remedy)))
    }
}

pub fn find_operation(function: &Function, is_wanted: impl Fn(&Operation) -> bool) -> Option<Span> {
    find(&function.body, is_wanted).map(|operation| operation.span.clone())
}

fn find_type(function: &Function, is_wanted: fn(&Type) -> bool) -> Option<Span> {
    let has_type = |value: &_| is_wanted(&function.values[*value].value_type);
    if function.parameters.iter().any(has_type) {
        return Some(function.span.clone());
    }
    find_operation(function, |operation| operation.results.iter().any(has_type))
}
