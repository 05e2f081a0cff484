//! What a netlist takes of a part, estimated without any tool.
//!
//! Each module is turned into gates of one bit, so that what is constant, repeated or unused costs nothing, as
//! after synthesis. Memories and the hand-written modules are counted by formulas.

mod gates;
mod memory;
mod module;
mod templates;
mod words;

use std::collections::VecDeque;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::rc::Rc;

use indexmap::IndexMap;
use module::{Summaries, Summary};

use crate::netlist::Module;
use crate::part::Part;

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

#[derive(Clone, Debug, Default)]
pub struct AreaEstimate {
    /// By the function's name in [`crate::Design::program`]: how many instances it has, and what they take
    /// together. That leaves out the functions that they launch, and the streams.
    pub kernels: IndexMap<String, (u64, Resources)>,
    pub streams: Resources,
}

impl AreaEstimate {
    /// The top function's arguments lie outside, and are not in it.
    pub fn total(&self) -> Resources {
        self.kernels.values().map(|(_, resources)| *resources).sum::<Resources>() + self.streams
    }
}

fn summarize(top: &Module, part: &Part) -> Rc<Summary> {
    Summaries { part, known: Default::default() }.of(top, Vec::new())
}

/// `top` is a function's module.
pub fn estimate(top: &Module, part: &Part) -> AreaEstimate {
    let (mut estimate, top) = (AreaEstimate::default(), summarize(top, part));
    let mut instances = VecDeque::from([&top]);
    while let Some(instance) = instances.pop_front() {
        let (count, resources) =
            estimate.kernels.entry(instance.function.clone().unwrap_or_default()).or_default();
        *count += 1;
        *resources += instance.own;
        estimate.streams += instance.queues;
        instances.extend(&instance.kernels);
    }
    estimate
}

/// Without the functions' modules that it holds.
pub fn of_module_alone(module: &Module, part: &Part) -> Resources {
    summarize(module, part).own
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
