//! The forms of a nest that the search chooses among.

use std::{mem, slice};

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{Operation, Value};
use alluvion_transform::loops::{has_loops, loop_of};

use super::band::Band;
use super::legality::Interleaving;
use super::optimizer::Optimizer;
use super::report::Note;
use super::search::{CostedForm, Form};
use super::threads::LEAST_LANE_GAIN;

// Gains and losses that the cost model does not see, as factors on its estimate.
/// A wavefront of tiles can go to threads.
const TILED_WAVEFRONT_FACTOR: f64 = 0.7;
/// So can an outer loop that has been cut around its pivot.
const CUT_OUTER_LOOP_FACTOR: f64 = 0.6;
/// Without lanes, a new order has to be clearly better than the one that was written.
const SCALAR_REORDER_FACTOR: f64 = 1.25;
/// Each diagonal of tiles fetches what another core has just written, so it must be this many times
/// longer than other work to be worth sharing.
const DIAGONAL_SHARING_PENALTY: f64 = 4.0;
/// Above this, only the narrowest size of block is tried for a cut at the diagonal.
const MAX_DIAGONAL_BLOCK: usize = 16;

impl Optimizer<'_> {
    /// The form for a loop whose checks are made ahead of it.
    pub fn plan_inspected(
        &mut self,
        operation: &Operation,
        context: &mut Context,
        restructure: bool,
    ) -> Option<CostedForm> {
        let (mut block, passed, unchecked) = self.inspect(operation)?;
        let fast = self.plan_loop(unchecked, context, restructure);
        let (inspection, work) = (self.cycles(&block), self.cycles(&fast.block));
        let independent =
            |nest: &Operation| nest.as_loop().is_none_or(|counted| self.carrier(counted, context).is_none());
        let shared = self.is_worth_sharing(work, context) && fast.block.iter().all(independent);
        let threads = if shared { self.expected_threads() } else { 1.0 };
        let cycles = self.tuned("cycles_inspected").unwrap_or(inspection + work / threads);
        block.extend(self.unless_faulty(passed, fast.block, operation));
        let done = format!("the checks in {} are made ahead of it", self.name(loop_of(operation).counter));
        Some(CostedForm { form: Form { block, notes: fast.notes }.noting([done]), cycles })
    }

    pub fn offer_rows(
        &mut self,
        best: &mut CostedForm,
        band: &Band,
        done: Option<String>,
        context: &mut Context,
    ) {
        let Some((jammed, copies)) = self.jam_rows(band, context) else { return };
        let mut form = Form::default();
        for part in jammed {
            form.append(self.plan_inside(part, context, false));
        }
        let jammed = format!("{} is unrolled and jammed by {copies}", self.name(band.loops[0].counter));
        self.offer(best, form.noting(done.into_iter().chain([jammed])));
    }

    pub fn offer_unrolled(&mut self, best: &mut CostedForm, band: &Band, context: &mut Context) {
        let done = |this: &Self, kept: usize| {
            Some(format!("the loops inside {} are written out", this.name(band.loops[kept - 1].counter)))
        };
        if let Some(unrolled) = self.unroll_inside(band, 1, context) {
            self.offer_lanes(best, &unrolled.into_operation(), done(self, 1), context);
        } else if let Some(unrolled) = self.unroll_inside(band, 2, context) {
            self.offer_rows(best, &unrolled, done(self, 2), context);
        }
    }

    pub fn offer_tiles(
        &mut self,
        best: &mut CostedForm,
        band: &Band,
        context: &mut Context,
        restructure: bool,
    ) {
        if let Some(nest) = self.tile_sums(band, context) {
            let stretches = loop_of(&nest);
            let done = format!("{} is tiled by {}", self.name(stretches.counter), stretches.step);
            let form = self.plan_inside(nest, context, false);
            self.offer(best, form.noting([done]));
        } else if restructure && let Some(parts) = self.expand_sums(band, context) {
            let done = format!("the variables of {} become arrays", self.name(band.loops[0].counter));
            let form = self.plan_block(parts, context, false);
            self.offer(best, form.noting([done]));
        }
    }

    pub fn offer_wavefront(&mut self, best: &mut CostedForm, band: &Band, context: &Context) {
        let Some((nest, lag)) = self.wavefront(band, context) else { return };
        let done = format!("{} is skewed into a wavefront", self.name(band.loops[0].counter));
        let cycles = self.cycles(slice::from_ref(&nest));
        if let Some(tiles) = self.wavefront_tiles(&nest, lag).filter(|_| !self.in_tile) {
            let diagonals = loop_of(&tiles);
            let diagonal = cycles / self.trips(diagonals.counter) / DIAGONAL_SHARING_PENALTY;
            if self.is_worth_sharing(diagonal, &self.inside(diagonals, context)) {
                // The mean tile is a poor guide, as many are empty or cut short.
                let factor = TILED_WAVEFRONT_FACTOR * cycles / self.cycles(slice::from_ref(&tiles)).max(1.0);
                let form = Form { block: vec![tiles], notes: Vec::new() };
                self.offer_at(best, form.noting([format!("{done} of tiles")]), factor);
            }
        }
        self.offer(best, Form { block: vec![nest], notes: vec![Note::Done(done)] });
    }

    pub fn offer_cuts(&mut self, best: &mut CostedForm, operation: &Operation, context: &mut Context) {
        let counted = loop_of(operation);
        let name = self.name(counted.counter);
        // An innermost loop is cut for the sake of vectors, and any other for threads.
        let nested = has_loops(&counted.body);
        if (!nested || self.is_worth_sharing(best.cycles / LEAST_LANE_GAIN, context))
            && let Some(parts) = self.cut_around_pivot(operation, context)
            && (!nested || self.carrier(loop_of(&parts[0]), context).is_none())
        {
            let mut form = Form::default();
            for (position, part) in parts.into_iter().enumerate() {
                form.append(if nested {
                    self.plan_inside(part, context, position != 1)
                } else {
                    self.plan_loop(part, context, false)
                });
            }
            let done = format!("{name} is cut around the element that it both reads and writes");
            self.offer_at(best, form.noting([done]), if nested { CUT_OUTER_LOOP_FACTOR } else { 1.0 });
        }
        for (rank, size) in self.widths(counted).into_iter().enumerate() {
            if rank > 0 && size > MAX_DIAGONAL_BLOCK {
                break;
            }
            let Some(mut nest) = self.cut_at_diagonal(operation, size as i64, context) else { return };
            let mut notes = Vec::new();
            self.descend(&mut nest, context, |this, body, context| {
                // What is left within a block may have a diagonal of its own.
                let rest = this.plan_inside(body.pop().expect("two parts"), context, true);
                let head = this.plan_block(mem::take(body), context, false);
                (*body, notes) = ([head.block, rest.block].concat(), [head.notes, rest.notes].concat());
            });
            let form = Form { block: vec![nest], notes };
            self.offer(best, form.noting([format!("{name} runs in blocks of {size}, cut at the diagonal")]));
        }
    }

    /// Offers each loop of a band as the vector loop, outermost and innermost. Gives what keeps the
    /// first loop from being that where it stands.
    pub fn offer_orders(
        &mut self,
        best: &mut CostedForm,
        band: &Band,
        context: &mut Context,
    ) -> Option<String> {
        let counters = band.counters();
        let accesses = self.band_accesses(band, context);
        let depth = context.loops.len();
        let stores: Vec<_> =
            accesses.iter().filter(|access| access.writes && access.private_depth <= depth).collect();
        let moves =
            |store: &&Access, counter: Value| store.indices.iter().flatten().any(|index| index.uses(counter));
        let mut blocked = None;
        for &lane in &counters {
            if let Some(store) = stores.iter().find(|store| !moves(store, lane)) {
                if lane == counters[0] {
                    blocked = Some(format!(
                        "its iterations may write the same element of {}",
                        self.name(store.array)
                    ));
                }
                continue;
            }
            let others: Vec<_> = counters.iter().copied().filter(|other| *other != lane).collect();
            // Loops that only accumulate go innermost, and the loop just outside them is the one to jam.
            let (spreading, accumulating): (Vec<_>, Vec<_>) =
                others.iter().partition(|other| stores.iter().any(|store| moves(store, **other)));
            let mut orders = vec![[&[lane], &spreading[..], &accumulating].concat()];
            if spreading.len() > 1 && (has_loops(&band.body) || !accumulating.is_empty()) {
                orders.push([&[lane], &spreading[1..], &spreading[..1], &accumulating].concat());
            }
            let mut bands: Vec<_> =
                orders.iter().filter_map(|order| self.permuted(band, &accesses, order, context)).collect();
            if bands.is_empty() {
                bands.extend(self.permuted(band, &accesses, &[&[lane], &others[..]].concat(), context));
            }
            for permuted in bands {
                let done = self.describe_order(&counters, &permuted);
                let nest = self.realize(permuted, context);
                let obstacle = self.offer_lanes(best, &nest, done, context);
                blocked = blocked.or(obstacle.filter(|_| lane == counters[0]));
            }
            let contiguous =
                |store: &&Access| store.indices.iter().flatten().last().is_some_and(|index| index.uses(lane));
            if Some(&lane) != counters.last()
                && stores.iter().any(contiguous)
                && let Some(permuted) =
                    self.permuted(band, &accesses, &[&others[..], &[lane]].concat(), context)
            {
                let done = self.describe_order(&counters, &permuted);
                let nest = self.realize(permuted, context);
                let form = self.plan_within(nest, others.len(), context, &Self::plan_innermost);
                let factor = if form.notes.is_empty() { SCALAR_REORDER_FACTOR } else { 1.0 };
                self.offer_at(best, form.noting(done), factor);
            }
        }
        blocked
    }

    fn describe_order(&self, old: &[Value], band: &Band) -> Option<String> {
        let names: Vec<_> = band.counters().into_iter().map(|counter| self.name(counter)).collect();
        (band.counters() != old).then(|| format!("the loops are reordered to {}", names.join(", ")))
    }

    pub fn offer_lanes(
        &mut self,
        best: &mut CostedForm,
        nest: &Operation,
        done: Option<String>,
        context: &Context,
    ) -> Option<String> {
        let counted = loop_of(nest);
        if let Some(reason) = self.shape_obstacle(counted) {
            return Some(reason.to_owned());
        }
        if let Some(array) = self.lockstep_obstacle(counted, context, Interleaving::Operations, None) {
            return Some(format!("one iteration depends on another through {}", self.name(array)));
        }
        for width in self.widths(counted) {
            let (mut vectors, mut notes) = self.in_lanes(nest, width, context);
            let mut block = Vec::new();
            if has_loops(&counted.body) {
                let fills = self.tabulate(&mut vectors, context);
                if !fills.is_empty() {
                    notes.push(Note::Done("work that all lanes share goes into a table".to_owned()));
                }
                block = self.plan_block(fills, &mut context.clone(), false).block;
            }
            let imbalance = self.imbalance(&vectors, context);
            block.push(vectors);
            self.offer_at(best, Form { block, notes }.noting(done.clone()), imbalance);
        }
        None
    }
}
