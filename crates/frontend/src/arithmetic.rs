//! Operators on numbers. Integer and fixed-point results widen so that they are exact.

use alluvion_ir::limits::MAX_WIDTH;
use alluvion_ir::math::MathFunction;
use alluvion_ir::{Affine, BigInt, Binary, Predicate, Scalar, Unary, Value};
use alluvion_numeric::{Exact, FixedFormat};
use num_traits::{ToPrimitive, Zero};

use crate::function::Lowering;
use crate::inference::AFFINE;
use crate::syntax::{Operator, UnaryOperator};
use crate::typing::{common_type, exact_float, exact_result_type, widened};
use crate::{Compiled, Term};

impl Lowering<'_, '_> {
    /// The types of two operands, where a literal takes its cue from the other.
    pub fn operand_types(&mut self, left: &Term, right: &Term) -> Compiled<[Scalar; 2]> {
        let mut resolve = |term: &Term, other: &Term| match self.type_of(other) {
            Some(float) if float.is_float() && term.is_literal() => Ok(float),
            _ => self.natural_type(term),
        };
        Ok([resolve(left, right)?, resolve(right, left)?])
    }

    /// The type that holds either operand unchanged. A literal that fits a type of 32 bits or more
    /// leaves it as it is.
    pub fn either_type(&mut self, left: &Term, right: &Term) -> Compiled<Scalar> {
        for (typed, literal) in [(left, right), (right, left)] {
            if let (Some(scalar), Term::Integer(integer)) = (self.type_of(typed), literal)
                && (scalar.is_fixed() || scalar.is_integer() && scalar.width() >= 32)
                && scalar
                    .decode(&scalar.encode(&Exact::scaled(integer, 0)))
                    .compare(&Exact::scaled(integer, 0))
                    .is_some_and(|order| order.is_eq())
            {
                return Ok(scalar);
            }
        }
        let [left, right] = self.operand_types(left, right)?;
        self.checked_width(common_type(left, right))
    }

    fn in_type(&mut self, scalar: Scalar, operator: Binary, left: Term, right: Term) -> Compiled<Term> {
        let scalar = self.checked_width(scalar)?;
        let operands = [left.clone(), right.clone()];
        let (left, right) = (self.convert(left, scalar)?, self.convert(right, scalar)?);
        let result = self.builder.binary(operator, left, right);
        self.pass_on_origin(&operands, result);
        if matches!(operator, Binary::Minimum | Binary::Maximum) {
            self.note_choice(&operands, result);
        }
        Ok(Term::Scalar(result))
    }

    pub fn unary(&mut self, operator: UnaryOperator, operand: Term) -> Compiled<Term> {
        let function = ["pos", "neg", "invert", "not_"][operator as usize];
        if operator == UnaryOperator::Not {
            return Ok(match self.truth(operand)? {
                Term::Scalar(truth) => Term::Scalar(self.builder.not(truth)),
                truth => Term::Bool(!self.constant_truth(truth)?),
            });
        }
        if operand.is_constant() && !matches!(operand, Term::Typed(..)) {
            return self.python(function, &[operand]);
        }
        if self.any_array(&[&operand]) {
            return self.operator_on_arrays(function, [operand], |lowering, [operand]| {
                lowering.unary(operator, operand)
            });
        }
        let scalar = self.natural_type(&operand)?;
        match (operator, operand) {
            (UnaryOperator::Plus, operand) => Ok(operand),
            (UnaryOperator::Minus, operand @ Term::Index(..)) => {
                self.binary(Operator::Subtract, Term::integer(0), operand)
            }
            (UnaryOperator::Minus, operand) if scalar.is_float() => {
                self.number(operand).map(|value| Term::Scalar(self.builder.unary(Unary::Negate, value)))
            }
            (UnaryOperator::Minus, operand) => {
                self.in_type(widened(scalar, scalar, 1, true), Binary::Subtract, Term::integer(0), operand)
            }
            (_, operand) if scalar.is_float() => Err(self.mismatch("an integer after `~`", &operand)),
            (_, operand) => self.on_raw(operand, |lowering, raw| Ok(lowering.builder.not(raw))),
        }
    }

    /// Acts on the bits of an integer or a fixed-point number, keeping its type.
    pub fn on_raw(
        &mut self,
        term: Term,
        build: impl FnOnce(&mut Self, Value) -> Compiled<Value>,
    ) -> Compiled<Term> {
        let value = self.number(term)?;
        let scalar = self.builder.scalar(value);
        let raw = self.builder.bitcast(value, scalar.raw());
        let result = build(self, raw)?;
        Ok(Term::Scalar(self.builder.bitcast(result, scalar)))
    }

