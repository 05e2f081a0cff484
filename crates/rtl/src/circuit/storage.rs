//! The one description of a variable or an array: where it lives, its banks, their ports and their latency.

use std::sync::Arc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{BigInt, Scalar, Span};
use cranelift_entity::entity_impl;

use crate::layout::Layout;
use crate::part::BankPorts;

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
    pub layout: Layout,
    /// The most that each bank can offer, unless it is a register.
    pub ports: BankPorts,
    /// How many copies of each bank a loop may read from. Only a constant table has more than one.
    pub max_copies: usize,
    /// For an array of open size, the storage that holds its first extent.
    pub length: Option<StorageId>,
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
        if self.layout.is_registers() { 0 } else { 1 }
    }

    /// What an element holds before anything writes it, by its number in row-major order.
    pub fn initial(&self, number: usize) -> BigInt {
        let Home::Global { element, initial: Some(slots), .. } = &self.home else { return BigInt::ZERO };
        element.read(&slots[number * element.storage_bytes()..][..element.storage_bytes()])
    }
}
