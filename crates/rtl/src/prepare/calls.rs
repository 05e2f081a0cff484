//! Inlines every call that starts no kernel, so that one schedule sees all the work and shares its units.
//!
//! ```text
//! B[i] = twice(A[i])     ->     B[i] = A[i] * 2
//! ```

use std::mem;

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::operation_count;
use alluvion_ir::{Block, Diagnostic, Function, Kind, Module, Operation, walk};
use alluvion_transform::inline::with_callees_inlined;
use rustc_hash::FxHashMap;

use super::limits::MAX_OPERATIONS;

pub fn inline_all(module: &mut Module) -> Result<(), Diagnostic> {
    let (mut whole, mut sizes) = (FxHashMap::<String, Function>::default(), FxHashMap::default());
    for name in module.bottom_up() {
        let function = &mut module.functions[&name];
        if is_region(function) {
            gather_launches(function);
            continue;
        }
        let mut total = operation_count(&function.body);
        walk(&function.body, &mut |operation| {
            if let Kind::Call { callee, .. } = &operation.kind {
                total += sizes.get(callee).unwrap_or(&0);
            }
        });
        if total > MAX_OPERATIONS {
            let problem = format!(
                "with its calls inlined, `{name}` has {total} operations, and hardware may have {MAX_OPERATIONS}"
            );
            return Err(Diagnostic::new("too-large", problem, &function.span.first_line()));
        }
        sizes.insert(name.clone(), total);
        whole.insert(name, with_callees_inlined(mem::take(function), &whole));
    }
    for (name, function) in whole {
        module.functions[&name] = function;
    }
    module.remove_unreachable();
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
