//! `unify`: one kernel that runs either of two, sharing the loops and operators that they have in common.
//!
//! ```text
//! for i in range(8): A[i] += 1          for step in range(steps):
//!                                  ->       for i in range(8):
//! for i in range(8): A[i] -= 1                  A[i] = A[i] + 1 if inst[step] == 0 else A[i] - 1
//! ```

use std::mem;

use alluvion_ir::{
    ArrayType, Block, Builder, Function, Key, Kind, Module, Operation, Predicate, Scalar, Substitution,
    Value, clone_block, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::loops::{can_run_anywhere, find, is_return, substitute_all};
use crate::schedule::{Result, refusal, within};

/// The new function takes one more argument, an `int8` for each of `steps` runs: 0 for `first`.
pub fn unify(first: &Module, second: &Module, steps: i64) -> Result<Module> {
    within("the number of steps", steps, 1)?;
    let tops = [first.top(), second.top()];
    let types = |function: &Function| -> Vec<_> {
        function.parameters.iter().map(|parameter| function.values[*parameter].value_type.clone()).collect()
    };
    if types(tops[0]) != types(tops[1]) {
        let message =
            format!("`unify` needs `{}` and `{}` to take the same parameters", tops[0].name, tops[1].name);
        return Err(refusal(message, &tops[0].span).note(&tops[1].span.first_line(), "the other kernel"));
    }
    for top in tops {
        if !top.results.is_empty() || find(&top.body[..top.body.len() - 1], is_return).is_some() {
            return Err(refusal(format!("`unify` needs `{}` to have no `return`", top.name), &top.span));
        }
    }
    let mut module = Module::default();
    let tops = [first, second].map(|source| adopt(&mut module, source.clone()));
    let mut builder = Builder::default();
    builder.span = tops[0].span.clone();
    let mut parameters: Vec<_> =
        tops[0].parameters.iter().map(|old| builder.values.add_like(tops[0].values[*old].clone())).collect();
    let [left, right] = tops.each_ref().map(|top| {
        let mut renamed = top.parameters.iter().copied().zip(parameters.iter().copied()).collect();
        clone_block(&top.body[..top.body.len() - 1], Some(&top.values), &mut builder.values, &mut renamed)
    });
    let program = builder.values.add_named(ArrayType::new(Scalar::signed(8), [steps as usize]), "inst");
    parameters.push(program);
    let outer = builder.for_range(Some("step"), 0.into(), steps.into(), |builder, step| {
        let instruction = builder.load(program, vec![step.into()]);
        let is_first = builder.compare_with(Predicate::Equal, instruction, 0);
        merge(builder, is_first, left, right, &mut Substitution::default());
    });
    outer.attributes.set(Key::NEST_NAME, "S_step_0");
    builder.effect(Kind::Return(Vec::new()));
    let name = module.unused_name(&format!("{}_{}_unified", tops[0].name, tops[1].name));
    let span = tops[0].span.clone();
    let top = Function {
        name: name.clone(),
        parameters,
        body: builder.block,
        values: builder.values,
        span,
        ..Function::default()
    };
    module.functions.insert(name, top);
    Ok(module)
}

/// Moves all but the top function of `source` into `module` under free names, and gives that function.
fn adopt(module: &mut Module, mut source: Module) -> Function {
    let mut renamed = FxHashMap::default();
    for (name, global) in mem::take(&mut source.globals) {
        renamed.insert(name.clone(), module.unused_name(&name));
        module.globals.insert(renamed[&name].clone(), global);
    }
    let top = source.top().name.clone();
    for name in source.bottom_up() {
        let function = &mut source.functions[&name];
        walk_mut(&mut function.body, &mut |operation| {
            if let Kind::Global(name) | Kind::Call { callee: name, .. } = &mut operation.kind {
                name.clone_from(&renamed[&*name]);
            }
        });
        if name != top {
            function.name = module.unused_name(&name);
            renamed.insert(name, function.name.clone());
            module.functions.insert(function.name.clone(), mem::take(function));
        }
    }
    mem::take(&mut source.functions[&top])
}

/// Appends what runs `left` if `is_first` holds and `right` if not. `shared` gives the values that
/// stand for those of `right`.
fn merge(builder: &mut Builder, is_first: Value, left: Block, right: Block, shared: &mut Substitution) {
    let (mut left, mut right) = (left.into_iter().peekable(), right.into_iter().peekable());
    while let (Some(one), Some(other)) = (left.peek_mut(), right.peek_mut()) {
        other.substitute(shared);
        if can_share(builder, one, other) {
            let (Some(mut one), Some(mut other)) = (left.next(), right.next()) else { break };
            builder.span = one.span.clone();
            let mut others = other.operands().into_iter();
            one.for_each_input_mut(
                &mut |value| *value = builder.select(is_first, *value, others.next().unwrap_or(*value)),
                &mut |_| {},
            );
            if let (Some(own), Some(twin)) = (one.as_loop_mut(), other.as_loop_mut()) {
                shared.insert(twin.counter, own.counter);
                own.body = builder.nested(|builder| {
                    merge(builder, is_first, mem::take(&mut own.body), mem::take(&mut twin.body), shared)
                });
            }
            shared.extend(other.results.iter().copied().zip(one.results.iter().copied()));
            builder.push(one);
            continue;
        }
        // What does no harm is simply done for both.
        let can_run = |operation: &Operation| {
            can_run_anywhere(operation, &builder.values)
                || matches!(operation.kind, Kind::Allocate { .. } | Kind::Global(_))
        };
        let Some(unshared) = left.next_if(can_run).or_else(|| right.next_if(can_run)) else { break };
        builder.push(unshared);
    }
    let (then, mut otherwise): (Block, Block) = (left.collect(), right.collect());
    substitute_all(&mut otherwise, shared);
    if !then.is_empty() || !otherwise.is_empty() {
        builder.effect(Kind::If { condition: is_first, then, otherwise });
    }
}

/// Whether one operation can do the work of both, given a choice of scalar operands.
fn can_share(builder: &Builder, one: &Operation, other: &Operation) -> bool {
    let types = |operation: &Operation| -> Vec<_> {
        let values = operation.operands().into_iter().chain(operation.results.iter().copied());
        values.map(|value| &builder.values[value].value_type).collect()
    };
    let alike = match (&one.kind, &other.kind) {
        (Kind::Constant(left), Kind::Constant(right)) => left == right,
        (Kind::Unary(left, _), Kind::Unary(right, _)) => left == right,
        (Kind::Binary(left, ..), Kind::Binary(right, ..)) => left == right,
        (Kind::Compare(left, ..), Kind::Compare(right, ..)) => left == right,
        (Kind::Math(left, _), Kind::Math(right, _)) => left == right,
        (Kind::Apply(left), Kind::Apply(right)) => left == right,
        (Kind::Cast(_), Kind::Cast(_))
        | (Kind::Bitcast(_), Kind::Bitcast(_))
        | (Kind::Select(..), Kind::Select(..)) => true,
        (Kind::Allocate { zeroed: left }, Kind::Allocate { zeroed: right }) => left == right,
        (Kind::Load { array, indices }, Kind::Load { array: twin, indices: place })
        | (Kind::Store { array, indices, .. }, Kind::Store { array: twin, indices: place, .. }) => {
            array == twin && indices == place
        }
        (Kind::For(left), Kind::For(right)) => {
            (&left.lower, &left.upper, left.step) == (&right.lower, &right.upper, right.step)
        }
        _ => false,
    };
    alike && types(one) == types(other)
}
