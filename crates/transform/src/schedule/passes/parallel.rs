//! Carries out `parallel` in hardware: a loop of constant length is unrolled, if its iterations are independent.

use alluvion_ir::analysis::Context;
use alluvion_ir::{Function, Key, Module, Operation, Unroll, walk, walk_mut};
use rustc_hash::FxHashSet;

use crate::loops::text::describe;
use crate::loops::{Analysis, Conflict, Nest, conflicts, contains, early_exit, loop_of};

pub fn unroll_parallel_loops(module: &mut Module) {
    for index in 0..module.functions.len() {
        let function = &module.functions[index];
        let mut independent = FxHashSet::default();
        let is_parallel = |operation: &Operation| operation.attributes.has(Key::PARALLEL);
        for_each_marked_loop(module, function, is_parallel, |marked| {
            if marked.parallel_obstacle().is_none() && loop_of(marked.operation).trip_count().is_some() {
                independent.insert(loop_of(marked.operation).counter);
            }
        });
        walk_mut(&mut module.functions[index].body, &mut |operation| {
            let is_independent =
                operation.as_loop().is_some_and(|counted| independent.contains(&counted.counter));
            if is_independent && !operation.attributes.has(Key::UNROLL) {
                operation.attributes.set(Key::UNROLL, Unroll::Completely);
            }
        });
    }
}

/// A loop of a function, with the analysis of the statement that holds it.
pub struct MarkedLoop<'function> {
    pub operation: &'function Operation,
    pub analysis: &'function Analysis,
    /// The analysis's copy of the body, and the context inside it.
    pub body: &'function [Operation],
    pub context: Context,
}

pub fn for_each_marked_loop(
    module: &Module,
    function: &Function,
    is_marked: impl Fn(&Operation) -> bool,
    mut visit: impl FnMut(MarkedLoop),
) {
    for statement in function.body.chunks(1).filter(|statement| contains(statement, &is_marked)) {
        let nest = Nest::new(statement, &function.values);
        let analysis = Analysis::through_calls(module, &nest.values, &nest.body);
        walk(statement, &mut |operation| {
            if let Some(counted) = operation.as_loop().filter(|_| is_marked(operation)) {
                let (body, context) =
                    analysis.inside(nest.local(counted.counter).expect("the loop is in the nest"));
                visit(MarkedLoop { operation, analysis: &analysis, body, context });
            }
        });
    }
}

impl MarkedLoop<'_> {
    /// Describes a dependence that the loop carries, among the conflicts that `matters` picks.
    pub fn carried(&self, matters: impl Fn(Conflict) -> bool) -> Option<String> {
        let accesses = self.analysis.accesses(self.body, &self.context);
        let level = self.context.loops.len() - 1;
        let found = conflicts(&accesses, &accesses).find(|&conflict| {
            matters(conflict) && self.analysis.solver().carried(conflict, level).is_some()
        })?;
        Some(format!("{} in a later iteration", describe(found, &self.analysis.values)))
    }

    /// Why the iterations cannot run at once.
    pub fn parallel_obstacle(&self) -> Option<String> {
        if early_exit(self.body).is_some() {
            Some("the loop can be left early".into())
        } else if self.analysis.ordered(self.body).is_some() {
            Some("the loop prints or uses a stream".into())
        } else {
            self.carried(|_| true)
        }
    }
}
