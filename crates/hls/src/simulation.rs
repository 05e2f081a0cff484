//! Runs a design's compiled test bench in a process of its own, so that it cannot take the host down.
//!
//! The C++ has no checks, as hardware has none. So each call first runs on a reference back end,
//! which reports a bad subscript or a division by zero on the user's line, and does the printing.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use alluvion_child::{Process, run_on_copies};
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Signature};

pub struct Simulation {
    reference: Arc<dyn Executable>,
    command: Vec<OsString>,
    directory: PathBuf,
    /// It lives between calls, and with it the `Stateful` variables.
    process: Mutex<Option<Process>>,
}

impl Simulation {
    /// `command` starts the compiled test bench of the module that `reference` runs.
    pub fn new(reference: Arc<dyn Executable>, mut command: Vec<OsString>, directory: PathBuf) -> Self {
        command.push("--serve".into());
        Self { reference, command, directory, process: Mutex::default() }
    }

    fn exchange(
        &self,
        requests: &mut impl Write,
        replies: &mut impl Read,
        arguments: &mut [Argument],
    ) -> io::Result<()> {
        requests.write_all(&[0])?;
        for argument in &*arguments {
            requests.write_all(&(argument.bytes().len() as u64).to_le_bytes())?;
            requests.write_all(argument.bytes())?;
        }
        for (port, argument) in self.signature().ports().zip(arguments).filter(|(port, _)| port.written) {
            let Argument::Write(bytes) = argument else { return Err(io::ErrorKind::InvalidInput.into()) };
            replies.read_exact(bytes)?;
            let element = port.array.element;
            if element.width() as usize != 8 * element.storage_bytes() {
                bytes
                    .chunks_exact_mut(element.storage_bytes())
                    .for_each(|slot| element.write(&element.wrap(element.read(slot)), slot));
            }
        }
        replies.read_exact(&mut [0])
    }
}

impl Executable for Simulation {
    fn signature(&self) -> &Signature {
        self.reference.signature()
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let mut running = self.process.lock().unwrap_or_else(PoisonError::into_inner);
        run_on_copies(&*self.reference, arguments, environment)?;
        let failure = |problem: String| {
            Fault::new(FaultKind::Value, format!("the C++ simulation failed: {problem}"), &Default::default())
        };
        let start = || Process::start(&self.command, &self.directory);
        let mut process =
            running.take().map_or_else(start, Ok).map_err(|error| failure(error.to_string()))?;
        let talk = |requests: &mut _, replies: &mut _| self.exchange(requests, replies, arguments);
        process.exchange(environment, talk).map_err(failure)?.ok_or_else(Fault::interrupted)?;
        *running = Some(process);
        Ok(())
    }
}
