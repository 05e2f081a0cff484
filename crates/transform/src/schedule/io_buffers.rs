//! Gives a function on-chip copies of its arrays, filled and emptied by functions of their own.

use std::mem;

use alluvion_ir::analysis::{Effects, Usage, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, Function, Kind, Module, Operation, Span, Type, Value, walk_blocks_mut,
};
use indexmap::IndexMap;

use super::edit::build;
use super::nest::{counting, new_counter, substitute_all};
use super::window::{Extent, overwrites};
use super::{Result, names, refusal};

/// For each function and parameter: `in`, `out`, `both`, `scalar`, or `func` for an array that is not used.
pub fn argument_directions(module: &Module) -> IndexMap<String, Vec<&'static str>> {
    let effects = Effects::new(module);
    let directions = |function: &Function| {
        let direction = |(parameter, usage): (&Value, &Usage)| match (usage.read, usage.written) {
            _ if !function.values.is_array(*parameter) => "scalar",
            (true, true) => "both",
            (true, false) => "in",
            (false, true) => "out",
            (false, false) => "func",
        };
        function.parameters.iter().zip(&effects.of(&function.name).parameters).map(direction).collect()
    };
    module.functions.values().map(|function| (function.name.clone(), directions(function))).collect()
}

/// Makes the top function work on buffers `buf0`, `buf1`... With `flatten`, its arrays have one
/// dimension. Gives the names of the buffers that are loaded, and of those that are stored.
pub fn buffer_arguments(module: &mut Module, name: &str, flatten: bool) -> Result<[Vec<String>; 2]> {
    let function = names::function(module, name)?;
    if name != module.top().name {
        return Err(refusal(
            format!("only the top function has buffers for its arguments, and `{name}` is not it"),
            &function.span,
        ));
    }
    let usages = Effects::new(module).of(name).parameters.clone();
    let mut function = function.clone();
    let span = function.span.clone();
    let outside = |array: &ArrayType| {
        if flatten { ArrayType::new(array.element, [array.count()]) } else { array.clone() }
    };
    let (mut entry, mut stores, mut loaded, mut stored) = (Block::new(), Vec::new(), Vec::new(), Vec::new());
    for (position, usage) in usages.into_iter().enumerate() {
        let parameter = function.parameters[position];
        if !function.values.is_array(parameter) || function.values.array(parameter).is_dynamic() {
            continue;
        }
        let (inside, buffer_name) = (function.values.array(parameter).clone(), format!("buf{position}"));
        let whole = Extent::whole(&inside);
        // An output that is written only in part must keep the rest.
        let needs_contents = (usage.read || usage.written)
            && !(is_straight(&function) && overwrites(&function.body, parameter, &whole));
        function.values[parameter].value_type = outside(&inside).into();
        entry.extend(build(&mut function.values, &span, |builder| {
            let buffer = builder.allocate(inside.clone(), Some(&buffer_name));
            substitute_all(&mut function.body, &[(parameter, buffer)].into_iter().collect());
            if needs_contents {
                let callee =
                    add_mover(module, &format!("load_buf{position}"), [&outside(&inside), &inside], &span);
                builder.effect(Kind::Call { callee, arguments: vec![parameter, buffer] });
                loaded.push(buffer_name.clone());
            }
            if usage.written {
                let callee =
                    add_mover(module, &format!("store_res{position}"), [&inside, &outside(&inside)], &span);
                stores.push(Kind::Call { callee, arguments: vec![buffer, parameter] });
                stored.push(buffer_name);
            }
        }));
    }
    let mut results = Vec::new();
    for (index, result) in function.results.iter_mut().enumerate() {
        let Type::Array(inside) = result.value_type.clone() else { continue };
        let position = function.parameters.len() + index;
        let callee = add_mover(module, &format!("store_res{position}"), [&inside, &outside(&inside)], &span);
        result.value_type = outside(&inside).into();
        entry.extend(build(&mut function.values, &span, |builder| {
            results.push((index, callee, builder.allocate(outside(&inside), Some(&format!("res{position}")))))
        }));
    }
    walk_blocks_mut(&mut function.body, &mut |block| {
        let Some(mut exit) = block.pop_if(|last| matches!(last.kind, Kind::Return(_))) else { return };
        let Kind::Return(returned) = &mut exit.kind else { return };
        let mut calls = stores.clone();
        for (index, callee, outgoing) in &results {
            let buffer = mem::replace(&mut returned[*index], *outgoing);
            stored.extend(function.values[buffer].name.clone());
            calls.push(Kind::Call { callee: callee.clone(), arguments: vec![buffer, *outgoing] });
        }
        block.extend(calls.into_iter().map(|call| Operation::new(call, &[], &span)).chain([exit]));
    });
    function.body.splice(0..0, entry);
    *module.top_mut() = function;
    Ok([loaded, stored])
}

fn is_straight(function: &Function) -> bool {
    !jumps_out(&function.body[..function.body.len() - 1])
}

/// Adds a function that copies its first argument to its second, one element a cycle.
fn add_mover(module: &mut Module, name: &str, types: [&ArrayType; 2], span: &Span) -> String {
    let mut builder = Builder::default();
    builder.span = span.clone();
    let parameters = [("source", types[0]), ("target", types[1])]
        .map(|(name, array)| builder.values.add_named(array.clone(), name));
    let shaped = if types[0].shape.len() > types[1].shape.len() { types[0] } else { types[1] };
    let counters: Vec<_> = (0..shaped.shape.len())
        .map(|axis| new_counter(&mut builder.values, &format!("{name}_l_{axis}")))
        .collect();
    let place = |array: &ArrayType| -> Vec<Affine> {
        if array.shape == shaped.shape {
            return counters.iter().copied().map(Affine::from).collect();
        }
        let terms = counters
            .iter()
            .zip(shaped.strides())
            .map(|(counter, stride)| Affine::from(*counter) * stride as i64);
        vec![terms.fold(Affine::default(), |sum, term| sum + term)]
    };
    let element = builder.load(parameters[0], place(types[0]));
    builder.store(element, parameters[1], place(types[1]));
    for (axis, counter) in counters.iter().enumerate().rev() {
        let mut nest = counting(*counter, shaped.shape[axis] as i64, mem::take(&mut builder.block), span);
        if axis + 1 == counters.len() {
            nest.attributes.set("pipeline_ii", 1);
            nest.attributes.set("rewind", ());
        }
        if axis == 0 {
            nest.attributes.set("op_name", format!("S_{name}").as_str());
        }
        builder.push(nest);
    }
    builder.effect(Kind::Return(Vec::new()));
    let name = module.unused_name(name);
    let (body, values, span) = (builder.block, builder.values, span.clone());
    module.add_callee(Function {
        name: name.clone(),
        parameters: parameters.to_vec(),
        body,
        values,
        span,
        ..Function::default()
    });
    name
}
