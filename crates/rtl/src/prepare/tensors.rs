//! The nests that operations on whole arrays make.
//!
//! ```text
//! C = A + B, all of two registers     ->     C[0] = A[0] + B[0]; C[1] = A[1] + B[1]
//! ```

use alluvion_ir::storage::{Placements, placements};
use alluvion_ir::{Binary, Function, Key, Kind, Operation, TensorLoop, Values, walk_mut};
use alluvion_transform::schedule::for_each_tensor_loop;

use super::banks::is_memory;
use super::unroll::mark_all;

/// The most elements that are worked on at once without being asked for.
const MAX_LANES: u64 = 16;

/// Unrolls cheap operations on arrays that are registers. A loop would spend as much on its counter and its
/// multiplexers as the copies take, and a cycle on each element.
pub fn unroll_register_operations(function: &mut Function) {
    let (placements, values) = (placements(function), &function.values);
    walk_mut(&mut function.body, &mut |operation| {
        if lanes(operation, values, &placements).is_some_and(|lanes| lanes <= MAX_LANES) {
            mark_all(std::slice::from_mut(operation));
        }
    });
}

/// Whether it is a loop that the user neither wrote nor reshaped.
pub fn is_generated(operation: &Operation, values: &Values) -> bool {
    operation.as_loop().is_some_and(|counted| values[counted.counter].name.is_none())
        || operation.attributes.get(Key::TENSOR_LOOP) == Some(TensorLoop::AsGenerated)
}

/// The trips of a nest that the user neither wrote nor scheduled, if it is cheap and uses no memory.
fn lanes(operation: &Operation, values: &Values, placements: &Placements) -> Option<u64> {
    let counted = operation.as_loop().filter(|_| !operation.attributes.has(Key::PIPELINE))?;
    let mut most = is_generated(operation, values).then_some(1)?;
    for inner in &counted.body {
        let is_cheap = match inner.kind {
            Kind::For(_) => {
                most = lanes(inner, values, placements)?.max(most);
                true
            }
            Kind::Load { array, .. } | Kind::Store { array, .. } => {
                !is_memory(placements, array, values.array(array))
            }
            Kind::Constant(_) | Kind::Bitcast(_) | Kind::Apply(_) | Kind::Select { .. } => true,
            Kind::Binary(operator, ..) if operator == Binary::Multiply || operator.divides() => false,
            Kind::Binary(..) | Kind::Compare(..) | Kind::Cast(_) | Kind::Unary(..) => {
                !inner.operands().iter().chain(&inner.results).any(|value| values.scalar(*value).is_float())
            }
            _ => false,
        };
        if !is_cheap {
            return None;
        }
    }
    counted.trip_count()?.checked_mul(most)
}

/// Calls their loops as a schedule does, as in `matmul_0.L_1`, because one line may make many nests.
pub fn name_loops(function: &mut Function) {
    let values = &mut function.values;
    for_each_tensor_loop(&function.body, &mut |nest, counter| {
        values[counter].name = Some(format!("{nest}.{}", values.name(counter)));
    });
}
