//! A variable or an array of a circuit: who holds it, and what its placement comes to on the part.

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::storage::{BankLayout, BankPorts, Memory, Resource};
use alluvion_ir::{BigInt, Scalar, Span};
use cranelift_entity::entity_impl;

use super::StreamId;
use crate::part::{MemoryStyle, MemoryUse};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StorageId(u32);
entity_impl!(StorageId, "storage");

/// One bank of one storage. A bank of one element is a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BankId {
    pub storage: StorageId,
    pub bank: usize,
}

/// A variable, an array, a loop's counter or a value that outlives its step.
#[derive(Clone)]
pub struct Storage {
    pub name: String,
    /// Where it is declared, if the function declares it.
    pub span: Span,
    /// Of one element.
    pub range: Interval,
    pub home: Home,
    pub layout: BankLayout,
    /// What the user asked of its banks, which `prepare` has found possible.
    pub memory: Memory,
    /// The most that each bank can offer, unless it is a register.
    pub ports: BankPorts,
    /// Whether another kernel may write it meanwhile. A load on a guess could then meet that store.
    pub is_contended: bool,
    /// How many copies of each bank a loop may read from. Only a constant table has more than one.
    pub max_copies: usize,
    /// For an array of open size, the storage that holds its first extent.
    pub length: Option<StorageId>,
    pub buffers: Option<Buffers>,
}

/// Of the memory that holds a stream's items: each bank has room for `count` of them. A kernel sees only the one
/// that it is filling, or that it got last.
#[derive(Clone, Copy)]
pub struct Buffers {
    pub stream: StreamId,
    pub count: usize,
}

impl Buffers {
    /// The bits of a buffer's number.
    pub fn width(self) -> u32 {
        self.count.next_power_of_two().ilog2()
    }

    /// A buffer's number is joined to an address, so that no adder is needed. This gives the words of a bank with
    /// the number in the high bits, and with it in the low bits.
    pub fn bank_sizes(self, layout: &BankLayout) -> [usize; 2] {
        [
            ((self.count - 1) << layout.address_width()) + layout.bank_size(),
            layout.bank_size() << self.width(),
        ]
    }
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

    pub fn is_constant(&self) -> bool {
        matches!(self.home, Home::Global { constant: true, .. })
    }

    /// The words of one bank's memory.
    pub fn words(&self) -> usize {
        let sizes = self.buffers.map(|buffers| buffers.bank_sizes(&self.layout));
        sizes.map_or(self.layout.bank_size(), |[high, low]| high.min(low))
    }

    /// The read ports of all the copies of one bank.
    pub fn most_reads(&self) -> usize {
        self.ports.reads * self.max_copies
    }

    /// For each bank, what its addresses hold before anything writes them.
    pub fn initial_banks(&self) -> Vec<Vec<BigInt>> {
        let mut banks = vec![vec![BigInt::ZERO; self.layout.bank_size()]; self.layout.banks()];
        for number in 0..self.layout.shape.iter().product() {
            let (bank, address) = self.layout.locate(number);
            banks[bank][address] = self.initial(number);
        }
        banks
    }

    /// The cycles from an address to its element. A memory's read is synchronous, and never waits.
    pub fn read_latency(&self) -> usize {
        if self.layout.is_registers() { 0 } else { self.memory.latency.unwrap_or(1) as usize }
    }

    /// One of its banks, with one port of each kind that it needs.
    pub fn bank_use(&self) -> MemoryUse {
        let style = match self.memory.resource {
            Resource::BlockRam => Some(MemoryStyle::Block),
            // Lookup tables that are never written are plain logic.
            Resource::DistributedRam if self.is_constant() => Some(MemoryStyle::Logic),
            Resource::DistributedRam => Some(MemoryStyle::Distributed),
            _ => None,
        };
        MemoryUse { style, ..MemoryUse::plain(self.width(), self.words(), self.is_constant()) }
    }

    /// What an element holds before anything writes it, by its number in row-major order.
    pub fn initial(&self, number: usize) -> BigInt {
        let Home::Global { element, initial: Some(slots), .. } = &self.home else { return BigInt::ZERO };
        element.read(&slots[number * element.storage_bytes()..][..element.storage_bytes()])
    }
}
