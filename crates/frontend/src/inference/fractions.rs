//! Beside fixed point, a float literal is fixed point too, with as many bits as its results need.
//!
//! A literal such as 0.3 starts with all of its 53 bits. A backward pass then finds how far its
//! error can be magnified before a result is rounded to a destination, and the next attempt keeps
//! only the bits that show there. A quotient of such a literal, and the result of a math function of
//! fixed point, get their bits in the same way.

use alluvion_ir::limits::MAX_WIDTH;
use alluvion_ir::{
    BigInt, Binary, Builder, Function, Kind, Operation, Predicate, Scalar, Value, Values, walk,
};
use alluvion_numeric::{Exact, FixedFormat, Overflow, Rounding};
use num_traits::Zero;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Choices, Inference, Occurrence, magnitude_bits};
use crate::fixed_math::is_gentle;
use crate::function::Lowering;
use crate::{Compiled, Term};

/// All the approximations in a result add up to at most 1/16 of a unit in its last place.
const GUARD_BITS: i32 = 3;
/// A result is rounded to nearest this far past its last place, which is coarser than that error.
/// The destination's own rounding then cannot miss a value that it holds exactly, as in `10 * 0.3`.
const SNAP_BITS: i32 = 2;
/// The same for literals that keep all their bits. Even those differ from the decimals that were written.
const FINE_SNAP_BITS: i32 = 20;
/// A literal with no more significant bits than this is taken to be just what was written.
const LONGEST_EXACT_LITERAL: i32 = 40;
/// The last place of a whole number, for this purpose: `int(2.97)` must not be 3.
const WHOLE_NUMBER_FRACTION: i32 = 16;
/// The least significant bits of a quotient that has no destination.
const QUOTIENT_PRECISION: i32 = 32;

/// How far a value may be from the one that was meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Error {
    None,
    /// As far as a float64 is from a decimal.
    Decimal,
    /// Bits were cut off that no destination shows.
    Cut,
}

/// A literal, a quotient or the result of a math function.
pub struct Approximation {
    occurrence: Occurrence,
    /// No value of it but zero is below `2^least_exponent`.
    least_exponent: i32,
    /// The bits after the point that make it exact, if any number does.
    exact_fraction: Option<i32>,
    error: Error,
}

fn exact(float: f64) -> Exact {
    Scalar::FLOAT64.decode(&float.to_bits().into())
}

/// The bits after the point of a literal.
fn exact_fraction(float: f64) -> i32 {
    let Exact::Finite { magnitude, exponent, .. } = exact(float) else { unreachable!("it is finite") };
    magnitude.trailing_zeros().map_or(0, |zeros| -(exponent + zeros as i64) as i32)
}

/// The narrowest constant with this many bits after the point that is nearest to `number`.
fn fixed_constant(number: &Exact, fraction: i32) -> Term {
    let raw = number.round_at(-i64::from(fraction), Rounding::NearestEven);
    let holder = Scalar::holding(&raw, &raw);
    Term::Typed(Scalar::Fixed(FixedFormat::new(holder.width(), fraction, holder.is_signed())), raw)
}

/// A finite float literal as fixed point, with all its bits.
pub fn exact_literal(float: f64) -> Term {
    fixed_constant(&exact(float), exact_fraction(float))
}

/// The exponent of a literal's leading bit.
fn leading_exponent(float: f64) -> i32 {
    let Exact::Finite { magnitude, exponent, .. } = exact(float) else { unreachable!("it is finite") };
    if magnitude.is_zero() { 0 } else { (exponent + magnitude.bits() as i64 - 1) as i32 }
}

impl Lowering<'_, '_> {
    /// The value of `literal`, if it is a finite float and `other` is fixed point.
    fn beside_fixed(&self, literal: &Term, other: &Term) -> Option<f64> {
        let Term::Float(float) = literal else { return None };
        (float.is_finite() && self.type_of(other)?.is_fixed()).then_some(*float)
    }

