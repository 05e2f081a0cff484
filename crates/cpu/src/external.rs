//! Calls to a user's own C++. It runs in a child process, so that its crash is only a fault here.
//!
//! The child's standard input is a socket. A request is the number of arguments, then for each its
//! size, whether it is written, and its bytes. The reply is the written ones' bytes, and one more.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use alluvion_ir::{Argument, Fault, FaultKind, Span};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// By symbol. IR text names only a symbol, so it cannot choose a program to run.
static SERVERS: Mutex<BTreeMap<String, Arc<Mutex<Server>>>> = Mutex::new(BTreeMap::new());

/// One place where compiled code calls C++.
#[derive(Clone, Debug)]
pub struct ExternalCall {
    pub name: String,
    pub symbol: String,
    /// For each argument.
    pub written: Vec<bool>,
    pub span: Span,
}

struct Server {
    program: PathBuf,
    /// It lives between calls, and with it the function's `static` variables.
    process: Option<Process>,
}

struct Process {
    child: Child,
    socket: UnixStream,
    /// A fork of this process must not talk to the same child.
    parent: u32,
}

/// Says which program serves the calls to `symbol`.
pub fn register_external(symbol: String, program: PathBuf) {
    let server = Arc::new(Mutex::new(Server { program, process: None }));
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner).insert(symbol, server);
}

impl Process {
    fn start(program: &PathBuf) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        let child = Command::new(program).stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { child, socket, parent: std::process::id() })
    }

    /// False if `poll` stopped the call.
    fn exchange(&mut self, arguments: &mut [Argument], poll: &mut dyn FnMut() -> bool) -> io::Result<bool> {
        let mut request = (arguments.len() as u64).to_ne_bytes().to_vec();
        for argument in &*arguments {
            request.extend((argument.bytes().len() as u64).to_ne_bytes());
            request.push(matches!(argument, Argument::Write(_)).into());
            request.extend(argument.bytes());
        }
        self.socket.write_all(&request)?;
        let written = arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Write(bytes) => Some(&mut **bytes),
            Argument::Read(_) => None,
        });
        for mut rest in written.chain([&mut [0][..]]) {
            while !rest.is_empty() {
                match self.socket.read(rest).map_err(|error| error.kind()) {
                    Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                    Ok(count) => rest = &mut rest[count..],
                    Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) if poll() => {}
                    Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(false),
                    Err(kind) => return Err(kind.into()),
                }
            }
        }
        Ok(true)
    }

    /// Ends the child if it still runs, and says how it ended.
    fn end(mut self) -> String {
        _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl ExternalCall {
    /// `poll` is asked now and then whether to go on waiting.
    pub fn run(&self, arguments: &mut [Argument], poll: &mut dyn FnMut() -> bool) -> Result<(), Fault> {
        let fault = |problem: String| {
            Fault::new(FaultKind::Value, format!("the C++ function `{}` {problem}", self.name), &self.span)
        };
        let server = SERVERS.lock().unwrap_or_else(PoisonError::into_inner).get(&self.symbol).cloned();
        let server = server.ok_or_else(|| fault("has no `IPModule` in this process".into()))?;
        let mut server = server.lock().unwrap_or_else(PoisonError::into_inner);
        let mut process = match server.process.take() {
            Some(process) if process.parent == std::process::id() => process,
            _ => Process::start(&server.program).map_err(|error| fault(format!("did not start: {error}")))?,
        };
        match process.exchange(arguments, poll) {
            Ok(true) => server.process = Some(process),
            outcome => {
                let status = process.end();
                // Ctrl-C at a terminal reaches the child too.
                let is_interrupted = outcome.is_ok() || !poll();
                return Err(if is_interrupted {
                    Fault::interrupted()
                } else {
                    fault(format!("crashed, with {status}"))
                });
            }
        }
        Ok(())
    }
}
