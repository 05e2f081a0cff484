//! The type of each operator's result, from its operands' types alone.

use alluvion_ir::{Binary, Scalar};
use alluvion_numeric::{FixedFormat, FloatFormat};

/// An integer if neither is fixed point. `whole` counts the bits before the point, sign included.
fn exact_type(operands: [Scalar; 2], whole: i64, fraction: i64, signed: bool) -> Scalar {
    let width = (whole + fraction).clamp(1, i64::from(u32::MAX)) as u32;
    match operands.iter().any(|operand| operand.is_fixed()) {
        true => Scalar::Fixed(FixedFormat::new(width, fraction as i32, signed)),
        false => Scalar::integer(width, signed),
    }
}

fn whole_bits(scalar: Scalar) -> i64 {
    i64::from(scalar.width()) - i64::from(scalar.fraction())
}

/// The least type that holds both, with `extra` more bits, and signed if `signed` or either is.
pub fn widened(left: Scalar, right: Scalar, extra: i64, signed: bool) -> Scalar {
    let any_signed = left.is_signed() || right.is_signed();
    let whole = [left, right].map(|scalar| whole_bits(scalar) + i64::from(any_signed && !scalar.is_signed()));
    exact_type(
        [left, right],
        whole[0].max(whole[1]) + extra,
        left.fraction().max(right.fraction()).into(),
        any_signed || signed,
    )
}

/// The least IEEE-style format with this precision and range.
fn float_holding(precision: u32, least_exponent: i64, exponent_limit: i64) -> Option<FloatFormat> {
    let enough = |format: &FloatFormat| {
        format.precision() >= precision
            && format.least_exponent() <= least_exponent
            && format.exponent_limit() >= exponent_limit
    };
    let usual = [FloatFormat::HALF, FloatFormat::BRAIN, FloatFormat::SINGLE, FloatFormat::DOUBLE];
    usual
        .into_iter()
        .chain(
            (11..=15)
                .map(|exponent_bits| FloatFormat::ieee(exponent_bits, precision.clamp(2, 113) as u8 - 1)),
        )
        .find(enough)
}

/// A float format that holds every value of both types, if there is one.
pub fn exact_float(left: Scalar, right: Scalar) -> Option<Scalar> {
    let needs = |scalar: Scalar| match scalar {
        Scalar::Float(format) => (format.precision(), format.least_exponent(), format.exponent_limit()),
        _ => (
            scalar.width() - u32::from(scalar.is_signed()),
            -i64::from(scalar.fraction()),
            whole_bits(scalar) + 1,
        ),
    };
    let holds = |target: Scalar, source| {
        target.is_float() && alluvion_numeric::bulk::holds_every_value(target, source)
    };
    let (x, y) = (needs(left), needs(right));
    let own = [(left, right), (right, left)].into_iter().find(|(target, source)| holds(*target, *source));
    own.map(|(target, _)| target)
        .or_else(|| float_holding(x.0.max(y.0), x.1.min(y.1), x.2.max(y.2)).map(Scalar::Float))
}

/// The type in which two numbers meet.
pub fn common_type(left: Scalar, right: Scalar) -> Scalar {
    match (left.is_float(), right.is_float()) {
        _ if left == right => left,
        (true, true) => exact_float(left, right).unwrap_or(Scalar::Float(FloatFormat::ieee(15, 112))),
        (true, false) => left,
        (false, true) => right,
        (false, false) => widened(left, right, 0, false),
    }
}

/// Allo's type for a quotient with a fixed-point operand, widened where it could overflow.
fn quotient_type(left: Scalar, right: Scalar) -> Scalar {
    let whole = whole_bits(left) + i64::from(right.fraction()) + i64::from(right.is_signed());
    let fraction = whole_bits(if left.is_fixed() { right } else { left }) + i64::from(left.fraction())
        - if left.is_fixed() { 0 } else { i64::from(right.fraction()) };
    exact_type([left, right], whole, fraction, left.is_signed() || right.is_signed())
}

/// The type that holds the result of arithmetic on integers or fixed point. `None` for an operator
/// that needs no more than its operands' common type.
pub fn exact_result_type(operator: Binary, x: Scalar, y: Scalar) -> Option<Scalar> {
    Some(match operator {
        Binary::Add | Binary::Subtract => widened(x, y, 1, operator == Binary::Subtract),
        Binary::Multiply => exact_type(
            [x, y],
            whole_bits(x) + whole_bits(y),
            (x.fraction() + y.fraction()).into(),
            x.is_signed() || y.is_signed(),
        ),
        Binary::Divide if x.is_fixed() || y.is_fixed() => quotient_type(x, y),
        // The most negative value divided by -1 needs one more bit.
        Binary::Divide | Binary::FloorDivide => {
            widened(x, y, i64::from(x.is_signed() && y.is_signed()), false)
        }
        Binary::Modulo => widened(x, y, 0, false),
        _ => return None,
    })
}