    /// Two operands, of which a float literal beside fixed point has become fixed point.
    pub fn with_fixed_literal(&mut self, left: Term, right: Term) -> Compiled<(Term, Term)> {
        Ok(match (self.beside_fixed(&left, &right), self.beside_fixed(&right, &left)) {
            (Some(float), _) => (self.fixed_literal(float, &right)?, right),
            (_, Some(float)) => (left.clone(), self.fixed_literal(float, &left)?),
            _ => (left, right),
        })
    }

    fn chosen_fraction(&mut self) -> (Occurrence, Option<i32>) {
        let occurrence = self.occurrence();
        let chosen = self.compiler.choices.fractions.get(&occurrence).filter(|bits| bits.is_finite());
        (occurrence, chosen.map(|bits| *bits as i32))
    }

    /// The bits after the point for a math function's result within a larger expression. `None` if no number
    /// of them is enough, as for a divisor.
    pub fn result_fraction(&mut self) -> (Occurrence, Option<i32>) {
        let occurrence = self.occurrence();
        let first_guess = f64::from(self.destination.map_or(0, Scalar::fraction) + GUARD_BITS);
        let bits = *self.compiler.choices.fractions.entry(occurrence.clone()).or_insert(first_guess);
        // One more bit, because it errs by up to a whole unit.
        (occurrence, (bits < f64::from(MAX_WIDTH)).then(|| bits.max(0.0) as i32 + 1))
    }

    /// `source_width` is that of the function's widest operand.
    pub fn note_function_result(&mut self, value: Value, occurrence: Occurrence, source_width: u32) {
        // It may be as near zero as it likes, so no number of bits after the point is enough for a float.
        let approximation =
            Approximation { occurrence, least_exponent: i32::MIN, exact_fraction: None, error: Error::Cut };
        self.inference.approximations.insert(value, approximation);
        self.inference.from_literals.insert(value, source_width);
    }

    fn fixed_literal(&mut self, float: f64, other: &Term) -> Compiled<Term> {
        let all_bits = exact_fraction(float);
        if other.is_constant() || self.compile_time {
            return Ok(exact_literal(float));
        }
        let (occurrence, chosen) = self.chosen_fraction();
        let fraction = chosen.map_or(all_bits, |chosen| chosen.min(all_bits));
        let Term::Typed(scalar, raw) = fixed_constant(&exact(float), fraction) else {
            unreachable!("it is a constant")
        };
        // The builder is not told of it. Folded into another constant, it could not be traced.
        let value = self.builder.values.add(self.checked_width(scalar)?);
        self.builder.block.push(Operation::new(Kind::Constant(raw), &[value], &self.builder.span));
        let approximation = Approximation {
            occurrence,
            least_exponent: leading_exponent(float),
            exact_fraction: Some(all_bits),
            error: if fraction < all_bits {
                Error::Cut
            } else if all_bits + leading_exponent(float) >= LONGEST_EXACT_LITERAL {
                Error::Decimal
            } else {
                Error::None
            },
        };
        self.inference.approximations.insert(value, approximation);
        self.inference.from_literals.insert(value, 0);
        Ok(Term::Scalar(value))
    }

    /// Fixed-point arithmetic in which a float literal takes part. `None` for any other.
    pub fn literal_arithmetic(
        &mut self,
        operator: Binary,
        left: &Term,
        right: &Term,
    ) -> Compiled<Option<Term>> {
        let has_literal = self.beside_fixed(left, right).or(self.beside_fixed(right, left)).is_some();
        let is_exact = |term: &Term| match term {
            Term::Float(_) => false,
            _ => !self.type_of(term).is_some_and(Scalar::is_float),
        };
        let follows_one = [(left, right), (right, left)]
            .iter()
            .any(|(one, other)| self.source_width(one).is_some() && is_exact(other));
        if !has_literal && !follows_one {
            return Ok(None);
        }
        self.check_divisor(operator, right)?;
        let result = if operator == Binary::Divide {
            self.quotient(left.clone(), right.clone())?
        } else {
            let (left, right) = self.with_fixed_literal(left.clone(), right.clone())?;
            self.exact_binary(operator, left, right)?
        };
        if let Term::Scalar(value) = result {
            self.pass_on_origin(&[left.clone(), right.clone()], value);
        }
        Ok(Some(result))
    }

