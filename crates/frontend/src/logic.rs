//! Conditions: comparisons, `and`, `or` and `a if c else b`, all of which short-circuit.

use alluvion_ir::analysis::{is_harmless, may_divide_by_zero};
use alluvion_ir::{Binary, Block, Element, Kind, Predicate, Scalar};

use crate::function::Lowering;
use crate::syntax::{Comparison, Expression, ExpressionKind, Operator, UnaryOperator};
use crate::{Annotation, Compiled, Term};

/// Code that is compiled only where a run can reach it.
type Lazy<'code, 'compiler, 'host> = &'code mut dyn FnMut(&mut Lowering<'compiler, 'host>) -> Compiled<Term>;

impl<'compiler, 'host> Lowering<'compiler, 'host> {
    /// The truth of an expression: a `Term::Bool` or a run-time `bool`.
    pub fn condition(&mut self, test: &Expression) -> Compiled<Term> {
        self.at(&test.span, |lowering| match &test.kind {
            ExpressionKind::Logical { all, operands } => lowering.logical(*all, operands, true),
            ExpressionKind::Unary(UnaryOperator::Not, operand) => {
                lowering.condition(operand).and_then(|truth| lowering.unary(UnaryOperator::Not, truth))
            }
            _ => lowering
                .with_destination(None, |lowering| lowering.evaluate(test))
                .and_then(|term| lowering.truth(term)),
        })
    }

    /// As in Python, the result is one of the operands, unless only its truth is wanted.
    pub fn logical(&mut self, all: bool, operands: &[Expression], truth_only: bool) -> Compiled<Term> {
        let evaluate = |lowering: &mut Self, operand| {
            if truth_only { lowering.condition(operand) } else { lowering.evaluate(operand) }
        };
        let first = evaluate(self, &operands[0])?;
        operands[1..].iter().try_fold(first, |known, operand| {
            let truth = self.truth(known.clone())?;
            let (keep, next): (Lazy, Lazy) =
                (&mut |_| Ok(known.clone()), &mut |lowering| evaluate(lowering, operand));
            if all { self.choose(truth, next, keep) } else { self.choose(truth, keep, next) }
        })
    }

    pub fn choose(
        &mut self,
        truth: Term,
        then: Lazy<'_, 'compiler, 'host>,
        otherwise: Lazy<'_, 'compiler, 'host>,
    ) -> Compiled<Term> {
        let condition = match truth {
            Term::Bool(true) => return then(self),
            Term::Bool(false) => return otherwise(self),
            truth => self.convert(truth, Scalar::BOOL)?,
        };
        let ((mut then, chosen), (mut otherwise, other)) =
            (self.conditionally(then)?, self.conditionally(otherwise)?);
        let (chosen, other) = self.with_fixed_literal(chosen, other)?;
        let declared = self.either_annotation(&chosen, &other)?;
        let operands = [chosen.clone(), other.clone()];
        if declared.shape.is_empty() && self.can_always_run(&then) && self.can_always_run(&otherwise) {
            self.builder.block.extend(then.into_iter().chain(otherwise));
            let (chosen, other) = (
                self.convert_element(chosen, &declared.element)?,
                self.convert_element(other, &declared.element)?,
            );
            let value = match declared.element.scalar {
                Scalar::BOOL if other == condition => self.builder.binary(Binary::And, condition, chosen),
                Scalar::BOOL if chosen == condition => self.builder.binary(Binary::Or, condition, other),
                _ => self.builder.select(condition, chosen, other),
            };
            self.pass_on_origin(&operands, value);
            self.note_choice(&operands, value);
            return Ok(Self::element_term(value, &declared.element));
        }
        let result = self.local(None, &declared, None)?;
        let is_named =
            |term: &Term| matches!(term, Term::Array(view) if self.builder.values[view.array].name.is_some());
        let stands_in = is_named(&chosen) || is_named(&other);
        for (block, term) in [(&mut then, chosen), (&mut otherwise, other)] {
            block.extend(self.nested(|lowering| lowering.write_view(&result, term))?.0);
        }
        self.builder.effect(Kind::If { condition, then, otherwise });
        self.chosen_arrays.extend(stands_in.then_some(result.array));
        Ok(self.read_view(result))
    }

    fn either_annotation(&mut self, chosen: &Term, other: &Term) -> Compiled<Annotation> {
        let scalar = match (chosen, other) {
            (Term::Array(view), Term::Array(second)) if view.shape() == second.shape() => {
                let scalar = crate::typing::common_type(view.element.scalar, second.element.scalar);
                return Ok(Annotation::new(Element { scalar, ..view.element.clone() }, view.shape()));
            }
            (Term::Record(value, record), _) | (_, Term::Record(value, record)) => {
                return Ok(Annotation::new(
                    Element { record: Some(record.clone()), ..self.builder.scalar(*value).into() },
                    Vec::new(),
                ));
            }
            // Two literals that are bound for a fixed-point type are rounded once, to that type.
            (Term::Float(_), literal) | (literal, Term::Float(_))
                if literal.is_literal() && self.destination.is_some_and(Scalar::is_fixed) =>
            {
                Scalar::FLOAT64
            }
            _ => self.either_type(chosen, other)?,
        };
        Ok(Annotation::new(scalar.into(), Vec::new()))
    }

