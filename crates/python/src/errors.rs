//! Diagnostics and faults as Python exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use alluvion_ir::interrupt::interruptible;
use alluvion_ir::{Diagnostic, Fault, FaultKind};
use pyo3::exceptions::{
    PyAssertionError, PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyValueError, PyZeroDivisionError,
};
use pyo3::prelude::*;

/// An instance of a class in `alluvion.errors`.
pub fn located_error(class: &str, diagnostic: &Diagnostic) -> PyErr {
    Python::attach(|python| {
        let (path, line) = diagnostic.span().position().map(|(path, line, _)| (path, line)).unzip();
        let class = python.import("alluvion.errors")?.getattr(class)?;
        let details = (diagnostic.to_string(), diagnostic.code(), path, line, diagnostic.attainable_figure());
        class.call1(details).map(PyErr::from_value)
    })
    .unwrap_or_else(|failure| failure)
}

pub fn compile_error(diagnostic: Diagnostic) -> PyErr {
    located_error("CompileError", &diagnostic)
}

pub fn fault_error(fault: Fault) -> PyErr {
    match fault.kind {
        FaultKind::Deadlock => located_error("DeadlockError", &fault.diagnostic),
        FaultKind::Race => located_error("RaceError", &fault.diagnostic),
        kind => fault_of_kind(kind, fault.diagnostic.to_string()),
    }
}

/// The exception of Python's own for a fault.
pub fn fault_of_kind(kind: FaultKind, text: String) -> PyErr {
    match kind {
        FaultKind::Index => PyIndexError::new_err(text),
        FaultKind::ZeroDivision => PyZeroDivisionError::new_err(text),
        FaultKind::Assertion => PyAssertionError::new_err(text),
        FaultKind::Value | FaultKind::Deadlock | FaultKind::Race => PyValueError::new_err(text),
        FaultKind::Memory => PyMemoryError::new_err(text),
        FaultKind::Interrupted => PyKeyboardInterrupt::new_err(text),
    }
}

/// Runs a compiler stage. A fault of our own becomes an ordinary exception that says so.
pub fn contained<T>(stage: impl FnOnce() -> Result<T, Diagnostic>) -> PyResult<T> {
    let outcome = catch_unwind(AssertUnwindSafe(stage)).unwrap_or_else(|payload| {
        let cause =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let problem = format!("the compiler failed: {}", cause.unwrap_or("no cause given"));
        Err(Diagnostic::new("internal", problem, &Default::default())
            .help("this is a fault in alluvion; please report it with the kernel"))
    });
    outcome.map_err(compile_error)
}

/// [`contained`], for a stage that recurses over IR and never calls Python.
pub fn compiler_stage<T>(stage: impl FnOnce() -> Result<T, Diagnostic>) -> PyResult<T> {
    contained(|| alluvion_ir::limits::with_deep_stack(stage))
}

/// [`compiler_stage`], for a stage that may run long and changes nothing. Ctrl-C stops it, and other
/// Python threads run meanwhile.
pub fn build_stage<T: Send>(stage: impl FnOnce() -> Result<T, Diagnostic> + Send) -> PyResult<T> {
    let poll = || Python::attach(|python| python.check_signals());
    let outcome = contained(|| Ok(Python::attach(|python| python.detach(|| interruptible(stage, poll)))));
    outcome??.map_err(compile_error)
}
