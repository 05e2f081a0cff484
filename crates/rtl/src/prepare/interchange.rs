//! Hides a recurrence by putting independent iterations between its links: the loop that carries it trades
//! places with the one around it. The schedule's `reorder` does the work and the proof, and a form that
//! would reorder a float sum is dropped, so no bit changes.

use std::{mem, slice};

use alluvion_ir::{Block, Function, Kind, Module, Operation, Value, walk};
use alluvion_transform::schedule::{LoopName, Primitive, Schedule};
use indexmap::IndexSet;

use super::flatten::Shaper;
use crate::lower::is_straight;

impl Shaper<'_> {
    /// The shaped forms of a loop in which it has moved inside one of the innermost loops that it holds.
    pub fn interchanged(&mut self, outer: Operation) -> Vec<Block> {
        let counted = outer.as_loop().expect("a counted loop");
        let is_innermost = |inner: &&Operation| {
            inner.as_loop().is_some_and(|inner| is_straight(&inner.body))
                && !is_straight(slice::from_ref(inner))
        };
        let inner: Vec<_> = counted
            .body
            .iter()
            .filter(is_innermost)
            .filter_map(|inner| Some(inner.as_loop()?.counter))
            .collect();
        let reordered: Vec<_> = inner.into_iter().filter_map(|inner| self.reordered(&outer, inner)).collect();
        let shape = |block: Block| {
            self.facts.learn(&block, &self.builder.values);
            self.shape_block(block, false)
        };
        reordered.into_iter().map(shape).collect()
    }

    fn reordered(&mut self, nest: &Operation, inner: Value) -> Option<Block> {
        let (mut defined, mut used) = (IndexSet::new(), IndexSet::new());
        walk(slice::from_ref(nest), &mut |operation| {
            defined.extend(
                operation.results.iter().copied().chain(operation.as_loop().map(|counted| counted.counter)),
            );
            used.extend(operation.operands());
        });
        let mut values = self.builder.values.clone();
        let counters = [inner, nest.as_loop()?.counter];
        let names = ["rtl.inner", "rtl.outer"];
        let own_names = [0, 1].map(|level| values[counters[level]].name.replace(names[level].into()));
        let body = vec![nest.clone(), Operation::new(Kind::Return(Vec::new()), &[], &nest.span)];
        let parameters = used.difference(&defined).copied().collect();
        let (mut module, mut schedule) = (Module::default(), Schedule::default());
        module.add_callee(Function { parameters, body, values, ..Function::default() });
        let axes = names.map(|name| LoopName { function: String::new(), band: None, name: name.into() });
        schedule.apply(&mut module, Primitive::Reorder(axes.to_vec())).ok()?;
        if schedule.reorders_float_reduction() {
            return None;
        }
        let Function { mut body, mut values, .. } = mem::take(module.top_mut());
        for data in values.iter_mut() {
            if let Some(level) =
                names.iter().position(|name| data.name.as_ref().is_some_and(|own| own.starts_with(name)))
            {
                data.name.clone_from(&own_names[level]);
            }
        }
        self.builder.values = values;
        body.pop();
        Some(body)
    }
}
