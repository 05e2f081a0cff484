//! The requests that drivers serve. Each is three little-endian words: a verb, an address and a count.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::Path;

use alluvion_child::Process;
use alluvion_ir::{Environment, Fault, FaultKind, Span};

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
const GREETING: &[u8] = b"alluvion is ready\n";

pub fn failure(problem: impl std::fmt::Display) -> Fault {
    Fault::new(
        FaultKind::Value,
        format!("the simulation of the hardware failed: {problem}"),
        &Span::default(),
    )
}

/// Gathers requests, and sends them when an answer is needed.
pub struct Driver {
    process: Process,
    requests: Vec<u32>,
}

impl Driver {
    pub fn start(
        command: &[OsString],
        directory: &Path,
        environment: &mut dyn Environment,
    ) -> Result<Self, Fault> {
        let mut process = Process::start(command, directory).map_err(failure)?;
        let greeted = process.exchange(environment, |_, replies| {
            let (mut seen, mut byte) = (Vec::new(), [0]);
            while !seen.ends_with(GREETING) {
                replies.read_exact(&mut byte)?;
                seen.extend(byte);
            }
            Ok(())
        });
        greeted.map_err(failure)?.ok_or_else(Fault::interrupted)?;
        Ok(Self { process, requests: Vec::new() })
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

    /// Gives some words, after all that was asked before. With an environment, that can end the process.
    pub fn read(
        &mut self,
        address: usize,
        count: usize,
        environment: Option<&mut dyn Environment>,
    ) -> Result<Vec<u32>, Fault> {
        let mut asked = std::mem::take(&mut self.requests);
        asked.extend([READ, address as u32, count as u32]);
        let talk = |requests: &mut std::process::ChildStdin, replies: &mut std::process::ChildStdout| {
            let mut words = vec![0; count];
            requests.write_all(bytemuck::cast_slice(&asked))?;
            replies.read_exact(bytemuck::cast_slice_mut(&mut words)).map(|()| words)
        };
        match environment {
            Some(environment) => {
                self.process.exchange(environment, talk).map_err(failure)?.ok_or_else(Fault::interrupted)
            }
            None => self.process.exchange_briefly(talk).map_err(failure),
        }
    }
}
