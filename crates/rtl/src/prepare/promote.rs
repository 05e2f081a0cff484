//! Keeps an element in a register while a pipelined loop accumulates into it, because a trip through
//! memory would lengthen the interval.

use std::slice;

use alluvion_ir::analysis::{Access, Context, Effects, Pair, accesses, jumps_out};
use alluvion_ir::{Affine, ArrayType, Block, Kind, Operation, Value, walk, walk_mut};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::shape::Shaper;

type Element = (Value, Vec<Affine>);

fn element_of(operation: &mut Operation) -> Option<(&mut Value, &mut Vec<Affine>)> {
    match &mut operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => Some((array, indices)),
        _ => None,
    }
}

impl Shaper<'_> {
    /// An innermost loop, between the loads and the stores of the elements that it keeps.
    pub fn promote(&mut self, mut operation: Operation) -> Block {
        self.builder.span = operation.span.clone();
        let (mut before, mut after) = (Block::new(), Block::new());
        for ((array, indices), is_written) in self.promotable(&operation) {
            let variable = self.builder.values.add(ArrayType::new(self.builder.scalar(array), []));
            self.builder.values[variable].name = self.builder.values[array].name.clone();
            let guards = &self.facts.guards;
            walk_mut(slice::from_mut(&mut operation), &mut |inner| {
                if let Some((target, place)) = element_of(inner)
                    && *target == array
                    && place.iter().zip(&indices).all(|(own, other)| guards.expand(own) == *other)
                {
                    (*target, *place) = (variable, Vec::new());
                }
            });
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
        [before, vec![operation], after].concat()
    }

    /// The elements that every trip touches, that nothing else in the loop can be, and that compete with
    /// a write or another read. With each, whether it is written.
    fn promotable(&self, operation: &Operation) -> Vec<(Element, bool)> {
        let (values, facts, statement) = (&self.builder.values, &self.facts, slice::from_ref(operation));
        let Some(counted) = operation.as_loop() else { return Vec::new() };
        let mut inner = FxHashSet::from_iter([counted.counter]);
        walk(&counted.body, &mut |each| inner.extend(&each.results));
        let all = accesses(statement, &self.context, values, &Effects::default(), &facts.guards);
        let is_fixed = |operation: &Operation| match &operation.kind {
            Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                let is_memory = facts
                    .windows
                    .get(array)
                    .map_or(values.array(*array).count() > 1, |window| !window.layout.is_registers());
                let varies = operation
                    .operands()
                    .iter()
                    .rev()
                    .take_while(|operand| *operand != array)
                    .chain([array])
                    .any(|used| inner.contains(used));
                (is_memory && !varies)
                    .then(|| (*array, indices.iter().map(|index| facts.guards.expand(index)).collect()))
            }
            _ => None,
        };
        let reached = counted.body.iter().take_while(|each| !jumps_out(slice::from_ref(each)));
        let elements: IndexSet<Element> = reached.filter_map(is_fixed).collect();
        let runs = counted.trip_count().is_some_and(|trips| trips > 0);
        let choose = |(array, indices): Element| {
            let (own, others): (Vec<&Access>, Vec<_>) = all
                .iter()
                .filter(|access| access.array == array)
                .partition(|access| access.indices.as_ref() == Some(&indices));
            let writes = own.iter().any(|access| access.writes);
            // The register stands for the element throughout, even in a run with no trips.
            let held = Access { context: self.context.clone(), writes, ..Access::clone(own.first()?) };
            let meets = |other: &&Access| {
                held.conflicts_with(other)
                    && Pair::overlapping(&held, other, self.context.loops.len(), &facts.ranges).is_possible()
            };
            let is_own = || self.is_private(array, &indices, &self.context);
            ((writes || !others.is_empty()) && (runs || is_own()) && !others.iter().any(meets))
                .then_some(((array, indices), writes))
        };
        elements.into_iter().filter_map(choose).collect()
    }

    /// Whether an element may be read and written back where the program might not touch it: it exists,
    /// and no other kernel can be using it.
    fn is_private(&self, array: Value, indices: &[Affine], context: &Context) -> bool {
        let exists = |(index, extent): (&Affine, &usize)| {
            let room = Affine::from((*extent as i64).wrapping_sub(1)) - index.clone();
            [index, &room].iter().all(|margin| context.proves_non_negative(margin, &self.facts.ranges))
        };
        !self.shared.contains(&array)
            && indices.iter().zip(&self.builder.values.array(array).shape).all(exists)
    }
}
