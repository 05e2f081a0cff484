//! Joins compiled code to its image. `unsafe` because only an address comes back from LLVM.
#![allow(unsafe_code)]

use std::sync::Arc;

use alluvion_cpu::{ENTRY, Native, library_symbols};
use alluvion_ir::Module;
use pyo3::prelude::*;

use crate::errors::{compiler_stage, fault_error};
use crate::kernel::Program;

pub fn build(python: Python, module: &Module) -> PyResult<Program> {
    link(python, module).map(|native| Program(Arc::new(native)))
}

pub fn link(python: Python, module: &Module) -> PyResult<Native> {
    let (text, image) = compiler_stage(|| alluvion_cpu::compile(module))?;
    let linked =
        python.import("alluvion.backend.jit")?.call_method1("link", (text, ENTRY, library_symbols()))?;
    let (entry, library): (usize, Py<PyAny>) = linked.extract()?;
    // SAFETY: `link` compiled this very text, and `library` keeps its code loaded.
    let native = unsafe { Native::new(image, entry, Box::new(library)) };
    native.map_err(fault_error)
}
