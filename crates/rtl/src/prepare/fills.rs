//! Memories of one size that are filled one after another are filled at once.
//!
//! ```text
//! for n in range(64): A[n] = 0          for n in range(64):
//! for n in range(64): B[n] = 0    ->        A[n] = 0
//!                                           B[n] = 0
//! ```

use std::mem;

use alluvion_ir::{Block, Function, Kind, Loop, Operation, Substitution, Value, Values, walk_blocks_mut};
use alluvion_transform::loops::{loop_mut, loop_of, substitute_all};

/// The arrays of a loop that the compiler made, and that only stores.
fn filled_by(operation: &Operation, values: &Values) -> Option<Vec<Value>> {
    let counted = operation.as_loop().filter(|counted| values[counted.counter].name.is_none())?;
    let mut arrays = Vec::new();
    for inner in &counted.body {
        match inner.kind {
            Kind::Store { array, .. } => arrays.push(array),
            Kind::Constant(_) => {}
            _ => return None,
        }
    }
    Some(arrays)
}

fn runs_alike(first: &Loop, second: &Loop) -> bool {
    first.constant_bounds().is_some()
        && (first.constant_bounds(), first.step) == (second.constant_bounds(), second.step)
}

pub fn join_fills(function: &mut Function) {
    let values = &function.values;
    walk_blocks_mut(&mut function.body, &mut |block: &mut Block| {
        // The last fill and its arrays, if only declarations have come since.
        let mut previous: Option<(usize, Vec<Value>)> = None;
        for mut operation in mem::take(block) {
            if let Some(mut arrays) = filled_by(&operation, values) {
                if let Some((position, earlier)) = previous
                    && runs_alike(loop_of(&block[position]), loop_of(&operation))
                    && !earlier.iter().any(|array| arrays.contains(array))
                {
                    let (mut moved, kept) = (block.remove(position), loop_mut(&mut operation));
                    let Loop { counter, body, .. } = loop_mut(&mut moved);
                    substitute_all(body, &Substitution::from_iter([(*counter, kept.counter)]));
                    kept.body.splice(0..0, body.drain(..));
                    arrays.extend(earlier);
                }
                previous = Some((block.len(), arrays));
            } else if !matches!(
                operation.kind,
                Kind::Constant(_) | Kind::Allocate { .. } | Kind::Directive { .. }
            ) {
                previous = None;
            }
            block.push(operation);
        }
    });
}