    pub fn absolute(&mut self, term: Term) -> Compiled<Term> {
        let scalar = self.natural_type(&term)?;
        let value = self.number(term)?;
        if scalar.is_float() {
            Ok(Term::Scalar(self.builder.unary(Unary::Absolute, value)))
        } else if scalar.is_signed() {
            let negated = self.unary(UnaryOperator::Minus, Term::Scalar(value))?;
            self.extreme(Binary::Maximum, Term::Scalar(value), negated)
        } else {
            Ok(Term::Scalar(value))
        }
    }

    /// `min` or `max` of two numbers.
    pub fn extreme(&mut self, operator: Binary, left: Term, right: Term) -> Compiled<Term> {
        if left.is_literal() && right.is_literal() {
            return self.python(if operator == Binary::Minimum { "min" } else { "max" }, &[left, right]);
        }
        let (left, right) = self.with_fixed_literal(left, right)?;
        let scalar = self.either_type(&left, &right)?;
        self.in_type(scalar, operator, left, right)
    }

    /// NumPy's `minimum` or `maximum`, where a NaN on either side wins.
    pub fn extreme_or_nan(&mut self, operator: Binary, left: Term, right: Term) -> Compiled<Term> {
        let extreme = self.extreme(operator, left, right.clone())?;
        let Some(scalar) = self.type_of(&extreme).filter(|scalar| scalar.is_float()) else {
            return Ok(extreme);
        };
        let (extreme, right) = (self.number(extreme)?, self.convert(right, scalar)?);
        let is_nan = self.builder.compare(Predicate::NotEqual, right, right);
        Ok(Term::Scalar(self.builder.select(is_nan, right, extreme)))
    }

    pub fn binary(&mut self, operator: Operator, left: Term, right: Term) -> Compiled<Term> {
        let is_python = |term: &Term| term.is_constant() && !matches!(term, Term::Typed(..));
        if is_python(&left) && is_python(&right) {
            return self.python_binary(operator, left, right);
        }
        let is_list = |term: &Term| matches!(term, Term::List(_) | Term::Tuple(_));
        let joins = operator == Operator::Add && is_list(&left) && is_list(&right);
        let repeats = operator == Operator::Multiply
            && [(&left, &right), (&right, &left)]
                .iter()
                .any(|(list, count)| is_list(list) && count.is_literal());
        if joins || repeats {
            return Err(self
                .error("unsupported", "a list of run-time values cannot be joined or repeated")
                .help("write all of its items out, or declare an array and fill it"));
        }
        if operator == Operator::MatrixMultiply {
            let product = self.tensor_operation("alluvion", "matmul", &[left, right], &[])?;
            return Ok(product.expect("`matmul` is an operation"));
        }
        if self.any_array(&[&left, &right]) {
            let function = operator.function().trim_start_matches("true");
            return self.operator_on_arrays(function, [left, right], |lowering, [left, right]| {
                lowering.scalar_binary(operator, left, right)
            });
        }
        self.scalar_binary(operator, left, right)
    }

    fn python_binary(&mut self, operator: Operator, left: Term, right: Term) -> Compiled<Term> {
        // Python would try, and take all the memory there is.
        if let (Term::Integer(base), Term::Integer(count)) = (&left, &right) {
            let bits = match operator {
                Operator::Power => count * base.bits().saturating_sub(1),
                Operator::ShiftLeft => count.clone(),
                _ => BigInt::zero(),
            };
            if bits > MAX_WIDTH.into() {
                return Err(self.error("too-wide", format!("this constant needs more than {MAX_WIDTH} bits")));
            }
        }
        self.python(operator.function(), &[left, right])
    }

    /// Both operands as affine expressions, where that helps the analyses: in subscripts, and
    /// where loop counters meet each other or constants.
    pub fn as_affine_pair(
        &mut self,
        left: &Term,
        right: &Term,
        any_integer: bool,
    ) -> Compiled<Option<(Affine, Affine)>> {
        let suits = |term: &Term| match term {
            Term::Index(..) => true,
            Term::Integer(integer) => integer.bits() < 48,
            Term::Scalar(value) => {
                any_integer
                    && self.builder.scalar(*value).is_integer()
                    && self.ranges.of(*value, &self.builder.values).fits(AFFINE)
            }
            _ => false,
        };
        Ok(if suits(left) && suits(right) {
            Some((self.index(left.clone())?, self.index(right.clone())?))
        } else {
            None
        })
    }

