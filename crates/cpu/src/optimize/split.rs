//! Index-set splitting: cuts the iterations of nests whose dependences forbid lockstep as they stand.
//!
//! ```text
//! for j in range(N):             for j in range(k): D[j] += D[k]           # in lanes
//!     D[j] += D[k]         ->    D[k] += D[k]
//!                                for j in range(k + 1, N): D[j] += D[k]    # in lanes
//! ```

use std::slice;

use alluvion_ir::analysis::{Context, defined_values};
use alluvion_ir::{Affine, ArrayType, Block, Kind, Operation, walk_mut};
use alluvion_transform::loops::{
    Statements, bounds, conflicts, element_mut, limits, loop_mut, loop_of, operation_of, strip_mine, uses_any,
};

use super::optimizer::Optimizer;

impl Optimizer<'_> {
    /// Cuts a loop around the one iteration that writes what all the others read.
    pub fn cut_around_pivot(&mut self, operation: &Operation, context: &Context) -> Option<Block> {
        let counted = loop_of(operation);
        let inner = defined_values(slice::from_ref(operation));
        let fixed = |index: &Affine| !uses_any(index, |value| inner.contains(&value));
        let accesses = self.accesses(slice::from_ref(operation), context);
        let pivot =
            conflicts(&accesses, &accesses).filter(|[load, _]| !load.writes).find_map(|[load, store]| {
                let subscripts = load.indices.iter().flatten().zip(store.indices.iter().flatten());
                let candidates = subscripts.filter(|(read, _)| fixed(read));
                candidates.map(|(read, written)| read.clone() - written.clone() + counted.counter).find(fixed)
            })?;
        limits(&pivot, &self.ranges)?;
        let cuts = [None, Some(pivot.clone()), Some(pivot + 1), None];
        let parts = cuts.windows(2).map(|ends| {
            let mut part = self.copy(operation);
            loop_mut(&mut part).lower.extend(ends[0].clone());
            loop_mut(&mut part).upper.extend(ends[1].clone());
            self.prune_bounds(loop_mut(&mut part), context);
            part
        });
        let parts: Block = parts.collect();
        self.learn(&parts);
        Some(parts)
    }

    /// Takes a loop `size` iterations at a time, where each needs all those before it, as in a
    /// substitution or a factorisation. What needs only earlier chunks becomes a loop of its own.
    pub fn cut_at_diagonal(
        &mut self,
        operation: &Operation,
        size: i64,
        context: &Context,
    ) -> Option<Operation> {
        let original = loop_of(operation);
        let position = original.body.iter().position(|inner| inner.as_loop().is_some())?;
        let (triangle, inner) = (loop_of(&original.body[position]), defined_values(&original.body));
        let [end] = &triangle.upper[..] else { return None };
        if end.coefficient(original.counter) != Some(1)
            || triangle.step != 1
            || triangle.lower.iter().any(|lower| lower.uses(original.counter))
            || bounds(triangle).any(|bound| uses_any(bound, |value| inner.contains(&value)))
        {
            return None;
        }
        let mut rows = self.copy(operation);
        let counted = loop_mut(&mut rows);
        let mut chunks = strip_mine(counted, size, &mut self.builder.values);
        let cut = end.substitute(original.counter, &chunks.counter.into());
        let mut rest = self.copy(&counted.body[position]);
        loop_mut(&mut rest).lower.push(cut.clone());
        loop_mut(&mut counted.body[position]).upper = vec![cut];
        counted.body.insert(position + 1, rest);
        let head = counted.body[..=position].iter().filter(|inner| Statements::is_statement(inner)).count();
        let row = Affine::from(counted.counter) - chunks.counter;
        chunks.body = self.expand_variables(&mut counted.body, position, &[row], &[size as usize]);
        chunks.body.push(rows);
        let mut nest = operation_of(chunks, &operation.span);
        self.learn(slice::from_ref(&nest));

        let chunks = loop_mut(&mut nest);
        let rows = chunks.body.pop().expect("just pushed");
        let (statements, dependences) = self.statements(loop_of(&rows), &self.inside(chunks, context))?;
        if dependences.all_edges().any(|(source, sink, ())| source >= head && sink < head) {
            return None;
        }
        for chosen in [0..head, head..dependences.node_count()] {
            chunks.body.push(self.part(&statements, &Vec::from_iter(chosen), &rows.span));
        }
        let mut nest = vec![nest];
        self.prune_all_bounds(&mut nest, &mut context.clone());
        nest.pop()
    }

    /// Interleaving the variables among a loop body's first operations into arrays with an element for each
    /// iteration, and gives their allocations.
    pub fn expand_variables(
        &mut self,
        body: &mut Block,
        before: usize,
        element: &[Affine],
        shape: &[usize],
    ) -> Block {
        let values = &mut self.builder.values;
        let is_variable = |operation: &mut Operation| {
            matches!(operation.kind, Kind::Allocate { .. })
                && values.array(operation.result()).shape.is_empty()
        };
        let allocations: Block = body.extract_if(..before, is_variable).collect();
        for variable in allocations.iter().map(Operation::result) {
            values[variable].value_type = ArrayType::new(values.scalar(variable), shape).into();
            walk_mut(body, &mut |operation| {
                if let Some((_, indices)) = element_mut(operation).filter(|(array, _)| **array == variable) {
                    indices.extend_from_slice(element);
                }
            });
        }
        allocations
    }
}
