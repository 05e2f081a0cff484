//! Takes the loops over arrays that use no stream out of each process. In an ordinary function their
//! values can stay in registers, and their arrays are known not to overlap.
//!
//! ```text
//! x = s.get()                             x = s.get()
//! for i in range(64): A[i] += x    =>     kernel.work(A, x)
//! ```

use alluvion_ir::analysis::{free_values, jumps_out};
use alluvion_ir::{Function, Kind, Module, Operation, Values, walk};
use rustc_hash::FxHashMap;

/// A loop with fewer iterations is not worth a call.
const SHORTEST: u64 = 16;

pub fn outline_work(module: &mut Module) {
    for name in super::process_names(module) {
        let Function { mut body, values, .. } = module.functions[&name].clone();
        let mut constants = FxHashMap::default();
        walk(&body, &mut |operation| {
            if let Kind::Constant(_) = operation.kind {
                constants.insert(operation.result(), operation.clone());
            }
        });
        let mut pending = vec![&mut body];
        while let Some(block) = pending.pop() {
            for operation in block {
                if is_work(operation, &values) {
                    let used = free_values(std::slice::from_ref(operation));
                    let work = used
                        .iter()
                        .filter_map(|value| constants.get(value))
                        .chain([&*operation])
                        .cloned()
                        .collect();
                    *operation = module.outline(&format!("{name}.work"), &values, work, &[], &operation.span);
                }
                pending.extend(operation.blocks_mut());
            }
        }
        module.functions[&name].body = body;
    }
}

fn is_work(operation: &Operation, values: &Values) -> bool {
    let (mut iterations, mut stays, mut has_arrays) = (1u64, false, false);
    if operation.as_loop().is_some() {
        walk(std::slice::from_ref(operation), &mut |inner| match &inner.kind {
            Kind::For(counted) => {
                iterations = iterations.saturating_mul(counted.trip_count().unwrap_or(SHORTEST))
            }
            Kind::Stream { .. } => stays = true,
            Kind::Load { array, .. } | Kind::Store { array, .. } => {
                has_arrays |= !values.array(*array).shape.is_empty()
            }
            _ => {}
        });
    }
    iterations >= SHORTEST && has_arrays && !stays && !jumps_out(std::slice::from_ref(operation))
}
