//! What a design takes of an FPGA, estimated without any tool.
//!
//! The model is a Lattice ECP5 as Yosys uses it: lookup tables of four inputs, multipliers of 18 by 18
//! bits and block RAMs of 18 Kbit. Each function is sketched bit by bit, so that what is constant, repeated
//! or unused costs nothing, as after synthesis.

mod function;
mod logic;
mod memory;
mod netlist;
mod summary;

use std::collections::VecDeque;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use indexmap::IndexMap;

use crate::Design;
pub(crate) use memory::Memory;
pub(crate) use summary::Summary;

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
pub struct Estimate {
    /// By the function's name in [`Design::program`]: how many instances it has, and what they take
    /// together. That leaves out the functions that they launch, and the streams.
    pub kernels: IndexMap<String, (u64, Resources)>,
    pub streams: Resources,
}

impl Estimate {
    /// The top function's arguments lie outside, and are not in it.
    pub fn total(&self) -> Resources {
        self.kernels.values().map(|(_, resources)| *resources).sum::<Resources>() + self.streams
    }
}

impl Design {
    pub fn resources(&self) -> Estimate {
        let (mut estimate, top) = (Estimate::default(), Summary::of_top(self));
        let mut instances = VecDeque::from([&top]);
        while let Some(instance) = instances.pop_front() {
            let (count, resources) = estimate.kernels.entry(instance.function.clone()).or_default();
            (*count, *resources) = (*count + 1, *resources + instance.own);
            estimate.streams += instance.queues;
            instances.extend(&instance.callees);
        }
        estimate
    }
}

impl Resources {
    pub(crate) fn logic(lookup_tables: u64, flip_flops: u64) -> Self {
        Self { lookup_tables, flip_flops, ..Self::default() }
    }

    /// One stream's queue.
    pub fn of_stream(width: u32, depth: usize) -> Self {
        let (width, size) = (u64::from(width), depth as u64);
        let pointer = u64::from(size.next_power_of_two().ilog2());
        let built = match depth {
            ..=1 => Self::logic(2, width + 1),
            2 => Self::logic(width + 4, 2 * width + 2),
            _ => {
                let items =
                    Memory { width, size, reads: 1, writes: 1, shows_writes: true, shares_port: false };
                items.resources() + Self::logic(7 * pointer + 4, 2 * pointer + 2)
            }
        };
        Self { memory_bits: width * size, ..built }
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
