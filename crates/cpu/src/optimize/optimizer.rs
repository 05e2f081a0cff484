//! The optimiser's state, and the small tools that its parts share.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::slice;

use alluvion_ir::analysis::{Access, Context, Effects, Guards, Ranges, accesses};
use alluvion_ir::{
    Affine, Block, Builder, Kind, Loop, Operation, Scalar, Substitution, Value, Values, clone_block, walk,
};
use alluvion_transform::loops::{Solver, bounds, is_in_range, prune_bounds, uses_any};
use num_traits::ToPrimitive;
use rustc_hash::{FxHashMap, FxHashSet};

use super::machine::Machine;
use crate::Target;

/// What a size that only the run decides is taken to be.
const TYPICAL_SIZE: i64 = 500;

/// The number of iterations that a loop is taken to have, where its bounds are unknown or it is a `while`.
const UNKNOWN_TRIPS: f64 = 16.0;
pub(super) const WHILE_TRIPS: f64 = 100.0;
/// The dependence tests that a function is allowed: a base, and more for each value up to a limit.
const BASE_FUEL: usize = 20_000;
const FUEL_PER_VALUE: usize = 100;
const MAX_FUELLED_VALUES: usize = 20_000;
/// Copying this many operations takes as long as one dependence test.
const COPIES_PER_TEST: usize = 4;

pub(super) struct Optimizer<'module> {
    pub builder: Builder,
    pub effects: &'module Effects,
    pub machine: Machine,
    /// For each tuned decision, its answers and how many have been taken.
    answers: FxHashMap<&'module str, (&'module [f64], Cell<usize>)>,
    pub ranges: Ranges,
    pub guards: Guards,
    /// The mean of each counter, and its loop's mean number of iterations.
    typical: FxHashMap<Value, (i64, f64)>,
    /// What the lockstep loop being built defines. Each lane has its own copy of such an array.
    pub in_each_lane: FxHashSet<Value>,
    /// Whether what is being planned is a tile that was built to be independent. It stays in the
    /// second-level cache, and must not write back an element that it did not change, which may be
    /// another thread's.
    pub in_tile: bool,
    /// How much more work the search may do, counted in dependence tests. Past that, everything depends.
    pub fuel: Cell<usize>,
}

impl<'module> Optimizer<'module> {
    pub fn new(values: Values, effects: &'module Effects, target: &'module Target) -> Self {
        let mut optimizer = Self {
            fuel: Cell::new(BASE_FUEL + FUEL_PER_VALUE * values.count().min(MAX_FUELLED_VALUES)),
            builder: Builder::new(values),
            effects,
            machine: target.machine.clone(),
            answers: target
                .tuning
                .iter()
                .map(|(decision, answers)| (&decision[..], (&answers[..], Cell::new(0))))
                .collect(),
            ranges: Ranges::default(),
            guards: Guards::default(),
            typical: FxHashMap::default(),
            in_each_lane: FxHashSet::default(),
            in_tile: false,
        };
        if let Some(bytes) = optimizer.tuned_count("vector_bytes", 16..=64) {
            optimizer.machine.vector_bytes = bytes.next_power_of_two();
        }
        optimizer
    }

    pub fn values(&self) -> &Values {
        &self.builder.values
    }

    /// How a note refers to a counter or an array.
    pub fn name(&self, value: Value) -> String {
        match self.values().name(value) {
            "" if self.values().is_array(value) => "an array".to_owned(),
            "" => "a loop".to_owned(),
            name => format!("`{name}`"),
        }
    }

    /// The next answer that the target's `Tuning` has for a decision.
    pub fn tuned(&self, decision: &str) -> Option<f64> {
        let (answers, taken) = self.answers.get(decision)?;
        Some(answers[taken.replace(taken.get() + 1).checked_rem(answers.len())?])
    }

    pub fn tuned_count(&self, decision: &str, limits: RangeInclusive<usize>) -> Option<usize> {
        self.tuned(decision).map(|count| (count as usize).clamp(*limits.start(), *limits.end()))
    }

    /// An answer of zero is no.
    pub fn decide(&self, decision: &str, heuristic: bool) -> bool {
        self.tuned(decision).map_or(heuristic, |answer| answer != 0.0)
    }

    /// Arrays of this size or more are taken to come from main memory.
    pub fn distant_bytes(&self) -> usize {
        self.tuned_count("distant_bytes", 1..=1 << 40).unwrap_or(8 * self.machine.second_cache_bytes)
    }

