//! Carries out `to`: arrays become streams, and the statements around them concurrent processes.
//!
//! Where the reader takes the elements in the order in which they are written, each store becomes a
//! `put` and each load a `get`. Otherwise the side that differs keeps a local array and copies it in
//! row-major order. Either way, running the processes one after another gives the original result,
//! so any order that the streams allow does too.

mod channels;
mod processes;
mod slices;
pub mod trace;

use std::mem;

use alluvion_ir::{DirectiveKind, Function, Kind, Module, Operation, Value, walk};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// How one array travels.
pub struct Outcome {
    pub function: String,
    pub array: String,
    pub streams: usize,
    /// The statements that keep a local copy, because their order differs.
    pub buffered: Vec<String>,
    /// Whether other ties put the writer and a reader in one process, where they take turns.
    pub in_turn: bool,
    declared: Vec<Value>,
}

fn streamed_array(operation: &Operation) -> Option<Value> {
    match &operation.kind {
        Kind::Directive { kind: DirectiveKind::Stream, array } => Some(*array),
        _ => None,
    }
}

/// Replaces every `allo.stream` directive. A module with none is left alone.
pub fn make_streams(module: &mut Module) -> Vec<Outcome> {
    let asks =
        |function: &Function| function.body.iter().any(|operation| streamed_array(operation).is_some());
    let mut outcomes = Vec::<Outcome>::new();
    // Callers come first, because they put streams into their callees.
    while let Some(name) =
        module.functions.values().rev().find(|function| asks(function)).map(|function| function.name.clone())
    {
        let mut callees = Callees::new(module);
        let mut function = mem::take(&mut callees.module.functions[&name]);
        let mut requests = IndexMap::<Value, Vec<_>>::new();
        for directive in function.body.extract_if(.., |operation| streamed_array(operation).is_some()) {
            requests.entry(directive.operands()[0]).or_default().push(directive.attributes);
        }
        slices::pass_whole(&mut callees, &mut function, &requests.keys().copied().collect::<Vec<_>>());
        bind_constants(&mut callees, &mut function);
        let (mut made, start) = (FxHashMap::default(), outcomes.len());
        for (array, requests) in requests {
            outcomes.push(channels::connect(&mut callees, &mut function, array, &requests, &mut made));
        }
        let internal = processes::divide_into_processes(module, &mut function, &made);
        for outcome in &mut outcomes[start..] {
            outcome.in_turn = outcome.declared.iter().any(|stream| internal.contains(stream));
        }
        module.functions[&name] = function;
        module.remove_unreachable();
    }
    outcomes
}

/// Moves constant integer arguments into the callees, which shows each process's own part of a
/// shared array.
fn bind_constants(callees: &mut Callees, function: &mut Function) {
    let mut known = trace::Known::new();
    for operation in &function.body {
        trace::evaluate(operation, function, &mut known);
    }
    for operation in &mut function.body {
        let Kind::Call { callee, arguments } = &mut operation.kind else { continue };
        if arguments.iter().all(|argument| known[*argument].is_none()) {
            continue;
        }
        callees.specialise(callee, |_, callee| {
            for (argument, parameter) in
                mem::take(arguments).into_iter().zip(mem::take(&mut callee.parameters))
            {
                if let Some(constant) = known[argument] {
                    callee.body.insert(
                        0,
                        Operation::new(Kind::Constant(constant.into()), &[parameter], &callee.span),
                    );
                } else {
                    arguments.push(argument);
                    callee.parameters.push(parameter);
                }
            }
        });
    }
}

/// Lets a caller change a function without disturbing its other callers.
struct Callees<'module> {
    module: &'module mut Module,
    calls: FxHashMap<String, usize>,
}

impl<'module> Callees<'module> {
    fn new(module: &'module mut Module) -> Self {
        let mut calls = FxHashMap::default();
        for function in module.functions.values() {
            count_calls(function, &mut calls);
        }
        Self { module, calls }
    }

    /// Runs `change` on the callee of one call, which first gets its own copy if it is shared.
    fn specialise(&mut self, callee: &mut String, change: impl FnOnce(&mut Self, &mut Function)) {
        if let Some(count @ 2..) = self.calls.get_mut(callee) {
            *count -= 1;
            let copy =
                Function { name: self.module.unused_name(callee), ..self.module.functions[&*callee].clone() };
            count_calls(&copy, &mut self.calls);
            callee.clone_from(&copy.name);
            self.module.add_callee(copy);
        }
        let mut function = mem::take(&mut self.module.functions[&*callee]);
        change(self, &mut function);
        self.module.functions[&*callee] = function;
    }
}

fn count_calls(function: &Function, calls: &mut FxHashMap<String, usize>) {
    walk(&function.body, &mut |operation| {
        if let Kind::Call { callee, .. } = &operation.kind {
            *calls.entry(callee.clone()).or_default() += 1;
        }
    });
}
