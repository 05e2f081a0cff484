//! Rebuilds chains of integer `min` or `max` as trees, as [`super::sums`] does for additions.

use alluvion_ir::{Binary, Builder, Function, Kind, Scalar, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn balance_extremes(function: &mut Function) {
    let mut plans = plan(function);
    function.rewrite(|builder, operation| {
        let plan = operation.results.first().and_then(|result| plans.remove(result));
        let Some((operator, terms, accumulators)) = plan else { return builder.push(operation) };
        let others = tree(builder, operator, &terms);
        let result = accumulators.into_iter().fold(others, |so_far, accumulator| {
            builder.binary(operator, builder.replacement(accumulator), so_far)
        });
        builder.replace(operation.result(), result);
    });
}

fn tree(builder: &mut Builder, operator: Binary, terms: &[Value]) -> Value {
    if let [only] = *terms {
        return builder.replacement(only);
    }
    let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
    let (left, right) = (tree(builder, operator, left), tree(builder, operator, right));
    builder.binary(operator, left, right)
}

/// For each chain of more than three terms: its operator, those terms, and the accumulator that goes last.
fn plan(function: &Function) -> FxHashMap<Value, (Binary, Vec<Value>, Option<Value>)> {
    let (mut links, mut order) = (FxHashMap::default(), Vec::new());
    let mut uses = FxHashMap::<Value, usize>::default();
    let (mut loaded_from, mut stored_to) = (FxHashMap::default(), FxHashMap::default());
    walk(&function.body, &mut |operation| {
        operation.operands().into_iter().for_each(|operand| *uses.entry(operand).or_default() += 1);
        match operation.kind {
            Kind::Binary(operator @ (Binary::Minimum | Binary::Maximum), left, right)
                if matches!(function.values.scalar(left), Scalar::Integer { .. }) =>
            {
                links.insert(operation.result(), (operator, [right, left]));
                order.push(operation.result());
            }
            Kind::Load { array, .. } => _ = loaded_from.insert(operation.result(), array),
            Kind::Store { value, array, .. } => _ = stored_to.insert(value, array),
            _ => {}
        }
    });
    let (mut plans, mut absorbed) = (FxHashMap::default(), FxHashSet::default());
    for root in order.into_iter().rev() {
        if absorbed.contains(&root) {
            continue;
        }
        let (operator, operands) = links[&root];
        let (mut terms, mut open) = (Vec::new(), operands.to_vec());
        while let Some(value) = open.pop() {
            match links.get(&value).filter(|link| link.0 == operator && uses[&value] == 1) {
                Some((_, operands)) => {
                    absorbed.insert(value);
                    open.extend(operands);
                }
                None => terms.push(value),
            }
        }
        if terms.len() > 3 {
            let target = stored_to.get(&root);
            let accumulator =
                terms.iter().position(|term| target.is_some() && loaded_from.get(term) == target);
            let last = accumulator.map(|position| terms.remove(position));
            plans.insert(root, (operator, terms, last));
        }
    }
    plans
}
