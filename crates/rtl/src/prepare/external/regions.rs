//! Finds the functions that see each array, and puts a kernel's generated neighbours into a region with it.

use std::mem;

use alluvion_dataflow::{absorb_regions, is_region, process_name, redirect_call};
use alluvion_ir::storage::items_in_memory;
use alluvion_ir::{Block, Builder, Function, Key, Kind, Module, Operation, Span, Value, walk, walk_mut};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::network::{Externals, Generated};
use crate::bus::{AGENT, OUTLINED};
use crate::prepare::calls::gather_launches;

/// By the function's name, callers first.
pub type Holders = IndexMap<String, Externals>;

fn is_call(operation: &Operation) -> bool {
    matches!(operation.kind, Kind::Call { .. })
}

/// Makes the kernels of each region that does nothing but start them those of the region around it.
pub fn absorb_plain_regions(module: &mut Module) {
    let is_plain: fn(&Function) -> bool = |function| {
        let does_work = |operation: &Operation| {
            matches!(operation.kind, Kind::Load { .. } | Kind::Store { .. })
                || operation.blocks().next().is_some()
        };
        is_region(function) && !function.body.iter().any(does_work)
    };
    for name in module.bottom_up() {
        let mut function = mem::take(&mut module.functions[&name]);
        if is_region(&function) {
            absorb_regions(module, &mut function, is_plain);
            gather_launches(&mut function);
        }
        module.functions[&name] = function;
    }
    module.remove_unreachable();
}

/// Follows the top function's arrays down. A function that gets one is then called from one place only.
pub fn find_holders(module: &mut Module, externals: Externals) -> Holders {
    let (mut holders, mut next) = (Holders::from([(module.top().name.clone(), externals)]), 0);
    let mut calls = FxHashMap::default();
    for function in module.functions.values() {
        count_calls(function, &mut calls);
    }
    while let Some((name, own)) = holders.get_index(next).map(|(name, own)| (name.clone(), own.clone())) {
        let mut function = module.functions[&name].clone();
        walk_mut(&mut function.body, &mut |call| {
            let Kind::Call { callee, arguments } = &call.kind else { return };
            let pairs = module.functions[callee].parameters.iter().zip(arguments);
            let passed: Externals =
                pairs.filter_map(|(parameter, argument)| Some((*parameter, *own.get(argument)?))).collect();
            if passed.is_empty() {
                return;
            }
            let mut name = callee.clone();
            if calls.get(&name).is_some_and(|count| *count > 1) {
                let copy = Function { name: module.unused_name(&name), ..module.functions[&name].clone() };
                name.clone_from(&copy.name);
                count_calls(&copy, &mut calls);
                module.add_callee(copy);
                redirect_call(call, name.clone());
            }
            holders.insert(name, passed);
        });
        module.functions[&name] = function;
        next += 1;
    }
    module.remove_unreachable();
    holders
}

fn count_calls(function: &Function, counts: &mut FxHashMap<String, usize>) {
    walk(&function.body, &mut |operation| {
        if let Kind::Call { callee, .. } = &operation.kind {
            *counts.entry(callee.clone()).or_default() += 1;
        }
    });
}

/// Makes a region a plain function that calls it, so that the function can do work of its own before and after.
pub fn split_region(module: &mut Module, name: &str) {
    let mut function = mem::take(&mut module.functions[name]);
    function.attributes.remove(Key::REGION);
    function.attributes.remove(Key::DATAFLOW);
    let Some(place) = function.body.iter().rposition(is_call) else {
        module.functions[name] = function;
        return;
    };
    let rest = function.body.split_off(place + 1);
    let is_inner =
        |operation: &Operation| is_call(operation) || matches!(operation.kind, Kind::StreamConstruct);
    let (inner, outer): (Block, Block) = mem::take(&mut function.body).into_iter().partition(is_inner);
    let mut call = module.outline(&format!("{name}_kernels"), &function.values, inner, &[], &function.span);
    module.functions[process_name(&call)].attributes.set(Key::REGION, ());
    call.attributes.set(OUTLINED, ());
    function.body = [outer, vec![call], rest].concat();
    module.functions[name] = function;
}

