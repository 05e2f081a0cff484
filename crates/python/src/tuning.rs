//! Lets tests answer the decisions of the CPU's optimiser. A wheel is built without this.

use alluvion_cpu::Tuning;
use pyo3::prelude::*;

use crate::errors::build_stage;
use crate::kernel::Program;
use crate::module::PyIrModule;
use crate::native::{build_for, processor_named, target_for};

#[pyfunction]
pub fn tuned_native(
    python: Python,
    module: &PyIrModule,
    processor: &str,
    tuning: Tuning,
) -> PyResult<Program> {
    let processor = processor_named(processor)?;
    build_for(python, &module.0, processor, &target_for(processor)?.tuned(tuning))
}

#[pyfunction]
pub fn tuned_loop_report(module: &PyIrModule, processor: &str, tuning: Tuning) -> PyResult<String> {
    let target = target_for(processor_named(processor)?)?.tuned(tuning);
    build_stage(|| Ok(alluvion_cpu::loop_report(&module.0, &target)?.to_string()))
}
