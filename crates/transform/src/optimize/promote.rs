//! Keeps an element in a variable for as long as a loop touches nothing else that might be it.

use std::{mem, slice};

use alluvion_ir::analysis::{Access, Context, defined_values};
use alluvion_ir::{
    Affine, ArrayType, Block, Kind, Operation, Substitution, Value, walk_blocks_mut, walk_mut,
};
use indexmap::IndexSet;

use super::LANES;
use super::study::{Optimizer, element_mut, element_of, has_loops, loop_mut, loop_of, uses_any, written_in};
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
                for (array, indices, written) in self.promotable(&operation, context, lanes) {
                    if !written {
                        block.extend(self.hoist_load(&mut operation, array, indices));
                        continue;
                    }
                    let variable = self.builder.values.add(ArrayType::new(self.values().scalar(array), []));
                    walk_mut(slice::from_mut(&mut operation), &mut |inner| {
                        if let Some((target, place)) = element_mut(inner)
                            && (*target, &*place) == (array, &indices)
                        {
                            (*target, *place) = (variable, Vec::new());
                        }
                    });
                    block.push(Operation::new(
                        Kind::Allocate { zeroed: false },
                        &[variable],
                        &operation.span,
                    ));
                    block.extend(self.transfer((array, indices.clone()), (variable, Vec::new())));
                    write_backs.extend(self.transfer((variable, Vec::new()), (array, indices)));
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
        let hoisted = self.builder.nested(|builder| _ = builder.load(array, indices.clone()));
        let (body, mut renamed) = (&mut loop_mut(operation).body, Substitution::default());
        walk_blocks_mut(body, &mut |block| {
            let loads = block.extract_if(.., |inner| element_of(inner) == Some((array, &indices)));
            renamed.extend(loads.map(|load| (load.result(), hoisted[0].result())));
        });
        walk_mut(body, &mut |inner| inner.substitute(&renamed));
        self.learn(&hoisted);
        self.learn(body);
        hoisted
    }

    /// A load of one element, and a store of it to another.
    pub fn transfer(&mut self, source: (Value, Vec<Affine>), target: (Value, Vec<Affine>)) -> Block {
        self.builder.nested(|builder| {
            let element = builder.load(source.0, source.1);
            builder.store(element, target.0, target.1);
        })
    }

    /// The elements to promote around a loop, and whether it writes each.
    fn promotable(
        &self,
        operation: &Operation,
        context: &Context,
        lanes: Option<usize>,
    ) -> Vec<(Value, Vec<Affine>, bool)> {
        let counted = loop_of(operation);
        let (inner, written) = (defined_values(slice::from_ref(operation)), written_in(&counted.body));
        let lane = lanes.and_then(|level| context.loops[level].counter);
        let vectors = |inner: &Operation| inner.attributes.has(LANES) && !has_loops(&loop_of(inner).body);
        let innermost = !has_loops(&counted.body) || counted.body.iter().all(vectors);
        let mut elements = IndexSet::new();
        alluvion_ir::walk(&counted.body, &mut |access| {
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
        let depth = context.loops.len();
        let promotable = elements.into_iter().filter_map(|(array, indices)| {
            let same_array = accesses.iter().filter(|access| access.array == array);
            let (own, others): (Vec<_>, Vec<_>) =
                same_array.partition(|access| access.indices.as_ref() == Some(indices));
            let writes = own.iter().any(|access| access.writes);
            // The variable stands for the element throughout, even if the loop never reaches it.
            let held = Access { context: context.clone(), writes, ..(*own.first()?).clone() };
            let meets = |other: &Access| {
                held.conflicts_with(other) && self.is_possible(self.meeting([&held, other], depth, lanes))
            };
            let shared_by_lanes = || {
                let (Some(lane), true) = (lane, writes) else { return false };
                let mut pair = self.meeting([&held, &held], depth, lanes);
                pair.order(&lane.into(), alluvion_ir::analysis::Direction::Earlier, &lane.into());
                self.is_possible(pair)
            };
            let reached = counted.trip_count().is_some_and(|count| count > 0)
                && counted.body.iter().any(|access| element_of(access) == Some((array, indices)));
            let in_range = || {
                indices.iter().enumerate().all(|(axis, index)| self.is_in_range(array, axis, index, context))
            };
            ((reached || !(writes && self.in_tile) && in_range())
                && !others.into_iter().any(meets)
                && !shared_by_lanes())
            .then(|| (array, indices.clone(), writes))
        });
        promotable.collect()
    }
}
