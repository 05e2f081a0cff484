//! What the code depends on besides the module. As text, it lets another machine derive the same code.

use std::fmt;
use std::str::FromStr;

use alluvion_ir::Diagnostic;
use alluvion_native::pool::MAX_THREADS;

use crate::Processor;
use crate::optimize::{Machine, Tuning};

#[derive(Clone)]
pub struct Target {
    pub(crate) machine: Machine,
    pub(crate) threads: usize,
    /// It is no part of the text.
    pub(crate) tuning: Tuning,
}

impl Target {
    pub fn new(processor: Processor) -> Result<Self, Diagnostic> {
        let threads = alluvion_native::pool::thread_count()?;
        let (vector_bytes, vector_registers) = processor.vector_unit();
        Ok(Self {
            machine: Machine::new(vector_bytes, vector_registers, threads),
            threads,
            tuning: Tuning::new(),
        })
    }

    pub fn tuned(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Machine { vector_bytes, vector_registers, first_cache_bytes, second_cache_bytes, threads: _ } =
            self.machine;
        write!(
            formatter,
            "{} {vector_bytes} {vector_registers} {first_cache_bytes} {second_cache_bytes}",
            self.threads
        )
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` does not describe a processor");
        let numbers: Result<Vec<usize>, _> = text.split(' ').map(str::parse).collect();
        // An earlier release may have added a sixth number, which no longer means anything.
        let Ok(&[threads, vector_bytes, vector_registers, first_cache_bytes, second_cache_bytes, ..]) =
            numbers.as_deref()
        else {
            return Err(malformed());
        };
        let is_possible = (1..=MAX_THREADS).contains(&threads)
            && matches!((vector_bytes, vector_registers), (16 | 32 | 64, 16 | 32))
            && [first_cache_bytes, second_cache_bytes]
                .iter()
                .all(|bytes| Machine::CACHE_BYTES.contains(bytes));
        if !is_possible {
            return Err(malformed());
        }

        let machine =
            Machine { vector_bytes, vector_registers, first_cache_bytes, second_cache_bytes, threads };
        Ok(Self { machine, threads, tuning: Tuning::new() })
    }
}
