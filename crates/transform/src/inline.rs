//! Inlining of any call, whatever it returns and wherever it returns from.
//!
//! ```text
//! def f(x):                       for _ in range(1):
//!     if x: return 1                  if x: result = 1; break
//!     return 2            =>          result = 2; break
//! y = f(x)                        y = result
//! ```

use std::mem;

use alluvion_dataflow::is_region;
use alluvion_ir::analysis::operation_count;
use alluvion_ir::{
    ArrayType, Builder, Diagnostic, Function, Kind, Module, Operation, Scalar, Type, Value, contains, walk,
};
use rustc_hash::FxHashMap;

/// Operations in one function of hardware, once calls are inlined and loops unrolled.
pub const MAX_OPERATIONS: usize = 500_000;

/// Leaves only the calls that start regions and their kernels.
pub fn inline_all(module: &mut Module) -> Result<(), Diagnostic> {
    let (mut whole, mut sizes) = (FxHashMap::<String, Function>::default(), FxHashMap::default());
    for name in module.bottom_up() {
        let function = &mut module.functions[&name];
        if is_region(function) {
            continue;
        }
        let mut total = operation_count(&function.body);
        walk(&function.body, &mut |operation| {
            if let Kind::Call { callee, .. } = &operation.kind {
                total += sizes.get(callee).unwrap_or(&0);
            }
        });
        if total > MAX_OPERATIONS {
            let problem = format!(
                "with its calls inlined, `{name}` has {total} operations, and hardware may have {MAX_OPERATIONS}"
            );
            return Err(Diagnostic::new("too-large", problem, &function.span.first_line()));
        }
        sizes.insert(name.clone(), total);
        whole.insert(name, with_callees_inlined(mem::take(function), &whole));
    }
    for (name, function) in whole {
        module.functions[&name] = function;
    }
    module.remove_unreachable();
    Ok(())
}

/// The function with one exit, and with the bodies in `whole`, which have one too, in place of their calls.
pub fn with_callees_inlined(mut function: Function, whole: &FxHashMap<String, Function>) -> Function {
    function.rewrite(|builder, operation| match &operation.kind {
        Kind::Call { callee, arguments } if let Some(callee) = whole.get(callee) => {
            let results = builder.inline(callee, arguments);
            for (old, new) in operation.results.iter().zip(results) {
                // A result is a copy, and what was returned may be an argument or a global.
                let new = if builder.values.is_array(new) { copy_of(builder, new) } else { new };
                builder.replace(*old, new);
            }
        }
        _ => builder.push(operation),
    });
    function.name_globals_once();
    give_one_exit(&mut function);
    function
}

fn copy_of(builder: &mut Builder, array: Value) -> Value {
    let copy = builder.allocate(builder.values.array(array).clone(), None);
    builder.copy(array, copy);
    copy
}

/// A local that can hold a scalar or an array of this type.
pub fn holder(builder: &mut Builder, value_type: &Type) -> Value {
    builder.allocate(ArrayType::new(value_type.element(), value_type.shape()), None)
}

pub fn put_in(builder: &mut Builder, value: Value, holder: Value) {
    if builder.values.is_array(value) {
        builder.copy(value, holder)
    } else {
        builder.store(value, holder, Vec::new())
    }
}

pub fn take_from(builder: &mut Builder, holder: Value, value_type: &Type) -> Value {
    if let Type::Array(_) = value_type { holder } else { builder.load(holder, Vec::new()) }
}

/// Turns each early `Return` into breaks out of a loop that runs once.
fn give_one_exit(function: &mut Function) {
    if function.returns().len() == 1 {
        return;
    }
    let types: Vec<_> = function.results.iter().map(|result| result.value_type.clone()).collect();
    function.rebuild(|builder, body| {
        let done = builder.variable(Scalar::BOOL, None);
        let holders: Vec<_> = types.iter().map(|value_type| holder(builder, value_type)).collect();
        let sets_done = |operation: &Operation| {
            contains(
                std::slice::from_ref(operation),
                |inner| matches!(inner.kind, Kind::Store { array, .. } if array == done),
            )
        };
        let body = builder.nested(|builder| {
            builder.rewrite(body, &mut |builder, operation| match &operation.kind {
                Kind::Return(results) => {
                    for (result, holder) in results.iter().zip(&holders) {
                        put_in(builder, *result, *holder);
                    }
                    builder.set(done, 1);
                    builder.effect(Kind::Break);
                }
                Kind::For(_) | Kind::While { .. } if sets_done(&operation) => {
                    builder.push(operation);
                    let leaves = builder.load(done, Vec::new());
                    builder.break_if(leaves);
                }
                _ => builder.push(operation),
            })
        });
        builder.for_range(None, 0.into(), 1.into(), |builder, _| builder.block = body);
        let results = holders
            .iter()
            .zip(&types)
            .map(|(holder, value_type)| take_from(builder, *holder, value_type))
            .collect();
        builder.effect(Kind::Return(results));
    });
}
