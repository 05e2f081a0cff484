//! What a netlist takes of a part, and how long its paths are, estimated without any tool.
//!
//! It does in small what synthesis does. Each module is turned into gates of one bit, so that what is constant,
//! repeated or unused costs nothing, and the gates are packed into the part's cells. Memories and the
//! hand-written modules are counted by formulas.

mod cells;
mod gates;
mod mapping;
mod memory;
mod model;
mod module;
mod paths;
mod templates;
mod words;

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use indexmap::IndexMap;
pub use model::{CriticalPath, Model};

use crate::circuit::UnitSignature;
use crate::part::{Element, MemoryUse, Part, Pieces};

/// What something adds to a path through it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Cost {
    element: Option<Element>,
    /// Levels of lookup tables.
    tables: u32,
    /// The fan-out of a net inside it.
    loads: u32,
}

impl Cost {
    fn of(element: Element) -> Self {
        Self { element: Some(element), ..Self::default() }
    }

    fn tables(tables: u32) -> Self {
        Self { tables, ..Self::default() }
    }
}

/// Resources, with the logic still as the pieces that the part prices.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub pieces: Pieces,
    pub rest: Resources,
    /// The flip-flops that no lookup table of their own feeds.
    pub lone_flip_flops: u64,
}

impl Tally {
    fn priced(&self, part: &Part) -> Resources {
        let tables: f64 = self.pieces.iter().map(|(piece, count)| count * part.logic.tables[piece]).sum();
        self.rest + Resources::logic(tables.round() as u64, 0)
    }
}

impl From<Resources> for Tally {
    fn from(rest: Resources) -> Self {
        Self { rest, ..Self::default() }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.rest += other.rest;
        self.lone_flip_flops += other.lone_flip_flops;
        for (piece, count) in other.pieces {
            self.pieces[piece] += count;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// With those that serve as carry logic and as small memories.
    pub lookup_tables: u64,
    pub flip_flops: u64,
    pub multipliers: u64,
    pub block_rams: u64,
    /// What the arrays, tables and streams hold, wherever it ends up.
    pub memory_bits: u64,
    /// Units, whose logic and blocks are counted above too. A fused multiply-add is an adder and a multiplier.
    pub float_adders: u64,
    pub float_multipliers: u64,
    /// With square roots and remainders.
    pub float_dividers: u64,
}

#[derive(Clone, Default)]
pub struct AreaEstimate {
    /// By the function's name in [`crate::Design::program`]: how many instances it has, and what they take
    /// together. That leaves out the functions that they launch, and the streams.
    pub kernels: IndexMap<String, (u64, Resources)>,
    pub streams: Resources,
    /// The total before it is priced, for fitting the prices.
    pub tally: Tally,
}

impl AreaEstimate {
    /// The top function's arguments lie outside, and are not in it.
    pub fn total(&self) -> Resources {
        self.kernels.values().map(|(_, resources)| *resources).sum::<Resources>() + self.streams
    }
}

impl Resources {
    fn logic(lookup_tables: u64, flip_flops: u64) -> Self {
        Self { lookup_tables, flip_flops, ..Self::default() }
    }

    pub const NAMES: [&str; 8] = [
        "lookup_tables",
        "flip_flops",
        "multipliers",
        "block_rams",
        "memory_bits",
        "float_adders",
        "float_multipliers",
        "float_dividers",
    ];

    /// In the order of [`Self::NAMES`].
    pub fn amounts(mut self) -> [u64; 8] {
        self.fields().map(|amount| *amount)
    }

    fn fields(&mut self) -> [&mut u64; 8] {
        [
            &mut self.lookup_tables,
            &mut self.flip_flops,
            &mut self.multipliers,
            &mut self.block_rams,
            &mut self.memory_bits,
            &mut self.float_adders,
            &mut self.float_multipliers,
            &mut self.float_dividers,
        ]
    }

    /// Those of one bank.
    pub fn of_memory(usage: MemoryUse, part: &Part) -> Self {
        memory::tally(usage, usage.size, part).priced(part)
    }

    /// The float units that some copies of a unit count as.
    pub(crate) fn of_units(signature: &UnitSignature, copies: u64) -> Self {
        let counts_as = |names: &[&str]| {
            copies * u64::from(signature.result.is_float() && names.contains(&signature.operation.name()))
        };
        Self {
            float_adders: counts_as(&["add", "fma"]),
            float_multipliers: counts_as(&["multiply", "fma"]),
            float_dividers: counts_as(&["divide", "remainder", "sqrt"]),
            ..Self::default()
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        for (own, amount) in self.fields().into_iter().zip(other.amounts()) {
            *own += amount;
        }
        self
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Resources {
    fn sum<Parts: Iterator<Item = Self>>(parts: Parts) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
