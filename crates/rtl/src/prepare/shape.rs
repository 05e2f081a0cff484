//! Shapes each nest for its pipeline. Every choice is made by scheduling the candidates and keeping
//! the one with the fewest cycles. It combines `promote`, `flatten`, `irregular`, `parsers` and `interchange`.
//!
//! ```text
//! for i in range(M):                for k, i in grid(K, M):  # one pipeline, an iteration a cycle
//!     for k in range(K):      ->        y[i] += A[i, k]
//!         y[i] += A[i, k]
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::{Context, free_values, operation_count};
use alluvion_ir::{Block, Builder, Function, Global, Key, Kind, Operation, Value, walk, walk_mut};
use alluvion_transform::loops::{contains, loop_mut};
use indexmap::IndexMap;

use super::parsers::{items_taken, parsed_streams};
use crate::estimate::{Estimator, Nest, NestEstimate};
use crate::lower::Facts;
use crate::prepared::{FLATTEN, is_fence, is_straight};

/// A nest with more operations is left as it is, because each candidate is scheduled afresh.
pub const MAX_SHAPED: usize = 20_000;
/// One with more than this is first tried as a single pipeline, and is left at that if it meets its interval.
const MAX_COMPARED: usize = 400;
/// A candidate must bring the cycles down to this share. Guards and wider counters are not free.
const WORTH_FLATTENING: f64 = 0.999;
const WORTH_REORDERING: f64 = 0.85;

pub struct Shaper<'pass> {
    pub builder: &'pass mut Builder,
    pub facts: Facts,
    /// The loops and conditions around the statement being shaped.
    pub context: Context,
    /// The arrays that other kernels may use at the same time.
    pub shared: &'pass [Value],
    pub estimator: &'pass mut Estimator,
    /// The declarations of the function's constant tables, and their contents.
    tables: Block,
    globals: &'pass Globals,
}

type Globals = IndexMap<String, Global>;

pub fn shape_loops(
    function: &mut Function,
    is_top: bool,
    polls: bool,
    globals: &Globals,
    estimator: &mut Estimator,
) {
    walk_mut(&mut function.body, &mut |operation| {
        operation.attributes.remove(FLATTEN);
    });
    Shaper::visit(function, is_top, polls, globals, estimator, |shaper, body| {
        let shaped = shaper.shape_block(body, true);
        shaper.loosen_pipelines(shaped)
    });
}

