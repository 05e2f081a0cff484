//! The ports of the top module, for test benches and wrappers.
//!
//! Every design has `clock`, a synchronous `reset` that is active high, `start` and `done`. `start` is
//! high for one cycle while the design is idle, and the cycle after that is cycle 0. `done` is high for
//! one cycle, whose number is the run's count of cycles; every write has happened by then.

use alluvion_ir::storage::BankLayout;
use indexmap::IndexMap;

use crate::bus::{Bus, ExternalArray};
use crate::netlist::Probes;

#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub module: String,
    /// One for each port of the signature: the parameters, then the results.
    pub arguments: Vec<Argument>,
    /// In the order of the network's host pipes.
    pub pipes: Vec<Pipe>,
    /// Whether it has the input `stall`. While that is high, no memory port is enabled and no kernel moves.
    pub stallable: bool,
    /// If any array stays in external memory.
    pub memory: Option<MemoryInterface>,
    /// By the name of the module.
    pub probes: IndexMap<String, Probes>,
}

/// The names of the ports that lead to external memory.
#[derive(Clone, Debug)]
pub struct MemoryInterface {
    pub bus: Bus,
    /// For each AXI4 port. Its signals are `{stem}_araddr` and so on.
    pub stems: Vec<String>,
    /// For each of the bus's arrays.
    pub arrays: Vec<ArrayPorts>,
    /// 32 bits, zero until a failure. No burst then begins until a reset.
    pub status: String,
    /// High while no burst is under way.
    pub quiet: String,
}

/// Inputs that stay as they are during a run.
#[derive(Clone, Debug, Default)]
pub struct ArrayPorts {
    /// 64 bits.
    pub address: String,
    /// If its size is open.
    pub bytes: Option<String>,
}

impl Interface {
    /// For an argument that stays in external memory.
    pub fn external(&self, position: usize) -> Option<(&ExternalArray, &ArrayPorts)> {
        let memory = self.memory.as_ref()?;
        memory.bus.arrays.iter().zip(&memory.arrays).find(|(array, _)| array.position == position)
    }
}

/// A scalar or an array, which the outside world stores.
#[derive(Clone, Debug)]
pub struct Argument {
    pub name: String,
    /// The bits of one element.
    pub width: u32,
    pub layout: BankLayout,
    pub banks: Vec<Bank>,
    /// For an array of open size, the 32-bit input that gives its first extent.
    pub length: Option<String>,
}

/// It has only the ports that the design uses.
#[derive(Clone, Debug)]
pub struct Bank<Wire = String> {
    /// For a bank of one element: the input that shows it, in every cycle of a run.
    pub value: Option<Wire>,
    /// `data` is an input. It shows the element from the cycle after `enable`, until the next `enable`.
    pub reads: Vec<MemoryPort<Wire>>,
    /// No cycle reads an address that it writes.
    pub writes: Vec<MemoryPort<Wire>>,
}

#[derive(Clone, Debug)]
pub struct MemoryPort<Wire = String> {
    pub enable: Wire,
    /// Of [`BankLayout::address_width`] bits. A bank of one element has none.
    pub address: Option<Wire>,
    pub data: Wire,
}

impl<Wire> Bank<Wire> {
    pub fn is_read(&self) -> bool {
        self.value.is_some() || !self.reads.is_empty()
    }

    pub(crate) fn map<Other>(&self, convert: impl Fn(&Wire) -> Other) -> Bank<Other> {
        let port = |port: &MemoryPort<Wire>| MemoryPort {
            enable: convert(&port.enable),
            address: port.address.as_ref().map(&convert),
            data: convert(&port.data),
        };
        let (reads, writes) = (self.reads.iter().map(port).collect(), self.writes.iter().map(port).collect());
        Bank { value: self.value.as_ref().map(&convert), reads, writes }
    }
}

/// An AXI4-Stream port, with a queue of the pipe's depth behind it.
#[derive(Clone, Debug)]
pub struct Pipe {
    /// The signals are `{stem}_tvalid`, `{stem}_tready` and `{stem}_tdata`.
    pub stem: String,
    pub to_device: bool,
    /// The bits of one item: its elements side by side, the first lowest. `tdata` rounds the data up to
    /// whole bytes.
    pub width: u32,
    /// For a packet, the width of its data. Its start is then on `{stem}_tuser` and its end on `{stem}_tlast`.
    pub packet_data_width: Option<u32>,
}
