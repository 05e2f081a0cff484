//! Keeps an element in a register while a pipelined loop accumulates into it, because a round trip through
//! memory would lengthen the initiation interval.
//!
//! ```text
//! for k in range(K):            y_i = y[i]
//!     y[i] += A[i, k]     ->    for k in range(K): y_i += A[i, k]
//!                               y[i] = y_i
//! ```

use std::slice;

use alluvion_ir::analysis::{Effects, accesses, defined_values, jumps_out};
use alluvion_ir::{Affine, Block, Kind, Operation, Value};
use alluvion_transform::loops::{Promotion, Solver, element_of, is_in_range, loop_of, uses_any};
use indexmap::IndexMap;

use super::banks::is_memory;
use super::shape::Shaper;

impl Shaper<'_> {
    /// An innermost loop, between the loads and the stores of the elements that it keeps.
    pub fn promote(&mut self, mut operation: Operation) -> Block {
        let (mut before, mut after) = (Block::new(), Block::new());
        for promotion in self.promotions(&operation) {
            let variable =
                promotion.apply(self.builder, &self.facts.guards, &mut operation, [&mut before, &mut after]);
            self.builder.values[variable].name = self.builder.values[promotion.array].name.clone();
        }
        [before, vec![operation], after].concat()
    }

    /// Those of the elements that every iteration touches which compete for a port with a write or another read.
    fn promotions(&self, operation: &Operation) -> Vec<Promotion> {
        let (values, facts) = (&self.builder.values, &self.facts);
        let (counted, inner) = (loop_of(operation), defined_values(slice::from_ref(operation)));
        // With each element, whether every iteration stores it.
        let mut elements = IndexMap::<(Value, Vec<Affine>), bool>::new();
        for access in counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each))) {
            if let Some((array, indices)) = element_of(access)
                && !inner.contains(&array)
                && !indices.iter().any(|index| uses_any(index, |used| inner.contains(&used)))
                && is_memory(&facts.placements, array, values.array(array))
            {
                let indices = indices.iter().map(|index| facts.guards.expand(index)).collect();
                *elements.entry((array, indices)).or_default() |= matches!(access.kind, Kind::Store { .. });
            }
        }
        let all =
            accesses(slice::from_ref(operation), &self.context, values, &Effects::default(), &facts.guards);
        let runs = counted.trip_count().is_some_and(|trips| trips > 0);
        let mut promotions = Vec::new();
        for ((array, indices), is_always_stored) in elements {
            let promotion = Promotion::new(array, indices, &all);
            let mut axes = promotion.indices.iter().zip(&values.array(array).shape);
            let is_safe = if self.shared.contains(&array) {
                // Other kernels may use the element, unless this one is sure to write it.
                runs && (is_always_stored || !promotion.is_written)
            } else {
                runs || axes.all(|(index, extent)| is_in_range(index, *extent, &self.context, &facts.ranges))
            };
            let competes = promotion.is_written || promotion.others(&all).next().is_some();
            if competes && is_safe && promotion.is_legal(&all, &self.context, Solver::new(&facts.ranges)) {
                promotions.push(promotion);
            }
        }
        promotions
    }
}
