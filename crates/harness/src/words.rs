//! Where everything is in the harness's words: controls, then pipes, probes and arguments.

use alluvion_ir::HostPipe;
use alluvion_rtl::{Argument, Interface};

use crate::progress::Watch;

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
const CONTROLS: usize = 11;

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

/// Simulators index with signed 32-bit numbers.
pub const MOST_WORDS: usize = 1 << 30;
/// The most items that cross a pipe between two pauses.
const BATCH: usize = 256;

pub fn words_of(width: u32) -> usize {
    width.div_ceil(32) as usize
}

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

pub enum Place {
    At(usize),
    /// An array of open size. This word says where it starts, and the next gives its first extent.
    Open(usize),
}

pub struct Map {
    /// The first word of those that [`Watch`] numbers.
    pub probes: usize,
    pub pipes: Vec<PipeWords>,
    /// An argument's banks follow one another, and each element takes whole words.
    pub arguments: Vec<Place>,
    /// Arrays of open size go from here on.
    pub end: usize,
}

impl Map {
    pub fn new(interface: &Interface, host_pipes: &[HostPipe], watch: &Watch) -> Self {
        let mut end = CONTROLS;
        let mut take = |words: usize| {
            end += words;
            end - words
        };
        let pipe = |(pipe, host): (&alluvion_rtl::Pipe, &HostPipe)| {
            let (capacity, [count, moved, pending]) = (host.depth.clamp(1, BATCH), [1; 3].map(&mut take));
            let item = words_of(pipe.width);
            PipeWords { count, moved, pending, items: take(capacity * item), item, capacity }
        };
        let pipes = interface.pipes.iter().zip(host_pipes).map(pipe).collect();
        let probes = take(watch.words());
        let place = |Argument { layout, width, .. }: &Argument| match layout.is_dynamic() {
            true => Place::Open(take(2)),
            false => Place::At(take(layout.banks() * layout.bank_size() * words_of(*width))),
        };
        let arguments = interface.arguments.iter().map(place).collect();
        Self { probes, pipes, arguments, end }
    }
}
