//! Loop interchange hides a recurrence, by putting independent iterations between its links. The loop that
//! carries it trades places with the one around it, or several that carry it with several around them. No float
//! sum is reordered, so no bit changes.
//!
//! ```text
//! for i in range(M):                for k in range(K):
//!     for k in range(K):      ->        for i in range(M):
//!         y[i] += A[i, k]                   y[i] += A[i, k]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Effects, defined_values, jumps_out};
use alluvion_ir::{
    Affine, Block, Function, Kind, Loop, Module, Operation, Substitution, Value, clone_block, walk,
};
use alluvion_transform::loops::{
    Checker, Floats, Nest, Statements, contains, element_of, loop_mut, loop_of, permute, privatize,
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
            let (own, body) = (loop_of(&form).counter, &loop_of(&form).body);
            let swaps =
                body.iter().filter_map(innermost).take(MAX_PARTS).map(|inner| vec![inner.counter, own]);
            for order in swaps.chain(reduction_outermost(&form)) {
                let Some(block) = self.permuted(&form, &order) else { continue };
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

    /// A copy of a loop whose nest has this order, if that is legal.
    fn permuted(&mut self, outer: &Operation, order: &[Value]) -> Option<Block> {
        let mut original = Nest::new(slice::from_ref(outer), &self.builder.values);
        let order: Vec<_> = order.iter().map(|counter| original.local(*counter)).collect::<Option<_>>()?;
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

/// For a nest of three loops or more whose inner ones add to one element, as in a convolution: the order in which
/// those come first, and the loops over the elements last.
fn reduction_outermost(outer: &Operation) -> Option<Vec<Value>> {
    let mut chain = vec![loop_of(outer)];
    while !is_straight(&chain[chain.len() - 1].body) {
        let mut inner = chain[chain.len() - 1].body.iter().filter(|each| !is_straight(slice::from_ref(each)));
        chain.push(inner.next().filter(|_| inner.next().is_none())?.as_loop()?);
    }
    let (body, mut updated) = (&chain[chain.len() - 1].body, Vec::new());
    walk(body, &mut |store| {
        let loads_it = |load: &Operation| {
            matches!(load.kind, Kind::Load { .. }) && element_of(load) == element_of(store)
        };
        if matches!(store.kind, Kind::Store { .. }) && contains(body, loads_it) {
            updated.extend(element_of(store));
        }
    });
    let accumulates = |counted: &&Loop| {
        let own = defined_values(&counted.body);
        let is_kept = |(array, indices): &(Value, &Vec<Affine>)| {
            !own.contains(array) && !indices.iter().any(|index| index.uses(counted.counter))
        };
        updated.iter().any(is_kept)
    };
    let first = chain.iter().position(accumulates).filter(|first| *first > 0 && chain.len() > 2)?;
    chain.rotate_left(first);
    Some(chain.iter().map(|counted| counted.counter).collect())
}

fn innermost(operation: &Operation) -> Option<&Loop> {
    operation
        .as_loop()
        .filter(|counted| is_straight(&counted.body) && !is_straight(slice::from_ref(operation)))
}
