//! What a function becomes before it is scheduled: storage, streams, and the logic of each step.
//!
//! A circuit is complete when the lowering gives it away. It knows nothing of stages or ports.

mod accesses;
mod graph;
mod sort;
mod storage;
mod trim;
mod unit;
mod wiring;

pub use accesses::{Interlocked, SourceAccess};
use alluvion_ir::{BigInt, Span, StreamAction};
use cranelift_entity::{PrimaryMap, entity_impl};
pub use graph::{Graph, Literal, Node, NodeId, Operator};
use rustc_hash::FxHashSet;
pub use storage::{BankId, Buffers, Home, Storage, StorageId};
pub use trim::EVERYTHING;
pub use unit::{Unit, UnitId, UnitOperation, UnitSignature, Units};
pub use wiring::is_linear;

use crate::bus::Link;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId(u32);
entity_impl!(StepId, "step");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(u32);
entity_impl!(StreamId, "stream");

/// One graph of a design. A step's is known by its function's name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum GraphId {
    Step(String, StepId),
    Unit(UnitId),
}

#[derive(Clone, Default)]
pub struct Circuit {
    pub name: String,
    pub storages: PrimaryMap<StorageId, Storage>,
    pub streams: PrimaryMap<StreamId, Stream>,
    /// For each parameter of the function, what stands for it.
    pub parameters: Vec<Binding>,
    /// In the order of the function's text. A call begins with the first.
    pub steps: PrimaryMap<StepId, StepLogic>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    pub width: u32,
    /// `None` for a parameter, whose queue is outside.
    pub depth: Option<usize>,
    /// If its items lie in a memory and not in its queue: how many that holds.
    pub buffers: Option<usize>,
    pub host_pipe: Option<String>,
    pub packet_data_width: Option<u32>,
    /// For the declaration of one that is generated.
    pub link: Option<Link>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Binding {
    /// With the bank, along each axis, at which the callee's window starts.
    Storage(StorageId, Vec<usize>),
    Constant(BigInt),
    Stream(StreamId),
}

/// A call of a region or a kernel, which becomes an instance of its module.
#[derive(Clone)]
pub struct Launch {
    pub name: String,
    pub callee: String,
    pub arguments: Vec<Binding>,
}

/// What one step does: straight code, a pipelined loop, or launches.
#[derive(Clone, Default)]
pub struct StepLogic {
    pub graph: Graph,
    pub dependences: Vec<Dependence>,
    pub launches: Vec<Launch>,
    pub pipelined: Option<PipelinedLoop>,
    pub choice: Option<NodeId>,
    /// In a loop, those that read or write a variable or take a port, in program order.
    pub accesses: Vec<SourceAccess>,
    pub interlocked: Vec<Interlocked>,
    /// The step that follows, or `None` at the end. The second applies if straight code's choice is false.
    pub next: [Option<StepId>; 2],
    /// About how often it is entered in one call, and how many iterations it then has.
    pub runs: f64,
    pub iterations: f64,
    pub span: Span,
}

#[derive(Clone)]
pub struct PipelinedLoop {
    /// The names of the loops that were flattened into it, outermost first.
    pub loops: Vec<String>,
    /// The initiation interval that the user asked for, or 1.
    pub wanted_interval: usize,
    /// The iterations of one run, if that is a constant.
    pub trips: Option<u64>,
    /// What was done about its hazards before it was lowered, for people to read.
    pub remedies: Vec<String>,
}

/// An order between two nodes that their operands do not imply:
/// `stage(to) + distance * interval >= stage(from) + latency`.
#[derive(Clone, Copy, Debug)]
pub struct Dependence {
    pub from: NodeId,
    pub to: NodeId,
    pub latency: usize,
    /// In iterations. It is 0 unless the dependence is loop-carried.
    pub distance: usize,
    pub cause: Cause,
}

impl Dependence {
    /// A register is written after this iteration's read, and before that of the iteration that needs it.
    pub fn of_register(read: NodeId, write: NodeId, distance: usize, cause: Cause) -> [Self; 2] {
        [
            Self { from: read, to: write, latency: 0, distance: 0, cause },
            Self { from: write, to: read, latency: 1, distance, cause },
        ]
    }

    /// The cycles by which the iteration of `to` is sure to come after that of `from`.
    pub fn lag(&self, interval: usize) -> usize {
        match self.cause {
            Cause::Conflict(_, cycles) => cycles.max(interval),
            _ => self.distance * interval,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Storage(StorageId),
    Stream(StreamId),
    Polling,
    /// A load from external memory arrives before the next trip's store leaves.
    ExternalLoad,
    /// The products that take turns on one multiplier.
    Lane,
    /// What must not happen on a guess.
    Exit,
    /// From a write to the interlock, which may hold an iteration until it is this many cycles behind.
    Conflict(StorageId, usize),
}

/// Whether the call belongs to a stream's writer.
pub fn is_writers(action: StreamAction) -> bool {
    matches!(action, StreamAction::Put | StreamAction::TryPut | StreamAction::Full)
}

impl Circuit {
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.steps.values().flat_map(|step| &step.launches)
    }

    /// The storages that launched calls use.
    pub fn passed_storages(&self) -> FxHashSet<StorageId> {
        let arguments = self.launches().flat_map(|launch| &launch.arguments);
        let storages = arguments.filter_map(|argument| match argument {
            Binding::Storage(storage, _) => Some(*storage),
            _ => None,
        });
        storages.collect()
    }
}
