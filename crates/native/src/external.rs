//! Calls to a user's own C++. It runs in a child process, so that its crash is only a fault here.
//!
//! A request is the number of arguments, then for each its size, whether it is written, and its bytes.
//! The reply is the written ones' bytes, and one more.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use alluvion_child::{Connection, Failure, PerProcess, Server};
use alluvion_ir::{Argument, Fault, FaultKind, Span};
use serde::{Deserialize, Serialize};

/// By symbol. IR text names only a symbol, so it cannot choose a program to run.
static PROGRAMS: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());

/// One place where compiled code calls C++.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalCall {
    pub name: String,
    pub symbol: String,
    /// For each argument.
    pub written: Vec<bool>,
    pub span: Span,
}

/// Says which program serves the calls to `symbol`.
pub fn register_external(symbol: String, program: PathBuf) {
    PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner).insert(symbol, program);
}

/// The C++ functions that one build calls, by symbol. Each has its process, which holds its `static` variables.
pub struct Externals(BTreeMap<String, (Server, PerProcess<Connection>)>);

impl Externals {
    pub fn new(calls: &[ExternalCall]) -> Self {
        let served = |call: &ExternalCall| {
            let program = PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner).get(&call.symbol)?.clone();
            let server =
                Server { command: vec![program.into()], prints: true, has_state: true, ..Server::default() };
            Some((call.symbol.clone(), (server, PerProcess::default())))
        };
        Self(calls.iter().filter_map(served).collect())
    }

    pub fn reset_state(&self) {
        for (_, connection) in self.0.values() {
            *connection.lock() = Connection::default();
        }
    }

    /// `poll` is asked now and then whether to go on waiting.
    pub fn run(
        &self,
        call: &ExternalCall,
        arguments: &mut [Argument],
        poll: &mut dyn FnMut() -> bool,
    ) -> Result<(), Fault> {
        let fault = |problem: String| {
            Fault::new(FaultKind::Value, format!("the C++ function `{}` {problem}", call.name), &call.span)
        };
        let (server, connection) =
            self.0.get(&call.symbol).ok_or_else(|| fault("has no `IPModule` in this process".into()))?;
        let (mut request, mut reply_bytes) = ((arguments.len() as u64).to_ne_bytes().to_vec(), 1);
        for argument in &*arguments {
            let (bytes, is_written) = (argument.bytes(), matches!(argument, Argument::Write(_)));
            request.extend((bytes.len() as u64).to_ne_bytes());
            request.push(is_written.into());
            request.extend(bytes);
            reply_bytes += if is_written { bytes.len() } else { 0 };
        }
        let mut reply = vec![0; reply_bytes];
        connection.lock().exchange(server, &request, &mut reply, poll).map_err(|failure| match failure {
            Failure::Interrupted => Fault::interrupted(),
            Failure::NotStarted(reason) => fault(format!("did not start: {reason}")),
            Failure::Ended(status) => fault(format!("crashed, with {status}")),
        })?;
        let mut rest = &reply[..];
        for argument in arguments {
            if let Argument::Write(bytes) = argument {
                bytes.copy_from_slice(rest.split_off(..bytes.len()).expect("the reply has this size"));
            }
        }
        Ok(())
    }
}
