//! The runtime, for Python: a design on the emulated board, its launches and its pipes.

pub mod launch;
pub mod pipe;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use alluvion_cpu::Processor;
use alluvion_ir::{Executable, FaultKind};
use alluvion_numeric::Named;
use alluvion_runtime::{Caller, Error, ErrorKind, Patience};
use alluvion_saving::{self as saving, Unlinked};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyTimeoutError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::{build_stage, compiler_stage, fault_of_kind};
use crate::harness::HardwareSettings;
use crate::images::Ports;
use crate::kernel::Program;
use crate::module::PyIrModule;

/// An instance of a class in `alluvion.errors`.
pub fn our_error(class: &str, message: String) -> PyErr {
    let make = |python: Python| {
        python.import("alluvion.errors")?.getattr(class)?.call1((message,)).map(PyErr::from_value)
    };
    Python::attach(make).unwrap_or_else(|failure| failure)
}

fn runtime_error(Error { kind, message, .. }: Error) -> PyErr {
    match kind {
        ErrorKind::Timeout => PyTimeoutError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
        ErrorKind::Memory => PyMemoryError::new_err(message),
        ErrorKind::Size | ErrorKind::Argument => PyValueError::new_err(message),
        ErrorKind::Deadlock => our_error("DeadlockError", message),
        ErrorKind::Name | ErrorKind::Direction | ErrorKind::Ended => our_error("PipeError", message),
        ErrorKind::Busy | ErrorKind::Binary | ErrorKind::Board => our_error("ProgramError", message),
        ErrorKind::Fault(kind) => match FaultKind::from_name(&kind) {
            Some(FaultKind::Race) => our_error("RaceError", message),
            kind => fault_of_kind(kind.unwrap_or(FaultKind::Value), message),
        },
    }
}

/// Holds what a signal handler raised.
#[derive(Default)]
struct Interpreter(Cell<Option<PyErr>>);

impl Caller for Interpreter {
    fn is_interrupted(&self) -> bool {
        Python::attach(|python| python.check_signals()).map_err(|error| self.0.set(Some(error))).is_err()
    }

    fn is_alone(&self) -> bool {
        let threads = |python: Python| python.import("sys")?.call_method0("_current_frames")?.len();
        Python::attach(threads).is_ok_and(|threads| threads == 1)
    }
}

/// `None` is for ever.
fn duration(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    match seconds {
        Some(seconds) if seconds.is_nan() || seconds < 0.0 => {
            Err(PyValueError::new_err(format!("a timeout is a number of seconds from 0 up, not {seconds}")))
        }
        _ => Ok(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())),
    }
}

/// Blocks without the GIL. An error comes with the number of items that were moved.
fn blocking<T: Send>(
    python: Python,
    timeout: Option<Duration>,
    call: impl Send + FnOnce(&Patience) -> Result<T, Error>,
) -> Result<T, (PyErr, usize)> {
    let outcome = python.detach(|| {
        let caller = Interpreter::default();
        call(&Patience { timeout, caller: &caller }).map_err(|error| Box::new((error, caller.0.take())))
    });
    outcome.map_err(|failure| {
        let (error, raised) = *failure;
        let moved = error.moved;
        (raised.unwrap_or_else(|| runtime_error(error)), moved)
    })
}

/// Compiled code and its auto-discovery string. Each launch puts it on a new board.
#[pyclass(module = "alluvion._native", frozen)]
pub struct Design {
    executable: Arc<dyn Executable>,
    #[pyo3(get)]
    autodiscovery: String,
}

#[pymethods]
impl Design {
    fn ports(&self, python: Python) -> PyResult<Ports> {
        Ports::of(python, self.executable.signature())
    }

    /// `program` runs the module.
    #[new]
    fn new(module: &PyIrModule, program: &Program) -> PyResult<Self> {
        let executable = program.0.clone();
        let describe =
            || Ok(saving::autodiscovery(executable.signature(), executable.host_pipes(), &module.0));
        Ok(Self { autodiscovery: compiler_stage(describe)?, executable })
    }

    #[staticmethod]
    fn load(binary: &[u8]) -> PyResult<Self> {
        let (executable, autodiscovery) =
            saving::load_current(binary).map_err(|problem| our_error("ProgramError", problem))?;
        Ok(Self { executable, autodiscovery })
    }

    /// Whether a saved program is sound, but its code is for another processor or another build.
    #[staticmethod]
    fn needs_renewal(binary: &[u8]) -> PyResult<bool> {
        build_stage(|| Ok(saving::needs_renewal(binary)))
    }

    /// The IR of a saved program, and its hardware's settings.
    #[staticmethod]
    fn saved_source(binary: &[u8]) -> PyResult<(PyIrModule, Option<HardwareSettings>)> {
        let found = compiler_stage(|| Ok(saving::saved_source(binary)))?;
        let (module, settings) = found.map_err(|problem| our_error("ProgramError", problem))?;
        Ok((PyIrModule(module), settings.map(HardwareSettings::from)))
    }

    /// Each dynamic pipe's name and its position among the arguments.
    #[getter]
    fn dynamic_pipes(&self) -> Vec<(String, usize)> {
        let pipes = self.executable.host_pipes().iter();
        pipes.filter_map(|pipe| Some((pipe.port.name.clone(), pipe.argument?))).collect()
    }

    #[getter]
    fn writes_arguments(&self) -> bool {
        self.executable.signature().ports().any(|port| port.written)
    }

    /// Waits for a run to end, and gives the `Stateful` variables their first values.
    fn reset_state(&self, python: Python) {
        python.detach(|| self.executable.reset_state());
    }

    fn create_pipe(&self, python: Python, name: &str, depth: Option<usize>) -> PyResult<pipe::PyPipe> {
        let declared = self
            .executable
            .host_pipes()
            .iter()
            .find(|pipe| pipe.argument.is_some() && pipe.port.name == name);
        let declared = declared
            .ok_or_else(|| our_error("PipeError", format!("the design has no pipe parameter `{name}`")))?;
        pipe::PyPipe::dynamic(python, declared, depth.unwrap_or(declared.depth))
    }
}

/// `link` takes LLVM IR and a processor's name. It gives a shared object and this machine's features.
#[pyfunction]
pub fn save_program(module: &PyIrModule, processor: Option<&str>, link: &Bound<PyAny>) -> PyResult<Vec<u8>> {
    let processor = processor.map_or(Ok(Processor::PORTABLE), crate::native::processor_named)?;
    let program = build_stage(|| Unlinked::new(&module.0, processor))?;
    let (library, features): (PyBackedBytes, String) =
        link.call1((&program.code, processor.name(), <&str>::from(program.effort)))?.extract()?;
    Ok(program.with_library(&library, &features))
}
