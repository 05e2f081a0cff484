//! Products of matrices.

use super::arguments::Arguments;
use crate::elementwise::broadcast;
use crate::function::Lowering;
use crate::view::View;
use crate::{Compiled, Term};

pub fn matmul(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let (left, right) = (call.plain_array(lowering, "lhs")?, call.plain_array(lowering, "rhs")?);
    let shapes = format!("not shapes {:?} and {:?}", left.shape(), right.shape());
    match (call.function, left.rank(), right.rank()) {
        ("bmm", 3, 3) if left.shape()[0] == right.shape()[0] => {}
        ("bmm", ..) => {
            let problem = format!("takes two stacks of equally many matrices, {shapes}");
            return Err(call.shape_error(lowering, problem).help("`matmul` takes any rank, and broadcasts"));
        }
        ("dot", _, 3..) => {
            let problem = format!("takes a vector or a matrix on the right, {shapes}");
            return Err(call.shape_error(lowering, problem).help("`@` multiplies stacks of matrices"));
        }
        _ => {}
    }
    let result = product(lowering, call, &left, &right, None)?;
    Ok(lowering.read_view(result))
}

/// `X @ A.T + bias`
pub fn linear(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let (input, weight) = (call.plain_array(lowering, "X")?, call.plain_array(lowering, "A")?);
    let features = input.shape()[input.rank() - 1];
    if !matches!(weight.shape()[..], [_, columns] if columns == features) {
        return Err(call.shape_error(
            lowering,
            format!(
                "needs weights of shape [outputs, {features}] for an input of shape {:?}, not {:?}",
                input.shape(),
                weight.shape()
            ),
        ));
    }
    let bias = call.bias(lowering, weight.shape()[0])?;
    let result = product(lowering, call, &input, &weight.permuted([1, 0]), bias.as_ref())?;
    if let Some(bias) = bias {
        lowering.add_bias(&call.step("bias"), &result, &bias, result.rank() - 1)?;
    }
    Ok(Term::Array(result))
}

/// By NumPy's rules: a vector has no rows or no columns, and stacks of matrices broadcast.
/// The result's type leaves room for `bias`.
fn product(
    lowering: &mut Lowering,
    call: &Arguments,
    left: &View,
    right: &View,
    bias: Option<&View>,
) -> Compiled<View> {
    let (left_shape, right_shape) = (left.shape(), right.shape());
    let (left_stack, left_matrix) = left_shape.split_at(left.rank().saturating_sub(2));
    let (right_stack, right_matrix) = right_shape.split_at(right.rank().saturating_sub(2));
    let (rows, depth) = left_matrix.split_at(left_matrix.len() - 1);
    let (right_depth, columns) = right_matrix.split_at(1);
    let refuse = |reason: String| {
        call.shape_error(
            lowering,
            format!("cannot multiply shapes {left_shape:?} and {right_shape:?}: {reason}"),
        )
    };
    if depth != right_depth {
        return Err(refuse(format!("rows of {} meet columns of {}", depth[0], right_depth[0])));
    }
    let stack = broadcast(left_stack, right_stack)
        .ok_or_else(|| refuse(format!("{left_stack:?} and {right_stack:?} do not broadcast together")))?;
    let element = match call.dtype(lowering)? {
        Some(element) => element,
        None => lowering.product_sum_type([left, right], depth[0], bias)?,
    };
    let result = lowering.zeros(element, [&stack, rows, columns].concat())?;
    lowering.accumulate(&call.nest, &result, depth, |lowering, position, along, total| {
        let (matrix, place) = position.split_at(stack.len());
        let (row, column) = place.split_at(rows.len());
        let left = lowering.element_at(left, &[matrix, row, along].concat());
        let right = lowering.element_at(right, &[matrix, along, column].concat());
        lowering.add_product(total, left, right)
    })?;
    Ok(result)
}