    pub fn solver(&self) -> Solver<'_> {
        self.solver_in_lanes(None)
    }

    /// `level` is that of the lockstep loop around the accesses, if there is one.
    pub fn solver_in_lanes(&self, level: Option<usize>) -> Solver<'_> {
        Solver {
            ranges: &self.ranges,
            fuel: Some(&self.fuel),
            lanes: level.map(|level| (level, &self.in_each_lane)),
        }
    }

    /// Brings the analyses up to date with a new or changed block.
    pub fn learn(&mut self, block: &[Operation]) {
        walk(block, &mut |operation| {
            let values = &self.builder.values;
            if operation.results.first().is_some_and(|result| values.scalar(*result).is_float()) {
                return;
            }
            self.ranges.record(operation, values);
            self.guards.record(operation, values);
            if let Kind::For(counted) = &operation.kind {
                let lower = counted.lower.iter().map(|bound| self.typical(bound)).max().unwrap_or(0);
                let upper = counted.upper.iter().map(|bound| self.typical(bound)).min().unwrap_or(0);
                let mut trips =
                    (upper.saturating_sub(lower).max(0) as u64).div_ceil(counted.step as u64) as f64;
                if trips == 0.0 && counted.trip_count().is_none() {
                    trips = if self.has_unknown_bounds(counted) { UNKNOWN_TRIPS } else { 0.5 };
                }
                let mean = lower.saturating_add(((trips - 1.0).max(0.0) * counted.step as f64 / 2.0) as i64);
                self.typical.insert(counted.counter, (mean, trips));
            }
        });
    }

    fn has_unknown_bounds(&self, counted: &Loop) -> bool {
        bounds(counted).any(|bound| uses_any(bound, |value| !self.typical.contains_key(&value)))
    }

    pub fn typical(&self, expression: &Affine) -> i64 {
        expression.evaluate(&mut |value| match self.typical.get(&value) {
            Some((mean, _)) => *mean,
            None => {
                let range = self.ranges.of_index(&value.into());
                TYPICAL_SIZE.min(range.high.to_i64().unwrap_or(i64::MAX)).max(range.low.to_i64().unwrap_or(0))
            }
        })
    }

    /// The mean number of iterations of the loop with this counter.
    pub fn trips(&self, counter: Value) -> f64 {
        self.typical.get(&counter).map_or(1.0, |(_, trips)| *trips)
    }

    /// How much of an array has to stay in a cache for a walk over it to find it there.
    pub fn footprint(&self, array: Value) -> usize {
        let bytes = self.values().array(array).bytes();
        if self.in_tile { bytes.min(self.machine.second_cache_bytes) } else { bytes }
    }

    /// How often a place is reached in one run of its function.
    pub fn repeats(&self, context: &Context) -> f64 {
        context.loops.iter().map(|outer| outer.counter.map_or(WHILE_TRIPS, |at| self.trips(at))).product()
    }

    pub fn accesses(&self, block: &[Operation], context: &Context) -> Vec<Access> {
        accesses(block, context, self.values(), self.effects, &self.guards)
    }

    pub fn inside(&self, counted: &Loop, context: &Context) -> Context {
        let mut inner = context.clone();
        inner.enter_loop(counted, &self.guards);
        inner
    }

    /// Calls `visit` on each block of an operation, with the context moved inside it.
    pub fn descend(
        &mut self,
        operation: &mut Operation,
        context: &mut Context,
        mut visit: impl FnMut(&mut Self, &mut Block, &mut Context),
    ) {
        for position in 0..operation.blocks().count() {
            let mark = context.enter(operation, position, &self.guards);
            visit(self, operation.blocks_mut().nth(position).expect("counted above"), context);
            context.leave(mark);
        }
    }

    pub fn pay_for_copy(&self, block: &[Operation]) {
        self.fuel.set(self.fuel.get().saturating_sub(size_of(block) / COPIES_PER_TEST));
    }

    /// A copy with values of its own. The analyses have yet to learn it.
    pub fn copy_block(&mut self, block: &[Operation]) -> Block {
        self.pay_for_copy(block);
        clone_block(block, None, &mut self.builder.values, &mut Substitution::default())
    }

    pub fn copy(&mut self, operation: &Operation) -> Operation {
        self.copy_block(slice::from_ref(operation)).remove(0)
    }

    pub fn analysed_copy(&mut self, operation: &Operation) -> Operation {
        let copy = self.copy(operation);
        self.learn(slice::from_ref(&copy));
        copy
    }

    /// A new counter with the name of an old one.
    pub fn counter_like(&mut self, counter: Value) -> Value {
        self.builder.values.add_like(self.builder.values[counter].clone())
    }

    pub fn new_counter(&mut self) -> Value {
        self.builder.values.add(Scalar::Index)
    }

    /// A new counter that notes can refer to.
    pub fn named_counter(&mut self, name: &str) -> Value {
        self.builder.values.add_named(Scalar::Index, name)
    }

    /// Whether a subscript is in range whenever `context` is reached.
    pub fn is_in_range(&self, array: Value, axis: usize, index: &Affine, context: &Context) -> bool {
        is_in_range(index, self.values().array(array).shape[axis], context, &self.ranges)
    }

    pub fn prune_bounds(&self, counted: &mut Loop, context: &Context) {
        prune_bounds(counted, context, &self.guards, &self.ranges);
    }
}

/// The number of operations, not counting constants.
pub(super) fn size_of(block: &[Operation]) -> usize {
    let mut size = 0;
    walk(block, &mut |operation| size += usize::from(!matches!(operation.kind, Kind::Constant(_))));
    size
}
