//! Where everything is in the harness's words: controls, then pipes, probes and arguments.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use alluvion_dataflow::{Network, Wait};
use serde::{Deserialize, Serialize};

/// The harness sets it to stop the clock. Drivers know that it comes first.
pub const PAUSE: usize = 0;
/// [`START`] or [`RESET`], which the harness takes at the next edge.
pub const COMMAND: usize = 1;
/// The low word of the number of the cycle after which to pause.
pub const LIMIT: usize = 2;
/// While it is set, probes record what they see and nothing stalls.
pub const WATCH: usize = 3;
/// The chance of a stall, out of 2^32.
pub const CHANCE: usize = 4;
pub const SEED: usize = 5;
/// The low word of the number of the cycle that comes next.
pub const CYCLE: usize = 6;
pub const FINISHED: usize = 7;
/// Two words.
pub const CYCLES: usize = 8;
/// One more than the number of the check that failed.
pub const COMPLAINT: usize = 10;
pub const CONTROLS: usize = 11;

pub const START: u32 = 1;
pub const RESET: u32 = 2;

/// The words that the harness's text calls by name.
pub const NAMES: [(&str, usize); 10] = [
    ("PAUSE", PAUSE),
    ("COMMAND", COMMAND),
    ("LIMIT", LIMIT),
    ("WATCH", WATCH),
    ("CHANCE", CHANCE),
    ("SEED", SEED),
    ("CYCLE", CYCLE),
    ("FINISHED", FINISHED),
    ("CYCLES", CYCLES),
    ("COMPLAINT", COMPLAINT),
];

/// An array in external memory starts on a page, and ends on one.
pub const PAGE_WORDS: usize = 1024;

/// Simulators index with signed 32-bit numbers.
pub const MOST_WORDS: usize = 1 << 30;

pub fn words_of(width: u32) -> usize {
    width.div_ceil(32) as usize
}

#[derive(Serialize, Deserialize)]
pub struct PipeWords {
    /// The items that the host offers, or has room for.
    pub count: usize,
    /// How many of those have crossed.
    pub moved: usize,
    /// Whether the design offers an item that has not.
    pub pending: usize,
    pub items: usize,
    /// The words of one item.
    pub item: usize,
    pub capacity: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Place {
    At(usize),
    /// An array of open size. This word says where it starts, and the next gives its first extent.
    Open(usize),
    /// An array in external memory, whose words hold the host's own bytes. It has the same two words as an open one.
    External(usize),
}

/// An argument's banks follow one another, and each element takes whole words.
#[derive(Serialize, Deserialize)]
pub struct ArgumentWords {
    pub place: Place,
    /// The elements that all its banks have room for, unless its size is open.
    pub slots: usize,
    /// For each axis, how many slots each subscript adds. Empty if there is one bank, in row-major order.
    pub offsets: Vec<Vec<usize>>,
}

impl ArgumentWords {
    /// The slot of an element, by its number in row-major order.
    pub fn slot_of(&self, element: usize) -> usize {
        let (mut rest, mut slot) = (element, 0);
        for offsets in self.offsets.iter().rev() {
            slot += offsets[rest % offsets.len()];
            rest /= offsets.len();
        }
        slot + rest
    }
}

#[derive(Serialize, Deserialize)]
pub struct Map {
    /// The first word of those that [`ProbeWords`] numbers.
    pub probes: usize,
    pub pipes: Vec<PipeWords>,
    pub arguments: Vec<ArgumentWords>,
    /// Arrays of open size go from here on.
    pub end: usize,
}

/// The probes' words: one for progress, one for each stream call that was made in vain, and the registers.
#[derive(Serialize, Deserialize)]
pub struct ProbeWords {
    /// Every instance is a process, and every queue a stream.
    pub network: Network,
    /// The process that makes each call, and what it then waits for.
    pub calls: Vec<(usize, Wait)>,
    pub first_register: usize,
    pub count: usize,
}

impl ProbeWords {
    pub fn fingerprint(&self, words: &[u32]) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&words[self.first_register..])
    }

    /// What holds up each process. Of a pipeline's calls, the last is that of its oldest iteration.
    pub fn waits(&self, words: &[u32]) -> Vec<Option<Wait>> {
        let mut waits = vec![None; self.network.processes.len()];
        for ((process, wait), _) in self.calls.iter().zip(&words[1..]).filter(|(_, word)| **word != 0) {
            waits[*process] = Some(wait.clone());
        }
        waits
    }
}
