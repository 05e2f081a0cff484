//! Inlines every call that starts no kernel, so that one schedule sees all the work and shares its units.
//!
//! ```text
//! B[i] = twice(A[i])     ->     B[i] = A[i] * 2
//! ```

use alluvion_dataflow::is_region;
use alluvion_ir::{Block, Diagnostic, Function, Kind, Module, Operation};

pub fn inline_all(module: &mut Module) -> Result<(), Diagnostic> {
    alluvion_transform::inline::inline_all(module)?;
    module.functions.values_mut().for_each(gather_launches);
    Ok(())
}

/// Puts a region's calls next to each other again. Passes leave only two things between them: what
/// makes an argument, and the load of a result.
pub fn gather_launches(function: &mut Function) {
    let is_call = |operation: &Operation| matches!(operation.kind, Kind::Call { .. });
    let calls = function.body.iter().position(is_call).zip(function.body.iter().rposition(is_call));
    let Some((first, last)) = calls.filter(|_| is_region(function)) else { return };
    let mut between: Block = function.body.drain(first..=last).collect();
    between.sort_by_key(|operation| match operation.kind {
        Kind::Call { .. } => 1,
        Kind::Load { .. } => 2,
        _ => 0,
    });
    function.body.splice(first..first, between);
}
