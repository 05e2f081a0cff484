//! Resources as a model counts them, in fractions.

use std::array;
use std::ops::{Add, AddAssign, Mul};

use alluvion_rtl::Resources;

pub const KINDS: usize = Resources::NAMES.len();

// Positions in `Resources::NAMES`.
pub const LOOKUP_TABLES: usize = 0;
pub const FLIP_FLOPS: usize = 1;
pub const MULTIPLIERS: usize = 2;
pub const BLOCK_RAMS: usize = 3;
pub const MEMORY_BITS: usize = 4;
pub const FLOAT_ADDERS: usize = 5;

/// The lookup tables that a multiplier or a block RAM is taken to be worth.
const BLOCK_AREA: f64 = 250.0;

/// Whether only operators take it, so that nests which run in turn can share it.
pub fn is_unit(kind: usize) -> bool {
    kind == MULTIPLIERS || kind >= FLOAT_ADDERS
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Amounts(pub [f64; KINDS]);

impl Amounts {
    pub fn of_kind(kind: usize, amount: f64) -> Self {
        Self(array::from_fn(|own| if own == kind { amount } else { 0.0 }))
    }

    /// All of it as one figure, in lookup tables.
    pub fn area(&self) -> f64 {
        let blocks = self.0[MULTIPLIERS] + self.0[BLOCK_RAMS];
        self.0[LOOKUP_TABLES] + self.0[FLIP_FLOPS] / 2.0 + BLOCK_AREA * blocks
    }

    pub fn beyond(self, other: Self) -> Self {
        Self(array::from_fn(|kind| (self.0[kind] - other.0[kind]).max(0.0)))
    }
}

impl From<Resources> for Amounts {
    fn from(resources: Resources) -> Self {
        Self(resources.amounts().map(|amount| amount as f64))
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(array::from_fn(|kind| self.0[kind] + other.0[kind]))
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<f64> for Amounts {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|amount| amount * factor))
    }
}
