//! Picks the loops whose inner loops may be worth unrolling, by counting trips and accesses.

use std::slice;

use alluvion_ir::analysis::Ranges;
use alluvion_ir::storage::{Placements, Split, placements};
use alluvion_ir::{Function, Key, Kind, Operation, Unroll, Value, Values, contains};
use alluvion_transform::loops::{element_of, unrolled_extent};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::prepare::registers::MAX_BUSY_REGISTERS;
use crate::prepare::tensors::is_generated;
use crate::prepare::unroll::unrolled_size;

/// Of each loop that is unrolled, and of the body that comes of them all.
const MAX_TRIPS: usize = 64;
const MAX_OPERATIONS: usize = 10_000;
/// The most turns that a trip may take at one memory or stream. A window of 3 by 3 by 3 has that many.
const MAX_TURNS: usize = 27;
/// A loop must have this share of its function's work, and run this often.
const MIN_SHARE: f64 = 0.05;
const MIN_RUNS: f64 = 8.0;
/// The trips of a loop whose bounds do not say.
const MANY_TRIPS: f64 = 256.0;

/// On each loop, while the pass runs: a number that survives the trials.
pub const NUMBER: Key<i64> = Key::internal("rtl.number");

/// The loops to unroll inside one loop, with all that they hold.
pub struct Candidate {
    pub outer: i64,
    pub inner: Vec<i64>,
}

pub fn number(operation: &Operation) -> i64 {
    operation.attributes.get(NUMBER).unwrap_or(-1)
}

pub fn is_loop(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::For(_) | Kind::While { .. })
}

/// What can be told about a function's loops without a trial.
pub struct Survey<'function> {
    values: &'function Values,
    ranges: Ranges,
    placements: Placements,
    parameters: &'function [Value],
    total_work: f64,
    /// The outer loop of each candidate that failed its trial, and how many loops it would have unrolled.
    pub failed: FxHashSet<(i64, usize)>,
}

pub fn trips(operation: &Operation) -> f64 {
    match &operation.kind {
        Kind::For(_) if operation.attributes.get(Key::UNROLL) == Some(Unroll::Completely) => 1.0,
        Kind::For(counted) => counted.trip_count().map_or(MANY_TRIPS, |trips| trips as f64),
        Kind::While { .. } => MANY_TRIPS,
        _ => 1.0,
    }
}

/// The trips of the innermost loops in a statement.
fn work(operation: &Operation) -> f64 {
    let inner: f64 = operation.blocks().flatten().map(work).sum();
    trips(operation) * if is_loop(operation) { inner.max(1.0) } else { inner }
}

/// The outermost loops inside a statement, among those that would stay loops.
fn children(operation: &Operation) -> Vec<&Operation> {
    let nearest = |inner| if is_loop(inner) && trips(inner) > 1.0 { vec![inner] } else { children(inner) };
    operation.blocks().flatten().flat_map(nearest).collect()
}

impl<'function> Survey<'function> {
    pub fn new(function: &'function Function) -> Self {
        Self {
            values: &function.values,
            ranges: Ranges::new(function),
            placements: placements(function),
            parameters: &function.parameters,
            total_work: function.body.iter().map(work).sum(),
            failed: FxHashSet::default(),
        }
    }

    /// The outermost candidates in a block that runs `runs` times.
    pub fn pick(&self, block: &[Operation], runs: f64, found: &mut Vec<Candidate>) {
        for operation in block.iter().filter(|each| work(each) * runs >= MIN_SHARE * self.total_work) {
            let runs = runs * trips(operation);
            let is_own = !is_generated(operation, self.values);
            let may_open = is_own && trips(operation) > 1.0 && runs >= MIN_RUNS;
            match may_open.then(|| self.candidate(operation)).flatten() {
                Some(candidate) => found.push(candidate),
                None => operation.blocks().for_each(|inner| self.pick(inner, runs, found)),
            }
        }
    }

