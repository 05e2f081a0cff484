//! Shapes each nest for its pipeline. Every choice is made by scheduling the candidates and keeping
//! the one with the fewest cycles.
//!
//! Flattening joins a loop to the pipeline inside it, which then does not drain between rows.
//! Statements beside the inner loop move into it, under guards for its first and last trips.

use std::{mem, slice};

use alluvion_ir::analysis::{Context, jumps_out};
use alluvion_ir::{
    Binary, Block, Builder, Function, Kind, Loop, Operation, Predicate, Scalar, Substitution, Value, walk,
    walk_mut,
};
use rustc_hash::FxHashSet;

use super::limits::size;
use crate::lower::{Estimate, FLATTEN, Facts, Library, estimate, is_straight};

/// A nest with more operations is left as it is, because each candidate is scheduled afresh.
const MAX_SHAPED: usize = 20_000;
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
    library: &'pass mut Library,
}

pub fn shape_loops(function: &mut Function, is_top: bool, polls: bool, library: &mut Library) {
    walk_mut(&mut function.body, &mut |operation| _ = operation.attributes.remove(FLATTEN));
    let facts = Facts::new(function, polls);
    let shared = if is_top { Vec::new() } else { function.parameters.clone() };
    function.rebuild(|builder, body| {
        let shaped = Shaper { builder, facts, context: Context::default(), shared: &shared, library }
            .shape_block(body, true);
        builder.block = shaped;
    });
}

impl Shaper<'_> {
    /// The shaped block. Loops trade places only if it `reorders`.
    pub fn shape_block(&mut self, block: Block, reorders: bool) -> Block {
        block.into_iter().flat_map(|operation| self.shape(operation, reorders)).collect()
    }

    fn shape(&mut self, mut operation: Operation, reorders: bool) -> Block {
        let statement = slice::from_ref(&operation);
        self.context.define(&operation, &self.builder.values);
        if is_straight(statement) {
            return vec![operation];
        }
        let is_plain = operation.as_loop().is_some() && size(statement) <= MAX_SHAPED && !launches(statement);
        if is_plain && operation.blocks().all(|body| is_straight(body)) {
            return self.promote(operation);
        }
        let original = (is_plain && reorders).then(|| operation.clone());
        for position in 0..operation.blocks().count() {
            let mark = self.context.enter(&operation, position, &self.facts.guards);
            let inner = operation.blocks_mut().nth(position).expect("it was counted");
            *inner = self.shape_block(mem::take(inner), reorders);
            self.context.leave(mark);
        }
        if !is_plain {
            return vec![operation];
        }
        let mut candidates = vec![vec![operation.clone()]];
        candidates.extend(self.flattened(operation));
        let best = self.cheapest(None, candidates);
        // A trade of places may cost memory, and helps only a loop that misses its interval.
        let others = original.filter(|_| best.0.is_limited).map(|original| self.interchanged(original));
        self.cheapest(Some(best), others.unwrap_or_default()).1
    }

    fn cheapest(&mut self, best: Option<(Estimate, Block)>, candidates: Vec<Block>) -> (Estimate, Block) {
        let margin = if best.is_some() { WORTH_REORDERING } else { WORTH_FLATTENING };
        let costed = candidates.into_iter().map(|candidate| {
            self.facts.learn(&candidate, &self.builder.values);
            (estimate(candidate.clone(), &self.builder.values, &self.facts, self.library), candidate)
        });
        let choose = |best: (Estimate, _), next: (Estimate, _)| {
            if next.0.cycles < best.0.cycles * margin { next } else { best }
        };
        best.into_iter().chain(costed).reduce(choose).expect("there is a candidate")
    }

    /// The loop as part of the one pipeline in its body, after the declarations that move out.
    fn flattened(&mut self, mut outer: Operation) -> Option<Block> {
        self.builder.span = outer.span.clone();
        let counted = outer.as_loop_mut().filter(|counted| counted.step == 1 && !jumps_out(&counted.body))?;
        let position = counted.body.iter().position(|each| !is_straight(slice::from_ref(each)))?;
        let after = counted.body.split_off(position + 1);
        let (mut inner, before) = (counted.body.pop()?, mem::take(&mut counted.body));
        let levels = pipeline_levels(&inner).filter(|_| is_straight(&after))?;
        let body = &mut (1..levels.len())
            .fold(inner.as_loop_mut()?, |level, _| level.body[0].as_loop_mut().expect("flattened"))
            .body;

        let mut used_later = FxHashSet::default();
        [&*body, &after]
            .into_iter()
            .for_each(|block| walk(block, &mut |each| used_later.extend(each.operands())));
        let mut declarations = Block::new();
        let joined = self.builder.nested(|builder| {
            let renamed = push_first_trip(builder, before, &levels, &used_later, &mut declarations);
            let start = builder.block.len();
            builder.block.append(body);
            push_at_end(builder, after, &levels, |(_, _, end)| end - 1);
            walk_mut(&mut builder.block[start..], &mut |each| each.substitute(&renamed));
        });
        *body = joined;
        counted.body = vec![inner];
        outer.attributes.set(FLATTEN, ());
        declarations.push(outer);
        Some(declarations)
    }
}