    fn affine_binary(&mut self, operator: Operator, left: &Term, right: &Term) -> Compiled<Option<Term>> {
        let constant = |term: &Term| if let Term::Integer(integer) = term { integer.to_i64() } else { None };
        let binary = match (operator, constant(left), constant(right)) {
            (Operator::Add, ..) => Binary::Add,
            (Operator::Subtract, ..) => Binary::Subtract,
            (Operator::Multiply, Some(_), _) | (Operator::Multiply, _, Some(_)) => Binary::Multiply,
            (Operator::FloorDivide, _, Some(1..)) => Binary::FloorDivide,
            (Operator::Divide, _, Some(1..)) => Binary::Divide,
            (Operator::Modulo, _, Some(1..)) => Binary::Modulo,
            _ => return Ok(None),
        };
        let Some((left, right)) = self.as_affine_pair(left, right, self.subscript.is_some())? else {
            return Ok(None);
        };
        let (x, y) = (self.ranges.of_affine(&left), self.ranges.of_affine(&right));
        if !x.combine(binary, &y, 64).fits(Scalar::signed(60))
            || left.depth() >= 16
            || binary == Binary::Divide && !x.is_non_negative()
        {
            return Ok(None);
        }
        Ok(Some(self.index_term(match binary {
            Binary::Add => left + right,
            Binary::Subtract => left - right,
            Binary::Multiply => match right.as_constant() {
                Some(factor) => left * factor,
                None => right * left.constant,
            },
            Binary::Modulo => left.modulo(right.constant),
            _ => left.floor_divide(right.constant),
        })))
    }

    pub fn scalar_binary(&mut self, operator: Operator, left: Term, right: Term) -> Compiled<Term> {
        if let Some(term) = self.affine_binary(operator, &left, &right)? {
            return Ok(term);
        }
        let [x, y] = self.operand_types(&left, &right)?;
        let binary = match operator {
            Operator::Power => return self.power(left, right),
            Operator::Add => Binary::Add,
            Operator::Subtract => Binary::Subtract,
            Operator::Multiply | Operator::MatrixMultiply => Binary::Multiply,
            Operator::Divide => Binary::Divide,
            Operator::FloorDivide => Binary::FloorDivide,
            Operator::Modulo => Binary::Modulo,
            _ if x.is_float() || y.is_float() => {
                return Err(self
                    .error("type-mismatch", format!("`{}` does not apply to floats", operator.symbol()))
                    .help("`.bitcast()` gives a float's bits"));
            }
            Operator::ShiftLeft => return self.shift(Binary::ShiftLeft, left, right),
            Operator::ShiftRight => return self.shift(Binary::ShiftRight, left, right),
            Operator::And => Binary::And,
            Operator::Or => Binary::Or,
            Operator::Xor => Binary::Xor,
        };
        if let Some(result) = self.literal_arithmetic(binary, &left, &right)? {
            return Ok(result);
        }
        if x.is_float() || y.is_float() {
            let scalar = common_type(x, y);
            let function = match binary {
                Binary::FloorDivide => MathFunction::FloorDivide,
                Binary::Modulo => MathFunction::Modulo,
                _ => return self.in_type(scalar, binary, left, right),
            };
            return self.math(function, vec![left, right], scalar);
        }
        self.check_divisor(binary, &right)?;
        self.exact_binary(binary, left, right)
    }

    pub fn check_divisor(&self, operator: Binary, right: &Term) -> Compiled<()> {
        if operator.divides() && right.as_i64() == Some(0) {
            return Err(self.error("zero-division", "division by zero"));
        }
        Ok(())
    }

    /// An operator on integers or fixed point.
    pub fn exact_binary(&mut self, binary: Binary, left: Term, right: Term) -> Compiled<Term> {
        let [x, y] = self.operand_types(&left, &right)?;
        let result = match exact_result_type(binary, x, y) {
            Some(result) => result,
            None => self.either_type(&left, &right)?,
        };
        if result.is_fixed() {
            self.fixed_binary(binary, left, right, result)
        } else {
            self.in_type(result, binary, left, right)
        }
    }

