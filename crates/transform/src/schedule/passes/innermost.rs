//! Asks for each loop that holds no other to be pipelined, and to restart without a pause.

use alluvion_ir::{Key, Kind, Module, Operation, contains, walk_mut};

pub fn pipeline_innermost_loops(module: &mut Module) {
    for function in module.functions.values_mut() {
        walk_mut(&mut function.body, &mut |operation| {
            let Some(counted) = operation.as_loop() else { return };
            let is_loop = |inner: &Operation| matches!(inner.kind, Kind::For(_) | Kind::While { .. });
            if !contains(&counted.body, is_loop) && !operation.attributes.has(Key::PIPELINE) {
                operation.attributes.set(Key::PIPELINE, 1);
                operation.attributes.set(Key::REWIND, ());
            }
        });
    }
}
