//! A program that answers requests in a process of its own, and so cannot take the host down.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use crate::group::Group;
use crate::history::{History, MOST_MEBIBYTES};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Tells a server how many requests are repeats, for which it should print nothing.
const REPLAYED: &str = "ALLUVION_REPLAYED_REQUESTS";

/// How to start a server. Its standard input is a socket.
#[derive(Clone, Default)]
pub struct Server {
    pub command: Vec<OsString>,
    /// By default, our own.
    pub directory: Option<PathBuf>,
    /// Whether it replies over its standard input and prints to our output. Otherwise it replies there.
    pub prints: bool,
    /// Its first words. Whatever comes before them is skipped.
    pub greeting: &'static [u8],
    /// Whether one request can change the reply to the next.
    pub has_state: bool,
}

/// Why a request has no reply.
pub enum Failure {
    Interrupted,
    NotStarted(String),
    /// With how the process ended.
    Ended(String),
}

/// Is asked now and then whether to go on waiting.
type Poll<'call> = &'call mut dyn FnMut() -> bool;

/// One user's server, from its first request on. Dropping it ends the process, and with it the state.
#[derive(Default)]
pub struct Connection {
    process: Option<Process>,
    history: History,
}

impl Connection {
    /// Whether the next request finds the server in its first state.
    pub fn is_fresh(&self) -> bool {
        self.process.is_none()
    }

    /// Sends a request and fills `reply`. After a failure the connection is fresh again.
    pub fn exchange(
        &mut self,
        server: &Server,
        request: &[u8],
        reply: &mut [u8],
        poll: Poll,
    ) -> Result<(), Failure> {
        let Self { process, mut history } = std::mem::take(self);
        let mut process = match process {
            Some(process) if process.group.is_ours() => process,
            // A process that we inherited by a fork goes on serving our parent.
            _ => Process::start(server, &history, poll)?,
        };
        process.exchange(request, reply, poll)?;
        if server.has_state {
            history.record(request, reply.len());
        }
        *self = Self { process: Some(process), history };
        Ok(())
    }
}

struct Process {
    child: Child,
    socket: UnixStream,
    group: Group,
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.group.is_ours() {
            self.end();
        }
    }
}

impl Process {
    /// Starts a server, and brings it to the state that `history` led to.
    fn start(server: &Server, history: &History, poll: Poll) -> Result<Self, Failure> {
        let exchanges = history.exchanges().ok_or_else(|| {
            Failure::NotStarted(format!(
                "it was sent more than {MOST_MEBIBYTES} MiB before this process was forked, which is too \
                 much to carry its state over; fork sooner, or build it again after the fork"
            ))
        })?;
        let mut process =
            Self::spawn(server, exchanges.len()).map_err(|error| Failure::NotStarted(error.to_string()))?;
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(server.greeting) {
            process.exchange(&[], &mut byte, poll)?;
            seen.extend(byte);
        }
        for (request, reply_bytes) in exchanges {
            process.exchange(request, &mut vec![0; reply_bytes], poll)?;
            if !poll() {
                return Err(Failure::Interrupted);
            }
        }
        Ok(process)
    }

    fn spawn(server: &Server, replayed: usize) -> io::Result<Self> {
        let (program, words) = server.command.split_first().ok_or(ErrorKind::InvalidInput)?;
        let (group, (socket, theirs)) = (Group::new()?, UnixStream::pair()?);
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        socket.set_write_timeout(Some(POLL_INTERVAL))?;
        let mut command = Command::new(program);
        command.args(words).process_group(group.id()).env(REPLAYED, replayed.to_string());
        if let Some(directory) = &server.directory {
            command.current_dir(directory);
        }
        if !server.prints {
            command.stdout(OwnedFd::from(theirs.try_clone()?));
        }
        let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { child, socket, group })
    }

    fn exchange(&mut self, request: &[u8], reply: &mut [u8], poll: Poll) -> Result<(), Failure> {
        self.transfer(request.len(), poll, |socket, done| socket.write(&request[done..]))?;
        self.transfer(reply.len(), poll, |socket, done| socket.read(&mut reply[done..]))
    }

    /// Repeats `step`, which is told how many bytes have moved so far, until all have.
    fn transfer(
        &mut self,
        bytes: usize,
        poll: Poll,
        mut step: impl FnMut(&mut UnixStream, usize) -> io::Result<usize>,
    ) -> Result<(), Failure> {
        let mut done = 0;
        while done < bytes {
            match step(&mut self.socket, done).map_err(|error| error.kind()) {
                Ok(count) if count > 0 => done += count,
                // A fork may hold the other end open, so silence does not show that the server lives.
                Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) if self.is_running() => {
                    if !poll() {
                        return Err(Failure::Interrupted);
                    }
                }
                _ => return Err(Failure::Ended(self.end())),
            }
        }
        Ok(())
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Ends the process if it still runs, and says how it ended.
    fn end(&mut self) -> String {
        self.group.kill();
        // It may have left the group.
        _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}
