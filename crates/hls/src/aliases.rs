//! Lets several kernels of a region use a large array where it lies. A master serves only one of them, so each further
//! kernel gets a parameter of its own, for which the host passes the same memory.
//!
//! ```text
//! def top(A):             def top(A, A_high):
//!     low(A)        =>        low(A)
//!     high(A)                 high(A_high)
//! ```

use alluvion_dataflow::process_name;
use alluvion_ir::analysis::Effects;
use alluvion_ir::{Kind, Module, Operation, contains};

use crate::placement::is_large;

/// The top function must be a region. Gives, for each parameter that it adds, the position of the one that it repeats.
pub fn add_aliases(module: &mut Module) -> Vec<usize> {
    let (effects, mut origins) = (Effects::new(module), Vec::new());
    let top = module.top_mut();
    for (position, array) in top.parameters.clone().into_iter().enumerate() {
        // The region's own accesses, and its directives, would apply to only one of the names.
        let is_own_use =
            |each: &Operation| !matches!(each.kind, Kind::Call { .. }) && each.operands().contains(&array);
        if !is_large(&top.values[array]) || contains(&top.body, is_own_use) {
            continue;
        }
        let uses = |call: &Operation| {
            let usage = effects.usage(std::slice::from_ref(call), &top.values);
            matches!(call.kind, Kind::Call { .. })
                && usage.get(&array).is_some_and(|usage| usage.read || usage.written)
        };
        let users = Vec::from_iter((0..top.body.len()).filter(|place| uses(&top.body[*place])));
        for &user in users.iter().skip(1) {
            let name = format!("{}_{}", top.values.name(array), process_name(&top.body[user]));
            let alias = top.values.add_named(top.values[array].value_type.clone(), &name);
            let Kind::Call { arguments, .. } = &mut top.body[user].kind else { unreachable!("a call") };
            arguments
                .iter_mut()
                .filter(|argument| **argument == array)
                .for_each(|argument| *argument = alias);
            top.parameters.push(alias);
            origins.push(position);
        }
    }
    origins
}
