//! Operations that arrange elements, and those that make new arrays.

use alluvion_ir::{ArrayType, Element, Predicate};

use super::arguments::Arguments;
use crate::function::Lowering;
use crate::typing::common_type;
use crate::view::View;
use crate::{Compiled, Term};

pub fn transpose(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.array(lowering, "x")?;
    match call.axes(lowering, "axes", input.rank())?.unwrap_or_else(|| (0..input.rank()).rev().collect()) {
        order if order.len() == input.rank() => Ok(Term::Array(input.permuted(order))),
        order => Err(call.shape_error(
            lowering,
            format!("needs every axis of an array of shape {:?}, not only {order:?}", input.shape()),
        )),
    }
}

pub fn reshape(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.array(lowering, "x")?;
    let given = call.integers(lowering, "shape")?.unwrap_or_default();
    let count: usize = input.shape().iter().product();
    let stated = given.iter().filter(|size| **size != -1).map(|size| usize::try_from(*size).unwrap_or(0));
    let open = count.checked_div(stated.clone().fold(1, usize::saturating_mul)).unwrap_or(0);
    let shape: Vec<_> =
        given.iter().map(|size| if *size == -1 { open } else { (*size).max(0) as usize }).collect();
    if given.len() > stated.count() + 1 || shape.iter().copied().fold(1, usize::saturating_mul) != count {
        let problem =
            format!("cannot arrange the {count} elements of shape {:?} as {given:?}", input.shape());
        return Err(call.shape_error(lowering, problem));
    }
    let array = ArrayType::new(input.element.scalar, shape.clone());
    array.validate().map_err(|problem| lowering.error("array-size", problem))?;
    let view = match lowering.reshaped(&input, &shape) {
        Some(view) => view,
        None => reshaped_copy(lowering, call, input, shape)?,
    };
    Ok(lowering.read_view(view))
}

pub fn flatten(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let input = call.array(lowering, "x")?;
    let count = input.shape().iter().product();
    reshaped_copy(lowering, call, input, vec![count]).map(Term::Array)
}

fn reshaped_copy(
    lowering: &mut Lowering,
    call: &Arguments,
    input: View,
    shape: Vec<usize>,
) -> Compiled<View> {
    let result = lowering.zeros(input.element.clone(), shape)?;
    let target = lowering.reshaped(&result, &input.shape()).expect("a whole array takes any shape");
    lowering.nest_called(&call.nest, |lowering| lowering.write_view(&target, Term::Array(input)))?;
    Ok(result)
}

/// Of `x` and `y`, or of the arrays in `x` alone.
pub fn concatenate(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let terms = match call.get("y") {
        Some(second) => vec![call.term("x"), second.clone()],
        None => lowering.sequence(&call.term("x"))?.unwrap_or_default(),
    };
    let parts = terms.iter().map(|term| lowering.as_view(term)).collect::<Compiled<Option<Vec<_>>>>()?;
    let parts = parts.filter(|parts| !parts.is_empty()).ok_or_else(|| {
        let problem = format!("`{}` joins arrays", call.function);
        lowering
            .error("arguments", problem)
            .help("write `allo.concat(A, B, axis=0)` or `allo.concat([A, B, C], axis=0)`")
    })?;
    let axis = call.integer(lowering, "axis", 0)?;
    let axis = call.axis(lowering, axis, parts[0].rank())?;
    let (mut shape, mut element) = (parts[0].shape(), parts[0].element.clone());
    shape[axis] = 0;
    for part in &parts {
        let own = part.shape();
        lowering.check_sized(&own)?;
        if own.len() != shape.len() || (0..own.len()).any(|other| other != axis && own[other] != shape[other])
        {
            let problem = format!("cannot join shapes {:?} and {own:?} along axis {axis}", parts[0].shape());
            return Err(call.shape_error(lowering, problem));
        }
        shape[axis] += own[axis];
        if part.element != element {
            element = lowering.checked_width(common_type(element.scalar, part.element.scalar))?.into();
        }
    }
    let (result, mut start) = (lowering.zeros(element, shape)?, 0);
    for (position, part) in parts.into_iter().enumerate() {
        let extent = part.shape()[axis];
        let target = result.clone().sliced(axis, start.into(), 1, extent);
        let name = call.step(&position.to_string());
        lowering.nest_called(&name, |lowering| lowering.write_view(&target, Term::Array(part)))?;
        start += extent as i64;
    }
    Ok(Term::Array(result))
}

/// `tril` and `triu`, of the last two axes.
pub fn triangle(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let (input, diagonal) = (call.array(lowering, "x")?, call.integer(lowering, "k", 0)?);
    if input.rank() < 2 {
        return Err(call.shape_error(lowering, format!("takes matrices, not shape {:?}", input.shape())));
    }
    let side = if call.function == "tril" { Predicate::LessEqual } else { Predicate::GreaterEqual };
    let result = lowering.zeros(input.element.clone(), input.shape())?;
    lowering.nest_called(&call.nest, |lowering| {
        lowering.for_each_position(&input.shape(), |lowering, position| {
            let [.., row, column] = position else { unreachable!("it has two axes or more") };
            let inside = lowering.builder.compare_affine(side, column.clone(), row.clone() + diagonal);
            let number = lowering.element_at(&input, position);
            let zero = Term::Typed(input.element.scalar, 0.into());
            let kept = lowering.either(Term::Scalar(inside), number, zero)?;
            lowering.write_view(&result.broadcast_at(position), kept)
        })
    })?;
    Ok(Term::Array(result))
}

/// `ones` and `zeros`.
pub fn filled(lowering: &mut Lowering, call: &Arguments) -> Compiled<Term> {
    let sizes = call.integers(lowering, "shape")?.unwrap_or_default();
    let element = call.dtype(lowering)?.unwrap_or_else(|| Element::from(lowering.default_float()));
    let result = lowering.zeros(element, sizes.into_iter().map(|size| size.max(0) as usize).collect())?;
    if call.function == "ones" {
        lowering.nest_called(&call.nest, |lowering| lowering.write_view(&result, Term::integer(1)))?;
    }
    Ok(lowering.read_view(result))
}
