//! Moves operations into functions of their own.

use alluvion_ir::analysis::{free_values, jumps_out};
use alluvion_ir::{Block, Function, Key, Kind, Module, Operation, Values, walk};
use rustc_hash::FxHashMap;

/// A loop with fewer iterations is not worth a call.
const SHORTEST: u64 = 16;

/// Adds a function that runs `body`, whose values `outer` describes, and gives the call to it.
pub fn outline(module: &mut Module, name: &str, outer: &Values, body: Block) -> Operation {
    let span = body[body.len() - 1].span.clone();
    module.outline(name, outer, body, &[], &span)
}

pub fn processes(module: &Module) -> Vec<String> {
    let processes = module.functions.values().filter(|function| function.attributes.has(Key::PROCESS));
    processes.map(|function| function.name.clone()).collect()
}

/// Takes the loops over arrays that use no stream out of each process. In an ordinary function their
/// values can stay in registers, and their arrays are known not to overlap.
pub fn outline_work(module: &mut Module) {
    for name in processes(module) {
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
                    *operation = outline(module, &format!("{name}.work"), &values, work);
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
