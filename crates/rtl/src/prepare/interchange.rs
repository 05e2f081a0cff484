//! Hides a recurrence by putting independent iterations between its links: the loop that carries it trades
//! places with the one around it. The schedule's `reorder` does the work and the proof, and a form that
//! would reorder a float sum is dropped, so no bit changes.

use std::collections::BTreeSet;
use std::{mem, slice};

use alluvion_ir::analysis::{free_values, jumps_out};
use alluvion_ir::{
    Block, Function, Kind, Loop, Module, Operation, Substitution, Value, Values, clone_block, walk,
};
use alluvion_transform::schedule::{LoopName, Primitive, Schedule};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::shape::Shaper;
use crate::prepared::is_straight;

/// The most inner loops that are tried, and that one is divided into.
const MAX_PARTS: usize = 4;

impl Shaper<'_> {
    /// The shaped forms of a loop in which it has moved inside one of the innermost loops that it holds.
    pub fn interchanged(&mut self, outer: Operation) -> Vec<Block> {
        let mut divided = outer.clone();
        let body = &mut divided.as_loop_mut().expect("a counted loop").body;
        let statements = body.len();
        *body = mem::take(body).into_iter().flat_map(|inner| self.divide(inner)).collect();
        let has_more = body.len() > statements;
        let forms = [Some(outer), has_more.then_some(divided)];
        let mut candidates = Vec::new();
        for nest in forms.iter().flatten() {
            for inner in nest.blocks().flatten().filter_map(innermost).take(MAX_PARTS) {
                let Some(block) = self.reordered(nest, inner.counter) else { continue };
                self.facts.learn(&block, &self.builder.values);
                candidates.push(self.shape_block(block, false));
            }
        }
        candidates
    }

    /// An innermost loop as one loop for each group of statements that shares nothing written with the
    /// others. Two sums that run different ways can then each have the order that suits it.
    fn divide(&mut self, operation: Operation) -> Block {
        let Some(groups) = innermost(&operation).and_then(|counted| independent_groups(&counted.body)) else {
            return vec![operation];
        };
        let part = |group: BTreeSet<usize>| {
            let mut part = operation.clone();
            let body = &mut part.as_loop_mut().expect("an innermost loop").body;
            *body = group.into_iter().map(|position| body[position].clone()).collect();
            clone_block(&[part], None, &mut self.builder.values, &mut Substitution::default())
        };
        groups.into_iter().flat_map(part).collect()
    }

    /// The nest with its outermost loop inside `inner`. It is scheduled as a function of its own, so that the
    /// work does not grow with the code around it.
    fn reordered(&mut self, nest: &Operation, inner: Value) -> Option<Block> {
        let (source, inputs) = (&self.builder.values, free_values(slice::from_ref(nest)));
        let mut values = Values::default();
        let parameters: Vec<_> = inputs.iter().map(|input| values.add_like(source[*input].clone())).collect();
        let mut renamed = inputs.iter().copied().zip(parameters.iter().copied()).collect();
        let mut body = clone_block(slice::from_ref(nest), Some(source), &mut values, &mut renamed);
        body.push(Operation::new(Kind::Return(Vec::new()), &[], &nest.span));
        let counters = [inner, nest.as_loop()?.counter].map(|counter| renamed[&counter]);
        let names = ["rtl.inner", "rtl.outer"];
        let own_names = [0, 1].map(|level| values[counters[level]].name.replace(names[level].into()));
        let (mut module, mut schedule) = (Module::default(), Schedule::default());
        module.add_callee(Function { parameters, body, values, ..Function::default() });
        let axes = names.map(|name| LoopName { function: String::new(), band: None, name: name.into() });
        schedule.apply(&mut module, Primitive::Reorder(axes.to_vec())).ok()?;
        if schedule.reorders_float_reduction() {
            return None;
        }
        // A variable may have become an array, with an element for each trip.
        super::registers::write_out_fills(module.top_mut());
        let Function { parameters, mut body, mut values, .. } = mem::take(module.top_mut());
        for data in values.iter_mut() {
            if let Some(level) =
                names.iter().position(|name| data.name.as_ref().is_some_and(|own| own.starts_with(name)))
            {
                data.name.clone_from(&own_names[level]);
            }
        }
        body.pop();
        let mut restored = parameters.into_iter().zip(inputs).collect();
        Some(clone_block(&body, Some(&values), &mut self.builder.values, &mut restored))
    }
}

fn innermost(operation: &Operation) -> Option<&Loop> {
    operation
        .as_loop()
        .filter(|counted| is_straight(&counted.body) && !is_straight(slice::from_ref(operation)))
}

/// The positions of each group's statements, with what they compute from. `None` if there is but one
/// group, or too many.
fn independent_groups(body: &[Operation]) -> Option<Vec<BTreeSet<usize>>> {
    let (mut written, mut is_ordered) = (IndexSet::new(), jumps_out(body));
    walk(body, &mut |operation| match operation.kind {
        Kind::Store { array, .. } => _ = written.insert(array),
        Kind::Stream { .. } | Kind::Assert { .. } | Kind::Print { .. } => is_ordered = true,
        _ => {}
    });
    // Each group has its statements, and the values that they use.
    let mut groups = Vec::<(BTreeSet<usize>, FxHashSet<Value>)>::new();
    for (position, statement) in body.iter().enumerate().rev() {
        let (mut uses, mut stores) = (FxHashSet::default(), false);
        walk(slice::from_ref(statement), &mut |inner| {
            uses.extend(inner.operands());
            stores |= matches!(inner.kind, Kind::Store { .. });
        });
        let mut fresh = stores.then(Default::default);
        let needed = groups.iter_mut().filter(|(_, used)| match &statement.kind {
            Kind::Directive { array, .. } => used.contains(array),
            _ => statement.results.iter().any(|result| used.contains(result)),
        });
        for (members, used) in needed.chain(&mut fresh) {
            members.insert(position);
            used.extend(&uses);
        }
        groups.extend(fresh);
        for array in uses.iter().filter(|array| written.contains(*array)) {
            let sharers = groups.extract_if(.., |(_, used)| used.contains(array));
            let merged = sharers.reduce(|(members, used), other| (&members | &other.0, &used | &other.1));
            groups.extend(merged);
        }
    }
    let groups: Vec<_> = groups.into_iter().map(|(members, _)| members).collect();
    Some(groups).filter(|groups| !is_ordered && (2..=MAX_PARTS).contains(&groups.len()))
}
