//! Goes through the legal forms of each nest, and keeps the cheapest.

use std::{mem, slice};

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Kind, Operation, Value};
use alluvion_transform::loops::{has_loops, loop_of, written_in};

use super::band::Band;
use super::fuse::FUSED;
use super::lanes::lane_stride;
use super::legality::HOLDS_A_CHECK;
use super::optimizer::{Optimizer, WHILE_TRIPS, size_of};
use super::report::Note;
use super::threads::EXPECTED_LANE_GAIN;

/// A later and so more elaborate form must be this much cheaper than the best so far.
const MARGIN: f64 = 0.93;
/// A nest with less work in all is left as it is.
const MIN_CYCLES: f64 = 40.0;
/// Loops around more operations, or inside more loops, are only searched for inner nests.
const MAX_SIZE: usize = 6000;
const MAX_DEPTH: usize = 24;
/// Private buffers let threads share an outermost loop, a gain that the estimate does not see.
const PRIVATE_BUFFER_FACTOR: f64 = 0.7;
/// A loop with less than this share of its nest's cycles is not worth LLVM's time.
const NEGLIGIBLE_PARTS: f64 = 100.0;
/// Stores that lie more elements apart than this gain nothing from LLVM's vectors.
const MAX_DENSE_STRIDE: u64 = 16;

/// One way to run some statements, and what the report says about it.
#[derive(Default)]
pub(super) struct Form {
    pub block: Block,
    pub notes: Vec<Note>,
}

impl Form {
    pub fn append(&mut self, other: Self) {
        self.block.extend(other.block);
        self.notes.extend(other.notes);
    }

    pub fn noting(mut self, done: impl IntoIterator<Item = String>) -> Self {
        self.notes.splice(0..0, done.into_iter().map(Note::Done));
        self
    }
}

pub(super) struct CostedForm {
    pub form: Form,
    pub cycles: f64,
}

