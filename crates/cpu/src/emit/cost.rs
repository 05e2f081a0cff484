//! Estimates how many operations code runs, to decide where it must poll for Ctrl-C.

use crate::optimize::LANES;
use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Function, Kind, Loop, Operation, Values};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

/// A loop that may run more operations than this polls as it goes.
pub const POLLED_COST: u64 = 1 << 22;

/// Each function's cost. A loop that polls pays for itself, and adds little to what is around it.
#[derive(Default)]
pub struct Costs(FxHashMap<String, u64>);

pub fn most_iterations(counted: &Loop, ranges: &Ranges) -> u64 {
    counted.trip_count().unwrap_or_else(|| {
        let range = ranges.of_affine(&counted.counter.into());
        let most = ((range.high - range.low) / counted.step + 1u32).to_u64().unwrap_or(u64::MAX);
        let ends =
            counted.lower.iter().flat_map(|lower| counted.upper.iter().map(move |upper| (lower, upper)));
        let lengths = ends.filter_map(|(lower, upper)| (upper.clone() - lower.clone()).as_constant());
        lengths.fold(most, |most, length| most.min(length.max(0) as u64))
    })
}

impl Costs {
    /// Its callees must have been added.
    pub fn add(&mut self, function: &Function, ranges: &Ranges) {
        self.0.insert(function.name.clone(), self.of_block(&function.body, &function.values, ranges));
    }

    pub fn of_function(&self, name: &str) -> u64 {
        self.0[name]
    }

    pub fn of_block(&self, block: &[Operation], values: &Values, ranges: &Ranges) -> u64 {
        let cost = |operation: &Operation| match &operation.kind {
            Kind::For(counted) if operation.attributes.has(LANES) => {
                self.of_block(&counted.body, values, ranges)
            }
            Kind::For(counted) => {
                let total = most_iterations(counted, ranges).saturating_mul(self.of_block(
                    &counted.body,
                    values,
                    ranges,
                ));
                if total > POLLED_COST { 8 } else { total }
            }
            Kind::While { .. } => 8,
            Kind::Call { callee, .. } => self.0[callee],
            Kind::Allocate { zeroed: true } => values.array(operation.result()).bytes() as u64 / 16,
            // Wide arithmetic grows with the square of its words.
            Kind::Binary(..) => u64::from(values.scalar(operation.result()).width().div_ceil(64)).pow(2),
            _ => operation.blocks().map(|branch| self.of_block(branch, values, ranges)).max().unwrap_or(1),
        };
        block.iter().map(cost).fold(1, u64::saturating_add)
    }
}
