//! Unroll-and-jam: several iterations of a loop share one pass through its inner loops, so that a
//! tile of accumulators stays in registers and each loaded vector serves all of them.
//!
//! ```text
//! for i in range(M):                    for i in range(0, M, 2):
//!     for k in range(K):          ->        for k in range(K):
//!         c[i] += A[i, k] * b[k]                c[i] += A[i, k] * b[k]; c[i + 1] += A[i + 1, k] * b[k]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Context;
use alluvion_ir::{
    Affine, Block, Key, Kind, Loop, Operation, Predicate, Substitution, Value, clone_block, walk,
    walk_blocks_mut,
};
use alluvion_transform::loops::{bounds, has_loops, loop_mut, loop_of, operation_of, uses_any, written_in};
use rustc_hash::FxHashSet;

use super::SHAPED;
use super::cost::LIKELY;
use super::lanes::varying_values;
use super::legality::Interleaving;
use super::optimizer::{Optimizer, size_of};
use super::report::Note;

/// The number of copies to make. The copying waits until all else is decided, to keep analyses short.
pub(super) const JAM: Key<i64> = Key::internal("cpu.jam");
/// Operations times registers in a jammed body, past which compiling costs more than running gains.
const MAX_JAMMED_SIZE: usize = 640;
const MAX_COPIES: usize = 8;
/// The most registers for accumulators. A quarter of all is left for operands in any case.
const MAX_ACCUMULATORS: usize = 16;

/// The values that each jammed copy computes for itself.
pub(super) fn own_values(counted: &Loop) -> FxHashSet<Value> {
    let mut own = written_in(&counted.body);
    own.extend(varying_values(counted));
    walk(&counted.body, &mut |operation| {
        if operation.operands().iter().any(|operand| own.contains(operand)) {
            own.extend(&operation.results);
        }
    });
    own
}

