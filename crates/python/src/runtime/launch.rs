//! One launch, on a board of its own.

use std::sync::{Arc, OnceLock};

use alluvion_board::emulator;
use alluvion_child::Owner;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Signature, Span};
use alluvion_runtime::{self as runtime, Board, Buffer, ErrorKind, Run};
use pyo3::prelude::*;

use super::pipe::PyPipe;
use super::{Design, blocking, duration, our_error, runtime_error};

enum Placed {
    Value(Vec<u8>),
    Buffer(Buffer),
}

/// Stands in for the design in a `Kernel`, so that arguments are checked, converted and packed as
/// for any call. The first call takes them to the device; each later one brings back what was written.
struct Transfer {
    signature: Signature,
    program: runtime::Program,
    placed: OnceLock<Vec<Placed>>,
}

impl Transfer {
    fn exchange(&self, arguments: &mut [Argument]) -> runtime::Result<()> {
        if let Some(placed) = self.placed.get() {
            return self.signature.ports().zip(placed).zip(arguments).try_for_each(|each| match each {
                ((port, Placed::Buffer(buffer)), Argument::Write(bytes)) if port.written => {
                    buffer.read(0, bytes)
                }
                _ => Ok(()),
            });
        }
        let wanted = self.program.kernel()?.arguments.iter().filter(|argument| argument.channel.is_none());
        let place = |(wanted, argument): (&runtime::discovery::Argument, &mut Argument)| {
            if !wanted.is_buffer() {
                return Ok(Placed::Value(argument.bytes().to_vec()));
            }
            let buffer = self.program.buffer(argument.bytes().len())?;
            buffer.write(0, argument.bytes()).map(|()| Placed::Buffer(buffer))
        };
        _ = self.placed.set(wanted.zip(arguments).map(place).collect::<runtime::Result<_>>()?);
        Ok(())
    }
}

impl Executable for Transfer {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn run(&self, arguments: &mut [Argument], _: &mut dyn Environment) -> Result<(), Fault> {
        self.exchange(arguments).map_err(|error| {
            let kind = if error.kind == ErrorKind::Memory { FaultKind::Memory } else { FaultKind::Value };
            Fault::new(kind, error.message, &Span::default())
        })
    }
}

#[pyclass(module = "alluvion._native", frozen, weakref)]
pub struct Launch {
    executable: Arc<dyn Executable>,
    transfer: Arc<Transfer>,
    run: OnceLock<Run>,
    owner: Owner,
}

impl Drop for Launch {
    fn drop(&mut self) {
        if self.is_inherited() {
            // Stopping it would wait for a thread that this process does not have.
            std::mem::forget((self.run.take(), self.transfer.clone()));
        }
    }
}

impl Launch {
    #[inline]
    pub fn refuse_if_inherited(&self) -> PyResult<()> {
        if self.is_inherited() {
            let problem = "this run belongs to the process that launched it; launch another after the fork";
            return Err(our_error("ProgramError", problem.into()));
        }
        Ok(())
    }

    fn run(&self) -> PyResult<&Run> {
        self.refuse_if_inherited()?;
        self.run.get().ok_or_else(|| our_error("ProgramError", "the design has not been started".into()))
    }
}

#[pymethods]
impl Launch {
    #[new]
    fn new(design: &Design) -> PyResult<Self> {
        let (executable, load) =
            (design.executable.clone(), |binary: &[u8]| runtime::Program::new(Board::emulator()?, binary));
        let program = emulator::with_resident(executable.clone(), &design.autodiscovery, load)
            .map_err(runtime_error)?;
        let transfer =
            Transfer { signature: executable.signature().clone(), program, placed: OnceLock::new() };
        Ok(Self {
            executable,
            transfer: Arc::new(transfer),
            run: OnceLock::new(),
            owner: Owner::this_process(),
        })
    }

    /// Whether it was launched before this process was forked. The board's thread is then not ours.
    #[getter]
    fn is_inherited(&self) -> bool {
        !self.owner.is_this_process()
    }

    fn transfer(&self) -> crate::kernel::Program {
        crate::kernel::Program(self.transfer.clone())
    }

    /// Starts the design on what `transfer` has placed, and gives its program-scope pipes.
    fn start(&self, python: Python, dynamic: Vec<PyRef<PyPipe>>) -> PyResult<Vec<PyPipe>> {
        let (program, declared) = (&self.transfer.program, self.executable.host_pipes());
        let named = declared.iter().filter(|pipe| pipe.argument.is_none());
        let named = named
            .map(|pipe| PyPipe::new(python, pipe, program.pipe(&pipe.port.name).map_err(runtime_error)?));
        let named = named.collect::<PyResult<_>>()?;
        let parameters = declared.iter().filter(|pipe| pipe.argument.is_some());
        let mut ends = dynamic
            .iter()
            .zip(parameters)
            .map(|(pipe, declared)| pipe.claim(declared))
            .collect::<PyResult<Vec<_>>>()?;
        let (mut ends, mut placed) = (ends.iter_mut(), self.transfer.placed.get().into_iter().flatten());
        let arguments = program.kernel().map_err(runtime_error)?.arguments.iter().filter_map(|wanted| {
            Some(match if wanted.channel.is_some() { None } else { placed.next() } {
                Some(Placed::Value(bytes)) => runtime::Argument::Value(bytes),
                Some(Placed::Buffer(buffer)) => runtime::Argument::Buffer(buffer),
                None => runtime::Argument::Pipe(ends.next()?),
            })
        });
        _ = self.run.set(program.launch(&mut arguments.collect::<Vec<_>>()).map_err(runtime_error)?);
        Ok(named)
    }

    #[getter]
    fn status(&self) -> PyResult<String> {
        Ok(format!("{:?}", self.run()?.status().map_err(runtime_error)?).to_lowercase())
    }

    fn wait(&self, python: Python, timeout: Option<f64>) -> PyResult<()> {
        let run = self.run()?;
        blocking(python, duration(timeout)?, |patience| run.wait(patience)).map_err(|(error, _)| error)
    }

    fn drain(&self, python: Python, timeout: Option<f64>) -> PyResult<()> {
        let run = self.run()?;
        blocking(python, duration(timeout)?, |patience| run.drain(patience).map(drop))
            .map_err(|(error, _)| error)
    }

    fn stop(&self, python: Python) -> PyResult<()> {
        let run = self.run()?;
        python.detach(|| run.stop()).map_err(runtime_error)
    }
}
