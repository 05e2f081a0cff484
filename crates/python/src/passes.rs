//! The number lowerings, for `alluvion.passes`. Each gives a new module.

use alluvion_ir::{Module, verify};
use alluvion_transform::lower;
use pyo3::prelude::*;

use crate::errors::compiler_stage;
use crate::module::PyIrModule;

fn run(module: &PyIrModule, pass: impl FnOnce(&mut Module)) -> PyResult<PyIrModule> {
    compiler_stage(|| {
        let mut module = module.0.clone();
        pass(&mut module);
        verify(&module).map(|()| PyIrModule(module))
    })
}

/// A copy of the module with each math function replaced by its definition.
#[pyfunction]
pub fn lower_math(module: &PyIrModule) -> PyResult<PyIrModule> {
    run(module, |module| lower::lower_math(module, &|_, _| false))
}

/// A copy of the module with integers in place of fixed point.
#[pyfunction]
pub fn lower_fixed(module: &PyIrModule) -> PyResult<PyIrModule> {
    run(module, lower::lower_fixed)
}

/// A copy of the module in which each float but float32 and float64 is the integer of its bits.
/// Their arithmetic runs in those two where it can, unless `integers_only` is set.
#[pyfunction]
#[pyo3(signature = (module, *, integers_only = false))]
pub fn lower_bfloat(module: &PyIrModule, integers_only: bool) -> PyResult<PyIrModule> {
    use alluvion_numeric::FloatFormat;
    let pass = if integers_only { lower::lower_floats_to_integers } else { lower::lower_bfloat };
    run(module, |module| pass(module, &|format| matches!(format, FloatFormat::SINGLE | FloatFormat::DOUBLE)))
}
