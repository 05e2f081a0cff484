//! Carries out `unroll`, and unrolls the loops inside a loop that is to be pipelined.
//!
//! ```text
//! for i in range(N):  # pipeline          for i in range(N):  # pipeline
//!     for j in range(2):            ->        B[i] += A[i, 0]
//!         B[i] += A[i, j]                     B[i] += A[i, 1]
//! ```

use alluvion_ir::analysis::{Ranges, operation_count};
use alluvion_ir::{Diagnostic, Function, Key, Kind, Operation, Unroll, walk_mut};
use alluvion_transform::loops::{unroll_by, unroll_completely, unrolled_extent};

use super::limits::MAX_OPERATIONS;

/// A `pipeline` that would need more operations than this is left to the inner loops.
const MAX_PIPELINED: usize = 100_000;

/// The operations of a block with every loop unrolled, or the one that is in the way.
pub fn unrolled_size<'block>(
    block: &'block [Operation],
    ranges: &Ranges,
) -> Result<usize, &'block Operation> {
    block.iter().try_fold(0usize, |total, operation| {
        let copies = match &operation.kind {
            Kind::For(counted) => unrolled_extent(counted, ranges).ok_or(operation)?.1,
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
        let is_pipelined = operation.attributes.has(Key::PIPELINE);
        let Kind::For(counted) = &mut operation.kind else { return };
        if !is_pipelined {
            return;
        }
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
        mark_all(&mut counted.body);
    });
}

/// Asks for every loop in a block to be unrolled.
pub fn mark_all(block: &mut [Operation]) {
    walk_mut(block, &mut |operation| {
        if operation.as_loop().is_some() {
            operation.attributes.set(Key::UNROLL, Unroll::Completely);
        }
    });
}

/// It also makes loops count by ones, so that a subscript shows its bank.
pub fn unroll(function: &mut Function) -> Result<(), Diagnostic> {
    let (ranges, mut room) = (Ranges::new(function), Ok(MAX_OPERATIONS));
    function.rewrite(|builder, mut operation| {
        let request = operation.attributes.remove(Key::UNROLL);
        let Kind::For(counted) = &mut operation.kind else { return builder.push(operation) };
        let factor = if let Some(Unroll::By(factor)) = request { factor as usize } else { 1 };
        let whole = unrolled_extent(counted, &ranges)
            .filter(|(_, copies)| request == Some(Unroll::Completely) || factor > 1 && factor >= *copies);
        let copies = whole.as_ref().map_or(factor, |(_, copies)| *copies);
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
