//! Fuses neighbouring element-by-element nests, so that their data passes through the cache once.
//!
//! ```text
//! for i in range(N): B[i] = A[i] + 1           for i in range(N):
//! for i in range(N): C[i] = B[i] * 2     ->        B[i] = A[i] + 1; C[i] = B[i] * 2
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Key, Kind, Operation, Substitution};
use alluvion_transform::loops::{has_loops, loop_of, subscripts, substitute_all};
use rustc_hash::FxHashSet;

use super::band::Band;
use super::lanes::lane_stride;
use super::optimizer::{Optimizer, size_of};

/// On a loop that was several.
pub(super) const FUSED: Key<()> = Key::internal("cpu.fused");
const MAX_FUSED_SIZE: usize = 100;

impl Optimizer<'_> {
    pub fn fuse(&mut self, block: &mut Block, context: &mut Context) {
        // The position of the last loop, while everything after it could as well come before it.
        let mut previous = None;
        for mut operation in mem::take(block) {
            context.define(&operation, self.values());
            self.descend(&mut operation, context, Self::fuse);
            if operation.as_loop().is_some() {
                if let Some(position) = previous
                    && let Some(fused) = self.fused([&block[position], &operation], context)
                {
                    block.remove(position);
                    operation = fused;
                }
                previous = Some(block.len());
            } else if !operation.is_pure() && !matches!(operation.kind, Kind::Allocate { .. }) {
                previous = None;
            }
            block.push(operation);
        }
    }

    fn fused(&mut self, nests: [&Operation; 2], context: &Context) -> Option<Operation> {
        let small = |nest: &&Operation| size_of(slice::from_ref(*nest)) < MAX_FUSED_SIZE;
        if !nests
            .iter()
            .all(|nest| small(nest) && loop_of(nest).step == 1 && self.fixed_order(nest).is_none())
        {
            return None;
        }
        let [mut first, mut second] = nests.map(|nest| Band::of(loop_of(nest).clone(), &nest.span));
        let mut loops = first.loops.iter().zip(&second.loops);
        if first.loops.len() != second.loops.len()
            || has_loops(&first.body)
            || has_loops(&second.body)
            || !loops.all(|(left, right)| (&left.lower, &left.upper) == (&right.lower, &right.upper))
        {
            return None;
        }
        let (counters, earlier) = (first.counters(), first.body.len());
        let renamed: Substitution = second.counters().into_iter().zip(counters.iter().copied()).collect();
        substitute_all(&mut second.body, &renamed);
        first.body.extend(self.copy_block(&second.body));
        self.learn(&first.body);

        let accesses = self.band_accesses(&first, context);
        let arrays = |in_first: bool| -> FxHashSet<_> {
            accesses
                .iter()
                .filter(|access| (access.statement < earlier) == in_first)
                .map(|access| access.array)
                .collect()
        };
        let streams = accesses.iter().all(|access| {
            let (array, indices) = (self.values().array(access.array), subscripts(access));
            matches!(
                lane_stride(array, indices, counters[counters.len() - 1], &FxHashSet::default()),
                Some(-1..=1)
            )
        });
        // With no dependence between iterations, fusing is legal and costs no parallelism.
        let depth = context.loops.len();
        if !streams
            || arrays(true).is_disjoint(&arrays(false))
            || (depth..depth + counters.len()).any(|level| self.carrier_among(&accesses, level).is_some())
        {
            return None;
        }
        let mut fused = self.realize(first, context);
        fused.attributes.set(FUSED, ());
        Some(fused)
    }
}
