//! Divides a function's statements into processes that share nothing but streams, and makes each a function.

use std::mem;
use std::ops::Range;

use alluvion_ir::analysis::{Context, defined_values, free_values};
use alluvion_ir::{Block, Function, Key, Kind, Module, Operation, Type, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{Analysis, can_run_anywhere, conflicts, find, slice_for};
use crate::scalar::remove_unused;
use crate::schedule::primitives::to::statement_names;

/// `made` holds the streams that `to` made, each with the number of items that it carries.
/// Gives those that have both ends in one process.
pub fn divide_into_processes(
    module: &mut Module,
    function: &mut Function,
    made: &FxHashMap<Value, usize>,
) -> FxHashSet<Value> {
    let mut body = mem::take(&mut function.body);
    let exit = body.pop().expect("a body ends by returning");
    let mut declared: FxHashSet<_> = function.parameters.iter().copied().collect();
    let (mut declarations, statements): (Block, Block) = body.into_iter().partition(|operation| {
        let declares = can_run_anywhere(operation, &function.values)
            || matches!(
                operation.kind,
                Kind::Allocate { .. } | Kind::Global(_) | Kind::StreamConstruct | Kind::Directive { .. }
            );
        let declares = declares && operation.operands().iter().all(|operand| declared.contains(operand));
        if declares {
            declared.extend(&operation.results);
        }
        declares
    });
    let groups = groups(module, function, &declarations, &statements, made);
    let constants: Block = declarations.iter().filter(|operation| operation.is_pure()).cloned().collect();

    let mut users = FxHashMap::<Value, usize>::default();
    let used = groups.iter().flat_map(|group| free_values(&statements[group.clone()])).chain(exit.operands());
    for value in used {
        *users.entry(value).or_default() += 1;
    }
    let (mut calls, mut internal) = (Block::new(), FxHashSet::default());
    for group in groups {
        let group = &statements[group];
        // Both ends may lie in one process, which must then be able to finish writing first.
        let mut ends = FxHashSet::default();
        for stream in group.chunks(1).flat_map(free_values).filter(|value| made.contains_key(value)) {
            if !ends.insert(stream)
                && let Type::Stream(inside) = &mut function.values[stream].value_type
            {
                inside.depth = inside.depth.max(made[&stream]);
                internal.insert(stream);
            }
        }
        if let [Operation { kind: Kind::Call { .. }, .. }] = group {
            calls.extend_from_slice(group);
            continue;
        }
        let is_private = |value: &Value| {
            users.get(value) == Some(&1)
                && function.values.is_array(*value)
                && !function.parameters.contains(value)
        };
        let private: FxHashSet<_> = free_values(group).into_iter().filter(is_private).collect();
        let mut body = slice_for(&constants, free_values(group));
        body.extend(declarations.extract_if(.., |operation| match operation.kind {
            Kind::Directive { array, .. } => private.contains(&array),
            _ => operation.results.iter().any(|result| private.contains(result)),
        }));
        body.extend_from_slice(group);
        calls.push(make_function(module, function, body, group, &declarations, &exit));
    }
    function.body = [declarations, calls, vec![exit]].concat();
    remove_unused(&mut function.body, Operation::is_pure);
    retype_streams(module, function);
    internal
}

/// Runs of statements such that all that ties two statements, streams apart, lies within one run.
fn groups(
    module: &Module,
    function: &Function,
    declarations: &[Operation],
    statements: &[Operation],
    made: &FxHashMap<Value, usize>,
) -> Vec<Range<usize>> {
    let analysis = Analysis::through_calls(module, &function.values, &[declarations, statements].concat());
    let expanded = &analysis.body[declarations.len()..];
    // The last statement that each one is tied to.
    let mut last_tied: Vec<_> = (0..statements.len()).collect();
    let mut holders = FxHashMap::<Option<Value>, usize>::default();
    for (position, statement) in statements.chunks(1).enumerate() {
        let is_shown = |operation: &Operation| {
            !matches!(operation.kind, Kind::Stream { .. }) && analysis.is_ordered(operation)
        };
        let is_foreign_stream =
            |value: &Value| function.values.is_stream(*value) && !made.contains_key(value);
        let used = free_values(statement);
        // `None` stands for the outside world, which sees prints and other streams in order.
        let is_seen =
            find(&expanded[position..=position], is_shown).is_some() || used.iter().any(is_foreign_stream);
        for key in used.into_iter().map(Some).chain(is_seen.then_some(None)) {
            if let Some(holder) = holders.get(&key) {
                last_tied[*holder] = position;
            }
        }
        holders.extend(statement[0].results.iter().map(|result| (Some(*result), position)));
        if is_seen {
            holders.insert(None, position);
        }
    }
    let accesses = analysis.accesses(expanded, &Context::default());
    for [first, second] in conflicts(&accesses, &accesses) {
        if last_tied[first.statement] < second.statement && analysis.solver().may_meet([first, second], 0) {
            last_tied[first.statement] = second.statement;
        }
    }
    let mut groups: Vec<Range<usize>> = Vec::new();
    for (position, last_tied) in last_tied.into_iter().enumerate() {
        match groups.last_mut() {
            Some(group) if group.end > position => group.end = group.end.max(last_tied + 1),
            _ => groups.push(position..last_tied + 1),
        }
    }
    groups
}

/// Adds a function that runs `body`, and gives the call to it.
fn make_function(
    module: &mut Module,
    caller: &Function,
    mut body: Block,
    group: &[Operation],
    declarations: &[Operation],
    exit: &Operation,
) -> Operation {
    let defined = defined_values(group);
    let mut results: Vec<_> = exit.operands().into_iter().filter(|result| defined.contains(result)).collect();
    results.sort_unstable();
    results.dedup();
    let arguments = free_values(&body);
    let inherited = declarations.iter().filter(
        |operation| matches!(&operation.kind, Kind::Directive { array, .. } if arguments.contains(array)),
    );
    body.splice(0..0, inherited.cloned());

    let named =
        group.iter().find_map(|statement| statement.attributes.get(Key::NEST_NAME).map(str::to_owned));
    let stem = named
        .or_else(|| group.iter().flat_map(|statement| statement_names(statement, &caller.values)).next());
    let name = format!("{}_{}", caller.name, stem.as_deref().unwrap_or("stage")).replace('.', "_");
    module.outline(&name, &caller.values, body, &results, &group[0].span)
}

/// Hands the final depths down to the parameters of callees.
fn retype_streams(module: &mut Module, function: &Function) {
    walk(&function.body, &mut |operation| {
        let Kind::Call { callee: name, arguments } = &operation.kind else { return };
        let (mut callee, mut changed) = (mem::take(&mut module.functions[name]), false);
        for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
            let (given, taken) =
                (&function.values[*argument].value_type, &mut callee.values[*parameter].value_type);
            if matches!(given, Type::Stream(_)) && given != taken {
                *taken = given.clone();
                changed = true;
            }
        }
        if changed {
            retype_streams(module, &callee);
        }
        module.functions[name] = callee;
    });
}
