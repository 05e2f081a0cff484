//! Carries out `unroll`, and unrolls the loops inside a loop that is to be pipelined.

use std::{mem, slice};

use alluvion_ir::analysis::{Ranges, operation_count};
use alluvion_ir::{
    Affine, Binary, Block, Builder, Diagnostic, Function, Key, Kind, Loop, Operation, Predicate, Scalar,
    Substitution, Unroll, clone_block, substitute_counter, walk_mut,
};
use num_traits::ToPrimitive;

use super::limits::MAX_OPERATIONS;

/// A `pipeline` that would need more operations than this is left to the inner loops.
const MAX_PIPELINED: usize = 100_000;

/// Where the copies of a completely unrolled loop start, and how many there are.
fn extent(counted: &Loop, ranges: &Ranges) -> Option<(Affine, usize)> {
    let distance = |start: &Affine| {
        let distances =
            counted.upper.iter().map(|upper| ranges.of_affine(&(upper.clone() - start.clone())).high);
        Some((start.clone(), (distances.min()?.to_i32()?.max(0) as usize).div_ceil(counted.step as usize)))
    };
    let least = ranges.of_affine(&counted.counter.into()).low.to_i64().map(Affine::from);
    let starts = match (&counted.lower[..], counted.step) {
        ([only], 1) => vec![Some(only.clone()), least],
        ([only], _) => vec![Some(only.clone())],
        (several, 1) => several.iter().cloned().map(Some).chain([least]).collect(),
        _ => Vec::new(),
    };
    starts.iter().flatten().filter_map(distance).min_by_key(|(_, copies)| *copies)
}

/// The operations of a block with every loop unrolled, or the one that is in the way.
fn unrolled_size<'block>(block: &'block [Operation], ranges: &Ranges) -> Result<usize, &'block Operation> {
    block.iter().try_fold(0usize, |total, operation| {
        let copies = match &operation.kind {
            Kind::For(counted) => extent(counted, ranges).ok_or(operation)?.1,
            Kind::While { .. } | Kind::Call { .. } => return Err(operation),
            _ => 1,
        };
        let inner = operation.blocks().try_fold(1, |sum, inner| Ok(sum + unrolled_size(inner, ranges)?))?;
        Some(total.saturating_add(copies.saturating_mul(inner)))
            .filter(|total| *total <= MAX_PIPELINED)
            .ok_or(operation)
    })
}

pub fn open_pipelined_loops(function: &mut Function, remarks: &mut Vec<Diagnostic>) {
    let ranges = Ranges::new(function);
    walk_mut(&mut function.body, &mut |operation| {
        let (Kind::For(counted), true) = (&mut operation.kind, operation.attributes.has(Key::PIPELINE))
        else {
            return;
        };
        if let Err(obstacle) = unrolled_size(&counted.body, &ranges) {
            let problem = format!(
                "loop `{}` is not pipelined, but the loops inside it are",
                function.values.name(counted.counter)
            );
            let reason = if obstacle.as_loop().is_some() {
                "this may be too long to unroll"
            } else {
                "this takes an unknown time"
            };
            return remarks
                .push(Diagnostic::remark("interval", problem, &operation.span).note(&obstacle.span, reason));
        }
        walk_mut(&mut counted.body, &mut |inner| {
            if inner.as_loop().is_some() {
                inner.attributes.set(Key::UNROLL, Unroll::Completely);
            }
        });
    });
}

/// It also makes loops count by ones, so that a subscript shows its bank.
pub fn unroll(function: &mut Function) -> Result<(), Diagnostic> {
    let (ranges, mut room) = (Ranges::new(function), Ok(MAX_OPERATIONS));
    function.rewrite(|builder, mut operation| {
        let (factor, Kind::For(counted)) = (operation.attributes.remove(Key::UNROLL), &mut operation.kind)
        else {
            return builder.push(operation);
        };
        // Zero stands for all the trips.
        let factor = match factor {
            Some(Unroll::Completely) => 0,
            Some(Unroll::By(factor)) => factor as usize,
            None => 1,
        };
        let whole =
            extent(counted, &ranges).filter(|(_, copies)| factor == 0 || factor > 1 && factor >= *copies);
        let copies = whole.as_ref().map_or(factor.max(1), |(_, copies)| *copies);
        let added = if copies > 1 { operation_count(&counted.body).saturating_mul(copies - 1) } else { 0 };
        room = room.clone().and_then(|room| {
            let problem = format!(
                "unrolling this loop makes more than the {MAX_OPERATIONS} operations that hardware may have"
            );
            room.checked_sub(added).ok_or_else(|| Diagnostic::new("too-large", problem, &operation.span))
        });
        match whole {
            _ if room.is_err() => {}
            Some((start, copies)) => return unroll_completely(builder, counted, start, copies),
            None if counted.lower.len() == 1 && (copies > 1 || counted.step > 1) => {
                unroll_by(builder, counted, copies)
            }
            None => {}
        }
        builder.push(operation)
    });
    room.map(drop)
}

