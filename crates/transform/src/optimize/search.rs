//! Goes through the legal forms of each nest, and keeps the cheapest.

use std::{mem, slice};

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Kind, Operation, Value};

use super::band::Band;
use super::fuse::FUSED;
use super::lanes::lane_stride;
use super::legality::HOLDS_A_CHECK;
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
    pub fn append(&mut self, other: Self) {
        self.block.extend(other.block);
        self.notes.extend(other.notes);
    }

    pub fn noting(mut self, done: impl IntoIterator<Item = String>) -> Self {
        self.notes.splice(0..0, done.into_iter().map(Note::Done));
        self
    }
}

pub(super) struct Choice {
    pub plan: Plan,
    pub cycles: f64,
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
    pub fn plan_inside(
        &mut self,
        mut operation: Operation,
        context: &mut Context,
        restructure: bool,
    ) -> Plan {
        let mut notes = Vec::new();
        self.descend(&mut operation, context, |this, inner, context| {
            let plan = this.plan_block(mem::take(inner), context, restructure);
            *inner = plan.block;
            notes.extend(plan.notes);
        });
        Plan { block: vec![operation], notes }
    }

    pub fn offer(&self, best: &mut Choice, plan: Plan) {
        self.offer_at(best, plan, 1.0);
    }

    /// `factor` stands for a gain or a loss that the estimate does not see.
    pub fn offer_at(&self, best: &mut Choice, plan: Plan, factor: f64) {
        let cycles = self.chance().unwrap_or_else(|| factor * self.cycles(&plan.block));
        if cycles < best.cycles * MARGIN {
            *best = Choice { plan, cycles };
        }
    }

    pub fn plan_loop(&mut self, operation: Operation, context: &mut Context, restructure: bool) -> Plan {
        let counted = loop_of(&operation);
        let name = self.name(counted.counter);
        let too_large =
            context.loops.len() > MAX_DEPTH || size_of(&counted.body) > MAX_SIZE || self.fuel.get() == 0;
        let obstacle = if too_large { Some("is too large to analyse") } else { self.fixed_order(&operation) };
        if let Some(reason) = obstacle.or((counted.step != 1).then_some("has a step and several starts")) {
            let inspected =
                (reason == HOLDS_A_CHECK).then(|| self.plan_inspected(&operation, context, restructure));
            let mut plan = self.plan_inside(operation, context, restructure);
            plan.notes.insert(0, Note::Obstacle(format!("{name} keeps its order: it {reason}")));
            let Some(Some(inspected)) = inspected else { return plan };
            let cycles = self.chance().unwrap_or_else(|| self.cycles(&plan.block));
            return if inspected.cycles < cycles * MARGIN { inspected.plan } else { plan };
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
        if restructure
            && !self.in_tile
            && let Some((nest, depth, steps)) = self.tile_time(&operation, context)
        {
            self.in_tile = true;
            let plan = self.plan_within(nest, depth, context, &|this, sweeps, context| {
                this.plan_block(sweeps, context, true)
            });
            self.in_tile = false;
            return plan.noting([format!("{name} is tiled in time, {steps} steps at once")]);
        }

        let plan = self.plan_inside(operation.clone(), context, restructure);
        let cycles = self.chance().map_or_else(|| self.cycles(&plan.block), |draw| draw + 0.3);
        let mut best = Choice { plan, cycles };
        let blocked = self.offer_orders(&mut best, &band, context);
        self.offer_rows(&mut best, &band, None, context);
        self.offer_unrolled(&mut best, &band, context);
        self.offer_tiles(&mut best, &band, context, restructure);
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
            self.offer_wavefront(&mut best, &band, context);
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

    /// Leaves the first `depth` loops of a perfect nest alone, and has `plan` plan what is inside them.
    pub fn plan_within(
        &mut self,
        mut nest: Operation,
        depth: usize,
        context: &mut Context,
        plan: &dyn Fn(&mut Self, Block, &mut Context) -> Plan,
    ) -> Plan {
        let mut notes = Vec::new();
        self.descend(&mut nest, context, |this, body, context| {
            let inner = match depth {
                1 => plan(this, mem::take(body), context),
                _ => this.plan_within(body.remove(0), depth - 1, context, plan),
            };
            (*body, notes) = (inner.block, inner.notes);
        });
        Plan { block: vec![nest], notes }
    }

    /// Leaves a block's only loop as it is, or puts it in lanes.
    pub fn plan_innermost(&mut self, block: Block, context: &mut Context) -> Plan {
        let (nest, cycles) = (block[0].clone(), self.chance().unwrap_or_else(|| self.cycles(&block)));
        let mut best = Choice { plan: Plan { block, notes: Vec::new() }, cycles };
        self.offer_lanes(&mut best, &nest, None, context);
        best.plan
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
            // Once it has unrolled a short sum, LLVM would give the loop around it the lanes that did not pay.
            if let Some(counted) = operation.as_loop()
                && counted
                    .body
                    .iter()
                    .any(|inner| inner.attributes.has(super::SHAPED) && !has_loops(&loop_of(inner).body))
            {
                operation.attributes.set(super::SHAPED, ());
            }
        }
    }
}