    fn quotient(&mut self, left: Term, right: Term) -> Compiled<Term> {
        if let Term::Float(divisor) = right
            && exact_fraction(divisor) == -leading_exponent(divisor)
        {
            let reciprocal = exact(1.0).divide(&exact(divisor), 1);
            return self.exact_binary(
                Binary::Multiply,
                left,
                fixed_constant(&reciprocal, leading_exponent(divisor)),
            );
        }
        let [(dividend_least, dividend_bits), (divisor_least, divisor_bits)] =
            [self.exponents(&left)?, self.exponents(&right)?];
        let least_exponent = dividend_least - divisor_bits;
        let (occurrence, chosen) = self.chosen_fraction();
        let quotient = match (&right, chosen) {
            // A product with a constant is a far smaller circuit than a divider.
            (Term::Float(divisor), Some(fraction)) => {
                let fraction = fraction + dividend_bits;
                let precision = (fraction - divisor_least).max(1) as u32 + 1;
                let reciprocal = fixed_constant(&exact(1.0).divide(&exact(*divisor), precision), fraction);
                self.exact_binary(Binary::Multiply, left, reciprocal)?
            }
            _ => {
                let past_destination =
                    self.destination.map_or(i32::MIN, |scalar| scalar.fraction() + GUARD_BITS);
                let fraction = chosen.unwrap_or((QUOTIENT_PRECISION - least_exponent).max(past_destination));
                // One more bit, because a division truncates.
                let fraction = fraction + 1;
                let (left, right) = match right {
                    Term::Float(divisor) => (left, exact_literal(divisor)),
                    right => self.with_fixed_literal(left, right)?,
                };
                let width = (dividend_bits - divisor_least + fraction).max(0) as u32 + 2;
                let result = Scalar::Fixed(FixedFormat::new(width, fraction, true));
                self.fixed_binary(Binary::Divide, left, right, result)?
            }
        };
        if let Term::Scalar(value) = quotient {
            let approximation =
                Approximation { occurrence, least_exponent, exact_fraction: None, error: Error::Cut };
            self.inference.approximations.insert(value, approximation);
        }
        Ok(quotient)
    }

    /// The powers of two between which a number's magnitude lies, unless it is zero.
    fn exponents(&mut self, number: &Term) -> Compiled<(i32, i32)> {
        Ok(match number {
            Term::Float(float) => (leading_exponent(*float), leading_exponent(*float) + 1),
            Term::Integer(integer) => (integer.bits() as i32 - 1, integer.bits() as i32),
            other => self.natural_type(other).map(|scalar| (-scalar.fraction(), magnitude_bits(scalar)))?,
        })
    }
}

/// How accurate a value must be.
#[derive(Clone, Copy)]
struct Accuracy {
    /// Bits after the point, for fixed-point and integer destinations.
    fraction: f64,
    /// Significant bits, for float destinations.
    precision: f64,
}

impl Accuracy {
    const ANY: Self = Self { fraction: f64::NEG_INFINITY, precision: f64::NEG_INFINITY };
    const EXACT: Self = Self { fraction: f64::INFINITY, ..Self::ANY };

    /// For an operand whose error comes out `2^bits` times as large.
    fn magnified(self, bits: i32) -> Self {
        Self { fraction: self.fraction + f64::from(bits), ..self }
    }
}

/// The approximations that reach a value.
#[derive(Clone, Copy)]
struct Errors {
    count: f64,
    worst: Error,
}

/// The last place of a cast's result, if the cast rounds fixed point.
fn rounds_at(source: Scalar, target: Scalar) -> Option<i32> {
    let place = if target.fraction() > 0 { target.fraction() } else { WHOLE_NUMBER_FRACTION };
    (!target.is_float() && target.fraction() < source.fraction()).then_some(place)
}

