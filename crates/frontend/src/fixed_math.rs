//! A math function of fixed point stays in fixed point where its result is on its way to a fixed-point
//! destination. Anywhere else it is computed in a float format, as that of an integer is.

use alluvion_ir::analysis::Interval;
use alluvion_ir::math::MathFunction;
use alluvion_ir::{Binary, Kind, Scalar, Value};
use alluvion_numeric::FixedFormat;

use crate::function::Lowering;
use crate::inference::magnitude_bits;
use crate::{Compiled, Term};

/// The bits that an operand keeps past the result's last place, if the function does not magnify errors.
const OPERAND_GUARD_BITS: i32 = 8;

/// The bits before the point that hold every result, with a sign. `None` if they are far too many.
fn whole_bits(function: MathFunction, operand: Scalar) -> Option<i32> {
    use MathFunction::*;
    let magnitude = magnitude_bits(operand).max(0);
    Some(match function {
        Exp | Exp2 if magnitude > 5 => return None,
        Exp => (3 << magnitude) / 2 + 2,
        Exp2 => (1 << magnitude) + 2,
        Log | Log2 | Log10 => 7,
        SquareRoot => magnitude / 2 + 3,
        Gelu | GeluTanh => magnitude + 2,
        Atan2 => 3,
        _ => 2,
    })
}

/// Whether an error in the operand comes out at most twice as large.
pub fn is_gentle(function: MathFunction) -> bool {
    use MathFunction::*;
    matches!(function, Sin | Cos | Atan | Tanh | Erf | Sigmoid | Gelu | GeluTanh)
}

impl Lowering<'_, '_> {
    /// The fixed-point type in which the result of the call being compiled is stored as it is.
    pub fn stored_fixed_type(&self) -> Option<Scalar> {
        let is_stored = self.stored_expression.as_ref() == Some(&self.builder.span.range());
        self.destination.filter(|scalar| scalar.is_fixed() && is_stored)
    }

    /// The raw values that sums and products can give. Their type may hold far more, since a whole number
    /// such as the 2 of `2 * x` counts as an int32.
    fn raw_range(&self, value: Value) -> Interval {
        let scalar = self.builder.scalar(value);
        let source = self.builder.block.iter().rfind(|operation| operation.results.contains(&value));
        let range = match source.map(|operation| &operation.kind) {
            Some(Kind::Constant(raw)) => Some(Interval::point(raw.clone())),
            Some(&Kind::Binary(operator, left, right)) => {
                self.exact_range(operator, [left, right], scalar.fraction())
            }
            _ => None,
        };
        range.filter(|range| range.fits(scalar)).unwrap_or_else(|| Interval::of(scalar))
    }

    /// `None` unless the operator needs no rounding to give `fraction` bits after the point.
    fn exact_range(&self, operator: Binary, operands: [Value; 2], fraction: i32) -> Option<Interval> {
        let [left, right] = operands.map(|operand| self.builder.scalar(operand).fraction());
        let shifts = match operator {
            Binary::Add | Binary::Subtract => [fraction - left, fraction - right],
            Binary::Multiply => [fraction - left - right, 0],
            _ => return None,
        };
        let aligned = |side: usize| {
            let shift = u32::try_from(shifts[side]).ok()?;
            let Interval { low, high } = self.raw_range(operands[side]);
            Some(Interval::new(low << shift, high << shift))
        };
        Some(aligned(0)?.combine(operator, &aligned(1)?, 0))
    }

    /// `None` if the function is to be computed in a float format. `stored` is the type that the result
    /// takes at once, if it does.
    pub fn fixed_math(
        &mut self,
        function: MathFunction,
        operands: &[Term],
        stored: Option<Scalar>,
    ) -> Compiled<Option<Term>> {
        let (first, last) = (&operands[0], &operands[operands.len() - 1]);
        if stored.or(self.destination).is_none_or(|scalar| !scalar.is_fixed()) {
            return Ok(None);
        }
        let Scalar::Fixed(mut own) = self.either_type(first, last)? else { return Ok(None) };
        if let [Term::Scalar(only)] = operands {
            let raw = self.raw_range(*only).scalar();
            own = FixedFormat::new(raw.width(), own.fraction, raw.is_signed());
        }
        let (result, occurrence) = match stored {
            Some(stored) => (stored, None),
            None => {
                let (occurrence, fraction) = self.result_fraction();
                let Some((fraction, whole)) = fraction.zip(whole_bits(function, Scalar::Fixed(own))) else {
                    return Ok(None);
                };
                (Scalar::Fixed(FixedFormat::new((whole + fraction) as u32, fraction, true)), Some(occurrence))
            }
        };
        let surplus = if is_gentle(function) {
            (own.fraction - result.fraction() - OPERAND_GUARD_BITS).max(0)
        } else {
            0
        };
        let width = (own.width as i32 - surplus).max(1) as u32;
        let operand = Scalar::Fixed(FixedFormat::new(width, own.fraction - surplus, own.signed));
        if function.validate(operand, result).is_err() {
            return Ok(None);
        }
        let values =
            operands.iter().map(|term| self.convert(term.clone(), operand)).collect::<Compiled<_>>()?;
        let value = self.builder.value(Kind::Math(function, values), result);
        if let Some(occurrence) = occurrence {
            let width = operands.iter().map(|term| self.width_for_float(term)).max().unwrap_or(0);
            self.note_function_result(value, occurrence, width);
        }
        Ok(Some(Term::Scalar(value)))
    }
}
