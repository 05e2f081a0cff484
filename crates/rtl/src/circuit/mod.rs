//! What a function becomes: registers, memories and streams, and a state for each step.

mod graph;
mod ports;
mod trim;

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Scalar, Span};
pub use graph::{Graph, Id, Literal, Node, Operator};
pub use ports::{Connection, Ports};
use rustc_hash::FxHashSet;
pub use trim::EVERYTHING;

use crate::Layout;
use crate::schedule::{Edge, Schedule};
use crate::timing::Step;

#[derive(Clone, Default)]
pub struct Circuit {
    pub name: String,
    pub storages: Vec<Storage>,
    pub streams: Vec<Stream>,
    /// For each parameter of the function, what stands for it.
    pub parameters: Vec<Binding>,
    pub states: Vec<State>,
    pub span: Span,
}

/// One bank of one storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cell {
    pub storage: usize,
    pub bank: usize,
}

/// A variable, an array, a loop's counter or a value that outlives its step.
#[derive(Clone)]
pub struct Storage {
    pub name: String,
    pub range: Interval,
    pub layout: Layout,
    pub home: Home,
    /// For an array of open size, the storage that holds its first extent.
    pub length: Option<usize>,
    /// For each bank.
    pub ports: Vec<Ports>,
}

#[derive(Clone, PartialEq)]
pub enum Home {
    /// The caller holds it.
    Outside,
    Local,
    /// A table or a `Stateful` variable, with the slots that it starts with.
    Global {
        element: Scalar,
        initial: Option<Arc<[u8]>>,
        constant: bool,
    },
}

impl Storage {
    pub fn width(&self) -> u32 {
        self.range.scalar().width()
    }

    /// What an element holds before anything writes it, by its number in row-major order.
    pub fn initial(&self, number: usize) -> BigInt {
        let Home::Global { element, initial: Some(slots), .. } = &self.home else { return BigInt::ZERO };
        element.read(&slots[number * element.storage_bytes()..][..element.storage_bytes()])
    }
}

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    pub width: u32,
    /// `None` for a parameter, whose queue is outside.
    pub depth: Option<usize>,
    pub host_pipe: Option<String>,
    pub packet_data_width: Option<u32>,
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Clone, Debug)]
pub enum Binding {
    /// With the bank, along each axis, at which the callee's part starts.
    Storage(usize, Vec<usize>),
    Constant(BigInt),
    Stream(usize),
}

#[derive(Clone)]
pub struct Launch {
    pub name: String,
    pub callee: String,
    pub arguments: Vec<Binding>,
}

impl Launch {
    pub fn storages(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(|argument| match argument {
            Binding::Storage(storage, _) => Some(*storage),
            _ => None,
        })
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub step: Step,
    pub graph: Graph,
    pub edges: Vec<Edge>,
    pub launches: Vec<Launch>,
    pub choice: Option<Id>,
    /// The state that follows, or `None` at the end. The second applies if straight code's choice is false.
    pub next: [Option<usize>; 2],
    /// About how often it is entered in one call, and how many iterations it then has.
    pub runs: f64,
    pub iterations: f64,
    pub schedule: Schedule,
}

impl Circuit {
    /// The storages that launched calls use.
    fn passed_storages(&self) -> FxHashSet<usize> {
        self.states.iter().flat_map(|state| &state.launches).flat_map(Launch::storages).collect()
    }

    /// About how long one call takes, leaving out waits and launches.
    pub fn estimated_cycles(&self) -> f64 {
        let cycles = |State { step, runs, iterations, .. }: &State| {
            let interval = step.pipeline.as_ref().map_or(0, |pipeline| pipeline.interval);
            runs * (step.depth as f64 + interval as f64 * (iterations - 1.0))
        };
        self.states.iter().map(cycles).sum()
    }
}
