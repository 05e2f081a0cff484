//! Moves constants and index arithmetic out of the loops that they do not depend on, so that the
//! analyses see them as symbols. Other invariant work is left to the back end.
//!
//! ```text
//! for i in range(8):    =>    k = index(n)
//!     k = index(n)            for i in range(8):
//!     A[k + i] = 0                A[k + i] = 0
//! ```

use alluvion_ir::{Block, Kind, Module, Scalar, Value, Values, walk_blocks_mut};
use rustc_hash::FxHashSet;

pub fn hoist_invariants(module: &mut Module) {
    for function in module.functions.values_mut() {
        walk_blocks_mut(&mut function.body, &mut |block| {
            for mut operation in std::mem::take(block) {
                if let Kind::For(counted) = &mut operation.kind {
                    extract(
                        &mut counted.body,
                        &function.values,
                        &mut FxHashSet::from_iter([counted.counter]),
                        block,
                    );
                }
                block.push(operation);
            }
        });
    }
}

/// Moves the operations of `block`, and of its branches, that use nothing in `varying` to `outside`.
fn extract(block: &mut Block, values: &Values, varying: &mut FxHashSet<Value>, outside: &mut Block) {
    for mut operation in std::mem::take(block) {
        let movable = match operation.kind {
            Kind::Constant(_) | Kind::Apply(_) | Kind::Length(_) | Kind::Global(_) => true,
            Kind::Cast(_) => values.scalar(operation.result()) == Scalar::Index,
            _ => false,
        };
        if movable && operation.operands().iter().all(|operand| !varying.contains(operand)) {
            outside.push(operation);
            continue;
        }
        varying.extend(&operation.results);
        if matches!(operation.kind, Kind::If { .. }) {
            for branch in operation.blocks_mut() {
                extract(branch, values, varying, outside);
            }
        }
        block.push(operation);
    }
}
