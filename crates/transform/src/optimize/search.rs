//! Builds the legal forms of each nest, and keeps the cheapest.

use std::{mem, slice};

use alluvion_ir::analysis::{Access, Context};
use alluvion_ir::{Block, Kind, Operation, Value};

use super::band::Band;
use super::fuse::FUSED;
use super::lanes::lane_stride;
use super::legality::Turns;
use super::report::Note;
use super::study::{Optimizer, has_loops, loop_of, size_of, written_in};

/// A later and so more elaborate form must be this much cheaper than the best so far.
const MARGIN: f64 = 0.93;
/// A nest with less work in all is left as it is.
const MIN_CYCLES: f64 = 40.0;
/// Loops around more operations, or inside more loops, are only searched for inner nests.
const MAX_SIZE: usize = 6000;
const MAX_DEPTH: usize = 24;

#[derive(Default)]
pub(super) struct Plan {
    pub block: Block,
    pub notes: Vec<Note>,
}

impl Plan {
    fn append(&mut self, other: Self) {
        self.block.extend(other.block);
        self.notes.extend(other.notes);
    }

    fn noting(mut self, done: impl IntoIterator<Item = String>) -> Self {
        self.notes.splice(0..0, done.into_iter().map(Note::Done));
        self
    }
}

struct Choice {
    plan: Plan,
    cycles: f64,
}

