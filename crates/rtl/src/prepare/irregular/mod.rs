//! Chooses among the forms of loops whose trips data decides, by scheduling each. Every form is ordinary IR, so
//! the timed simulator follows it as it does any program.
//!
//! | Hazard | Form |
//! |---|---|
//! | A `while` tests the item of the trip before | `rotate` moves the test to that trip |
//! | Rows end where data says | `ragged` joins them into one loop |
//! | Independent rows each have a recurrence | `interleave` runs them in turn |
//! | A branch keeps the next trip waiting | `guess` predicts it, as `branches` proposes |
//! | A store may change an element that every trip reads, or that the next row starts from | `snoop` keeps a copy |
//!
//! [`crate::hazards`] then works on the circuit of the form that was chosen.

mod branches;
mod guess;
mod interleave;
mod ragged;
mod rotate;
mod snoop;
mod statements;

use std::{mem, slice};

use alluvion_ir::analysis::{free_values, operation_count};
use alluvion_ir::{Block, Kind, Operation, Value, contains, find, walk, walk_blocks_mut};
use alluvion_transform::loops::{declaration, transfer};
use branches::{Guess, Guesses, propose_guesses};
use ragged::RaggedNest;
pub use rotate::rotate_loops;
use rustc_hash::FxHashSet;
use statements::is_plain_pipeline;

use crate::prepare::shape::{MAX_SHAPED, Shaper};
use crate::prepared::{FLATTEN, WRONG_GUESS, is_straight};

/// A form must bring the cycles down to this share. Lanes cost memories, and a guess can lose.
const WORTH_JOINING: f64 = 0.95;
const WORTHWHILE: f64 = 0.85;
const WORTH_INTERLEAVING: f64 = 0.7;
/// The trips of a row whose length only data knows, and of the longest such row.
const SHORT_ROW: f64 = 5.0;
const LONGEST_ROW: f64 = 15.0;
/// The trips of an outermost loop whose bounds do not say.
const LONG_RUN: f64 = 256.0;
const MAX_LANES: usize = 64;
/// The search for branches to guess recurses along a trip.
const MAX_GUESSED_OPERATIONS: usize = 2_000;

/// Of a nest with one pipeline, in cycles.
#[derive(Clone, Copy)]
struct Cost {
    /// From trip to trip.
    interval: f64,
    /// What each run of the pipeline takes beyond that.
    overhead: f64,
    depth: f64,
    is_limited: bool,
}

impl Cost {
    fn row_cycles(self) -> f64 {
        self.interval * SHORT_ROW + self.overhead
    }
}

/// The arrays and variables that only this function's own loops use.
type Locals = FxHashSet<Value>;

