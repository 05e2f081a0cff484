//! Replaces calls to small functions with their bodies, so that the analyses see through them.

use alluvion_ir::{Block, Builder, External, Function, Kind, Module, walk};
use rustc_hash::FxHashSet;

/// The most operations that a callee may have: for a call outside any loop, and inside one.
const LIMITS: [usize; 2] = [40, 600];
/// A caller with more values than this takes in no more.
const LARGEST_CALLER: usize = 50_000;

/// Results must be parameters already.
pub fn inline_small_calls(module: &mut Module) {
    for name in module.bottom_up() {
        let mut function = std::mem::take(&mut module.functions[&name]);
        if !function.attributes.has("dataflow") && !function.callees().is_empty() {
            function.rebuild(|builder, body| inline_block(module, builder, body, false));
        }
        module.functions[&name] = function;
    }
    module.remove_unreachable();
}

fn inline_block(module: &Module, builder: &mut Builder, block: Block, in_loop: bool) {
    for mut operation in block {
        let in_loop_inside = in_loop || !matches!(operation.kind, Kind::If { .. });
        for inner in operation.blocks_mut() {
            *inner = builder
                .nested(|builder| inline_block(module, builder, std::mem::take(inner), in_loop_inside));
        }
        match &operation.kind {
            Kind::Call { callee, arguments }
                if builder.values.count() < LARGEST_CALLER
                    && inlined_size(module, &module.functions[callee])
                        .is_some_and(|size| size <= LIMITS[usize::from(in_loop)]) =>
            {
                builder.inline(&module.functions[callee], arguments);
            }
            _ => builder.push(operation),
        }
    }
}

/// `None` for a function that returns early, keeps state, is a dataflow region or stands for C++.
fn inlined_size(module: &Module, function: &Function) -> Option<usize> {
    let (mut size, mut returns, mut globals) = (0, 0, FxHashSet::default());
    walk(&function.body, &mut |operation| {
        size += 1;
        match &operation.kind {
            Kind::Return(_) => returns += 1,
            Kind::Global(name) => _ = globals.insert(name),
            _ => {}
        }
    });
    let stateless = globals.into_iter().all(|name| module.globals[name].constant);
    (returns == 1
        && External::of(function).is_none()
        && stateless
        && function.results.is_empty()
        && !function.attributes.has("dataflow"))
    .then_some(size)
}
