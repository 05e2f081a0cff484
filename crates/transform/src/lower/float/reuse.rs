//! Gives a loop nest its own copy of each array of narrow floats that it goes over many times.
//! Lowering keeps such a copy in its carrier, so each element is unpacked once and not at every use.
//!
//! ```text
//! for i, j in grid(n, n):      =>    A2, B2 = copy(A), copy(B)
//!     C[i, j] = A[i] * B[j]          for i, j in grid(n, n):
//!                                        C[i, j] = A2[i] * B2[j]
//! ```

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{
    Affine, Builder, Kind, Module, Operation, Scalar, Substitution, Value, Values, walk, walk_mut,
};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::carrier::Carrier;
use super::is_native;
use crate::lower::retype::mentions;

/// Uses of each element that pay for a copy.
const MIN_REUSE: f64 = 8.0;
const MAX_ELEMENTS: usize = 1 << 24;

/// What a nest does with one array.
#[derive(Default)]
struct Usage {
    accesses: f64,
    written: bool,
    /// One store is sure to reach every element, so copying back touches nothing that the nest would not.
    overwritten: bool,
    /// It is used other than by loads and stores.
    escapes: bool,
}

/// Run it before [`super::lower_bfloat`], for a processor.
pub fn copy_reused_floats(module: &mut Module) {
    let carried = |scalar| matches!(scalar, Scalar::Float(format) if !is_native(scalar) && Carrier::for_arrays(format).is_some());
    for function in module.functions.values_mut().filter(|function| mentions(function, carried)) {
        let ranges = Ranges::new(function);
        function.rebuild(|builder, body| {
            let mut local = FxHashSet::default();
            for nest in body {
                let mut arrays = IndexMap::new();
                if nest.as_loop().is_some() {
                    survey(&nest, &builder.values, &mut Vec::new(), true, &mut arrays);
                }
                walk(std::slice::from_ref(&nest), &mut |operation| match operation.kind {
                    Kind::Allocate { .. } => _ = local.insert(operation.result()),
                    Kind::Global(_) | Kind::Call { .. } | Kind::Stream { .. } => {
                        operation.results.iter().for_each(|inner| _ = arrays.shift_remove(inner))
                    }
                    _ => {}
                });
                // A nest that stops early must leave its stores behind, and one that waits must see others'.
                let finishes = !arrays.is_empty() && runs_to_the_end(&nest, &builder.values, &ranges);
                arrays.retain(|array, usage| {
                    let whole = builder.values.array(*array);
                    carried(whole.element)
                        && !(usage.escapes || whole.is_dynamic() || local.contains(array))
                        && finishes
                        && (!usage.written || usage.overwritten)
                        && whole.count() <= MAX_ELEMENTS
                        && usage.accesses >= MIN_REUSE * whole.count() as f64
                });
                push_with_copies(builder, nest, &arrays);
            }
        });
    }
}

/// The counter, the bounds and the trip count of a loop around an operation.
type Enclosing = (Value, Option<(i64, i64)>, u64);

/// `certain` says that the operation runs in every iteration of all the loops.
fn survey(
    operation: &Operation,
    values: &Values,
    loops: &mut Vec<Enclosing>,
    certain: bool,
    arrays: &mut IndexMap<Value, Usage>,
) {
    match &operation.kind {
        Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
            let usage = arrays.entry(*array).or_default();
            usage.accesses += loops.iter().map(|(.., trips)| *trips as f64).product::<f64>();
            if matches!(operation.kind, Kind::Store { .. }) {
                let spans = |(axis, (index, extent)): (usize, (&Affine, &usize))| {
                    let whole = (index.as_value(), Some((0, *extent as i64)), *extent as u64);
                    // An axis of one element, as a batch often is, needs no loop.
                    *extent == 1
                        || !indices[..axis].contains(index)
                            && loops
                                .iter()
                                .any(|(counter, bounds, trips)| (Some(*counter), *bounds, *trips) == whole)
                };
                usage.written = true;
                usage.overwritten |=
                    certain && indices.iter().zip(&values.array(*array).shape).enumerate().all(spans);
            }
        }
        Kind::For(counted) => {
            let trips = counted.trip_count();
            loops.push((counted.counter, counted.constant_bounds(), trips.unwrap_or(1)));
            let certain = certain && trips.is_some_and(|trips| trips > 0);
            for inner in counted.body.iter() {
                survey(inner, values, loops, certain, arrays);
            }
            loops.pop();
        }
        _ => {
            for array in operation.operands().into_iter().filter(|operand| values.is_array(*operand)) {
                arrays.entry(array).or_default().escapes = true;
            }
            for inner in operation.blocks().flatten() {
                survey(inner, values, loops, false, arrays);
            }
        }
    }
}

fn runs_to_the_end(nest: &Operation, values: &Values, ranges: &Ranges) -> bool {
    let mut finishes = true;
    walk(std::slice::from_ref(nest), &mut |operation| {
        finishes &= match &operation.kind {
            Kind::Load { array, indices } | Kind::Store { array, indices, .. } => {
                let whole = values.array(*array);
                let mut axes = indices.iter().zip(&whole.shape);
                !whole.is_dynamic() && axes.all(|(index, extent)| ranges.of_index(index).is_below(*extent))
            }
            Kind::Binary(operator, _, right) if operator.divides() && !values.scalar(*right).is_float() => {
                !ranges.of(*right, values).contains_zero()
            }
            Kind::For(_) | Kind::If { .. } | Kind::Allocate { .. } => true,
            _ => operation.is_pure(),
        }
    });
    finishes
}

fn push_with_copies(builder: &mut Builder, mut nest: Operation, arrays: &IndexMap<Value, Usage>) {
    builder.span = nest.span.clone();
    let mut copies = Substitution::default();
    for array in arrays.keys() {
        let copy = builder.values.add_like(builder.values[*array].clone());
        builder.push(Operation::new(Kind::Allocate { zeroed: false }, &[copy], &nest.span));
        builder.copy(*array, copy);
        copies.insert(*array, copy);
    }
    walk_mut(std::slice::from_mut(&mut nest), &mut |operation| operation.substitute(&copies));
    builder.push(nest);
    for (array, _) in arrays.iter().filter(|(_, usage)| usage.written) {
        builder.copy(copies[array], *array);
    }
}
