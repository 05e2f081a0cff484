//! Removes what nothing uses. An operation that could fault stays, because Python would raise.
//!
//! ```text
//! x = a + b     =>    a // b
//! y = a // b          return a
//! return a
//! ```

use alluvion_ir::analysis::{Ranges, is_harmless};
use alluvion_ir::{Block, Function, Kind, Module, Operation, Value, walk};
use cranelift_entity::SecondaryMap;

pub fn remove_dead_code(module: &mut Module) {
    for function in module.functions.values_mut() {
        while sweep_function(function, true) {}
    }
}

/// For hardware, which has no faults to keep.
pub fn remove_unchecked_dead_code(module: &mut Module) {
    for function in module.functions.values_mut() {
        while sweep_function(function, false) {}
    }
}

/// Drops the operations, at any depth, whose results nothing uses and that `is_removable` accepts.
/// It is asked about an operation once the blocks inside have been swept.
pub fn remove_unused(block: &mut Block, mut is_removable: impl FnMut(&Operation) -> bool) {
    sweep(block, &mut SecondaryMap::new(), &mut is_removable);
}

fn sweep(
    block: &mut Block,
    used: &mut SecondaryMap<Value, bool>,
    is_removable: &mut impl FnMut(&Operation) -> bool,
) {
    block.reverse();
    block.retain_mut(|operation| {
        // A `While` reads a value that its own test defines.
        if let Kind::While { condition, .. } = operation.kind {
            used[condition] = true;
        }
        for inner in operation.blocks_mut() {
            sweep(inner, used, is_removable);
        }
        let is_needed = operation.results.iter().any(|result| used[*result]) || !is_removable(operation);
        if is_needed {
            for operand in operation.operands() {
                used[operand] = true;
            }
        }
        is_needed
    });
    block.reverse();
}

/// True if a variable lost a reader, so that another sweep may drop its stores.
fn sweep_function(function: &mut Function, keeps_faults: bool) -> bool {
    let ranges = keeps_faults.then(|| Ranges::new(function));
    let values = &function.values;
    let mut is_unread_variable = SecondaryMap::<Value, bool>::new();
    walk(&function.body, &mut |operation| match &operation.kind {
        Kind::Allocate { .. } => {
            is_unread_variable[operation.result()] = values.array(operation.result()).shape.is_empty()
        }
        Kind::Store { .. } => {}
        _ => {
            for operand in operation.operands() {
                is_unread_variable[operand] = false;
            }
        }
    });
    let mut dropped_load = false;
    remove_unused(&mut function.body, |operation| {
        let is_dead = match (&operation.kind, &ranges) {
            (Kind::Store { array, .. }, _) => is_unread_variable[*array],
            (Kind::For(_) | Kind::If { .. }, _) => operation.blocks().all(Vec::is_empty),
            (Kind::Allocate { .. } | Kind::Global(_), _) => true,
            (_, Some(ranges)) => is_harmless(operation, values, ranges),
            (kind, None) => operation.is_pure() || matches!(kind, Kind::Load { .. }),
        };
        dropped_load |=
            is_dead && matches!(&operation.kind, Kind::Load { indices, .. } if indices.is_empty());
        is_dead
    });
    dropped_load
}
