//! Gives each process its own `Stateful` variables. They become parameters, so the code stays shared.

use std::mem;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{Block, Function, Key, Kind, Module, Operation, Value};
use rustc_hash::FxHashMap;

use crate::region::{launches, process_name};

/// The region is not in the module yet.
pub fn separate_state(module: &mut Module, region: &mut Function, effects: &mut Effects) {
    let mut users = FxHashMap::<String, usize>::default();
    for state in launches(region).flat_map(|(_, callee, _)| &effects.of(callee).states) {
        *users.entry(state.clone()).or_default() += 1;
    }
    let (mut copies, mut globals) = (FxHashMap::default(), Block::new());
    for (number, call) in region.body.iter_mut().enumerate() {
        let Kind::Call { callee, .. } = &call.kind else { continue };
        let (states, instance) = (effects.of(callee).states.clone(), process_name(call).to_owned());
        let (Kind::Call { callee, arguments }, true) =
            (&mut call.kind, states.iter().any(|state| users[state] > 1))
        else {
            continue;
        };
        for state in states {
            let (name, global) = (
                module.unused_name(&format!("{state}_of_{}_{number}", region.name)),
                module.globals[&state].clone(),
            );
            arguments.push(region.values.add(global.array.clone()));
            module.globals.insert(name.clone(), global);
            globals.push(Operation::new(Kind::Global(name), &arguments[arguments.len() - 1..], &call.span));
            globals.last_mut().expect("just pushed").attributes.set(Key::INSTANCE, instance.as_str());
        }
        *callee = taking_state(module, effects, callee, &mut copies);
    }
    region.body.splice(0..0, globals);
}

/// A copy of a function that takes all the state that it reaches after its other parameters.
pub fn taking_state(
    module: &mut Module,
    effects: &mut Effects,
    original: &str,
    copies: &mut FxHashMap<String, String>,
) -> String {
    if let Some(copy) = copies.get(original) {
        return copy.clone();
    }
    let (mut function, mut parameters) =
        (module.functions[original].clone(), FxHashMap::<String, Value>::default());
    for state in &effects.of(original).states {
        function.parameters.push(function.values.add(module.globals[state].array.clone()));
        parameters.insert(state.clone(), function.parameters[function.parameters.len() - 1]);
    }
    function.rewrite(|builder, mut operation| {
        match &mut operation.kind {
            Kind::Global(name) if let Some(&parameter) = parameters.get(name) => {
                builder.values[parameter].name = mem::take(&mut builder.values[operation.results[0]].name);
                return builder.replace(operation.results[0], parameter);
            }
            Kind::Call { callee, arguments } if !effects.of(callee).states.is_empty() => {
                arguments.extend(effects.of(callee).states.iter().map(|state| parameters[state]));
                *callee = taking_state(module, effects, callee, copies);
            }
            _ => {}
        }
        builder.push(operation)
    });
    function.name = module.unused_name(&format!("{original}_with_state"));
    copies.insert(original.to_owned(), function.name.clone());
    effects.add(module, &function);
    module.functions.entry(function.name.clone()).or_insert(function).name.clone()
}
