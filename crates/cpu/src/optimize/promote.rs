//! Keeps an element in a variable for as long as a loop touches nothing else that might be it.
//!
//! ```text
//! for k in range(K):                 total, factor = C[i], x[i]
//!     C[i] += A[k] * x[i]      ->    for k in range(K): total += A[k] * factor
//!                                    C[i] = total
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Context, defined_values};
use alluvion_ir::{Affine, Block, Operation, Substitution, Value, walk, walk_blocks_mut};
use alluvion_transform::loops::{
    Promotion, element_of, has_loops, loop_mut, loop_of, substitute_all, uses_any, written_in,
};
use indexmap::IndexSet;

use super::LANES;
use super::optimizer::Optimizer;
use super::threads::INDEPENDENT;

/// More would not stay in registers.
const MAX_PROMOTED: usize = 26;

impl Optimizer<'_> {
    /// `lanes` is the level of the lockstep loop around the block, if there is one.
    pub fn promote(&mut self, block: &mut Block, context: &mut Context, lanes: Option<usize>) {
        for mut operation in mem::take(block) {
            context.define(&operation, self.values());
            let mut write_backs = Vec::new();
            if operation.as_loop().is_some() && !operation.attributes.has(LANES) {
                self.builder.span = operation.span.clone();
                for promotion in self.promotions(&operation, context, lanes) {
                    if promotion.is_written {
                        promotion.apply(
                            &mut self.builder,
                            &self.guards,
                            &mut operation,
                            [block, &mut write_backs],
                        );
                    } else {
                        block.extend(self.hoist_load(&mut operation, promotion.array, promotion.indices));
                    }
                }
            }
            if !operation.attributes.has(LANES) {
                let outside = self.in_tile;
                self.in_tile |= operation.attributes.has(INDEPENDENT);
                self.descend(&mut operation, context, |this, inner, context| {
                    this.promote(inner, context, lanes)
                });
                self.in_tile = outside;
            }
            block.push(operation);
            block.extend(write_backs);
        }
    }

    /// One load for all those of an element in a loop. Unlike a variable, it can be shared by lanes.
    fn hoist_load(&mut self, operation: &mut Operation, array: Value, indices: Vec<Affine>) -> Block {
        let hoisted = self.builder.nested(|builder| {
            builder.load(array, indices.clone());
        });
        let (body, mut renamed) = (&mut loop_mut(operation).body, Substitution::default());
        walk_blocks_mut(body, &mut |block| {
            let loads = block.extract_if(.., |inner| element_of(inner) == Some((array, &indices)));
            renamed.extend(loads.map(|load| (load.result(), hoisted[0].result())));
        });
        substitute_all(body, &renamed);
        self.learn(&hoisted);
        self.learn(body);
        hoisted
    }

    fn promotions(&self, operation: &Operation, context: &Context, lanes: Option<usize>) -> Vec<Promotion> {
        let counted = loop_of(operation);
        let (inner, written) = (defined_values(slice::from_ref(operation)), written_in(&counted.body));

        let vectors = |inner: &Operation| inner.attributes.has(LANES) && !has_loops(&loop_of(inner).body);
        let innermost = !has_loops(&counted.body) || counted.body.iter().all(vectors);
        let mut elements = IndexSet::new();
        walk(&counted.body, &mut |access| {
            elements.extend(element_of(access).filter(|(array, indices)| {
                !indices.is_empty()
                    && (innermost || written.contains(array))
                    && !inner.contains(array)
                    && !indices.iter().any(|index| uses_any(index, |value| inner.contains(&value)))
            }))
        });
        if elements.is_empty() || elements.len() > MAX_PROMOTED || self.fixed_order(operation).is_some() {
            return Vec::new();
        }
        let accesses = self.accesses(slice::from_ref(operation), context);
        let runs = counted.trip_count().is_some_and(|count| count > 0);
        let mut promotions = Vec::new();
        for (array, indices) in elements {
            let promotion = Promotion::new(array, indices.clone(), &accesses);
            let is_reached =
                runs && counted.body.iter().any(|access| element_of(access) == Some((array, indices)));
            let exists = || {
                indices.iter().enumerate().all(|(axis, index)| self.is_in_range(array, axis, index, context))
            };
            let is_safe = is_reached || !(promotion.is_written && self.in_tile) && exists();
            if is_safe && promotion.is_legal(&accesses, context, self.solver_in_lanes(lanes)) {
                promotions.push(promotion);
            }
        }
        promotions
    }
}
