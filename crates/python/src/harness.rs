//! A design's SystemVerilog, and its runs in a simulator.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_cosimulation::{Simulation, Stalls, Waveform};
use alluvion_harness::Harness;
use alluvion_rtl::Options;
use alluvion_rtl::part::Part;
use alluvion_saving::Settings;
use pyo3::prelude::*;

use crate::axi::AxiFields;
use crate::errors::build_stage;
use crate::kernel::Program;
use crate::module::PyIrModule;
use crate::rtl::PyHardware;
use crate::runtime::our_error;

#[pyclass(name = "Harness", module = "alluvion._native", frozen)]
pub struct PyHarness(pub Arc<Harness>);

#[pymethods]
impl PyHarness {
    #[new]
    fn new(module: &PyIrModule, hardware: &PyHardware) -> PyResult<Self> {
        build_stage(|| Harness::new(&module.0, &hardware.0)).map(|harness| Self(Arc::new(harness)))
    }

    #[getter]
    fn modules(&self) -> Vec<(String, String)> {
        self.0.modules.clone()
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    fn source(&self) -> String {
        self.0.source()
    }

    #[getter]
    fn has_pipes(&self) -> bool {
        !self.0.tables.host_pipes.is_empty()
    }

    #[getter]
    fn can_stall(&self) -> bool {
        self.0.can_stall()
    }

    #[getter]
    fn is_stateful(&self) -> bool {
        self.0.tables.is_stateful
    }

    #[getter]
    fn estimated_cycles(&self) -> f64 {
        self.0.estimated_cycles
    }

    fn project(&self, python: Python, reference: &Program) -> Vec<(String, String)> {
        python.detach(|| self.0.project(&*reference.0))
    }
}

#[pyclass(name = "Simulation", module = "alluvion._native", frozen)]
pub struct PySimulation(Arc<Simulation>);

#[pymethods]
impl PySimulation {
    /// `files` is kept for as long as the command may be run. `waveform` has the fields of a [`Waveform`].
    #[new]
    fn new(
        harness: &PyHarness,
        reference: &Program,
        command: Vec<OsString>,
        directory: PathBuf,
        files: Py<PyAny>,
        waveform: Option<[PathBuf; 3]>,
    ) -> Self {
        let (harness, reference) = (harness.0.tables.clone(), reference.0.clone());
        let simulation = Simulation::new(harness, reference, (command, directory), Box::new(files));
        let waveform = waveform.map(|[pending, path, directory_after_fork]| Waveform {
            pending,
            path,
            directory_after_fork,
        });
        Self(Arc::new(simulation.with_waveform(waveform)))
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

/// The options of `target="verilog"` that a saved program keeps.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct HardwareSettings {
    part: String,
    frequency: f64,
    latencies: BTreeMap<String, usize>,
    stallable: bool,
    #[pyo3(item("static"))]
    is_static: bool,
    axi: Option<AxiFields>,
    stalls: f64,
    seed: u64,
}

impl From<Settings> for HardwareSettings {
    fn from(Settings { options, stalls: Stalls { chance, seed } }: Settings) -> Self {
        let Options { part, megahertz, latencies, stallable, is_static, axi } = options;
        Self {
            part: part.name.clone(),
            frequency: megahertz,
            latencies: latencies.into_iter().collect(),
            stallable,
            is_static,
            axi: axi.map(Into::into),
            stalls: chance,
            seed,
        }
    }
}

/// `verilate` takes a `Harness`, and gives the bytes of its simulator.
#[pyfunction]
pub fn add_hardware(saved: &[u8], settings: HardwareSettings, verilate: &Bound<PyAny>) -> PyResult<Vec<u8>> {
    let HardwareSettings { part, frequency, latencies, stallable, is_static, axi, stalls, seed } = settings;
    let options = Options {
        megahertz: frequency,
        latencies: latencies.into_iter().collect(),
        stallable,
        is_static,
        axi: axi.map(TryInto::try_into).transpose()?,
        part: Arc::new(Part::named(&part).map_err(|problem| our_error("ProgramError", problem))?),
    };
    let settings = Settings { options, stalls: Stalls { chance: stalls, seed } };
    let verilate = |harness| verilate.call1((PyHarness(Arc::new(harness)),))?.extract();
    alluvion_saving::add_hardware(saved, &settings, verilate, |problem| our_error("ProgramError", problem))
}
