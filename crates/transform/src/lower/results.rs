//! Turns results into parameters that the caller provides, as C++ and native code want them.
//!
//! A local array that is all a function ever returns becomes the parameter itself, with no copy.

use alluvion_ir::{ArrayType, Function, Kind, Module, Value, ValueData, walk};

/// A function's results follow its parameters, each as an array; a scalar has no dimensions.
pub fn results_to_parameters(module: &mut Module) {
    module.functions.values_mut().for_each(lower_function);
}

fn as_array(data: &ValueData) -> ArrayType {
    ArrayType::new(data.value_type.element(), data.value_type.shape())
}

/// For each result, the top-level local array that every `Return` gives for it and for no other.
fn returned_locals(function: &Function) -> Vec<Option<Value>> {
    let mut returns = Vec::new();
    walk(&function.body, &mut |operation| {
        if let Kind::Return(values) = &operation.kind {
            returns.push(values);
        }
    });
    let is_local =
        |array: &Value| {
            let defines = |operation: &&alluvion_ir::Operation| operation.results.contains(array);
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
                    builder.push(alluvion_ir::Operation::new(
                        Kind::Allocate { zeroed: false },
                        &[room],
                        &builder.span,
                    ));
                }
                scalars.extend((room != result).then_some((result, room)));
                arguments.push(room);
            }
            builder.push(operation);
            for (result, array) in scalars {
                builder.push(alluvion_ir::Operation::new(
                    Kind::Load { array, indices: Vec::new() },
                    &[result],
                    &builder.span,
                ));
            }
        }
        _ => builder.push(operation),
    });
}
