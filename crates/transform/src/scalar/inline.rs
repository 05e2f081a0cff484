//! Replaces calls to small functions with their bodies, so that the analyses see through them.
//!
//! ```text
//! def bump(A): A[0] += 1    =>    B[0] += 1
//! bump(B)
//! ```

use alluvion_ir::{Block, Builder, External, Function, Key, Kind, Module, walk};
use rustc_hash::FxHashSet;

/// The most operations that a callee may have: for a call outside any loop, and inside one.
const LIMITS: [usize; 2] = [40, 600];
/// A caller with more values than this takes in no more.
const LARGEST_CALLER: usize = 50_000;
/// A function with an array of this many elements has enough work to hide the cost of calling it.
const LARGE_ARRAY: usize = 256;

fn overlaps_calls(function: &Function) -> bool {
    function.attributes.has(Key::DATAFLOW) || function.attributes.has(Key::REGION)
}

/// Results must be parameters already.
pub fn inline_small_calls(module: &mut Module) {
    let shared = shared_stages(module);
    for name in module.bottom_up() {
        let mut function = std::mem::take(&mut module.functions[&name]);
        let keeps_calls = overlaps_calls(&function) || function.attributes.has(Key::KEEPS_CALLS);
        if !keeps_calls && !function.callees().is_empty() {
            function.rebuild(|builder, body| inline_block(module, &shared, builder, body, false));
        }
        module.functions[&name] = function;
    }
    module.remove_unreachable();
}

/// The functions that loop over large arrays for several callers, and have no number to learn from
/// them. Copies of those would only be compiled again, as for each layer of a deep network.
fn shared_stages(module: &Module) -> FxHashSet<String> {
    let (mut called, mut repeated) = (FxHashSet::default(), FxHashSet::default());
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| match &operation.kind {
            Kind::Call { callee, .. } if !called.insert(callee) => _ = repeated.insert(callee.clone()),
            _ => {}
        });
    }
    repeated.retain(|name| {
        let Function { parameters, values, body, .. } = &module.functions[name];
        parameters.iter().all(|parameter| values.is_array(*parameter))
            && parameters.iter().any(|parameter| values.array(*parameter).count() >= LARGE_ARRAY)
            && body.iter().any(|operation| operation.as_loop().is_some())
    });
    repeated
}

fn inline_block(
    module: &Module,
    shared: &FxHashSet<String>,
    builder: &mut Builder,
    block: Block,
    in_loop: bool,
) {
    for mut operation in block {
        let in_loop_inside = in_loop || !matches!(operation.kind, Kind::If { .. });
        for inner in operation.blocks_mut() {
            *inner = builder.nested(|builder| {
                inline_block(module, shared, builder, std::mem::take(inner), in_loop_inside)
            });
        }
        match &operation.kind {
            Kind::Call { callee, arguments }
                if builder.values.count() < LARGEST_CALLER
                    && (in_loop || !shared.contains(callee))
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
        && !overlaps_calls(function))
    .then_some(size)
}
