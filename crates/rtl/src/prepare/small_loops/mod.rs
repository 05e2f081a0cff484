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
//! A `survey` picks the loops that are worth a trial. In a trial, a copy of the function goes
//! through the later passes, and the estimator gives the loop's cycles and area. Outer loops are tried first.

mod survey;

use std::slice;

use alluvion_ir::analysis::{free_values, use_counts};
use alluvion_ir::{
    Block, Function, Global, Key, Kind, Module, Operation, Unroll, contains, find, walk, walk_mut,
};
use alluvion_transform::loops::declaration;
use alluvion_transform::passes::Pass;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use survey::{Candidate, NUMBER, Survey, is_loop, number, trips};

use super::Build;
use super::shape::Shaper;
use super::unroll::mark_all;
use crate::bus::{AGENT, functions_called_as};
use crate::prepared::UNROLLS_INSIDE;
use crate::resources::Resources;

/// The area that unrolling may add to one loop, as [`area`] counts it.
const MAX_ADDED_AREA: f64 = 3000.0;
/// So much is added for any speedup, however small the loop was.
const SLIGHT_AREA: f64 = 500.0;
const MIN_SPEEDUP: f64 = 1.5;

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

/// `later` are the passes between this one and the shaping of loops.
pub fn open_small_loops(module: &mut Module, build: &mut Build, later: &[Pass<Build>]) {
    let (polls, top) = (build.still_polls(module), module.top().name.clone());
    let agents = functions_called_as(module, AGENT);
    for function in module.functions.values_mut().filter(|function| !agents.contains(&function.name)) {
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
