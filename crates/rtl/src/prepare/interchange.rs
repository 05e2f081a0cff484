//! Loop interchange hides a recurrence, by putting independent iterations between its links. The loop that
//! carries it trades places with the one around it. No float sum is reordered, so no bit changes.
//!
//! ```text
//! for i in range(M):                for k in range(K):
//!     for k in range(K):      ->        for i in range(M):
//!         y[i] += A[i, k]                   y[i] += A[i, k]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Effects, jumps_out};
use alluvion_ir::{Block, Function, Kind, Loop, Module, Operation, Substitution, Value, clone_block};
use alluvion_transform::loops::{
    Checker, Floats, Nest, Statements, contains, loop_mut, loop_of, permute, privatize,
};

use super::registers::write_out_fills;
use super::shape::Shaper;
use crate::prepared::is_straight;

/// The most inner loops that are tried, and that one is distributed into.
const MAX_PARTS: usize = 4;

impl Shaper<'_> {
    /// The shaped forms of a loop in which it has moved inside one of the innermost loops that it holds.
    pub fn interchanged(&mut self, outer: Operation) -> Vec<Block> {
        let mut distributed = outer.clone();
        let body = &mut loop_mut(&mut distributed).body;
        *body = mem::take(body).into_iter().flat_map(|inner| self.distribute(inner)).collect();
        let has_more = body.len() > loop_of(&outer).body.len();
        let mut candidates = Vec::new();
        for form in [outer].into_iter().chain(has_more.then_some(distributed)) {
            for inner in loop_of(&form).body.iter().filter_map(innermost).take(MAX_PARTS) {
                let Some(block) = self.permuted(&form, inner.counter) else { continue };
                self.facts.learn(&block, &self.builder.values);
                candidates.push(self.shape_block(block, false));
            }
        }
        candidates
    }

    /// An innermost loop as one loop for each group of statements that shares nothing written with the
    /// others. Two sums that run different ways can then each have the order that suits it.
    fn distribute(&mut self, operation: Operation) -> Block {
        let is_ordered = |inner: &Operation| Effects::default().is_ordered(inner);
        let Some(counted) = innermost(&operation)
            .filter(|counted| !jumps_out(&counted.body) && !contains(&counted.body, is_ordered))
        else {
            return vec![operation];
        };
        let statements = Statements::new(counted);
        let groups = statements.independent_groups();
        if !(2..=MAX_PARTS).contains(&groups.len()) {
            return vec![operation];
        }
        let part = |group: &Vec<usize>| {
            let part = Operation { kind: Kind::For(statements.part(group)), ..operation.clone() };
            clone_block(&[part], None, &mut self.builder.values, &mut Substitution::default())
        };
        groups.iter().rev().flat_map(part).collect()
    }

    /// A copy of a loop that has moved inside `inner`, if that is legal.
    fn permuted(&mut self, outer: &Operation, inner: Value) -> Option<Block> {
        let mut original = Nest::new(slice::from_ref(outer), &self.builder.values);
        let order = [original.local(inner)?, original.local(loop_of(outer).counter)?];
        let no_callees = Module::default();
        let attempt = |mut nest: Nest| {
            permute(&mut nest, &order, &mut Checker::new(&no_callees, Floats::KeepOrder)).map(|()| nest)
        };
        let nest = match attempt(original.clone()) {
            Err(obstacle) if obstacle.is_dependence && privatize(&mut original, &[0]) => attempt(original),
            outcome => outcome,
        };
        let body = nest.ok()?.into_block(&mut self.builder.values);
        // A variable may have become an array, with an element for each iteration.
        let mut filled =
            Function { body, values: mem::take(&mut self.builder.values), ..Function::default() };
        write_out_fills(&mut filled);
        self.builder.values = filled.values;
        Some(clone_block(&filled.body, None, &mut self.builder.values, &mut Substitution::default()))
    }
}

fn innermost(operation: &Operation) -> Option<&Loop> {
    operation
        .as_loop()
        .filter(|counted| is_straight(&counted.body) && !is_straight(slice::from_ref(operation)))
}