pub fn revise(inference: &Inference, function: &mut Function, choices: &mut Choices) {
    let mut operations = Vec::new();
    walk(&function.body, &mut |operation| operations.push(operation));
    let (errors, rewritten) = trace_errors(inference, &operations, &function.values);
    let mut needs = FxHashMap::<Value, Accuracy>::default();
    for operation in operations.iter().rev() {
        for (operand, need) in operand_needs(operation, &function.values, &needs, &errors, &rewritten) {
            let known = needs.entry(operand).or_insert(Accuracy::ANY);
            known.fraction = known.fraction.max(need.fraction);
            known.precision = known.precision.max(need.precision);
        }
    }
    for (value, approximation) in &inference.approximations {
        let need = needs.get(value).copied().unwrap_or(Accuracy::ANY);
        let bits = need.fraction.max(need.precision - f64::from(approximation.least_exponent)).ceil();
        let bits = if bits.is_finite() { bits } else { f64::INFINITY };
        let before = choices.fractions.get(&approximation.occurrence).copied();
        let after = before.map_or(bits, |before| before.max(bits));
        let used = |bits: f64| approximation.exact_fraction.map_or(bits, |all| bits.min(all.into()));
        choices.revised |= used(after) != used(before.unwrap_or(f64::INFINITY));
        choices.fractions.insert(approximation.occurrence.clone(), after);
    }
    snap_results(function, &errors);
}

/// The errors in each value and array, and the arrays that are written after they are read.
fn trace_errors(
    inference: &Inference,
    operations: &[&Operation],
    values: &Values,
) -> (FxHashMap<Value, Errors>, FxHashSet<Value>) {
    let mut errors = FxHashMap::<Value, Errors>::default();
    let (mut unread, mut rewritten) = (FxHashSet::default(), FxHashSet::default());
    for operation in operations {
        let holder = match operation.kind {
            Kind::Allocate { .. } => {
                unread.insert(operation.result());
                continue;
            }
            Kind::Store { array, .. } => {
                if !unread.contains(&array) {
                    rewritten.insert(array);
                }
                array
            }
            Kind::Load { array, .. } => {
                unread.remove(&array);
                operation.result()
            }
            Kind::Cast(source)
                if rounds_at(values.scalar(source), values.scalar(operation.result())).is_some() =>
            {
                continue;
            }
            Kind::Cast(_) | Kind::Binary(..) | Kind::Select(..) | Kind::Constant(_) | Kind::Math(..) => {
                operation.result()
            }
            _ => continue,
        };
        let own = inference.approximations.get(&holder).map(|own| Errors { count: 1.0, worst: own.error });
        let inherited = operation.operands().into_iter().filter_map(|operand| errors.get(&operand).copied());
        let total = inherited.chain(own).reduce(|left, right| Errors {
            count: left.count + right.count,
            worst: left.worst.max(right.worst),
        });
        if let Some(total) = total.filter(|_| values.scalar(holder).is_fixed()) {
            errors.insert(holder, total);
        }
    }
    (errors, rewritten)
}

