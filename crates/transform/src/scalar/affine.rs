//! Raises integer arithmetic to affine form, which the dependence analysis can read.

use alluvion_ir::analysis::{Interval, Ranges};
use alluvion_ir::{Affine, Binary, Kind, Operation, Scalar, Value, Values};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

/// The affine expression that a pure operation's result equals, if there is one and nothing wraps.
/// `forms` has those of earlier results.
pub fn affine_form(
    operation: &Operation,
    values: &Values,
    ranges: &Ranges,
    forms: &FxHashMap<Value, Affine>,
) -> Option<Affine> {
    let scalar = values.scalar(operation.result());
    let is_exact =
        |range: &Interval| scalar.is_integer() && range.fits(scalar) && range.fits(Scalar::signed(60));
    ranges.unwrapped(operation, values).filter(is_exact)?;
    let form_of = |value: Value| {
        forms.get(&value).cloned().or((values.scalar(value) == Scalar::Index).then(|| value.into()))
    };
    match &operation.kind {
        Kind::Constant(raw) => raw.to_i64().map(Affine::from),
        Kind::Apply(expression) => Some(expression.clone()),
        Kind::Cast(operand) => form_of(*operand),
        Kind::Binary(operator, left, right) => {
            let (x, y) = (form_of(*left)?, form_of(*right)?);
            let non_negative = ranges.of(*left, values).is_non_negative();
            let raised = match (operator, x.as_constant(), y.as_constant()) {
                (Binary::Add, ..) => x + y,
                (Binary::Subtract, ..) => x - y,
                (Binary::Multiply, _, Some(factor)) => x * factor,
                (Binary::Multiply, Some(factor), _) => y * factor,
                (Binary::ShiftLeft, _, Some(count @ 0..48)) if count < scalar.width().into() => {
                    x * (1 << count)
                }
                (Binary::ShiftRight, _, Some(count @ 0..48)) => x.floor_divide(1 << count),
                (Binary::And, _, Some(mask @ 0..)) if (mask as u64 + 1).is_power_of_two() => {
                    x.modulo(mask + 1)
                }
                (Binary::FloorDivide, _, Some(divisor @ 1..)) => x.floor_divide(divisor),
                (Binary::Divide, _, Some(divisor @ 1..)) if non_negative => x.floor_divide(divisor),
                (Binary::Modulo, _, Some(divisor @ 1..)) => x.modulo(divisor),
                _ => return None,
            };
            (raised.depth() <= 4 && ranges.of_affine(&raised).fits(Scalar::signed(60))).then_some(raised)
        }
        _ => None,
    }
}
