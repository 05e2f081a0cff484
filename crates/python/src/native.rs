//! Joins compiled code to its image. `unsafe` because only an address comes back from LLVM.
#![allow(unsafe_code)]

use std::sync::Arc;

use alluvion_cpu::{ENTRY, Native, Processor, Target, library_symbols};
use alluvion_ir::Module;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{build_stage, compile_error, fault_error};
use crate::kernel::Program;

pub fn processor_named(name: &str) -> PyResult<Processor> {
    name.parse().map_err(PyValueError::new_err)
}

/// The values of `processor` whose code this machine can run.
#[pyfunction]
pub fn processors() -> Vec<&'static str> {
    Processor::all()
        .filter(|processor| processor.missing_features().is_empty())
        .map(Processor::name)
        .collect()
}

pub fn target_for(processor: Processor) -> PyResult<Target> {
    Target::new(processor).map_err(compile_error)
}

pub fn build(python: Python, module: &Module) -> PyResult<Program> {
    build_for(python, module, Processor::Native, &target_for(Processor::Native)?)
}

pub fn build_for(
    python: Python,
    module: &Module,
    processor: Processor,
    target: &Target,
) -> PyResult<Program> {
    let missing = processor.missing_features();
    if !missing.is_empty() {
        return Err(PyValueError::new_err(format!(
            "this machine cannot run code for {}: it lacks {}",
            processor.name(),
            missing.join(", ")
        )));
    }
    link_for(python, module, processor, target).map(|native| Program(Arc::new(native)))
}

pub fn link(python: Python, module: &Module) -> PyResult<Native> {
    link_for(python, module, Processor::Native, &target_for(Processor::Native)?)
}

fn link_for(python: Python, module: &Module, processor: Processor, target: &Target) -> PyResult<Native> {
    let (text, image) = build_stage(|| alluvion_cpu::compile_for(module, target))?;
    let arguments = (text, processor.name(), <&str>::from(image.effort), ENTRY, library_symbols());
    let linked = python.import("alluvion.backend.jit")?.call_method1("link", arguments)?;
    let (entry, library): (usize, Py<PyAny>) = linked.extract()?;
    // SAFETY: `link` compiled this very text, and `library` keeps its code loaded.
    let native = unsafe { Native::new(image, entry, Box::new(library)) };
    native.map_err(fault_error)
}