impl Shaper<'_> {
    /// Hands a shaper and the function's body to `work`, which gives the new body.
    pub fn visit(
        function: &mut Function,
        is_top: bool,
        polls: bool,
        globals: &Globals,
        estimator: &mut Estimator,
        work: impl FnOnce(&mut Shaper, Block) -> Block,
    ) {
        let (facts, context, mut tables) = (Facts::new(function, polls), Context::default(), Block::new());
        let shared = if is_top { Vec::new() } else { function.parameters.clone() };
        walk(&function.body, &mut |operation| {
            if matches!(&operation.kind, Kind::Global(name) if globals[name].constant) {
                tables.push(operation.clone());
            }
        });
        function.rebuild(|builder, body| {
            builder.block = work(
                &mut Shaper { builder, facts, context, shared: &shared, estimator, tables, globals },
                body,
            );
        });
    }

    /// The shaped block. Loops trade places only if it `reorders`.
    pub fn shape_block(&mut self, block: Block, reorders: bool) -> Block {
        block.into_iter().flat_map(|operation| self.shape(operation, reorders)).collect()
    }

    fn shape(&mut self, operation: Operation, reorders: bool) -> Block {
        let statement = slice::from_ref(&operation);
        self.context.define(&operation, &self.builder.values);
        if is_straight(statement) {
            return vec![operation];
        }
        let is_free = matches!(operation.kind, Kind::For(_) | Kind::While { .. })
            && !contains(statement, |inner| matches!(inner.kind, Kind::Call { .. }) || is_fence(inner));
        let size = operation_count(statement);
        if is_free
            && size > MAX_COMPARED
            && contains(statement, |inner| inner.attributes.has(Key::PIPELINE))
            && let Some(whole) = self.as_one_pipeline(operation.clone())
            && !self.estimate(&whole).is_limited
        {
            return whole;
        }
        let can_shape = is_free && size <= MAX_SHAPED;
        let is_innermost = operation.blocks().all(|body| is_straight(body));
        if can_shape && is_innermost && operation.as_loop().is_some() {
            return self.promote(operation);
        }
        let may_parse = can_shape && !is_innermost && reorders && !self.estimator.is_static();
        let parser = (may_parse && !parsed_streams(&operation).is_empty()).then(|| operation.clone());
        let shaped = self.shape_nest(operation, can_shape, reorders);
        parser.and_then(|nest| self.faster_machine(&nest, &shaped)).unwrap_or(shaped)
    }

    /// A nest of two loops or more, flattened at every level.
    fn as_one_pipeline(&mut self, mut outer: Operation) -> Option<Block> {
        let body = &outer.as_loop()?.body;
        let [position] = Vec::from_iter((0..body.len()).filter(|at| !is_straight(&body[*at..=*at])))[..]
        else {
            return None;
        };
        let mark = self.context.enter(&outer, 0, &self.facts.guards);
        let body = &mut loop_mut(&mut outer).body;
        for operation in &body[..position] {
            self.context.define(operation, &self.builder.values);
        }
        let inner = body.remove(position);
        let is_innermost = inner.as_loop().is_some_and(|counted| is_straight(&counted.body));
        let shaped = if is_innermost { Some(self.promote(inner)) } else { self.as_one_pipeline(inner) };
        self.context.leave(mark);
        body.splice(position..position, shaped?);
        self.facts.learn(slice::from_ref(&outer), &self.builder.values);
        self.flattened(outer)
    }

    /// The nest as a state machine that takes an item in every cycle, if its shaped form does not.
    fn faster_machine(&mut self, nest: &Operation, shaped: &Block) -> Option<Block> {
        let plain = Some(self.estimate(shaped)).filter(|plain| plain.is_limited || !plain.is_one_run())?;
        parsed_streams(nest).into_iter().find_map(|stream| {
            // Rows whose length data decides are taken to be short.
            let items = items_taken(slice::from_ref(nest), stream);
            if items.is_some_and(|items| items > plain.cycles * WORTH_REORDERING) {
                return None;
            }
            let machine = self.as_state_machine(nest, stream)?;
            (!self.estimate(&machine).is_limited).then_some(machine)
        })
    }

    fn shape_nest(&mut self, mut operation: Operation, can_shape: bool, reorders: bool) -> Block {
        let is_plain = can_shape && operation.as_loop().is_some();
        let original = (is_plain && reorders).then(|| operation.clone());
        for position in 0..operation.blocks().count() {
            let mark = self.context.enter(&operation, position, &self.facts.guards);
            let inner = operation.blocks_mut().nth(position).expect("it was counted");
            *inner = self.shape_block(mem::take(inner), reorders);
            self.context.leave(mark);
        }
        if !is_plain {
            return if can_shape { self.join_rows(vec![operation]) } else { vec![operation] };
        }
        let mut candidates = vec![vec![operation.clone()]];
        candidates.extend(self.flattened(operation));
        let best = self.cheapest(None, candidates);
        // A trade of places may cost memory, and helps only a loop that misses its interval.
        let others = original.filter(|_| best.0.is_limited).map(|original| self.interchanged(original));
        let best = self.cheapest(Some(best), others.unwrap_or_default()).1;
        self.join_rows(best)
    }

    pub fn estimate(&mut self, candidate: &Block) -> NestEstimate {
        self.facts.learn(candidate, &self.builder.values);
        let used = if self.tables.is_empty() { Default::default() } else { free_values(candidate) };
        let tables = self.tables.iter().filter(|table| used.contains(&table.result()));
        let (block, values) = (tables.chain(candidate).cloned().collect(), &self.builder.values);
        self.estimator.estimate(Nest { block, values, facts: &self.facts, globals: self.globals })
    }

    fn cheapest(
        &mut self,
        best: Option<(NestEstimate, Block)>,
        candidates: Vec<Block>,
    ) -> (NestEstimate, Block) {
        let margin = if best.is_some() { WORTH_REORDERING } else { WORTH_FLATTENING };
        let costed = candidates.into_iter().map(|candidate| (self.estimate(&candidate), candidate));
        let choose = |best: (NestEstimate, _), next: (NestEstimate, _)| {
            if next.0.cycles < best.0.cycles * margin { next } else { best }
        };
        best.into_iter().chain(costed).reduce(choose).expect("there is a candidate")
    }
}
