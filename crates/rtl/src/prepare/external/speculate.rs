//! Makes a load whether or not its condition holds, where only the condition keeps it from being fetched ahead.
//!
//! ```text
//! if total < limit:            if 0 <= j < len(A): early = A[j]
//!     total += A[j]     ->     if total < limit: total += early
//! ```

use alluvion_ir::{Affine, Binary, Builder, Function, Kind, Predicate, Value};
use alluvion_transform::loops::element_of;
use rustc_hash::FxHashMap;

use super::code::Code;
use super::plan::KernelPlan;
use crate::prepared::is_fence;

/// For each load, by its result: its subscripts, in values that are there before the condition around it.
pub type Guesses = FxHashMap<Value, Vec<Affine>>;

/// The loads that go through a cache, and could be made before the condition around them.
pub fn find_guesses(plan: &KernelPlan) -> Option<Guesses> {
    let tree = plan.tree();
    let loads = plan
        .groups()
        .iter()
        .filter(|group| !group.writes && plan.is_cached(group))
        .flat_map(|group| &group.members);
    let guess = |&(node, _): &(usize, i64)| {
        let branch =
            tree.parent(node).filter(|parent| matches!(tree.operation(*parent).kind, Kind::If { .. }))?;
        let (array, indices) = element_of(tree.operation(node))?;
        let indices = Vec::from_iter(indices.iter().map(|index| tree.guards.expand(index)));
        let is_changed = (branch..node).any(|before| match tree.operation(before).kind {
            Kind::Store { array: own, .. } => own == array,
            Kind::Call { .. } => true,
            _ => is_fence(tree.operation(before)),
        });
        let is_early = !indices.iter().any(|index| index.uses_any(|value| tree.is_defined_in(value, branch)));
        (is_early && !is_changed).then(|| (tree.operation(node).result(), indices))
    };
    Some(loads.filter_map(guess).collect::<Guesses>()).filter(|guesses| !guesses.is_empty())
}

pub fn make_guesses(function: &mut Function, guesses: &Guesses) {
    function.rewrite(|builder, mut operation| {
        let is_branch = matches!(operation.kind, Kind::If { .. });
        for inner in operation.blocks_mut().flatten().filter(|_| is_branch) {
            let (Kind::Load { array, indices }, [result]) = (&mut inner.kind, &inner.results[..]) else {
                continue;
            };
            let Some(early_indices) = guesses.get(result) else { continue };
            builder.span = inner.span.clone();
            let early = builder.variable(builder.scalar(*array), None);
            load_if_inside(builder, *array, early_indices, early);
            (*array, *indices) = (early, Vec::new());
        }
        builder.push(operation)
    });
}

/// Loads an element into a variable, if there is such an element.
pub fn load_if_inside(builder: &mut Builder, array: Value, indices: &[Affine], variable: Value) {
    let mut exists = builder.unsigned(1, 1);
    for (axis, index) in indices.iter().enumerate() {
        let extent = builder.extent(array, axis);
        for (predicate, bound) in [(Predicate::GreaterEqual, 0.into()), (Predicate::Less, extent)] {
            let holds = builder.compare_affine(predicate, index.clone(), bound);
            exists = builder.binary(Binary::And, exists, holds);
        }
    }
    builder.if_then(exists, |builder| {
        let element = builder.load(array, indices.to_vec());
        builder.store(element, variable, Vec::new());
    });
}