/// A kernel's new body, and what serves it. All use the kernel's own values.
pub struct Served {
    pub builder: Builder,
    pub declarations: Block,
    pub kernels: Vec<Generated>,
}

impl Served {
    /// Replaces the kernel. The top function becomes the region, and any other joins the one that calls it.
    pub fn install(self, module: &mut Module, name: &str) {
        let Self { mut builder, mut declarations, kernels } = self;
        let (is_top, mut body) = (module.top().name == name, mem::take(&mut builder.block));
        // State stays with the top function.
        let is_state = |operation: &mut Operation| matches!(&operation.kind, Kind::Global(global) if !module.globals[global].constant);
        declarations.extend(body.extract_if(.., is_state));
        let Function { parameters, span, .. } = module.functions[name].clone();
        let mut calls = vec![module.outline(&format!("{name}_kernel"), &builder.values, body, &[], &span)];
        keep_item_memories(module, name, &mut calls[0]);
        for Generated { name: role, body, span, client } in kernels {
            let mut call = module.outline(&format!("{name}_{role}"), &builder.values, body, &[], &span);
            call.attributes.set(AGENT, ());
            if let Some(client) = client {
                call.attributes.set(Key::MEMORY_CLIENT, client as i64);
            }
            calls.push(call);
        }
        let own = process_name(&calls[0]).to_owned();
        if is_top {
            calls[0].attributes.set(OUTLINED, ());
        }
        let body = [declarations, calls, vec![Operation::new(Kind::Return(Vec::new()), &[], &span)]].concat();
        let mut region = Function {
            name: name.to_owned(),
            parameters,
            body,
            values: builder.values,
            span,
            ..Function::default()
        };
        if is_top {
            region.attributes = module.top().attributes.clone();
            region.attributes.set(Key::REGION, ());
            put_clients_last(&mut region);
            module.functions[name] = region;
            return;
        }
        let is_caller = |function: &&mut Function| function.callees().contains(name);
        let caller = module.functions.values_mut().find(is_caller).expect("it is called");
        caller.rewrite(|builder, operation| match &operation.kind {
            Kind::Call { callee, arguments } if callee == name => {
                join(builder, &region, arguments, process_name(&operation), &operation.span)
            }
            _ => builder.push(operation),
        });
        put_clients_last(caller);
        module.functions.shift_remove(name);
        module.rename_functions(&[(own, name.to_owned())].into_iter().collect());
    }
}

/// The memory of a stream's large items is the parameter after that stream. No operation names it, so outlining
/// leaves it out.
fn keep_item_memories(module: &mut Module, original: &str, call: &mut Operation) {
    let original = &module.functions[original];
    let memories = IndexSet::<_>::from_iter(items_in_memory(original).into_iter().map(|(_, memory)| memory));
    let pairs = original.parameters.windows(2).filter(|pair| memories.contains(&pair[1]));
    let pairs = Vec::from_iter(pairs.map(|pair| (pair[0], pair[1], original.values[pair[1]].clone())));
    let Kind::Call { callee, arguments } = &mut call.kind else { unreachable!("a call") };
    let callee = &mut module.functions[callee.as_str()];
    for (stream, memory, data) in pairs {
        let position = arguments.iter().position(|each| *each == stream).expect("the kernel uses it") + 1;
        arguments.insert(position, memory);
        callee.parameters.insert(position, callee.values.add_like(data));
    }
}

/// Appends a region's declarations and calls. The first call takes over the kernel's name.
fn join(builder: &mut Builder, region: &Function, arguments: &[Value], instance: &str, span: &Span) {
    let start = builder.block.len();
    builder.inline(region, arguments);
    let kernel =
        builder.block[start..].iter_mut().find(|operation| is_call(operation)).expect("it has the kernel");
    kernel.attributes.set(Key::INSTANCE, instance);
    kernel.span = span.clone();
}

/// The timed simulator numbers a region's kernels without them.
fn put_clients_last(region: &mut Function) {
    gather_launches(region);
    let first = region.body.iter().position(is_call).unwrap_or(0);
    let count = region.body.iter().filter(|operation| is_call(operation)).count();
    region.body[first..first + count].sort_by_key(|call| call.attributes.has(Key::MEMORY_CLIENT));
}