fn launches(block: &[Operation]) -> bool {
    let mut found = false;
    walk(block, &mut |operation| found |= matches!(operation.kind, Kind::Call { .. }));
    found
}

/// A loop's counter, its first value and its end.
type Level = (Value, i64, i64);

/// The loops of a pipeline that always runs the same trips, and at least one.
fn pipeline_levels(operation: &Operation) -> Option<Vec<Level>> {
    let counted @ Loop { counter, step: 1, body, .. } = operation.as_loop()? else { return None };
    let (first, end) = counted.constant_bounds().filter(|(first, end)| first < end)?;
    let inner = match operation.attributes.has(FLATTEN) {
        true => pipeline_levels(&body[0])?,
        false => (is_straight(body) && !jumps_out(body)).then(Vec::new)?,
    };
    Some([(*counter, first, end)].into_iter().chain(inner).collect())
}

/// Appends a block that runs only when every counter is at one of its ends.
fn push_at_end(builder: &mut Builder, block: Block, levels: &[Level], end: fn(Level) -> i64) {
    if block.is_empty() {
        return;
    }
    let mut all = builder.constant(Scalar::BOOL, 1);
    for level in levels {
        let is_there = builder.compare_with(Predicate::Equal, level.0, end(*level));
        all = builder.binary(Binary::And, all, is_there);
    }
    builder.if_then(all, |builder| builder.block = block);
}

/// Appends what stood before the inner loop. Arithmetic on counters is simply repeated; the rest runs
/// on the first trip, and hands its values on through variables, whose loads stand in for them.
fn push_first_trip(
    builder: &mut Builder,
    before: Block,
    levels: &[Level],
    used_later: &FxHashSet<Value>,
    declarations: &mut Block,
) -> Substitution {
    let (mut guarded, mut once) = (Block::new(), Vec::new());
    let declare = |array: Value, builder: &Builder| {
        Operation::new(Kind::Allocate { zeroed: false }, &[array], &builder.span)
    };
    for operation in before {
        match operation.kind {
            Kind::Allocate { zeroed } => {
                declarations.push(declare(operation.result(), builder));
                if zeroed {
                    guarded.extend(builder.nested(|builder| zero_registers(builder, operation.result())));
                }
            }
            Kind::Directive { .. } | Kind::Global(_)
                if operation.operands().iter().all(|array| !once.contains(array)) =>
            {
                declarations.push(operation)
            }
            _ if operation.is_pure()
                && operation.operands().iter().all(|operand| !once.contains(operand)) =>
            {
                builder.push(operation)
            }
            _ => {
                once.extend(operation.results.iter().copied());
                guarded.push(operation);
            }
        }
    }
    let mut handed = Vec::new();
    for value in once.into_iter().filter(|value| used_later.contains(value)) {
        let value_type = builder.values[value].value_type.clone();
        let holder =
            builder.values.add(alluvion_ir::ArrayType::new(value_type.element(), value_type.shape()));
        declarations.push(declare(holder, builder));
        guarded.extend(builder.nested(|builder| copy_registers(builder, value, holder)));
        if builder.values.is_array(value) {
            let splits = vec![crate::Split::Block(1); value_type.shape().len()];
            let layout = crate::Layout { shape: value_type.shape().to_vec(), splits };
            declarations.push(super::Window::whole(layout).directive(holder, &[]));
        }
        handed.push((value, holder));
    }
    push_at_end(builder, guarded, levels, |(_, first, _)| first);
    let stand_in = |(value, holder): (Value, Value)| {
        (value, if builder.values.is_array(value) { holder } else { builder.load(holder, Vec::new()) })
    };
    handed.into_iter().map(stand_in).collect()
}

/// The constant subscripts of every element.
fn positions(shape: &[usize]) -> Vec<Vec<alluvion_ir::Affine>> {
    shape.iter().fold(vec![Vec::new()], |heads, extent| {
        let extend =
            |head: Vec<_>| (0..*extent as i64).map(move |index| [head.clone(), vec![index.into()]].concat());
        heads.into_iter().flat_map(extend).collect()
    })
}

/// An array that is still zeroed where it is declared is made of registers.
fn zero_registers(builder: &mut Builder, array: Value) {
    let zero = builder.constant(builder.scalar(array), 0);
    positions(&builder.values.array(array).shape.clone())
        .into_iter()
        .for_each(|position| builder.store(zero, array, position));
}

/// Stores a scalar, or the item that a stream gave, which is made of registers.
fn copy_registers(builder: &mut Builder, value: Value, holder: Value) {
    for position in positions(&builder.values.array(holder).shape.clone()) {
        let element =
            if builder.values.is_array(value) { builder.load(value, position.clone()) } else { value };
        builder.store(element, holder, position);
    }
}
