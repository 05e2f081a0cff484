//! A process that serves calls over its standard input and output, and so cannot take the host down.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use alluvion_ir::Environment;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it ends the process.
pub struct Process {
    child: Child,
    requests: ChildStdin,
    replies: ChildStdout,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Process {
    pub fn start(command: &[OsString], directory: &Path) -> io::Result<Self> {
        let (program, words) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        // In a group of its own, it outlives a Ctrl-C that was meant for something else.
        command.args(words).current_dir(directory).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, requests, replies })
    }

    /// Runs `talk` on its input and output. `None` if the environment stopped it, which ends the process.
    /// An error says how the process ended.
    pub fn exchange<T: Send>(
        &mut self,
        environment: &mut dyn Environment,
        talk: impl FnOnce(&mut ChildStdin, &mut ChildStdout) -> io::Result<T> + Send,
    ) -> Result<Option<T>, String> {
        let (Self { child, requests, replies }, (finished, waiting)) = (&mut *self, mpsc::channel());
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || finished.send(talk(requests, replies)).is_ok());
            loop {
                match waiting.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => return outcome.map(Some),
                    Err(mpsc::RecvTimeoutError::Timeout) if environment.poll() => {}
                    Err(_) => return child.kill().map(|()| None),
                }
            }
        });
        outcome.map_err(|error| self.explain(&error))
    }

    /// The same, for an exchange that is too short to need stopping.
    pub fn exchange_briefly<T>(
        &mut self,
        talk: impl FnOnce(&mut ChildStdin, &mut ChildStdout) -> io::Result<T>,
    ) -> Result<T, String> {
        talk(&mut self.requests, &mut self.replies).map_err(|error| self.explain(&error))
    }

    fn explain(&mut self, error: &io::Error) -> String {
        _ = self.child.kill();
        self.child.wait().map_or(error.to_string(), |status| status.to_string())
    }
}
