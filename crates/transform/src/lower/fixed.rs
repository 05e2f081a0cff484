//! Fixed point as integer arithmetic.
//!
//! ```text
//! c: Fixed(16, 8) = a * b    =>    c: int16 = (a * b) >> 8
//! ```

use alluvion_ir::math::Spelling;
use alluvion_ir::{Binary, Formula, Kind, Module, Operation, Scalar, Term, Value, Values};
use alluvion_numeric::{FixedFormat, FloatFormat, Rounding};

use super::float::Parts;
use super::lower_math;
use super::retype::{mentions, retype, shown_values};
use super::rounding::{Sign, confine, shift_rounding};

/// Leaves no fixed-point type: each becomes the integer type of its raw values.
pub fn lower_fixed(module: &mut Module) {
    lower_math(module, Spelling::Integers, &|scalar| !scalar.is_fixed());
    lower_fixed_operations(module, &|_, _| false);
    retype(module, &Scalar::is_fixed);
}

/// Rewrites the fixed-point arithmetic, comparisons, casts and printing that `keep` does not accept.
/// Types stay, and bit casts lead to and from the integers.
pub fn lower_fixed_operations(module: &mut Module, keep: &dyn Fn(&Operation, &Values) -> bool) {
    for function in module.functions.values_mut().filter(|function| mentions(function, Scalar::is_fixed)) {
        function.rewrite(|builder, mut operation| {
            let is_fixed = |value: &Value| builder.scalar(*value).is_fixed();
            let computes = matches!(operation.kind, Kind::Binary(..) | Kind::Compare(..) | Kind::Cast(_));
            let involved = match computes {
                true => operation.operands().iter().chain(&operation.results).any(is_fixed),
                false => shown_values(&mut operation).iter().any(is_fixed),
            };
            if !involved || keep(&operation, &builder.values) {
                builder.push(operation);
            } else if computes {
                let target = builder.scalar(operation.result());
                let lowered = builder.formula(|formula| compute(formula, &operation.kind, target).value);
                builder.replace(operation.result(), lowered);
            } else {
                for value in shown_values(&mut operation) {
                    if builder.scalar(*value).is_fixed() {
                        *value = builder.formula(|formula| cast(formula.term(*value), Scalar::FLOAT64).value);
                    }
                }
                builder.push(operation);
            }
        });
    }
}

fn compute<'f>(formula: &'f Formula, kind: &Kind, target: Scalar) -> Term<'f> {
    match *kind {
        Kind::Compare(predicate, left, right) => {
            formula.term(left).bits().compare(predicate, formula.term(right).bits())
        }
        Kind::Binary(operator, left, right) => {
            binary(operator, formula.term(left), formula.term(right), target)
        }
        Kind::Cast(operand) => cast(formula.term(operand), target),
        _ => unreachable!("{kind:?} does not compute"),
    }
}

/// `raw / 2^fraction`
#[derive(Clone, Copy)]
struct Scaled<'f> {
    raw: Term<'f>,
    fraction: i32,
}

impl<'f> Scaled<'f> {
    fn of(number: Term<'f>) -> Self {
        Self { raw: number.bits(), fraction: number.scalar().fraction() }
    }

    /// The width of the signed type that holds the raw value.
    fn signed_width(self) -> u32 {
        self.raw.scalar().width() + u32::from(!self.raw.scalar().is_signed())
    }

    /// The raw value shifted left, in a type that holds it.
    fn shifted(self, count: u32) -> Self {
        let scalar = self.raw.scalar();
        let raw = self.raw.cast(Scalar::integer(scalar.width() + count, scalar.is_signed())) << count;
        Self { raw, fraction: self.fraction + count as i32 }
    }

    /// Both raw values in one type, which has `spare` more bits than they need.
    fn with_common_type(self, other: Self, spare: u32, signed: bool) -> (Term<'f>, Term<'f>) {
        let signed = signed || self.raw.scalar().is_signed() || other.raw.scalar().is_signed();
        let width = |number: Self| if signed { number.signed_width() } else { number.raw.scalar().width() };
        let common = Scalar::integer(width(self).max(width(other)) + spare, signed);
        (self.raw.cast(common), other.raw.cast(common))
    }

    fn to_fixed(self, format: FixedFormat) -> Term<'f> {
        // Longer shifts than these change nothing more.
        let count = (format.fraction - self.fraction)
            .clamp(-(self.signed_width() as i32) - 1, format.width as i32 + 1);
        let dropped = count.unsigned_abs();
        let rounded = if count >= 0 {
            self.shifted(dropped).raw
        } else if format.rounding == Rounding::Floor && dropped < self.raw.scalar().width() {
            self.raw >> dropped
        } else {
            let roomy = self.raw.cast(Scalar::signed(self.signed_width().max(dropped + 1) + 1));
            shift_rounding(roomy, dropped, format.rounding, Sign::TwosComplement)
        };
        confine(rounded, format)
    }

    fn to_float(self, format: FloatFormat) -> Term<'f> {
        let (target, width) = (Scalar::Float(format), self.raw.scalar().width());
        // So far from the ends of the range, scaling is exact.
        if matches!(target, Scalar::FLOAT32 | Scalar::FLOAT64) && width <= 64 && self.fraction.abs() <= 60 {
            self.raw.cast(target) * 2f64.powi(-self.fraction)
        } else {
            Parts::of_integer(self.raw, self.fraction).round(format)
        }
    }
}

fn cast(operand: Term, target: Scalar) -> Term {
    match (operand.scalar(), target) {
        (source, _) if source == target => operand,
        (Scalar::Float(_), Scalar::Fixed(format)) => Parts::of(operand).to_fixed(format).bitcast(target),
        (_, Scalar::Fixed(format)) => Scaled::of(operand).to_fixed(format).bitcast(target),
        (_, Scalar::Float(format)) => Scaled::of(operand).to_float(format),
        _ => Scaled::of(operand).to_fixed(FixedFormat {
            rounding: Rounding::TowardZero,
            ..FixedFormat::new(target.width(), 0, target.is_signed())
        }),
    }
}

fn binary<'f>(operator: Binary, left: Term<'f>, right: Term<'f>, target: Scalar) -> Term<'f> {
    let Scalar::Fixed(format) = target else { unreachable!("fixed-point operands give fixed point") };
    let (x, y) = (Scaled::of(left), Scaled::of(right));
    let finest = x.fraction.max(y.fraction);
    let aligned = |spare, signed| {
        let [x, y] = [x, y].map(|number| number.shifted(finest.abs_diff(number.fraction)));
        x.with_common_type(y, spare, signed)
    };
    let ((x, y), fraction) = match operator {
        Binary::Add | Binary::Subtract => (aligned(1, operator == Binary::Subtract), finest),
        Binary::Multiply => {
            let spare = left.scalar().width().min(right.scalar().width());
            (x.with_common_type(y, spare, false), x.fraction + y.fraction)
        }
        Binary::Divide => {
            let scale = format.fraction - x.fraction + y.fraction;
            let (x, y) = (x.shifted(scale.max(0) as u32), y.shifted((-scale).max(0) as u32));
            (x.with_common_type(y, 1, false), format.fraction)
        }
        _ if [left, right].iter().all(|operand| operand.scalar() == target) => {
            return x.raw.binary(operator, y.raw).bitcast(target);
        }
        _ => {
            let (x, y) = aligned(0, false);
            let takes_right = if operator == Binary::Minimum { y.lt(x) } else { y.gt(x) };
            return takes_right.select(cast(right, target), cast(left, target));
        }
    };
    Scaled { raw: x.binary(operator, y), fraction }.to_fixed(format).bitcast(target)
}
