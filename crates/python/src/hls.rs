//! HLS projects, and the programs that run them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_hls::{Files, Options, Simulation};
use alluvion_ir::{Diagnostic, External};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{build_stage, compile_error, compiler_stage};
use crate::kernel::Program;
use crate::module::PyIrModule;

/// An `alluvion.backend.hls.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    target: String,
    project: bool,
    text_only: bool,
    steps: Vec<String>,
    wrap_io: bool,
    use_memory: bool,
    device: Option<String>,
    frequency: Option<f64>,
    memories: Vec<(String, String)>,
    includes: Vec<String>,
}

#[pyfunction]
pub fn hls_files(module: &PyIrModule, settings: Settings) -> PyResult<Files> {
    let unknown = |_| PyValueError::new_err(format!("unknown target {}", settings.target));
    let options = Options {
        target: settings.target.parse().map_err(unknown)?,
        project: settings.project,
        text_only: settings.text_only,
        steps: settings.steps,
        wrap_io: settings.wrap_io,
        use_memory: settings.use_memory,
        device: settings.device,
        megahertz: settings.frequency,
        memories: settings.memories,
        simulation_includes: settings.includes,
    };
    build_stage(|| alluvion_hls::translate(&module.0, &options))
}

#[pyfunction]
pub fn hls_vectors(python: Python, module: &PyIrModule) -> PyResult<Option<String>> {
    let reference = crate::native::build(python, &module.0)?.0;
    Ok(python.detach(|| alluvion_hls::test_vectors(&*reference)))
}

/// Runs the compiled test bench that `command` starts.
#[pyfunction]
pub fn hls_simulation(
    python: Python,
    module: &PyIrModule,
    command: Vec<OsString>,
    directory: PathBuf,
) -> PyResult<Program> {
    Ok(Program(Arc::new(Simulation::new(crate::native::build(python, &module.0)?.0, command, directory))))
}

#[pyfunction]
pub fn hls_connectivity(kernel: &str, memories: Vec<(String, String)>) -> PyResult<String> {
    compiler_stage(|| alluvion_hls::connectivity(kernel, &memories))
}

/// An `alluvion.backend.ip.Declared`.
#[derive(FromPyObject)]
pub struct Declared {
    name: String,
    symbol: String,
    path: String,
    includes: Vec<String>,
    parameter_count: usize,
}

/// `declared` is by the path of the source of the function that stands for the C++.
#[pyfunction]
pub fn mark_external(module: &mut PyIrModule, declared: HashMap<String, Declared>) -> PyResult<()> {
    for function in module.0.functions.values_mut() {
        let Some(Declared { name, symbol, path, includes, parameter_count }) =
            function.span.source().and_then(|source| declared.get(&source.path))
        else {
            continue;
        };
        // The front end merges the parameters that are given one array.
        if function.parameters.len() != *parameter_count {
            let problem = format!("the C++ function `{name}` is given one array twice, and may write it");
            let refusal = Diagnostic::new("aliasing", problem, &Default::default()).help("pass a copy");
            return Err(compile_error(refusal));
        }
        External { name, symbol, path, includes: includes.iter().map(String::as_str).collect() }
            .mark(function);
    }
    Ok(())
}

#[pyfunction]
pub fn register_external(symbol: String, program: PathBuf) {
    alluvion_cpu::register_external(symbol, program);
}

/// Not empty if the module calls a user's C++.
#[pyfunction]
pub fn external_includes(module: &PyIrModule) -> Vec<&str> {
    module.0.functions.values().filter_map(External::of).flat_map(|external| external.includes).collect()
}

#[pyfunction]
pub fn external_symbols(module: &PyIrModule) -> Vec<&str> {
    module.0.functions.values().filter_map(External::of).map(|external| external.symbol).collect()
}
