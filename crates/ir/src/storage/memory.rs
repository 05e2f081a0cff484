//! What a bank is made of: the `Memory(...)` after an array's type.

use serde::Deserialize;
use strum::{Display, EnumString};

use crate::{Attributes, Key};

/// The default leaves everything to the compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Memory {
    pub resource: Resource,
    pub ports: PortKind,
    /// The cycles from an address to its element.
    pub latency: Option<i64>,
    /// In words.
    pub depth: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Resource {
    #[default]
    #[strum(serialize = "AUTO")]
    Any,
    #[strum(serialize = "BRAM")]
    BlockRam,
    #[strum(serialize = "URAM")]
    UltraRam,
    #[strum(serialize = "LUTRAM")]
    DistributedRam,
    #[strum(serialize = "SRL")]
    ShiftRegister,
}

/// Spelt as the storage types of Vitis HLS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(ascii_case_insensitive)]
pub enum PortKind {
    #[default]
    #[strum(serialize = "AUTO")]
    Any,
    #[strum(serialize = "RAM_1P")]
    Single,
    /// One port reads and the other writes.
    #[strum(serialize = "RAM_S2P")]
    SimpleDual,
    /// One port reads, and the other reads or writes.
    #[strum(serialize = "RAM_2P")]
    Dual,
    #[strum(serialize = "RAM_T2P")]
    TrueDual,
    /// One write and any number of reads, from copies.
    #[strum(serialize = "RAM_1WNR")]
    ManyReads,
    #[strum(serialize = "ROM_1P")]
    SingleRom,
    #[strum(serialize = "ROM_2P")]
    DualRom,
    #[strum(serialize = "ROM_NP")]
    ManyReadsRom,
}

/// What one bank takes in a cycle. It never takes two writes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct BankPorts {
    pub reads: usize,
    /// In a step that also writes the bank. With none, reads and writes take turns at one port.
    pub reads_beside_write: usize,
}

impl Memory {
    /// Whether it rules out a place among a stream's buffers, beside another kernel's ports.
    pub fn stands_alone(self) -> bool {
        self.ports.is_limited() || self.depth.is_some()
    }

    /// Reads the attributes of an `allo.memory` directive.
    pub fn of(attributes: &Attributes) -> Self {
        Self {
            resource: attributes.get(Key::MEMORY_RESOURCE).unwrap_or_default(),
            ports: attributes.get(Key::MEMORY_STORAGE).unwrap_or_default(),
            latency: attributes.get(Key::MEMORY_LATENCY),
            depth: attributes.get(Key::DEPTH),
        }
    }
}

impl PortKind {
    /// Stands for as many read ports as a loop can use.
    const MANY: usize = 1 << 10;

    /// `None` leaves them to the part.
    pub fn bank_ports(self) -> Option<BankPorts> {
        let (reads, reads_beside_write) = match self {
            Self::Any => return None,
            Self::Single | Self::SingleRom => (1, 0),
            Self::SimpleDual => (1, 1),
            Self::Dual | Self::TrueDual | Self::DualRom => (2, 1),
            Self::ManyReads | Self::ManyReadsRom => (Self::MANY, Self::MANY),
        };
        Some(BankPorts { reads, reads_beside_write })
    }

    pub fn is_read_only(self) -> bool {
        matches!(self, Self::SingleRom | Self::DualRom | Self::ManyReadsRom)
    }

    /// Whether it has a fixed number of ports.
    pub fn is_limited(self) -> bool {
        !matches!(self, Self::Any | Self::ManyReads | Self::ManyReadsRom)
    }
}
