//! The requests that drivers serve. Each is three little-endian words: a verb, an address and a count.

use alluvion_child::{Connection, Failure, Server};
use alluvion_ir::{Fault, FaultKind, Span};

/// Links with any harness that Verilator compiled under the prefix `Vharness`.
pub const VERILATOR_DRIVER: [(&str, &str); 3] = [
    ("driver.h", include_str!("drivers/driver.h")),
    ("driver.cpp", include_str!("drivers/driver.cpp")),
    ("model.cpp", include_str!("drivers/model.cpp")),
];
/// The macro `HARNESS` gives it the harness's name.
pub const ICARUS_DRIVER: &str = include_str!("drivers/driver.sv");

/// Makes `count` words, all zero.
const CLEAR: u32 = 1;
/// The words follow.
const WRITE: u32 = 2;
const READ: u32 = 3;
/// Runs the clock until the harness pauses.
const RUN: u32 = 4;
/// A driver's first words. A simulator may print something of its own before them.
pub const GREETING: &[u8] = b"alluvion is ready\n";

pub fn failure(problem: impl std::fmt::Display) -> Fault {
    Fault::new(
        FaultKind::Value,
        format!("the simulation of the hardware failed: {problem}"),
        &Span::default(),
    )
}

/// Gathers requests, and sends them when an answer is needed.
pub struct Driver<'call> {
    server: &'call Server,
    connection: &'call mut Connection,
    requests: Vec<u32>,
}

impl<'call> Driver<'call> {
    pub fn new(server: &'call Server, connection: &'call mut Connection) -> Self {
        Self { server, connection, requests: Vec::new() }
    }

    /// Whether a failure has ended the simulator.
    pub fn has_ended(&self) -> bool {
        self.connection.is_fresh()
    }

    pub fn clear(&mut self, count: usize) {
        self.requests.extend([CLEAR, 0, count as u32]);
    }

    pub fn write(&mut self, address: usize, words: &[u32]) {
        self.requests.extend([WRITE, address as u32, words.len() as u32]);
        self.requests.extend(words);
    }

    pub fn run(&mut self) {
        self.requests.extend([RUN, 0, 0]);
    }

    /// Gives some words, after all that was asked before. False from `poll` ends the simulator.
    pub fn read_until(
        &mut self,
        address: usize,
        count: usize,
        poll: &mut dyn FnMut() -> bool,
    ) -> Result<Vec<u32>, Fault> {
        let (mut asked, mut words) = (std::mem::take(&mut self.requests), vec![0; count]);
        asked.extend([READ, address as u32, count as u32]);
        let (request, reply) = (bytemuck::cast_slice(&asked), bytemuck::cast_slice_mut(&mut words));
        match self.connection.exchange(self.server, request, reply, poll) {
            Ok(()) => Ok(words),
            Err(Failure::Interrupted) => Err(Fault::interrupted()),
            Err(Failure::NotStarted(problem) | Failure::Ended(problem)) => Err(failure(problem)),
        }
    }

    /// The same, for an exchange that is too short to need stopping.
    pub fn read(&mut self, address: usize, count: usize) -> Result<Vec<u32>, Fault> {
        self.read_until(address, count, &mut || true)
    }
}