impl Optimizer<'_> {
    /// `restructure` allows cutting loops into several, which is not tried again on the pieces.
    pub fn plan_block(&mut self, block: Block, context: &mut Context, restructure: bool) -> Plan {
        let mut whole = Plan::default();
        for operation in block {
            context.define(&operation, self.values());
            if operation.attributes.has(FUSED) {
                whole.notes.push(Note::Done("neighbouring nests are fused".to_owned()));
            }
            let plan = match operation.as_loop() {
                Some(_) => self.plan_loop(operation, context, restructure),
                None => self.plan_inside(operation, context, restructure),
            };
            whole.append(plan);
        }
        whole
    }

    /// Leaves the operation itself alone.
    fn plan_inside(&mut self, mut operation: Operation, context: &mut Context, restructure: bool) -> Plan {
        let mut notes = Vec::new();
        self.descend(&mut operation, context, |this, inner, context| {
            let plan = this.plan_block(mem::take(inner), context, restructure);
            *inner = plan.block;
            notes.extend(plan.notes);
        });
        Plan { block: vec![operation], notes }
    }

    fn offer(&self, best: &mut Choice, plan: Plan) {
        self.offer_at(best, plan, 1.0);
    }

    /// `factor` stands for a gain or a loss that the estimate does not see.
    fn offer_at(&self, best: &mut Choice, plan: Plan, factor: f64) {
        let cycles = self.chance().unwrap_or_else(|| factor * self.cycles(&plan.block));
        if cycles < best.cycles * MARGIN {
            *best = Choice { plan, cycles };
        }
    }

    fn plan_loop(&mut self, operation: Operation, context: &mut Context, restructure: bool) -> Plan {
        let counted = loop_of(&operation);
        let name = self.name(counted.counter);
        let too_large =
            context.loops.len() > MAX_DEPTH || size_of(&counted.body) > MAX_SIZE || self.fuel.get() == 0;
        let obstacle = if too_large { Some("is too large to analyse") } else { self.fixed_order(&operation) };
        if let Some(reason) = obstacle.or((counted.step != 1).then_some("has a step and several starts")) {
            let mut plan = self.plan_inside(operation, context, restructure);
            plan.notes.insert(0, Note::Obstacle(format!("{name} keeps its order: it {reason}")));
            return plan;
        }
        let repeats = self.repeats(context);
        if self.machine.stress.is_none() && repeats * self.cycles(slice::from_ref(&operation)) < MIN_CYCLES {
            return Plan { block: vec![operation], notes: Vec::new() };
        }
        if restructure && let Some(nest) = self.separate_fused_loop(&operation) {
            let mut plan = self.plan_loop(nest, context, true);
            plan.notes.insert(0, Note::Done(format!("{name} is separated into rows and columns")));
            return plan;
        }
        let band = Band::of(counted.clone(), &operation.span);
        if let Some(joined) = self.join_split_loops(&band, context) {
            let joined = self.realize(joined, context);
            return self
                .plan_loop(joined, context, restructure)
                .noting(["split loops are joined".to_owned()]);
        }

        let plan = self.plan_inside(operation.clone(), context, restructure);
        let cycles = self.chance().map_or_else(|| self.cycles(&plan.block), |draw| draw + 0.3);
        let mut best = Choice { plan, cycles };
        let blocked = self.offer_orders(&mut best, &band, context);
        if let Some((jammed, copies)) = self.jam_rows(&band, context) {
            let mut plan = Plan::default();
            for part in jammed {
                plan.append(self.plan_inside(part, context, false));
            }
            self.offer(&mut best, plan.noting([format!("{name} is unrolled and jammed by {copies}")]));
        }
        if restructure && let Some((mut parts, buffer)) = self.with_private_buffer(&operation) {
            self.prune_all_bounds(&mut parts, context);
            let last = self.plan_inside(parts.remove(1), context, false);
            let mut plan = self.plan_block(parts, context, false);
            plan.block.extend(last.block);
            let done = format!("each iteration of {name} has its own {}", self.name(buffer));
            let for_threads = context.loops.is_empty() && self.is_worth_sharing(best.cycles / 4.0, context);
            self.offer_at(&mut best, plan.noting([done]), if for_threads { 0.7 } else { 1.0 });
        }
        if restructure {
            let copy = self.copy(&operation);
            self.learn(slice::from_ref(&copy));
            let parts = self.distribute(copy, context);
            if parts.len() > 1 {
                let done = format!("{name} is distributed into {} loops", parts.len());
                let plan = self.plan_block(parts, context, false);
                self.offer(&mut best, plan.noting([done]));
            }
        }
        if let Some(reason) = blocked {
            if restructure {
                self.offer_cuts(&mut best, &operation, context);
            }
            if let Some(nest) = self.wavefront(&band, context) {
                let done = format!("{name} is skewed into a wavefront");
                self.offer(&mut best, Plan { block: vec![nest], notes: vec![Note::Done(done)] });
            }
            if !best.plan.notes.iter().any(|note| matches!(note, Note::Done(_))) || !has_loops(&counted.body)
            {
                best.plan.notes.insert(
                    0,
                    Note::Obstacle(format!("{name} cannot run in vector lanes as written: {reason}")),
                );
            }
        }
        best.plan
    }

    fn offer_cuts(&mut self, best: &mut Choice, operation: &Operation, context: &mut Context) {
        let counted = loop_of(operation);
        let name = self.name(counted.counter);
        // An innermost loop is cut for the sake of vectors, and any other for threads.
        let nested = has_loops(&counted.body);
        if (!nested || self.is_worth_sharing(best.cycles / 2.0, context))
            && let Some(parts) = self.cut_around_pivot(operation, context)
            && (!nested || self.carrier(loop_of(&parts[0]), context).is_none())
        {
            let mut plan = Plan::default();
            for (position, part) in parts.into_iter().enumerate() {
                plan.append(match nested {
                    true => self.plan_inside(part, context, position != 1),
                    false => self.plan_loop(part, context, false),
                });
            }
            let done = format!("{name} is cut around the element that it both reads and writes");
            self.offer_at(best, plan.noting([done]), if nested { 0.6 } else { 1.0 });
        }
        for size in self
            .widths(counted)
            .into_iter()
            .enumerate()
            .filter(|(rank, size)| *rank == 0 || *size <= 16)
            .map(|(_, size)| size)
        {
            let Some(mut nest) = self.cut_at_diagonal(operation, size as i64, context) else { return };
            let mut notes = Vec::new();
            self.descend(&mut nest, context, |this, body, context| {
                // What is left within a block may have a diagonal of its own.
                let rest = this.plan_inside(body.pop().expect("two parts"), context, true);
                let head = this.plan_block(mem::take(body), context, false);
                (*body, notes) = ([head.block, rest.block].concat(), [head.notes, rest.notes].concat());
            });
            let plan = Plan { block: vec![nest], notes };
            self.offer(best, plan.noting([format!("{name} runs in blocks of {size}, cut at the diagonal")]));
        }
    }

    /// Offers each loop of a band as the vector loop, outermost and innermost. Gives what keeps the
    /// first loop from being that where it stands.
    fn offer_orders(&mut self, best: &mut Choice, band: &Band, context: &mut Context) -> Option<String> {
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
                let plan = self.plan_innermost(nest, others.len(), context);
                self.offer(best, plan.noting(done));
            }
        }
        blocked
    }

    /// Leaves the first `depth` loops of a perfect nest alone.
    fn plan_innermost(&mut self, mut nest: Operation, depth: usize, context: &mut Context) -> Plan {
        if depth == 0 {
            let plan = Plan { block: vec![nest.clone()], notes: Vec::new() };
            let mut best = Choice { cycles: self.chance().unwrap_or_else(|| self.cycles(&plan.block)), plan };
            self.offer_lanes(&mut best, &nest, None, context);
            return best.plan;
        }
        let mut notes = Vec::new();
        self.descend(&mut nest, context, |this, body, context| {
            let plan = this.plan_innermost(body.remove(0), depth - 1, context);
            (*body, notes) = (plan.block, plan.notes);
        });
        Plan { block: vec![nest], notes }
    }

    /// Marks the scalar loops that LLVM could not improve, or that are too short to matter in a nest
    /// of `whole` cycles.
    pub fn mark_finished(&self, block: &mut Block, repeats: f64, whole: f64) {
        for operation in block.iter_mut().filter(|operation| !operation.attributes.has(super::LANES)) {
            let mut inner_repeats =
                repeats * if matches!(operation.kind, Kind::If { .. }) { 1.0 } else { 100.0 };
            if let Some(counted) = operation.as_loop() {
                inner_repeats = repeats * self.trips(counted.counter);
                let is_float_variable = |array: &Value| {
                    let array = self.values().array(*array);
                    array.shape.is_empty() && array.element.is_float()
                };
                let waits = || {
                    written_in(&counted.body).iter().all(is_float_variable)
                        && self.recurrence(counted, false) > 0.0
                };
                let innermost = !has_loops(&counted.body) && self.fixed_order(operation).is_none();
                let scatters = |store: &Operation| {
                    let Kind::Store { array, indices, .. } = &store.kind else { return false };
                    let stride = lane_stride(
                        self.values().array(*array),
                        indices,
                        counted.counter,
                        &Default::default(),
                    );
                    stride.is_some_and(|stride| stride.unsigned_abs() > 16)
                };
                let slight =
                    || repeats * self.cycles(slice::from_ref(operation)) < MIN_CYCLES.max(whole / 100.0);
                if innermost && (waits() || counted.body.iter().any(scatters) || slight()) {
                    operation.attributes.set(super::SHAPED, ());
                }
            }
            operation.blocks_mut().for_each(|inner| self.mark_finished(inner, inner_repeats, whole));
        }
    }

    fn describe_order(&self, old: &[Value], band: &Band) -> Option<String> {
        let names: Vec<_> = band.counters().into_iter().map(|counter| self.name(counter)).collect();
        (band.counters() != old).then(|| format!("the loops are reordered to {}", names.join(", ")))
    }

    fn offer_lanes(
        &mut self,
        best: &mut Choice,
        nest: &Operation,
        done: Option<String>,
        context: &Context,
    ) -> Option<String> {
        let counted = loop_of(nest);
        if let Some(reason) = self.shape_obstacle(counted) {
            return Some(reason.to_owned());
        }
        if let Some(array) = self.lockstep_obstacle(counted, context, Turns::Operations, None) {
            return Some(format!("one iteration depends on another through {}", self.name(array)));
        }
        for width in self.widths(counted) {
            let (mut vectors, mut notes) = self.in_lanes(nest, width, context);
            let mut block = Vec::new();
            if has_loops(&counted.body) {
                let fills = self.tabulate(&mut vectors, context);
                notes.extend(
                    fills
                        .first()
                        .map(|_| Note::Done("work that all lanes share goes into a table".to_owned())),
                );
                block = self.plan_block(fills, &mut context.clone(), false).block;
            }
            let imbalance = self.imbalance(&vectors, context);
            block.push(vectors);
            self.offer_at(best, Plan { block, notes }.noting(done.clone()), imbalance);
        }
        None
    }
}