    pub fn fixed_binary(
        &mut self,
        operator: Binary,
        left: Term,
        right: Term,
        result: Scalar,
    ) -> Compiled<Term> {
        let result = self.checked_width(result)?;
        if operator.accepts(result) {
            let mut as_fixed = |term: Term| {
                // The narrowest type for a constant keeps the hardware small.
                let scalar = if let Term::Integer(integer) = &term {
                    Scalar::holding(integer, integer)
                } else {
                    self.natural_type(&term)?
                };
                self.convert(
                    term,
                    if scalar.is_fixed() {
                        scalar
                    } else {
                        Scalar::Fixed(FixedFormat::new(scalar.width(), 0, scalar.is_signed()))
                    },
                )
            };
            let (left, right) = (as_fixed(left)?, as_fixed(right)?);
            return Ok(Term::Scalar(self.builder.binary_to(result, operator, left, right)));
        }
        // With their points aligned, the other operators act on the raw integers.
        let mut raw =
            |term| self.convert(term, result).map(|aligned| self.builder.bitcast(aligned, result.raw()));
        let (left, right) = (raw(left)?, raw(right)?);
        let raw = self.builder.binary(operator, left, right);
        Ok(Term::Scalar(if operator == Binary::FloorDivide {
            raw
        } else {
            self.builder.bitcast(raw, result)
        }))
    }

    /// The format in which a math function of these operands is computed.
    pub fn float_type(&mut self, operands: &[Term]) -> Compiled<Scalar> {
        operands.iter().try_for_each(|operand| self.natural_type(operand).map(drop))?;
        let types: Vec<_> = operands.iter().filter_map(|operand| self.type_of(operand)).collect();
        let wide = operands.iter().any(|operand| self.width_for_float(operand) >= 64)
            || self.destination == Some(Scalar::FLOAT64);
        Ok(types.into_iter().filter(|scalar| scalar.is_float()).reduce(common_type).unwrap_or(if wide {
            Scalar::FLOAT64
        } else {
            Scalar::FLOAT32
        }))
    }

    pub fn math(&mut self, function: MathFunction, operands: Vec<Term>, scalar: Scalar) -> Compiled<Term> {
        let operands = operands
            .into_iter()
            .map(|operand| self.convert(operand, scalar))
            .collect::<Compiled<Vec<_>>>()?;
        Ok(Term::Scalar(self.builder.math(function, &operands)))
    }

    /// Compares the exact values of two numbers.
    pub fn compare(&mut self, predicate: Predicate, left: Term, right: Term) -> Compiled<Term> {
        let counts = matches!(left, Term::Index(..)) || matches!(right, Term::Index(..));
        let is_parameter = |term: &Term| {
            if let Term::Scalar(value) = term { self.parameter_indices.contains_key(value) } else { true }
        };
        let symbolic = is_parameter(&left) && is_parameter(&right);
        if counts && let Some((left, right)) = self.as_affine_pair(&left, &right, symbolic)? {
            return Ok(Term::Scalar(self.builder.compare_affine(predicate, left, right)));
        }
        let (left, right) = (self.exact_beside(left.clone(), &right), self.exact_beside(right, &left));
        let scalar = match self.operand_types(&left, &right)? {
            [x, y] if x.is_float() == y.is_float() => self.either_type(&left, &right)?,
            [x, y] => exact_float(x, y).ok_or_else(|| {
                self.error("too-wide", format!("no float format holds both {x} and {y}"))
                    .help("convert one of them first")
            })?,
        };
        let (left, right) = (self.convert(left, scalar)?, self.convert(right, scalar)?);
        Ok(Term::Scalar(self.builder.compare(predicate, left, right)))
    }

    /// A literal in a type that keeps its value, where the other operand's type would round it.
    fn exact_beside(&self, term: Term, other: &Term) -> Term {
        match (&term, self.type_of(other)) {
            (Term::Float(float), Some(scalar)) if !scalar.is_float() && float.abs() < 1e30 => {
                // Any value between two neighbours in the other type compares as their midpoint does.
                let (exact, unit) =
                    (Scalar::FLOAT64.decode(&float.to_bits().into()), -i64::from(scalar.fraction()));
                let raw = exact.round_at(unit, alluvion_numeric::Rounding::Floor)
                    + exact.round_at(unit, alluvion_numeric::Rounding::Ceiling);
                let holder = Scalar::holding(&raw, &raw);
                Term::Typed(
                    Scalar::Fixed(FixedFormat::new(
                        holder.width(),
                        scalar.fraction() + 1,
                        holder.is_signed(),
                    )),
                    raw,
                )
            }
            (Term::Float(float), Some(scalar)) if !scalar.is_float() => {
                Term::Typed(Scalar::FLOAT64, float.to_bits().into())
            }
            (Term::Integer(integer), Some(scalar)) if scalar.is_float() => {
                let exact = Exact::scaled(integer, 0);
                let survives =
                    scalar.decode(&scalar.encode(&exact)).compare(&exact).is_some_and(|order| order.is_eq());
                if survives { term } else { Term::Typed(Scalar::holding(integer, integer), integer.clone()) }
            }
            _ => term,
        }
    }
}
