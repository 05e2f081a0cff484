//! Unrolling. It keeps the order of iterations, so it is always legal. A copy that may lie outside the
//! loop's bounds gets a guard.
//!
//! ```text
//! for i in range(5):    by 2     for i in range(3):
//!     f(i)               ->          f(2 * i)
//!                                    if 2 * i + 1 < 5: f(2 * i + 1)
//! ```

use std::{mem, slice};

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{
    Affine, Binary, Block, Builder, Key, Kind, Loop, Operation, Predicate, Scalar, Substitution, Unroll,
    Value, Values, clone_block, has_jump, substitute_counter,
};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::strip_mine::{break_if, count_strides, record_breaks};

/// A loop's body with values of its own, for the iteration whose counter is `position`.
pub fn copy_iteration(counted: &Loop, position: &Affine, values: &mut Values) -> Block {
    let mut copy = clone_block(&counted.body, None, values, &mut Substitution::default());
    substitute_counter(&mut copy, values, counted.counter, position);
    copy
}

/// For each loop of the block that hardware is asked to unroll, the copies of its body.
pub fn unrolled_counters(block: &[Operation]) -> FxHashMap<Value, u64> {
    fn visit(block: &[Operation], is_pipelined: bool, found: &mut FxHashMap<Value, u64>) {
        for operation in block {
            if let Some(counted) = operation.as_loop() {
                let copies = match operation.attributes.get(Key::UNROLL) {
                    Some(Unroll::By(factor)) if !is_pipelined => Some(factor as u64),
                    request => counted.trip_count().filter(|_| is_pipelined || request.is_some()),
                };
                found.extend(copies.map(|copies| (counted.counter, copies.max(1))));
            }
            for inner in operation.blocks() {
                visit(inner, is_pipelined || operation.attributes.has(Key::PIPELINE), found);
            }
        }
    }
    let mut found = FxHashMap::default();
    visit(block, false, &mut found);
    found
}

/// Where the copies of a completely unrolled loop start, and how many cover every run of it.
pub fn unrolled_extent(counted: &Loop, ranges: &Ranges) -> Option<(Affine, usize)> {
    let extent_from = |start: Affine| {
        // The constants stay apart, because their difference may not fit an `index`.
        let varying = |bound: &Affine| bound.clone() - bound.constant;
        let lengths = counted.upper.iter().map(|upper| {
            ranges.of_affine(&(varying(upper) - varying(&start))).high + upper.constant - start.constant
        });
        let copies = (lengths.min()?.to_i32()?.max(0) as usize).div_ceil(counted.step as usize);
        Some((start, copies))
    };
    let mut starts = counted.lower.clone();
    if counted.step == 1 {
        starts.extend(ranges.of_affine(&counted.counter.into()).low.to_i64().map(Affine::from));
    } else if starts.len() > 1 {
        return None;
    }
    starts.into_iter().filter_map(extent_from).min_by_key(|(_, copies)| *copies)
}

/// Appends what stands for the whole loop. `start` and `copies` come from [`unrolled_extent`].
pub fn unroll_completely(builder: &mut Builder, counted: &mut Loop, start: Affine, copies: usize) {
    contain_continues(builder, &mut counted.body);
    let is_exact = counted.trip_count() == Some(copies as u64) && slice::from_ref(&start) == counted.lower;
    let all = builder.nested(|builder| {
        for copy in 0..copies as i64 {
            push_copy(builder, counted, &(start.clone() + copy * counted.step), is_exact);
        }
    });
    if has_jump(&all, Operation::is_jump) {
        push_scope(builder, all);
    } else {
        builder.block.extend(all);
    }
}

/// Makes each iteration of a loop with one lower bound do the work of `copies`. It then counts from zero.
pub fn unroll_by(builder: &mut Builder, counted: &mut Loop, copies: usize) {
    if copies > 1 {
        contain_continues(builder, &mut counted.body);
    }
    let counter = builder.values.add_like(builder.values[counted.counter].clone());
    let stride = counted.step * copies as i64;
    let position =
        |copy: usize| Affine::from(counter) * stride + counted.lower[0].clone() + copy as i64 * counted.step;
    // How many copies run even in the last iteration.
    let certain = counted.trip_count().map_or(1, |trips| (trips as usize + copies - 1) % copies + 1);
    counted.body = builder.nested(|builder| {
        for copy in 0..certain {
            push_copy(builder, counted, &position(copy), true);
        }
        // With a known length the rest are all inside or all outside, and under one guard they share loads.
        let rest = builder.nested(|builder| {
            for copy in certain..copies {
                push_copy(builder, counted, &position(copy), counted.trip_count().is_some());
            }
        });
        push_within_bounds(builder, counted, &position(certain), rest);
    });
    count_strides(counted, counter, stride);
}

/// A loop of one iteration: something to jump out of.
fn push_scope(builder: &mut Builder, body: Block) {
    builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
}

/// Makes `continue` end only its own copy of the body.
fn contain_continues(builder: &mut Builder, body: &mut Block) {
    if has_jump(body, |jump| matches!(jump.kind, Kind::Continue)) {
        *body = builder.nested(|builder| {
            let stopped = record_breaks(builder, body, None);
            push_scope(builder, mem::take(body));
            if let Some(stopped) = stopped {
                break_if(builder, stopped);
            }
        });
    }
}

fn push_copy(builder: &mut Builder, counted: &Loop, position: &Affine, is_inside: bool) {
    let copy = copy_iteration(counted, position, &mut builder.values);
    // A jump must be the last operation of its block, which a guard gives it.
    if is_inside && !copy.last().is_some_and(Operation::is_jump) {
        builder.block.extend(copy);
    } else {
        push_within_bounds(builder, counted, position, copy);
    }
}

fn push_within_bounds(builder: &mut Builder, counted: &Loop, position: &Affine, copy: Block) {
    let starts = counted.lower.iter().map(|lower| (Predicate::GreaterEqual, lower));
    let mut inside = builder.constant(Scalar::BOOL, 1);
    for (predicate, bound) in starts.chain(counted.upper.iter().map(|upper| (Predicate::Less, upper))) {
        let holds = builder.compare_affine(predicate, position.clone() - bound.clone(), 0.into());
        inside = builder.binary(Binary::And, inside, holds);
    }
    builder.if_then(inside, |builder| builder.block = copy);
}
