//! Runs a design's compiled test bench in a process of its own, so that it cannot take the host down.
//!
//! The C++ has no checks, as hardware has none. So each call first runs on a reference back end,
//! which reports a bad subscript or a division by zero on the user's line, and does the printing.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use alluvion_child::{Connection, Failure, PerProcess, Server, run_on_copies};
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Signature};

pub struct Simulation {
    reference: Arc<dyn Executable>,
    server: Server,
    /// Its process lives between calls, and with it the `Stateful` variables.
    connection: PerProcess<Connection>,
}

fn failure(problem: &str) -> Fault {
    Fault::new(FaultKind::Value, format!("the C++ simulation failed: {problem}"), &Default::default())
}

impl Simulation {
    /// `command` starts the compiled test bench of the module that `reference` runs.
    pub fn new(reference: Arc<dyn Executable>, mut command: Vec<OsString>, directory: PathBuf) -> Self {
        command.push("--serve".into());
        let has_state = reference.has_state();
        let server = Server { command, directory: Some(directory), has_state, ..Server::default() };
        Self { reference, server, connection: PerProcess::default() }
    }

    /// `support/harness.h` describes the request and the reply.
    fn call(
        &self,
        connection: &mut Connection,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> Result<(), Fault> {
        run_on_copies(&*self.reference, arguments, environment)?;
        let mut request = vec![0];
        for argument in &*arguments {
            request.extend((argument.bytes().len() as u64).to_le_bytes());
            request.extend(argument.bytes());
        }
        let written: Vec<_> =
            self.signature().ports().zip(arguments).filter(|(port, _)| port.written).collect();
        let mut reply =
            vec![0; 1 + written.iter().map(|(_, argument)| argument.bytes().len()).sum::<usize>()];
        let outcome = connection.exchange(&self.server, &request, &mut reply, &mut || environment.poll());
        outcome.map_err(|reason| match reason {
            Failure::Interrupted => Fault::interrupted(),
            Failure::NotStarted(problem) | Failure::Ended(problem) => failure(&problem),
        })?;
        let mut rest = &reply[..];
        for (port, argument) in written {
            let Argument::Write(bytes) = argument else { return Err(failure("an output is read-only")) };
            bytes.copy_from_slice(rest.split_off(..bytes.len()).expect("the reply has this size"));
            let element = port.array.element;
            if element.width() as usize != 8 * element.storage_bytes() {
                for slot in bytes.chunks_exact_mut(element.storage_bytes()) {
                    element.write(&element.wrap(element.read(slot)), slot);
                }
            }
        }
        Ok(())
    }
}

impl Executable for Simulation {
    fn signature(&self) -> &Signature {
        self.reference.signature()
    }

    fn has_state(&self) -> bool {
        self.server.has_state
    }

    fn reset_state(&self) {
        *self.connection.lock() = Connection::default();
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        let mut connection = self.connection.lock();
        if connection.is_fresh() {
            self.reference.reset_state();
        }
        let outcome = self.call(&mut connection, arguments, environment);
        if outcome.is_err() && self.has_state() {
            *connection = Connection::default();
        }
        outcome
    }
}
