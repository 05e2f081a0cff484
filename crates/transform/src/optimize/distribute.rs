//! Splits one loop into several, each over some of its statements.

use std::slice;

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Kind, Loop, Operation, walk};
use rustc_hash::FxHashMap;

use super::legality::conflicts;
use super::prepare::only_computes;
use super::study::{Optimizer, loop_of, operation_of};

/// A set of statements, one bit each.
type Statements = u64;

/// A loop's statements are its stores, conditions and inner loops. Each takes along a copy of the
/// loads and the arithmetic that it needs.
pub(super) struct Dependences {
    /// For each operation of the body, the statements that need it.
    owners: Vec<Statements>,
    /// For each statement, those that may not run in a later loop than it does.
    pub needs: Vec<Statements>,
}

fn members(set: Statements) -> impl Iterator<Item = usize> {
    (0..Statements::BITS as usize).filter(move |member| set >> member & 1 == 1)
}

impl Optimizer<'_> {
    /// `None` for a loop with one statement, or with too many.
    pub fn statement_dependences(&self, counted: &Loop, context: &Context) -> Option<Dependences> {
        let body = &counted.body;
        let count = body.iter().filter(|operation| !only_computes(operation)).count();
        if !(2..Statements::BITS as usize).contains(&count) {
            return None;
        }
        let (mut owners, mut needs) = (vec![0; body.len()], vec![0; count]);
        let mut users = FxHashMap::<_, Statements>::default();
        let mut statement = count;
        for (position, operation) in body.iter().enumerate().rev() {
            owners[position] = if only_computes(operation) {
                users.get(&operation.result()).copied().unwrap_or(0)
            } else {
                statement -= 1;
                1 << statement
            };
            if matches!(operation.kind, Kind::Allocate { .. }) {
                members(owners[position]).for_each(|member| needs[member] |= owners[position]);
            }
            walk(slice::from_ref(operation), &mut |inner| {
                inner
                    .operands()
                    .into_iter()
                    .for_each(|used| *users.entry(used).or_default() |= owners[position])
            });
        }
        let level = context.loops.len();
        let accesses = self.accesses(body, &self.inside(counted, context));
        for (first, second) in conflicts(&accesses) {
            let both @ [first, second] = [&accesses[first], &accesses[second]];
            let (sources, sinks) = (owners[first.statement], owners[second.statement]);
            let known = members(sinks).all(|sink| sources & !(needs[sink] | 1 << sink) == 0);
            if !known
                && (first.statement < second.statement
                    && self.is_possible(self.meeting(both, level + 1, None))
                    || self.carried(both, level, None).is_some())
            {
                members(sinks).for_each(|sink| needs[sink] |= sources);
            }
        }
        for through in 0..count {
            needs[through] |= 1 << through;
            for statement in 0..count {
                if needs[statement] >> through & 1 == 1 {
                    needs[statement] |= needs[through];
                }
            }
        }
        Some(Dependences { owners, needs })
    }

    /// A learnt copy of a loop with only some of its statements.
    pub fn part(
        &mut self,
        operation: &Operation,
        dependences: &Dependences,
        chosen: Statements,
    ) -> Operation {
        let counted = loop_of(operation);
        let kept = counted.body.iter().zip(&dependences.owners).filter(|(_, owners)| *owners & chosen != 0);
        let body = kept.map(|(operation, _)| operation.clone()).collect();
        let part = Loop { body, lower: counted.lower.clone(), upper: counted.upper.clone(), ..*counted };
        let part = self.copy(&operation_of(part, &operation.span));
        self.learn(slice::from_ref(&part));
        part
    }

    /// As many loops as the dependences allow, inner ones split first.
    pub fn distribute(&mut self, mut operation: Operation, context: &mut Context) -> Block {
        if operation.as_loop().is_none() {
            context.define(&operation, self.values());
            return vec![operation];
        }
        self.descend(&mut operation, context, |this, body, context| {
            *body = body.drain(..).flat_map(|inner| this.distribute(inner, context)).collect();
        });
        let Some(dependences) = self.statement_dependences(loop_of(&operation), context) else {
            return vec![operation];
        };
        let (needs, mut done, mut parts) = (&dependences.needs, 0, Vec::new());
        // Statements that need each other have equal sets, and stay together.
        let cycle = |statement: usize| {
            members(needs[statement])
                .filter(|other| needs[*other] == needs[statement])
                .map(|other| 1 << other)
                .sum()
        };
        while let Some(next) = (0..needs.len()).find(|next| needs[*next] & !done == cycle(*next)) {
            done |= needs[next];
            parts.push(cycle(next));
        }
        if parts.len() == 1 {
            return vec![operation];
        }
        parts.into_iter().map(|chosen| self.part(&operation, &dependences, chosen)).collect()
    }
}
