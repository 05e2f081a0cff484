//! The dataflow simulator. Each process is a stackless coroutine, and one thread resumes those that
//! can go on, in the order in which they became able to.
//!
//! Where [`alluvion_dataflow::Rings`] allows, streams get more room than they declare, so that
//! processes run longer at a time and loops move their items in bursts.

mod arena;
mod exchange;
mod layout;
mod run;
mod supervisor;

use std::fmt;

use alluvion_dataflow::{Network, Rings};
use alluvion_ir::Span;
use serde::{Deserialize, Serialize};

pub use arena::Arena;
pub use exchange::Exchange;
pub use layout::{Channel, ChannelField, QueueField, SMALL_RING_BYTES};
pub use run::{Drain, Host, Stop};
pub use supervisor::{Supervisor, Taps};

/// The most items that a ring is given beyond its needs.
pub const ROOMY_ITEMS: usize = 512;

/// What the code of one region's function needs in order to run its processes.
#[derive(Serialize, Deserialize)]
pub struct Region {
    pub network: std::sync::Arc<Network>,
    pub rings: Option<Rings>,
    /// The size of an item, for each declaration of streams.
    pub item_bytes: Vec<usize>,
    /// For each process, its function and then its arguments.
    pub launches: Vec<Vec<Operand>>,
    /// The arrays that processes write: where each is in the table, and the bytes in each unit of its length.
    pub written: Vec<(usize, usize)>,
    pub span: Span,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Operand {
    /// A position in the table that the region's code fills.
    Table(usize),
    /// A position in the program's storage.
    Storage(usize),
    Constant(i64),
    Channel(usize),
}

/// A stream call at which a process can be suspended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspension {
    pub writes: bool,
    pub polls: bool,
    pub span: Span,
}

impl fmt::Debug for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Region({})", self.network.name)
    }
}
