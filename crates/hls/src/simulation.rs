//! Runs a design's compiled test bench in a process of its own, so that it cannot take the host down.
//!
//! The C++ has no checks, as hardware has none. So each call first runs on a reference back end,
//! which reports a bad subscript or a division by zero on the user's line, and does the printing.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Signature};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Simulation {
    reference: Arc<dyn Executable>,
    command: Vec<OsString>,
    directory: PathBuf,
    /// It lives between calls, and with it the `Stateful` variables.
    process: Mutex<Option<Process>>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Simulation {
    /// `command` starts the compiled test bench of the module that `reference` runs.
    pub fn new(reference: Arc<dyn Executable>, command: Vec<OsString>, directory: PathBuf) -> Self {
        Self { reference, command, directory, process: Mutex::default() }
    }

    fn run_reference(&self, arguments: &[Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        // The spare bytes let each copy start at an aligned address.
        let mut copies: Vec<_> =
            arguments.iter().map(|argument| vec![0u8; argument.bytes().len() + 8]).collect();
        let copies = copies.iter_mut().zip(arguments).map(|(copy, argument)| {
            let start = copy.as_ptr().align_offset(8);
            let copy = &mut copy[start..][..argument.bytes().len()];
            copy.copy_from_slice(argument.bytes());
            Argument::Write(copy)
        });
        self.reference.run(&mut copies.collect::<Vec<_>>(), environment)
    }

    /// False if the environment stopped the call.
    fn call(
        &self,
        child: &mut Child,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> io::Result<bool> {
        let (mut requests, mut replies) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (finished, waiting) = mpsc::channel();
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| finished.send(self.exchange(&mut requests, &mut replies, arguments)));
            loop {
                match waiting.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => return outcome.map(|()| true),
                    Err(_) if environment.poll() => {}
                    Err(_) => return child.kill().map(|()| false),
                }
            }
        });
        (child.stdin, child.stdout) = (Some(requests), Some(replies));
        outcome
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
        self.run_reference(arguments, environment)?;
        let failure = |problem: String| {
            Fault::new(FaultKind::Value, format!("the C++ simulation failed: {problem}"), &Default::default())
        };
        let start = || {
            let (program, words) = self.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
            let mut command = Command::new(program);
            command.args(words).arg("--serve").current_dir(&self.directory);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map(Process)
        };
        let mut process =
            running.take().map_or_else(start, Ok).map_err(|error| failure(error.to_string()))?;
        match self.call(&mut process.0, arguments, environment) {
            Ok(true) => *running = Some(process),
            Ok(false) => return Err(Fault::interrupted()),
            Err(error) => {
                _ = process.0.kill();
                return Err(failure(process.0.wait().map_or(error.to_string(), |status| status.to_string())));
            }
        }
        Ok(())
    }
}
