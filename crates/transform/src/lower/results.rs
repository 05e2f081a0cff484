//! Turns results into parameters that the caller provides, as C++ and native code want them.
//!
//! A local array that is all a function ever returns becomes the parameter itself, with no copy.
//! A parameter that is returned, to callers that all go on with their own array, needs none either.
//!
//! ```text
//! def f(x) -> int32:    =>    def f(x, result):
//!     return x + 1                result[()] = x + 1
//! ```

use alluvion_ir::{ArrayType, Function, Kind, Module, Operation, Value, ValueData, walk, walk_mut};
use rustc_hash::{FxHashMap, FxHashSet};

/// A function's results follow its parameters, each as an array; a scalar has no dimensions.
pub fn results_to_parameters(module: &mut Module) {
    drop_unread_copies(module);
    module.functions.values_mut().for_each(lower_function);
}

/// Drops each result that is a copy of a parameter, unless a caller or the host reads it.
fn drop_unread_copies(module: &mut Module) {
    let mut needed = FxHashMap::<String, Vec<bool>>::default();
    for function in module.functions.values().rev().skip(1) {
        let is_new: Vec<_> = function.returned_parameters().iter().map(Option::is_none).collect();
        needed.extend(is_new.contains(&false).then(|| (function.name.clone(), is_new)));
    }
    if needed.is_empty() {
        return;
    }
    for function in module.functions.values() {
        let mut used = FxHashSet::default();
        walk(&function.body, &mut |operation| used.extend(operation.operands()));
        walk(&function.body, &mut |operation| {
            let Kind::Call { callee, .. } = &operation.kind else { return };
            for (needed, result) in needed.get_mut(callee).into_iter().flatten().zip(&operation.results) {
                *needed |= used.contains(result);
            }
        });
    }
    for function in module.functions.values_mut() {
        let own = needed.get(&function.name);
        function.results = kept(function.results.drain(..), own);
        walk_mut(&mut function.body, &mut |operation| match &mut operation.kind {
            Kind::Return(values) => *values = kept(values.drain(..), own),
            Kind::Call { callee, .. } => {
                operation.results = kept(operation.results.drain(..), needed.get(callee)).into()
            }
            _ => {}
        });
    }
}

fn kept<T>(results: impl Iterator<Item = T>, needed: Option<&Vec<bool>>) -> Vec<T> {
    let is_needed = |(position, _): &(usize, T)| needed.is_none_or(|needed| needed[*position]);
    results.enumerate().filter(is_needed).map(|(_, result)| result).collect()
}

fn as_array(data: &ValueData) -> ArrayType {
    ArrayType::new(data.value_type.element(), data.value_type.shape())
}

/// For each result, the top-level local array that every `Return` gives for it and for no other.
fn returned_locals(function: &Function) -> Vec<Option<Value>> {
    let returns = function.returns();
    let is_local =
        |array: &Value| {
            let defines = |operation: &&Operation| operation.results.contains(array);
            function.values.is_array(*array)
                && function.body.iter().find(defines).is_some_and(|operation| {
                    matches!(operation.kind, Kind::Allocate { .. } | Kind::Call { .. })
                })
        };
    let only = |position: usize| {
        let array = returns[0][position];
        returns
            .iter()
            .all(|values| {
                values.iter().enumerate().all(|(other, value)| (*value == array) == (other == position))
            })
            .then_some(array)
    };
    (0..function.results.len()).map(|position| only(position).filter(is_local)).collect()
}

fn lower_function(function: &mut Function) {
    let locals = returned_locals(function);
    let several = locals.len() > 1;
    let outputs: Vec<_> = (locals.iter().zip(std::mem::take(&mut function.results)).enumerate())
        .map(|(position, (local, data))| {
            let output = local.unwrap_or_else(|| {
                function.values.add_like(ValueData { value_type: as_array(&data).into(), ..data })
            });
            function.values[output]
                .name
                .get_or_insert_with(|| if several { format!("result{position}") } else { "result".into() });
            output
        })
        .collect();
    function.parameters.extend(&outputs);
    function.rewrite(|builder, mut operation| match &mut operation.kind {
        Kind::Allocate { zeroed } if outputs.contains(&operation.results[0]) => {
            if *zeroed {
                let zero = builder.constant(builder.scalar(operation.result()), 0);
                builder.fill(operation.result(), zero);
            }
        }
        Kind::Return(values) => {
            for (value, &output) in values.drain(..).zip(&outputs).filter(|(value, output)| value != *output)
            {
                if builder.values.is_array(value) {
                    builder.copy(value, output)
                } else {
                    builder.store(value, output, Vec::new())
                }
            }
            builder.push(operation);
        }
        Kind::Call { arguments, .. } => {
            let mut scalars = Vec::new();
            for result in operation.results.drain(..) {
                let room = if builder.values.is_array(result) {
                    result
                } else {
                    builder.values.add(as_array(&builder.values[result]))
                };
                if !outputs.contains(&room) {
                    builder.push(Operation::new(Kind::Allocate { zeroed: false }, &[room], &builder.span));
                }
                scalars.extend((room != result).then_some((result, room)));
                arguments.push(room);
            }
            builder.push(operation);
            for (result, array) in scalars {
                builder.push(Operation::new(
                    Kind::Load { array, indices: Vec::new() },
                    &[result],
                    &builder.span,
                ));
            }
        }
        _ => builder.push(operation),
    });
}