/// Visits the jumps that leave a loop's own body.
fn own_jumps(block: &mut Block, visit: &mut impl FnMut(&mut Block)) {
    block
        .iter_mut()
        .filter(|each| matches!(each.kind, Kind::If { .. }))
        .flat_map(Operation::blocks_mut)
        .for_each(|arm| own_jumps(arm, visit));
    if block.last().is_some_and(Operation::is_jump) {
        visit(block);
    }
}

fn has_jump(block: &mut Block, is_wanted: fn(&Kind) -> bool) -> bool {
    let mut found = false;
    own_jumps(block, &mut |arm| found |= is_wanted(&arm[arm.len() - 1].kind));
    found
}

/// A loop of one trip: something to jump out of.
fn push_scope(builder: &mut Builder, body: Block) {
    builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
}

/// Makes `continue` end only its own copy of the body.
fn contain_continues(builder: &mut Builder, mut body: Block) -> Block {
    if !has_jump(&mut body, |jump| matches!(jump, Kind::Continue)) {
        return body;
    }
    builder.nested(|builder| {
        let broke = builder.variable(Scalar::BOOL, None);
        let truth = builder.constant(Scalar::BOOL, 1);
        own_jumps(&mut body, &mut |arm| {
            if let Some(jump) = arm.pop_if(|jump| matches!(jump.kind, Kind::Break)) {
                arm.push(Operation::new(
                    Kind::Store { value: truth, array: broke, indices: Vec::new() },
                    &[],
                    &jump.span,
                ));
                arm.push(jump);
            }
        });
        push_scope(builder, body);
        let leaves = builder.load(broke, Vec::new());
        builder.if_then(leaves, |builder| _ = builder.effect(Kind::Break));
    })
}

/// The body at one position, under a guard unless that is sure to be inside the loop.
fn push_copy(builder: &mut Builder, counted: &Loop, position: &Affine, is_inside: bool) {
    let mut copy = clone_block(&counted.body, None, &mut builder.values, &mut Substitution::default());
    substitute_counter(&mut copy, &mut builder.values, counted.counter, position);
    if is_inside && !copy.last().is_some_and(Operation::is_jump) {
        return builder.block.extend(copy);
    }
    push_guarded(builder, counted, position, copy);
}

fn push_guarded(builder: &mut Builder, counted: &Loop, position: &Affine, copy: Block) {
    let bounds = counted.lower.iter().map(|lower| (Predicate::GreaterEqual, lower));
    let mut inside = builder.constant(Scalar::BOOL, 1);
    for (predicate, bound) in bounds.chain(counted.upper.iter().map(|upper| (Predicate::Less, upper))) {
        let holds = builder.compare_affine(predicate, position.clone() - bound.clone(), 0.into());
        inside = builder.binary(Binary::And, inside, holds);
    }
    builder.if_then(inside, |builder| builder.block = copy);
}

fn unroll_completely(builder: &mut Builder, counted: &mut Loop, start: Affine, copies: usize) {
    counted.body = contain_continues(builder, mem::take(&mut counted.body));
    let is_exact = counted.trip_count() == Some(copies as u64) && slice::from_ref(&start) == counted.lower;
    let mut all = builder.nested(|builder| {
        (0..copies as i64)
            .for_each(|copy| push_copy(builder, counted, &(start.clone() + copy * counted.step), is_exact))
    });
    if has_jump(&mut all, |_| true) { push_scope(builder, all) } else { builder.block.extend(all) }
}

fn unroll_by(builder: &mut Builder, counted: &mut Loop, copies: usize) {
    if copies > 1 {
        counted.body = contain_continues(builder, mem::take(&mut counted.body));
    }
    let counter = builder.values.add_like(builder.values[counted.counter].clone());
    let (start, stride) = (counted.lower[0].clone(), counted.step * copies as i64);
    let certain = counted.trip_count().map_or(1, |trips| (trips as usize + copies - 1) % copies + 1);
    let position = |copy: usize| Affine::from(counter) * stride + start.clone() + copy as i64 * counted.step;
    let body = builder.nested(|builder| {
        (0..certain).for_each(|copy| push_copy(builder, counted, &position(copy), true));
        // With a known length the rest are all inside or all outside, and under one guard they share loads.
        let is_known = counted.trip_count().is_some();
        let rest = builder.nested(|builder| {
            (certain..copies).for_each(|copy| push_copy(builder, counted, &position(copy), is_known))
        });
        push_guarded(builder, counted, &position(certain), rest);
    });
    let upper =
        counted.upper.iter().map(|upper| (upper.clone() - start.clone()).ceiling_divide(stride)).collect();
    *counted = Loop { counter, lower: vec![0.into()], upper, step: 1, body };
}