    /// Unrolls all the loops inside, or else all but the longest, with which the outer one can then be flattened.
    fn candidate(&self, outer: &Operation) -> Option<Candidate> {
        let mut all = children(outer);
        all.sort_by(|first, second| work(second).total_cmp(&work(first)));
        let (longest, others) = all.split_first()?;
        // A lone nest is flattened into its loop as it is, so only work that needs no ports is worth unrolling.
        // That is, unless the loop takes or gives items, whose rate then depends on the nest.
        let is_call = |each: &Operation| matches!(each.kind, Kind::Stream { .. });
        let is_lone = is_plain_nest(outer) && !contains(slice::from_ref(outer), is_call);
        let rest = others.iter().map(|other| work(other)).sum::<f64>();
        let may_keep_longest =
            is_plain_nest(longest) && is_child(longest, outer) && rest >= work(longest) / 4.0;
        let is_fit = |inner: &&[&Operation]| {
            !self.failed.contains(&(number(outer), inner.len())) && self.are_small(inner, is_lone)
        };
        let inner = [&all[..]].into_iter().chain(may_keep_longest.then_some(others)).find(is_fit)?;
        Some(Candidate { outer: number(outer), inner: inner.iter().map(|each| number(each)).collect() })
    }

    fn are_small(&self, loops: &[&Operation], is_lone: bool) -> bool {
        let is_unfit = |inner: &Operation| {
            let asked = inner.attributes.get(Key::UNROLL);
            let copies = inner.as_loop().and_then(|counted| unrolled_extent(counted, &self.ranges));
            inner.attributes.has(Key::PIPELINE)
                || inner.attributes.has(Key::DATAFLOW)
                || matches!(asked, Some(Unroll::By(_)))
                || asked.is_none() && copies.is_some_and(|(_, copies)| copies > MAX_TRIPS)
        };
        let (mut size, mut turns) = (0, FxHashMap::default());
        for &nest in loops {
            let statement = slice::from_ref(nest);
            let Some(own) =
                unrolled_size(statement, &self.ranges).ok().filter(|_| !contains(statement, is_unfit))
            else {
                return false;
            };
            size += own;
            let mut own = FxHashMap::default();
            self.count_turns(nest, &mut Vec::new(), is_lone, &mut own);
            // A loop that has ports to wait for and loops of its own is better made the pipeline itself.
            if (is_lone || !is_plain_nest(nest)) && own.values().any(|turns| *turns > 1) {
                return false;
            }
            turns.extend(own.into_iter().filter(|(_, turns)| *turns > MAX_TURNS));
        }
        size <= MAX_OPERATIONS && turns.is_empty()
    }

    /// For each memory and stream, the most turns that one access would take at it once the loops are unrolled.
    /// `around` has their counters and trips.
    fn count_turns(
        &self,
        operation: &Operation,
        around: &mut Vec<(Value, usize)>,
        is_lone: bool,
        found: &mut FxHashMap<Value, usize>,
    ) {
        let depth = around.len();
        if let Some(counted) = operation.as_loop() {
            around.push((
                counted.counter,
                unrolled_extent(counted, &self.ranges).map_or(1, |(_, copies)| copies),
            ));
        }
        let mut note = |user: Value, varies: &dyn Fn(Value) -> bool| {
            let turns =
                around.iter().filter(|(counter, _)| varies(*counter)).map(|(_, trips)| trips).product();
            found.entry(user).and_modify(|most| *most = usize::max(*most, turns)).or_insert(turns);
        };
        if let Kind::Stream { stream, .. } = operation.kind {
            note(stream, &|_| true);
        } else if let Some((array, indices)) = element_of(operation) {
            let (array_type, is_local) = (self.values.array(array), !self.parameters.contains(&array));
            let is_small = is_local && !array_type.is_dynamic() && array_type.count() <= MAX_BUSY_REGISTERS;
            let is_outer = |value: Value| around.iter().all(|(counter, _)| *counter != value);
            let has_banks = |axis: usize| {
                let is_split =
                    self.placements.get(&array).is_some_and(|own| own.layout.splits[axis] != Split::Whole);
                is_small || !is_lone && (is_split || is_local && !indices[axis].uses_any(is_outer))
            };
            note(array, &|counter| {
                (0..indices.len()).any(|axis| indices[axis].uses(counter) && !has_banks(axis))
            });
        }
        for inner in operation.blocks().flatten() {
            self.count_turns(inner, around, is_lone, found);
        }
        around.truncate(depth);
    }
}

/// Whether it is one loop, or several that can be flattened into one.
fn is_plain_nest(operation: &Operation) -> bool {
    match children(operation)[..] {
        [] => true,
        [only] => is_child(only, operation) && is_plain_nest(only),
        _ => false,
    }
}

/// Whether a loop stands in another's body under no condition.
fn is_child(inner: &Operation, outer: &Operation) -> bool {
    let holds = |each: &Operation| {
        number(each) == number(inner) || trips(each) == 1.0 && is_loop(each) && is_child(inner, each)
    };
    outer.blocks().flatten().any(holds)
}
