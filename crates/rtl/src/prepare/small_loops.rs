//! Marks the short loops inside a loop for unrolling, where that lets it pipeline and costs little area. Slice
//! copies and operations on small arrays are such loops too.
//!
//! ```text
//! for x in range(W):                  for x in range(W):  # one pipeline, a pixel a cycle
//!     window[:2] = window[1:]    ->       window[0], window[1] = window[1], window[2]
//!     window[2] = pixels[x]               window[2] = pixels[x]
//!     out[x] = window.sum()               out[x] = window[0] + window[1] + window[2]
//! ```
//!
//! A count of trips and accesses picks the loops that are worth a trial. In a trial, a copy of the function goes
//! through the later passes, and the estimator gives the loop's cycles and area. Outer loops are tried first.

use std::slice;

use alluvion_ir::analysis::{Ranges, free_values, use_counts};
use alluvion_ir::storage::{Placements, Split, placements};
use alluvion_ir::{
    Block, Function, Global, Key, Kind, Module, Operation, Unroll, Value, Values, contains, find, walk,
    walk_mut,
};
use alluvion_transform::loops::{declaration, element_of, unrolled_extent};
use alluvion_transform::passes::Pass;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Build;
use super::registers::MAX_BUSY_REGISTERS;
use super::shape::Shaper;
use super::tensors::is_generated;
use super::unroll::{mark_all, unrolled_size};
use crate::prepared::UNROLLS_INSIDE;
use crate::resources::Resources;

/// The area that unrolling may add to one loop, as [`area`] counts it.
const MAX_ADDED_AREA: f64 = 3000.0;
/// So much is added for any speedup, however small the loop was.
const SLIGHT_AREA: f64 = 500.0;
const MIN_SPEEDUP: f64 = 1.5;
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
const NUMBER: Key<i64> = Key::internal("rtl.number");

/// In lookup tables.
fn area(resources: Resources) -> f64 {
    let blocks = resources.multipliers + resources.block_rams;
    (resources.lookup_tables + resources.flip_flops / 2 + 250 * blocks) as f64
}

#[derive(Clone, Copy)]
struct Cost {
    cycles: f64,
    area: f64,
    is_limited: bool,
}

impl Cost {
    /// Area may grow as fast as speed does if that gives a trip a cycle, and otherwise more slowly.
    fn beats(self, plain: Self) -> bool {
        let speedup = plain.cycles / self.cycles;
        let most_growth = if self.is_limited { speedup.sqrt() } else { speedup };
        let most_added = (plain.area * (most_growth - 1.0)).clamp(SLIGHT_AREA, MAX_ADDED_AREA);
        speedup >= MIN_SPEEDUP && self.area - plain.area <= most_added
    }
}

/// The loops to unroll inside one loop, with all that they hold.
struct Candidate {
    outer: i64,
    inner: Vec<i64>,
}

fn number(operation: &Operation) -> i64 {
    operation.attributes.get(NUMBER).unwrap_or(-1)
}

fn is_loop(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::For(_) | Kind::While { .. })
}

/// `later` are the passes between this one and the shaping of loops.
pub fn open_small_loops(module: &mut Module, build: &mut Build, later: &[Pass<Build>]) {
    let (polls, top) = (build.still_polls(module), module.top().name.clone());
    for function in module.functions.values_mut() {
        if contains(&function.body, |operation| matches!(operation.kind, Kind::Call { .. })) {
            continue;
        }
        let mut count = 0..;
        walk_mut(&mut function.body, &mut |operation| {
            if is_loop(operation) {
                operation.attributes.set(NUMBER, count.next().expect("numbers never run out"));
            }
        });
        let mut trials =
            Trials { globals: &module.globals, build, later, polls, is_top: function.name == top };
        let chosen = trials.choose(function);
        build.has_opened_loops |= !chosen.is_empty();
        open(function, &chosen);
        walk_mut(&mut function.body, &mut |operation| _ = operation.attributes.remove(NUMBER));
    }
}

fn open(function: &mut Function, candidates: &[Candidate]) {
    walk_mut(&mut function.body, &mut |operation| {
        for Candidate { outer, inner } in candidates {
            if inner.contains(&number(operation)) {
                mark_all(slice::from_mut(operation));
            } else if *outer == number(operation) {
                operation.attributes.set(UNROLLS_INSIDE, ());
                // The counter of a loop with one trip would keep subscripts from being constant.
                walk_mut(slice::from_mut(operation), &mut |each| {
                    if trips(each) == 1.0 && is_loop(each) {
                        each.attributes.set(Key::UNROLL, Unroll::Completely);
                    }
                });
            }
        }
    });
}