    /// Whether the block is cheap, and can run unnoticed when Python would not have run it.
    fn can_always_run(&self, block: &Block) -> bool {
        let values = &self.builder.values;
        block.iter().all(|operation| {
            // The front end's ranges leave constants to the builder.
            let divisor =
                may_divide_by_zero(operation, values).and_then(|divisor| self.builder.known(divisor));
            !matches!(operation.kind, Kind::Math(..))
                && (divisor.is_some_and(|raw| raw.bits() > 0) || is_harmless(operation, values, &self.ranges))
        })
    }

    /// `left < a <= b ...`
    pub fn chain(&mut self, left: Term, links: &[(Comparison, Expression)]) -> Compiled<Term> {
        let ((comparison, right), rest) = links.split_first().expect("a comparison has a right side");
        let right = self.with_destination(None, |lowering| lowering.evaluate(right))?;
        let result = self.comparison(*comparison, left, right.clone())?;
        if rest.is_empty() {
            return Ok(result);
        }
        let truth = self.truth(result)?;
        let span = self.builder.span.clone();
        self.choose(
            truth.clone(),
            &mut |lowering| lowering.at(&span, |lowering| lowering.chain(right.clone(), rest)),
            &mut |_| Ok(truth.clone()),
        )
    }

    /// `number in range(...)`, at a cost that does not grow with the range. `None` for other operands.
    fn within_range(&mut self, number: &Term, range: &Term) -> Compiled<Option<Term>> {
        if !self.type_of(number).is_some_and(Scalar::is_integer)
            || !matches!(range, Term::Object(_))
            || !self.describe(range).starts_with("`range(")
        {
            return Ok(None);
        }
        let [start, stop, step] = ["start", "stop", "step"].map(|name| self.attribute(range.clone(), name));
        let (start, stop, step) = (start?, stop?, step?);
        let (after, before) = match step.as_integer().is_some_and(|step| step > 0.into()) {
            true => (Predicate::GreaterEqual, Predicate::Less),
            false => (Predicate::LessEqual, Predicate::Greater),
        };
        let distance = self.binary(Operator::Subtract, number.clone(), start.clone())?;
        let past_step = self.binary(Operator::Modulo, distance, step)?;
        let tests = [
            (after, number.clone(), start),
            (before, number.clone(), stop),
            (Predicate::Equal, past_step, Term::integer(0)),
        ];
        let all = tests.into_iter().try_fold(Term::Bool(true), |all, (predicate, left, right)| {
            let holds = self.compare(predicate, left, right)?;
            self.binary(Operator::And, all, holds)
        });
        all.map(Some)
    }

    fn comparison(&mut self, comparison: Comparison, left: Term, right: Term) -> Compiled<Term> {
        let constant = left.is_constant() && right.is_constant();
        let (result, negated) = match comparison {
            Comparison::Order(predicate) if constant => {
                return self.python(["eq", "ne", "lt", "le", "gt", "ge"][predicate as usize], &[left, right]);
            }
            Comparison::Order(predicate) => {
                if let (Term::Record(left, x), Term::Record(right, y), Predicate::Equal | Predicate::NotEqual) =
                    (&left, &right, predicate)
                    && x == y
                {
                    return Ok(Term::Scalar(self.builder.compare(predicate, *left, *right)));
                }
                return self.elementwise(vec![left, right], |lowering, mut operands| {
                    let right = operands.remove(1);
                    lowering.compare(predicate, operands.remove(0), right)
                });
            }
            Comparison::Is { negated } if constant => (self.python("is_", &[left, right])?, negated),
            Comparison::Is { negated } if matches!(right, Term::None) => (Term::Bool(false), negated),
            Comparison::Is { .. } => {
                return Err(self
                    .error("unsupported", "`is` does not apply to run-time values")
                    .help("write `==`"));
            }
            Comparison::In { negated } if constant => (self.python("contains", &[right, left])?, negated),
            Comparison::In { negated } if let Some(found) = self.within_range(&left, &right)? => {
                (found, negated)
            }
            Comparison::In { negated } => {
                let items = self
                    .sequence(&right)?
                    .ok_or_else(|| self.mismatch("a tuple, a list or a range after `in`", &right))?;
                let mut found = self.builder.constant(Scalar::BOOL, 0);
                for item in items {
                    self.check_size()?;
                    let equal = self.comparison(Comparison::Order(Predicate::Equal), left.clone(), item)?;
                    let equal = self.convert(equal, Scalar::BOOL)?;
                    found = self.builder.binary(Binary::Or, found, equal);
                }
                (Term::Scalar(found), negated)
            }
        };
        if negated { self.unary(UnaryOperator::Not, result) } else { Ok(result) }
    }
}
