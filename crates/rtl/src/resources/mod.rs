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

use crate::part::{Element, Part, Pieces};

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

    /// Each amount, with the name of its field.
    pub fn named(&self) -> [(&'static str, u64); 5] {
        [
            ("lookup_tables", self.lookup_tables),
            ("flip_flops", self.flip_flops),
            ("multipliers", self.multipliers),
            ("block_rams", self.block_rams),
            ("memory_bits", self.memory_bits),
        ]
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            lookup_tables: self.lookup_tables + other.lookup_tables,
            flip_flops: self.flip_flops + other.flip_flops,
            multipliers: self.multipliers + other.multipliers,
            block_rams: self.block_rams + other.block_rams,
            memory_bits: self.memory_bits + other.memory_bits,
        }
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