impl Optimizer<'_> {
    /// Marks the innermost loops that have accumulators, in the lockstep loop at level `lanes`.
    /// Gives whether there was one.
    pub fn choose_jams(
        &mut self,
        block: &mut Block,
        context: &mut Context,
        lanes: usize,
        width: usize,
        notes: &mut Vec<Note>,
    ) -> bool {
        let mut any = false;
        for operation in block {
            context.define(operation, self.values());
            let mut deeper = false;
            self.descend(operation, context, |this, inner, context| {
                deeper |= this.choose_jams(inner, context, lanes, width, notes)
            });
            if let Some(counted) = operation.as_loop().filter(|_| !deeper)
                && let Some(copies) = self.copies(counted, width)
                && self.lockstep_obstacle(counted, context, Interleaving::Bodies, Some(lanes)).is_none()
            {
                notes.push(Note::Done(format!(
                    "{} is unrolled and jammed by {copies}",
                    self.name(counted.counter)
                )));
                operation.attributes.set(JAM, copies as i64);
                deeper = true;
            }
            any |= deeper;
        }
        any
    }

    fn copies(&self, counted: &Loop, width: usize) -> Option<usize> {
        if counted.step != 1 || !has_loops(&counted.body) {
            return None;
        }
        let own = own_values(counted);
        let (mut regular, mut registers, mut widest) = (true, 0, 1);
        walk(&counted.body, &mut |operation| match &operation.kind {
            Kind::For(inner) => {
                regular &= !bounds(inner).any(|bound| uses_any(bound, |value| own.contains(&value)))
            }
            Kind::If { then, otherwise, .. } => regular &= !has_loops(then) && !has_loops(otherwise),
            Kind::Allocate { .. } => {
                let bytes = self.values().array(operation.result()).bytes() * width;
                registers += bytes.div_ceil(self.machine.vector_bytes);
                widest = widest.max(bytes.div_ceil(self.machine.vector_bytes));
            }
            _ => {}
        });
        let room = (self.machine.vector_registers * 3 / 4)
            .min(MAX_ACCUMULATORS)
            .checked_div(registers)
            .filter(|_| regular)?;
        if let Some(copies) = self.tuned_count("jammed_copies", 1..=MAX_COPIES) {
            return Some(copies).filter(|copies| *copies > 1);
        }
        let trips = self.trips(counted.counter) as usize;
        let most = room.min(MAX_COPIES).min(trips).min(MAX_JAMMED_SIZE / (size_of(&counted.body) * widest));
        let divides =
            |copies: &usize| counted.trip_count().is_some_and(|count| count.is_multiple_of(*copies as u64));
        Some((most.div_ceil(2).max(3)..=most).rev().find(divides).unwrap_or(most))
            .filter(|copies| *copies > 1)
    }

    pub fn apply_jams(&mut self, block: &mut Block) {
        walk_blocks_mut(block, &mut |block| {
            for mut operation in mem::take(block) {
                match operation.attributes.get(JAM) {
                    Some(copies) => {
                        operation.attributes.remove(JAM);
                        block.extend(self.unroll_and_jam(operation, copies));
                    }
                    None => block.push(operation),
                }
            }
        });
    }

    pub fn unroll_and_jam(&mut self, mut rest: Operation, copies: i64) -> Block {
        let span = rest.span.clone();
        self.builder.span = span.clone();
        let counted = loop_of(&rest);
        let counter = self.counter_like(counted.counter);
        let mut renamings = Vec::new();
        let mut body = self.builder.nested(|builder| {
            let iterations = (0..copies).map(|copy| builder.apply(Affine::from(counter) + copy));
            renamings
                .extend(iterations.map(|iteration| Substitution::from_iter([(counted.counter, iteration)])));
        });
        body.extend(self.jam(&counted.body, &own_values(counted), &mut renamings));
        let (lower, mut upper) = (counted.lower.clone(), counted.upper.clone());
        if let Some(count) = counted.trip_count() {
            let left = (count % copies as u64) as i64;
            upper[0] = upper[0].clone() - left;
            loop_mut(&mut rest).lower = upper.clone();
            let whole = operation_of(Loop { counter, lower, upper, step: copies, body }, &span);
            return [whole].into_iter().chain((left > 0).then_some(rest)).collect();
        }
        loop_mut(&mut rest).lower = vec![counter.into()];
        loop_mut(&mut rest).upper.push(Affine::from(counter) + (copies - 1));
        let body = self.builder.nested(|builder| {
            let last = Affine::from(counter) + (copies - 1);
            let fits: Vec<_> = upper
                .iter()
                .map(|end| builder.compare_affine(Predicate::Less, last.clone(), end.clone()))
                .collect();
            let all =
                fits.into_iter().reduce(|left, right| builder.binary(alluvion_ir::Binary::And, left, right));
            let condition = all.expect("a loop has an end");
            builder
                .effect(Kind::If { condition, then: body, otherwise: vec![rest] })
                .attributes
                .set(LIKELY, ());
        });
        vec![operation_of(Loop { counter, lower, upper, step: copies, body }, &span)]
    }

    /// One copy of each inner loop, and between them the statements of each iteration in turn.
    fn jam(&mut self, block: &[Operation], own: &FxHashSet<Value>, renamings: &mut [Substitution]) -> Block {
        let mut jammed = Vec::new();
        for run in block.chunk_by(|left, right| left.as_loop().is_none() && right.as_loop().is_none()) {
            if let Some(inner) = run[0].as_loop() {
                let counter = self.counter_like(inner.counter);
                for renaming in renamings.iter_mut() {
                    renaming.insert(inner.counter, counter);
                }
                let body = self.jam(&inner.body, own, renamings);
                let inner = Loop {
                    counter,
                    lower: inner.lower.clone(),
                    upper: inner.upper.clone(),
                    step: inner.step,
                    body,
                };
                let mut operation = operation_of(inner, &run[0].span);
                operation.substitute(&renamings[0]);
                operation.attributes.set(SHAPED, ());
                jammed.push(operation);
                continue;
            }
            for copy in 0..renamings.len() {
                for operation in run {
                    match operation.results.first().filter(|result| copy > 0 && !own.contains(result)) {
                        Some(shared) => {
                            renamings[copy].insert(*shared, renamings[0][shared]);
                        }
                        None => jammed.extend(clone_block(
                            slice::from_ref(operation),
                            None,
                            &mut self.builder.values,
                            &mut renamings[copy],
                        )),
                    }
                }
            }
        }
        jammed
    }
}
