//! A design's SystemVerilog, and its runs in a simulator.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_harness::{Harness, ICARUS_DRIVER, Simulation, Stalls, VERILATOR_DRIVER};
use pyo3::prelude::*;

use crate::errors::compiler_stage;
use crate::kernel::Program;
use crate::module::PyIrModule;
use crate::rtl::PyHardware;

#[pyclass(name = "Harness", module = "alluvion._native", frozen)]
pub struct PyHarness {
    pub harness: Arc<Harness>,
    /// About how long a call takes, if the loops' bounds say.
    #[pyo3(get)]
    estimated_cycles: f64,
}

#[pymethods]
impl PyHarness {
    #[new]
    fn new(module: &PyIrModule, hardware: &PyHardware) -> PyResult<Self> {
        let harness = Arc::new(compiler_stage(|| Harness::new(&module.0, &hardware.0))?);
        let cycles = hardware.0.circuits.values().map(|circuit| circuit.estimated_cycles());
        Ok(Self { harness, estimated_cycles: cycles.fold(0.0, f64::max) })
    }

    #[getter]
    fn modules(&self) -> Vec<(String, String)> {
        self.harness.modules.clone()
    }

    #[getter]
    fn name(&self) -> &str {
        &self.harness.name
    }

    #[getter]
    fn text(&self) -> &str {
        &self.harness.text
    }

    #[getter]
    fn has_pipes(&self) -> bool {
        !self.harness.host_pipes.is_empty()
    }

    #[getter]
    fn can_stall(&self) -> bool {
        self.harness.can_stall()
    }

    #[getter]
    fn is_stateful(&self) -> bool {
        self.harness.is_stateful
    }

    fn project(&self, python: Python, reference: Option<&Program>) -> Vec<(String, String)> {
        python.detach(|| self.harness.project(reference.map(|reference| &*reference.0)))
    }
}

#[pyclass(name = "Simulation", module = "alluvion._native", frozen)]
pub struct PySimulation(Arc<Simulation>);

#[pymethods]
impl PySimulation {
    /// `files` is kept for as long as the command may be run.
    #[new]
    fn new(
        harness: &PyHarness,
        reference: Option<&Program>,
        command: Vec<OsString>,
        directory: PathBuf,
        files: Py<PyAny>,
    ) -> Self {
        let (harness, reference) = (harness.harness.clone(), reference.map(|reference| reference.0.clone()));
        Self(Arc::new(Simulation::new(harness, reference, (command, directory), Box::new(files))))
    }

    fn program(&self) -> Program {
        Program(self.0.clone())
    }

    fn set_stalls(&self, chance: f64, seed: u64) {
        self.0.set_stalls(Stalls { chance, seed });
    }

    #[getter]
    fn cycles(&self) -> Option<u64> {
        self.0.cycles()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("ICARUS_DRIVER", ICARUS_DRIVER)?;
    module.add("VERILATOR_DRIVER", VERILATOR_DRIVER)?;
    module.add_class::<PyHarness>()?;
    module.add_class::<PySimulation>()
}