struct Trials<'pass> {
    globals: &'pass IndexMap<String, Global>,
    build: &'pass mut Build,
    later: &'pass [Pass<Build>],
    polls: bool,
    is_top: bool,
}

impl Trials<'_> {
    /// Loops may share an array, which becomes registers only if all are unrolled. So the candidates are tried
    /// together, and again without those that fail, until none does.
    fn choose(&mut self, function: &Function) -> Vec<Candidate> {
        let mut survey = Survey::new(function);
        let (mut plain, mut finished) = (FxHashMap::<i64, Option<Cost>>::default(), None);
        loop {
            let mut candidates = Vec::new();
            survey.pick(&function.body, 1.0, &mut candidates);
            if candidates.is_empty() {
                return candidates;
            }
            let mut opened = function.clone();
            open(&mut opened, &candidates);
            let mut opened = self.finish(opened);
            let failures = survey.failed.len();
            for Candidate { outer, inner } in &candidates {
                let finished = finished.get_or_insert_with(|| self.finish(function.clone()));
                let before = *plain.entry(*outer).or_insert_with(|| self.cost(finished.as_mut()?, *outer));
                let after = opened.as_mut().and_then(|opened| self.cost(opened, *outer));
                if !after.zip(before).is_some_and(|(after, before)| after.beats(before)) {
                    survey.failed.insert((*outer, inner.len()));
                }
            }
            if survey.failed.len() == failures {
                return candidates;
            }
        }
    }

    fn finish(&mut self, function: Function) -> Option<Function> {
        let mut module = Module { globals: self.globals.clone(), ..Module::default() };
        module.functions.insert(function.name.clone(), function);
        self.later.iter().try_for_each(|pass| pass.apply(&mut module, self.build)).ok()?;
        Some(std::mem::take(module.top_mut()))
    }

    fn cost(&mut self, function: &mut Function, outer: i64) -> Option<Cost> {
        let nest = find(&function.body, |operation| number(operation) == outer)?.clone();
        let mut block = private_arrays(function, &nest);
        let mut cost = None;
        Shaper::visit(
            function,
            self.is_top,
            self.polls,
            self.globals,
            &mut self.build.estimator,
            |shaper, body| {
                block.extend(shaper.shape_block(vec![nest], true));
                let estimate = shaper.estimate(&block);
                let area = area(shaper.estimator.resources(&estimate));
                cost = Some(Cost { cycles: estimate.cycles, area, is_limited: estimate.is_limited });
                body
            },
        );
        cost
    }
}

/// Declares the local arrays that only the nest reads, so that the estimate has their area.
fn private_arrays(function: &Function, nest: &Operation) -> Block {
    let readers = |block: &[Operation]| {
        let mut reads = Vec::new();
        walk(block, &mut |operation| {
            if matches!(operation.kind, Kind::Load { .. } | Kind::Stream { .. }) {
                reads.push(operation.clone());
            }
        });
        use_counts(&reads)
    };
    let (all, own) = (readers(&function.body), readers(slice::from_ref(nest)));
    let (used, mut declarations) = (free_values(slice::from_ref(nest)), Block::new());
    walk(&function.body, &mut |operation| {
        if let (Kind::Allocate { .. }, &[array]) = (&operation.kind, &operation.results[..])
            && used.contains(&array)
            && all.get(&array) == own.get(&array)
        {
            declarations.push(declaration(array, &operation.span));
        }
    });
    declarations
}

/// What can be told about a function's loops without a trial.
struct Survey<'function> {
    values: &'function Values,
    ranges: Ranges,
    placements: Placements,
    parameters: &'function [Value],
    total_work: f64,
    /// The outer loop of each candidate that failed its trial, and how many loops it would have unrolled.
    failed: FxHashSet<(i64, usize)>,
}

fn trips(operation: &Operation) -> f64 {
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
    fn new(function: &'function Function) -> Self {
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
    fn pick(&self, block: &[Operation], runs: f64, found: &mut Vec<Candidate>) {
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
        operation.blocks().flatten().for_each(|inner| self.count_turns(inner, around, is_lone, found));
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
