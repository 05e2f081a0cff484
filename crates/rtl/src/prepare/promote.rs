//! Keeps an element in a register while a pipelined loop accumulates into it, because a trip through
//! memory would lengthen the interval.

use std::slice;

use alluvion_ir::analysis::{Access, Effects, Pair, accesses, defined_values, jumps_out};
use alluvion_ir::{Affine, ArrayType, Block, Kind, Operation, Value, walk_mut};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::banks::is_memory;
use super::shape::Shaper;
use crate::prepared::are_apart;

type Element = (Value, Vec<Affine>);

impl Shaper<'_> {
    /// An innermost loop, between the loads and the stores of the elements that it keeps.
    pub fn promote(&mut self, mut operation: Operation) -> Block {
        self.builder.span = operation.span.clone();
        let (mut before, mut after, mut variables) = (Block::new(), Block::new(), FxHashMap::default());
        for ((array, indices), is_written) in self.promotable(&operation) {
            let variable = self.builder.values.add(ArrayType::new(self.builder.scalar(array), []));
            self.builder.values[variable].name = self.builder.values[array].name.clone();
            variables.insert((array, indices.clone()), variable);
            before.push(Operation::new(Kind::Allocate { zeroed: false }, &[variable], &operation.span));
            before.extend(self.builder.nested(|builder| {
                let element = builder.load(array, indices.clone());
                builder.store(element, variable, Vec::new());
            }));
            if is_written {
                after.extend(self.builder.nested(|builder| {
                    let element = builder.load(variable, Vec::new());
                    builder.store(element, array, indices);
                }));
            }
        }
        walk_mut(slice::from_mut(&mut operation), &mut |inner| {
            if let Kind::Load { array, indices } | Kind::Store { array, indices, .. } = &mut inner.kind
                && let Some(variable) = variables.get(&self.element(*array, indices))
            {
                (*array, *indices) = (*variable, Vec::new());
            }
        });
        [before, vec![operation], after].concat()
    }

    fn element(&self, array: Value, indices: &[Affine]) -> Element {
        (array, indices.iter().map(|index| self.facts.guards.expand(index)).collect())
    }

    /// The elements that every trip touches, that nothing else in the loop can be, and that compete with
    /// a write or another read. With each, whether it is written.
    fn promotable(&self, operation: &Operation) -> Vec<(Element, bool)> {
        let (values, facts, statement) = (&self.builder.values, &self.facts, slice::from_ref(operation));
        let Some(counted) = operation.as_loop() else { return Vec::new() };
        let inner = defined_values(statement);
        let all = accesses(statement, &self.context, values, &Effects::default(), &facts.guards);
        let fixed_element = |operation: &Operation| match &operation.kind {
            Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                let mut varies = inner.contains(array);
                indices
                    .iter()
                    .for_each(|index| index.for_each_value(&mut |used| varies |= inner.contains(&used)));
                (!varies && is_memory(&facts.windows, *array, values.array(*array)))
                    .then(|| self.element(*array, indices))
            }
            _ => None,
        };
        let reached = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
        // With each, whether every trip stores it.
        let mut elements = IndexMap::<Element, bool>::new();
        for access in reached {
            if let Some(element) = fixed_element(access) {
                *elements.entry(element).or_default() |= matches!(access.kind, Kind::Store { .. });
            }
        }
        let runs = counted.trip_count().is_some_and(|trips| trips > 0);
        let choose = |((array, indices), is_stored): (Element, bool)| {
            let (own, others): (Vec<&Access>, Vec<_>) = all
                .iter()
                .filter(|access| access.array == array)
                .partition(|access| access.indices.as_ref() == Some(&indices));
            let writes = own.iter().any(|access| access.writes);
            // The register stands for the element throughout, even in a run with no trips.
            let held = Access { context: self.context.clone(), writes, ..Access::clone(own.first()?) };
            let meets = |other: &&Access| {
                held.conflicts_with(other)
                    && !indices
                        .iter()
                        .zip(other.indices.iter().flatten())
                        .any(|(own, other)| are_apart(own, other))
                    && Pair::overlapping(&held, other, self.context.loops.len(), &facts.ranges).is_possible()
            };
            // Other kernels may use the element, as long as the program itself never writes it.
            let is_harmless = runs && (is_stored || !writes || !self.shared.contains(&array));
            let is_safe = || is_harmless || self.is_private(array, &indices);
            ((writes || !others.is_empty()) && is_safe() && !others.iter().any(meets))
                .then_some(((array, indices), writes))
        };
        elements.into_iter().filter_map(choose).collect()
    }

    /// Whether an element may be read and written back where the program might not touch it: it exists,
    /// and no other kernel can be using it.
    fn is_private(&self, array: Value, indices: &[Affine]) -> bool {
        let exists = |(index, extent): (&Affine, &usize)| {
            let room = Affine::from((*extent as i64).wrapping_sub(1)) - index.clone();
            [index, &room].iter().all(|margin| self.context.proves_non_negative(margin, &self.facts.ranges))
        };
        !self.shared.contains(&array)
            && indices.iter().zip(&self.builder.values.array(array).shape).all(exists)
    }
}
