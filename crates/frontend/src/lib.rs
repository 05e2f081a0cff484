//! Python syntax to typed IR: names, templates, type inference and diagnostics.
//!
//! One walk over a kernel both evaluates its compile-time parts and emits IR for the rest. Each
//! expression gives a [`Term`]: a Python value, a run-time scalar, or a view of an array. Whatever
//! is plain Python is handed to the [`Host`], so it means what Python says it means.

mod arithmetic;
mod assembler;
mod assign;
mod bits;
mod call;
mod capture;
mod convert;
mod dataflow;
mod elementwise;
mod expression;
mod fixed_math;
mod function;
mod host;
mod inference;
mod intrinsic;
mod kernel_call;
mod logic;
mod loops;
mod marker;
mod powers;
mod scope;
mod signature;
mod statement;
pub mod syntax;
mod table;
mod tensor;
mod term;
mod typing;
mod view;
mod walrus;

use alluvion_ir::{Diagnostic, Module, Span};

pub use assembler::Assembler;
pub use host::{Annotation, Callable, Host, HostResult, Meaning, Object, Recorded};
pub use term::Term;
pub use walrus::without_walrus;

type Compiled<T> = Result<T, Diagnostic>;

/// Compiles a Python function, and all that it calls, to a verified module.
/// `instantiate` gives its template parameters.
pub fn compile(host: &mut dyn Host, function: Object, instantiate: Vec<Term>) -> Result<Module, Diagnostic> {
    let nowhere = Span::default();
    let callable =
        host.function(function).map_err(|problem| Diagnostic::new("no-source", problem, &nowhere))?;
    // As in Allo, a function that is not a template has no use for them.
    let instantiate = if callable.definition.type_parameters.is_empty() { Vec::new() } else { instantiate };
    let mut choices = inference::Choices::default();
    let mut module = loop {
        let mut compiler = function::Compiler::new(host, &mut choices);
        let compiled = compiler.instantiate(&callable, instantiate.clone(), &[], &nowhere);
        let module = compiler.module;
        // An exception in the user's Python, Ctrl-C included, must not run that Python again.
        if !choices.need_another_attempt() || compiled.as_ref().is_err_and(|error| error.code() == "python") {
            break compiled.map(|_| module)?;
        }
    };
    alluvion_ir::limits::with_deep_stack(|| {
        alluvion_ir::verify(&module)?;
        alluvion_dataflow::elaborate(&mut module)
    })?;
    Ok(module)
}

/// Makes room on the stack for one more level of a recursive walk over a user's syntax.
pub fn with_room<T>(job: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 16 << 20, job)
}