impl Shaper<'_> {
    /// The best form of a loop around a pipeline whose rows end where data says.
    pub fn join_rows(&mut self, nest: Block) -> Block {
        let joined = match &nest[..] {
            [outer] if !outer.attributes.has(FLATTEN) && !self.estimator.is_static() => self.best_join(outer),
            _ => None,
        };
        joined.unwrap_or(nest)
    }

    fn best_join(&mut self, outer: &Operation) -> Option<Block> {
        let (nest, no_locals) = (self.ragged_nest(outer.clone())?, Locals::default());
        let flat = self.flattened_by_flag(nest.clone())?;
        let (apart, joined) = (self.cost(slice::from_ref(outer), &no_locals)?, self.cost(&flat, &no_locals)?);
        // Long rows must not lose.
        let keeps_rate = |cost: Cost| cost.interval.floor() <= apart.interval;
        let (mut best, mut row_cycles) = (None, apart.row_cycles());
        if keeps_rate(joined) && joined.interval * SHORT_ROW < row_cycles * WORTH_JOINING {
            (best, row_cycles) = (Some(flat.clone()), joined.interval * SHORT_ROW);
        }
        if !joined.is_limited {
            return best;
        }
        if self.has_independent_rows(outer)
            && let Some(interleaved) = self.best_interleaving(outer, &nest, row_cycles)
        {
            return Some(interleaved);
        }
        // A search often ends on its first trip. With a guess at that, a longer one costs what it did.
        if best.is_none() && nest.inner.as_loop().is_none() {
            let adapts = |guesses: &Guesses| guesses.values().all(|guess| *guess == Guess::AsBefore);
            for guesses in self.proposals(&flat).into_iter().filter(adapts) {
                let guessed = self.guessed(&flat, &guesses)?;
                let cost = self.cost(&guessed, &no_locals)?;
                if keeps_rate(cost) && cost.interval * (SHORT_ROW - 1.0) + cost.depth + 1.0 <= row_cycles {
                    return Some(guessed);
                }
            }
        }
        best
    }

    /// With the fewest lanes that reach the shortest interval, if that beats a row of so many cycles.
    fn best_interleaving(&mut self, outer: &Operation, nest: &RaggedNest, row_cycles: f64) -> Option<Block> {
        let mut with_lanes = |lanes: usize| {
            let form = self.interleaved(nest.clone(), lanes)?;
            Some((self.cost(&form, &Locals::default())?, form))
        };
        let (cost, mut best) = with_lanes(MAX_LANES)?;
        if cost.interval * SHORT_ROW > row_cycles * WORTH_INTERLEAVING {
            return None;
        }
        let (mut too_few, mut enough) = (1, MAX_LANES);
        while enough - too_few > 1 {
            let lanes = (too_few + enough) / 2;
            match with_lanes(lanes).filter(|(own, _)| own.interval <= cost.interval) {
                Some((_, form)) => (enough, best) = (lanes, form),
                None => too_few = lanes,
            }
        }
        // Meeting a chip's clock may yet add stages to the recurrence.
        if self.estimator.part().chip.is_some() {
            enough += (enough / 3).max(2);
            best = self.interleaved(nest.clone(), enough)?;
        }
        // The last rows run beside idle lanes.
        let rows = outer.as_loop()?.trip_count().map_or(LONG_RUN, |rows| rows as f64);
        let trips = (rows * SHORT_ROW).max(enough as f64) + enough as f64 * (LONGEST_ROW - SHORT_ROW);
        (cost.interval * trips <= rows * row_cycles * WORTH_INTERLEAVING).then_some(best)
    }

    /// Gives copies and guesses to the pipelines of a function that are still on their own, and too slow.
    pub fn loosen_pipelines(&mut self, mut body: Block) -> Block {
        let mut locals = Locals::default();
        walk(&body, &mut |operation| match &operation.kind {
            Kind::Allocate { .. } => _ = locals.insert(operation.result()),
            Kind::Call { arguments, .. } => arguments.iter().for_each(|each| _ = locals.remove(each)),
            _ => {}
        });
        if !self.estimator.is_static() {
            self.facts.learn(&body, &self.builder.values);
            self.loosen_block(&mut body, &locals, LONG_RUN);
        }
        body
    }

    /// `trips` stands for those of a loop whose bounds do not say.
    fn loosen_block(&mut self, block: &mut Block, locals: &Locals, trips: f64) {
        for mut operation in mem::take(block) {
            if is_plain_pipeline(&operation) {
                block.extend(self.loosened(operation, locals, trips));
                continue;
            }
            if operation.attributes.has(FLATTEN) || is_straight(slice::from_ref(&operation)) {
                block.push(operation);
                continue;
            }
            let is_branch = matches!(operation.kind, Kind::If { .. });
            let has_short_rows = !is_branch && self.has_ragged_rows(&operation);
            for inner in operation.blocks_mut() {
                self.loosen_block(inner, locals, if is_branch { trips } else { SHORT_ROW });
            }
            let sooner = has_short_rows.then(|| self.best_head_start(&operation, locals)).flatten();
            block.extend(sooner.unwrap_or_else(|| vec![operation]));
        }
    }

    fn has_ragged_rows(&mut self, outer: &Operation) -> bool {
        let holds_pipeline = outer.blocks().flatten().any(is_plain_pipeline);
        let is_small = operation_count(slice::from_ref(outer)) <= MAX_SHAPED;
        holds_pipeline && is_small && self.ragged_nest(outer.clone()).is_some()
    }

    fn best_head_start(&mut self, outer: &Operation, locals: &Locals) -> Option<Block> {
        let sooner = self.with_head_start(outer.clone())?;
        let (plain, own) = (self.cost(slice::from_ref(outer), locals)?, self.cost(&sooner, locals)?);
        (own.interval <= plain.interval && own.row_cycles() <= plain.row_cycles() * WORTH_JOINING)
            .then_some(sooner)
    }

    fn loosened(&mut self, pipeline: Operation, locals: &Locals, trips: f64) -> Block {
        let trips = pipeline.as_loop().and_then(|own| own.trip_count()).map_or(trips, |own| own as f64);
        let mut best = vec![pipeline];
        if operation_count(&best) > MAX_SHAPED || contains(&best, |each| each.attributes.has(WRONG_GUESS)) {
            return best;
        }
        if let Some(copied) = self.with_copies(best[0].clone())
            && let Some(plain) = self.cost(&best, locals).filter(|plain| plain.is_limited)
            && self.cost(&copied, locals).is_some_and(|own| own.interval <= plain.interval * WORTHWHILE)
        {
            best = copied;
        }
        self.best_guessing(&best, locals, trips).unwrap_or(best)
    }

    /// Guesses must pay if a branch is mostly the same, and must not lose if it is a toss of a coin.
    fn best_guessing(&mut self, block: &Block, locals: &Locals, trips: f64) -> Option<Block> {
        let proposals = Some(self.proposals(block)).filter(|all| !all.is_empty())?;
        let plain = self.cost(block, locals).filter(|plain| plain.is_limited)?;
        let (mut best, mut cycles) = (None, plain.depth + plain.interval * (trips - 1.0));
        for guesses in proposals {
            let guessed = self.guessed(block, &guesses)?;
            let Cost { interval, depth, .. } = self.cost(&guessed, locals)?;
            let pipeline = find(block, is_plain_pipeline)?;
            // A counted loop takes one more step to start.
            let restart = if pipeline.as_loop().is_some() { 2.0 } else { 1.0 };
            let tosses = pipeline.blocks().map(|each| share_reached(each, &guesses)).sum::<f64>().min(1.0);
            let with_misses = |share: f64| interval + share * tosses * (depth + restart - interval);
            let expected = depth + 2.0 * restart + with_misses(0.25) * (trips - 1.0);
            if with_misses(0.5) <= plain.interval && expected <= cycles * WORTHWHILE {
                (best, cycles) = (Some(guessed), expected);
            }
        }
        best
    }

    /// For the one pipeline of a block.
    fn proposals(&self, block: &Block) -> Vec<Guesses> {
        let pipeline =
            find(block, is_plain_pipeline).filter(|_| operation_count(block) <= MAX_GUESSED_OPERATIONS);
        let propose =
            |pipeline| propose_guesses(pipeline, &self.builder.values, &|array| self.is_memory(array));
        pipeline.map(propose).unwrap_or_default()
    }

    fn guessed(&mut self, block: &Block, guesses: &Guesses) -> Option<Block> {
        let mut restarting = self.with_guesses(find(block, is_plain_pipeline)?.clone(), guesses)?;
        let mut guessed = block.clone();
        walk_blocks_mut(&mut guessed, &mut |block| {
            if let Some(position) = block.iter().position(is_plain_pipeline) {
                block.splice(position..=position, restarting.drain(..));
            }
        });
        Some(guessed)
    }

    fn is_memory(&self, array: Value) -> bool {
        crate::prepare::banks::is_memory(&self.facts.placements, array, self.builder.values.array(array))
    }

    /// What a block does not declare is taken to lie outside, where no guess may write it. So the locals that it
    /// loads are declared before it, and the variables among them are read after it.
    fn cost(&mut self, block: &[Operation], locals: &Locals) -> Option<Cost> {
        let is_loaded = |own: &Value| {
            contains(block, |each| matches!(each.kind, Kind::Load { array, .. } if array == *own))
        };
        let own: Vec<_> =
            free_values(block).into_iter().filter(|each| locals.contains(each) && is_loaded(each)).collect();
        let mut whole: Block = own.iter().map(|array| declaration(*array, &self.builder.span)).collect();
        whole.extend_from_slice(block);
        for array in own {
            if self.builder.values.array(array).shape.is_empty() {
                let outside = self.builder.values.add_like(self.builder.values[array].clone());
                whole.extend(transfer(self.builder, (array, Vec::new()), (outside, Vec::new())));
            }
        }
        let estimate = self.estimate(&whole);
        let ((interval, overhead), depth) = (estimate.row_costs()?, estimate.pipeline_depth()? as f64);
        Some(Cost { interval, overhead, depth, is_limited: estimate.is_limited })
    }
}

/// How many of the guessed branches a trip comes to, if each branch around them goes either way.
fn share_reached(block: &[Operation], guesses: &Guesses) -> f64 {
    let share = |operation: &Operation| {
        let own = operation.results.iter().filter(|result| guesses.contains_key(result)).count() as f64;
        let inner: f64 = operation.blocks().map(|inner| share_reached(inner, guesses)).sum();
        own + if matches!(operation.kind, Kind::If { .. }) { inner / 2.0 } else { inner }
    };
    block.iter().map(share).sum()
}