impl Optimizer<'_> {
    /// `restructure` allows cutting loops into several, which is not tried again on the pieces.
    pub fn plan_block(&mut self, block: Block, context: &mut Context, restructure: bool) -> Form {
        let mut whole = Form::default();
        for operation in block {
            context.define(&operation, self.values());
            if operation.attributes.has(FUSED) {
                whole.notes.push(Note::Done("neighbouring nests are fused".to_owned()));
            }
            let form = match operation.as_loop() {
                Some(_) => self.plan_loop(operation, context, restructure),
                None => self.plan_inside(operation, context, restructure),
            };
            whole.append(form);
        }
        whole
    }

    /// Leaves the operation itself alone.
    pub fn plan_inside(
        &mut self,
        mut operation: Operation,
        context: &mut Context,
        restructure: bool,
    ) -> Form {
        let mut notes = Vec::new();
        self.descend(&mut operation, context, |this, inner, context| {
            let form = this.plan_block(mem::take(inner), context, restructure);
            *inner = form.block;
            notes.extend(form.notes);
        });
        Form { block: vec![operation], notes }
    }

    pub fn offer(&self, best: &mut CostedForm, form: Form) {
        self.offer_at(best, form, 1.0);
    }

    /// `factor` stands for a gain or a loss that the estimate does not see.
    pub fn offer_at(&self, best: &mut CostedForm, form: Form, factor: f64) {
        let cycles = self.tuned("cycles").unwrap_or_else(|| factor * self.cycles(&form.block));
        if cycles < best.cycles * MARGIN {
            *best = CostedForm { form, cycles };
        }
    }

    pub fn plan_loop(&mut self, operation: Operation, context: &mut Context, restructure: bool) -> Form {
        let counted = loop_of(&operation);
        let name = self.name(counted.counter);
        let too_large =
            context.loops.len() > MAX_DEPTH || size_of(&counted.body) > MAX_SIZE || self.fuel.get() == 0;
        let obstacle = if too_large { Some("is too large to analyse") } else { self.fixed_order(&operation) };
        if let Some(reason) = obstacle.or((counted.step != 1).then_some("has a step and several starts")) {
            let inspected =
                (reason == HOLDS_A_CHECK).then(|| self.plan_inspected(&operation, context, restructure));
            let mut form = self.plan_inside(operation, context, restructure);
            form.notes.insert(0, Note::Obstacle(format!("{name} keeps its order: it {reason}")));
            let Some(Some(inspected)) = inspected else { return form };
            let cycles = self.tuned("cycles").unwrap_or_else(|| self.cycles(&form.block));
            return if inspected.cycles < cycles * MARGIN { inspected.form } else { form };
        }
        let repeats = self.repeats(context);
        if repeats * self.cycles(slice::from_ref(&operation))
            < self.tuned("least_cycles").unwrap_or(MIN_CYCLES)
        {
            return Form { block: vec![operation], notes: Vec::new() };
        }
        if restructure && let Some(nest) = self.separate_fused_loop(&operation) {
            let mut form = self.plan_loop(nest, context, true);
            form.notes.insert(0, Note::Done(format!("{name} is separated into rows and columns")));
            return form;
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
            let form = self.plan_within(nest, depth, context, &|this, sweeps, context| {
                this.plan_block(sweeps, context, true)
            });
            self.in_tile = false;
            return form.noting([format!("{name} is tiled in time, {steps} steps at once")]);
        }

        let form = self.plan_inside(operation.clone(), context, restructure);
        let cycles = self.tuned("cycles_as_written").unwrap_or_else(|| self.cycles(&form.block));
        let mut best = CostedForm { form, cycles };
        let blocked = self.offer_orders(&mut best, &band, context);
        self.offer_rows(&mut best, &band, None, context);
        self.offer_unrolled(&mut best, &band, context);
        self.offer_tiles(&mut best, &band, context, restructure);
        if restructure && let Some((mut parts, buffer)) = self.with_private_buffer(&operation) {
            self.prune_all_bounds(&mut parts, context);
            let last = self.plan_inside(parts.remove(1), context, false);
            let mut form = self.plan_block(parts, context, false);
            form.block.extend(last.block);
            let done = format!("each iteration of {name} has its own {}", self.name(buffer));
            let for_threads =
                context.loops.is_empty() && self.is_worth_sharing(best.cycles / EXPECTED_LANE_GAIN, context);
            self.offer_at(
                &mut best,
                form.noting([done]),
                if for_threads { PRIVATE_BUFFER_FACTOR } else { 1.0 },
            );
        }
        if restructure {
            let copy = self.analysed_copy(&operation);
            let parts = self.distribute(copy, context);
            if parts.len() > 1 {
                let done = format!("{name} is distributed into {} loops", parts.len());
                let form = self.plan_block(parts, context, false);
                self.offer(&mut best, form.noting([done]));
            }
        }
        if let Some(reason) = blocked {
            if restructure {
                self.offer_cuts(&mut best, &operation, context);
            }
            self.offer_wavefront(&mut best, &band, context);
            if !best.form.notes.iter().any(|note| matches!(note, Note::Done(_))) || !has_loops(&counted.body)
            {
                best.form.notes.insert(
                    0,
                    Note::Obstacle(format!("{name} cannot run in vector lanes as written: {reason}")),
                );
            }
        }
        best.form
    }

    /// Leaves the first `depth` loops of a perfect nest alone, and has `plan` plan what is inside them.
    pub fn plan_within(
        &mut self,
        mut nest: Operation,
        depth: usize,
        context: &mut Context,
        plan: &dyn Fn(&mut Self, Block, &mut Context) -> Form,
    ) -> Form {
        let mut notes = Vec::new();
        self.descend(&mut nest, context, |this, body, context| {
            let inner = match depth {
                1 => plan(this, mem::take(body), context),
                _ => this.plan_within(body.remove(0), depth - 1, context, plan),
            };
            (*body, notes) = (inner.block, inner.notes);
        });
        Form { block: vec![nest], notes }
    }

    /// Leaves a block's only loop as it is, or puts it in lanes.
    pub fn plan_innermost(&mut self, block: Block, context: &mut Context) -> Form {
        let (nest, cycles) = (block[0].clone(), self.tuned("cycles").unwrap_or_else(|| self.cycles(&block)));
        let mut best = CostedForm { form: Form { block, notes: Vec::new() }, cycles };
        self.offer_lanes(&mut best, &nest, None, context);
        best.form
    }

    /// Marks the scalar loops that LLVM could not improve, or that are too short to matter in a nest
    /// of `whole` cycles.
    pub fn mark_finished(&self, block: &mut Block, repeats: f64, whole: f64) {
        for operation in block.iter_mut().filter(|operation| !operation.attributes.has(super::LANES)) {
            let mut inner_repeats =
                repeats * if matches!(operation.kind, Kind::If { .. }) { 1.0 } else { WHILE_TRIPS };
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
                    stride.is_some_and(|stride| stride.unsigned_abs() > MAX_DENSE_STRIDE)
                };
                let slight = || {
                    repeats * self.cycles(slice::from_ref(operation))
                        < MIN_CYCLES.max(whole / NEGLIGIBLE_PARTS)
                };
                if innermost && (waits() || counted.body.iter().any(scatters) || slight()) {
                    operation.attributes.set(super::SHAPED, ());
                }
            }
            for inner in operation.blocks_mut() {
                self.mark_finished(inner, inner_repeats, whole);
            }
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