/// What the operation asks of those of its operands that hold errors.
fn operand_needs(
    operation: &Operation,
    values: &Values,
    needs: &FxHashMap<Value, Accuracy>,
    errors: &FxHashMap<Value, Errors>,
    rewritten: &FxHashSet<Value>,
) -> Vec<(Value, Accuracy)> {
    let need_of = |value: Value| needs.get(&value).copied().unwrap_or(Accuracy::ANY);
    let need = operation.results.first().map_or(Accuracy::ANY, |result| need_of(*result));
    let mut asked = match operation.kind {
        Kind::Cast(source) => {
            let target = values.scalar(operation.result());
            let shared = errors.get(&source).map_or(0.0, |errors| errors.count.log2());
            let bits = |last: i32| f64::from(last + GUARD_BITS) + shared;
            let need = match (target, rounds_at(values.scalar(source), target)) {
                (Scalar::Float(format), _) => {
                    Accuracy { precision: bits(format.precision() as i32), ..Accuracy::ANY }
                }
                (_, Some(place)) => Accuracy { fraction: bits(place), ..Accuracy::ANY },
                _ if target.is_fixed() => need,
                _ => Accuracy::EXACT,
            };
            vec![(source, need)]
        }
        // A sum can cancel, so no number of significant bits in its terms is enough for a float.
        Kind::Binary(Binary::Add | Binary::Subtract, left, right) if !need.precision.is_finite() => {
            vec![(left, need), (right, need)]
        }
        Kind::Binary(Binary::Minimum | Binary::Maximum, left, right) | Kind::Select(_, left, right) => {
            vec![(left, need), (right, need)]
        }
        Kind::Binary(Binary::Multiply, left, right) => [(left, right), (right, left)]
            .map(|(factor, other)| (factor, need.magnified(magnitude_bits(values.scalar(other)))))
            .to_vec(),
        Kind::Binary(Binary::Divide, left, right) => {
            vec![(left, need.magnified(values.scalar(right).fraction())), (right, Accuracy::EXACT)]
        }
        Kind::Math(function, ref operands)
            if is_gentle(function) && need.fraction.is_finite() && !need.precision.is_finite() =>
        {
            vec![(operands[0], need.magnified(1))]
        }
        Kind::Load { array, .. } => vec![(array, need)],
        Kind::Store { value, array, .. } if !rewritten.contains(&array) => vec![(value, need_of(array))],
        _ => operation.operands().into_iter().map(|operand| (operand, Accuracy::EXACT)).collect(),
    };
    asked.retain(|(operand, _)| errors.contains_key(operand));
    asked
}

/// Rounds each inexact result to nearest just past its last place, ahead of a directed rounding.
fn snap_results(function: &mut Function, errors: &FxHashMap<Value, Errors>) {
    function.rewrite(|builder, mut operation| {
        if let Kind::Cast(source) = &mut operation.kind
            && let Some(error) = errors.get(source).map(|errors| errors.worst)
            && error != Error::None
        {
            let (own, target) = (builder.scalar(*source), builder.scalar(operation.results[0]));
            let is_directed = !matches!(target, Scalar::Fixed(format) if format.rounding.is_nearest());
            let past = if error == Error::Cut { SNAP_BITS } else { FINE_SNAP_BITS };
            if let Some(fraction) = rounds_at(own, target).map(|place| place + past)
                && is_directed
                && fraction < own.fraction()
            {
                let width = (own.width() as i32 - own.fraction() + fraction).max(1) as u32 + 1;
                let format = FixedFormat::new(width, fraction, own.is_signed());
                let snapped = builder
                    .cast(*source, Scalar::Fixed(FixedFormat { rounding: Rounding::NearestUp, ..format }));
                *source = kept_in_range(builder, snapped, own, target);
            }
        }
        builder.push(operation);
    });
}

/// A value such as 0.9999 may have been rounded to the first number that `target` does not hold.
/// It is moved back, or it would wrap to the other end of the range. `own` was its type before.
fn kept_in_range(builder: &mut Builder, mut snapped: Value, own: Scalar, target: Scalar) -> Value {
    let rounding = match target {
        Scalar::Fixed(FixedFormat { overflow: Overflow::Saturate | Overflow::SaturateSymmetric, .. }) => {
            return snapped;
        }
        Scalar::Fixed(format) => format.rounding,
        _ => Rounding::TowardZero,
    };
    let reaches_ends = magnitude_bits(own) >= magnitude_bits(target);
    let mut ends = Vec::<(BigInt, i32)>::new();
    if rounding != Rounding::Ceiling && reaches_ends {
        ends.push((target.max_raw() + 1, -1));
    }
    if rounding != Rounding::Floor && own.is_signed() && (reaches_ends || !target.is_signed()) {
        ends.push((target.min_raw() - 1, 1));
    }
    let scalar = builder.scalar(snapped);
    for (outside, inward) in ends {
        let outside = outside << scalar.fraction().abs_diff(target.fraction());
        if scalar.holds_raw(&outside) {
            let inside = builder.constant(scalar, &outside + inward);
            let is_outside = builder.compare_with(Predicate::Equal, snapped, outside);
            snapped = builder.select(is_outside, inside, snapped);
        }
    }
    snapped
}
