//! Replaces calls of math functions by their definitions.
//!
//! ```text
//! y = exp(x)    =>    y = (its range reduction, tables and polynomial)
//! ```

use alluvion_ir::math::{Instance, Spelling};
use alluvion_ir::{Function, Kind, Module, Scalar, walk, walk_mut};
use indexmap::IndexMap;

/// Inlines every math function but those whose result has a type that `keep` accepts.
pub fn lower_math(module: &mut Module, spelling: Spelling, keep: &dyn Fn(Scalar) -> bool) {
    let mut instances = Vec::new();
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| instances.extend(Instance::of(operation, &function.values)));
    }
    let mut definitions = IndexMap::new();
    for instance in instances.into_iter().filter(|instance| !keep(instance.result)) {
        definitions.entry(instance).or_insert_with(|| adopt(module, &instance.definition(spelling)));
    }
    for function in module.functions.values_mut() {
        if !alluvion_ir::contains(&function.body, |operation| matches!(operation.kind, Kind::Math(..))) {
            continue;
        }
        function.rewrite(|builder, operation| {
            match Instance::of(&operation, &builder.values).and_then(|instance| definitions.get(&instance)) {
                // Each call names its tables afresh, so unrolled copies do not compete for their ports.
                Some(definition) => {
                    let results = builder.inline(definition, &operation.operands());
                    builder.replace(operation.result(), results[0]);
                }
                None => builder.push(operation),
            }
        });
    }
}

/// Adds a definition's tables to the module, and gives its function with their new names.
fn adopt(module: &mut Module, definition: &Module) -> Function {
    let mut function = definition.top().clone();
    walk_mut(&mut function.body, &mut |operation| {
        if let Kind::Global(name) = &mut operation.kind {
            let table = definition.globals[&*name].clone();
            *name = module.unused_name(name);
            module.globals.insert(name.clone(), table);
        }
    });
    function
}
