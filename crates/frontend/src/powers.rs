//! Shifts and powers, whose results cannot always widen to be exact.

use alluvion_ir::math::MathFunction;
use alluvion_ir::{Binary, FaultKind, Predicate, Scalar, Span, Value};
use num_traits::Signed;

use crate::convert::literal_type;
use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{Expression, Operator};
use crate::{Compiled, Term};

impl Lowering<'_, '_> {
    /// `operand << count`
    pub fn left_shift(&mut self, operand: &Expression, count: &Expression) -> Compiled<Term> {
        let destination = self.shift_destination(operand);
        let (operand, count) = (self.evaluate(operand)?, self.evaluate(count)?);
        self.with_destination(destination, |lowering| lowering.binary(Operator::ShiftLeft, operand, count))
    }

    /// A variable that started as a literal shifts at 64 bits, however few its own values need.
    fn shift_destination(&self, operand: &Expression) -> Option<Scalar> {
        let own = match operand.as_name().and_then(|name| self.scopes.get(name)) {
            Some(Binding::Variable { cell, element, .. }) => Some(self.destination_in(*cell, element.scalar)),
            _ => None,
        };
        own.into_iter().chain(self.destination).max_by_key(|scalar| scalar.width())
    }

    /// `(operand << count) >> back`. Where `back` is at least `count`, its purpose is to drop the
    /// operand's high bits, and a wide destination must not keep them.
    pub fn shift_and_back(
        &mut self,
        inner: &Span,
        operand: &Expression,
        count: &Expression,
        back: &Expression,
    ) -> Compiled<Term> {
        let same_text = count.span.text() == back.span.text();
        let (counts, (count, back)) =
            self.nested(|lowering| Ok((lowering.evaluate(count)?, lowering.evaluate(back)?)))?;
        let drops =
            count.as_integer().zip(back.as_integer()).map_or(same_text, |(count, back)| back >= count);
        let destination = if drops { None } else { self.shift_destination(operand) };
        let shifted = self.with_destination(destination, |lowering| {
            let operand = lowering.evaluate(operand)?;
            lowering.builder.block.extend(counts);
            lowering.at(inner, |lowering| lowering.binary(Operator::ShiftLeft, operand, count))
        })?;
        self.binary(Operator::ShiftRight, shifted, back)
    }

    pub fn shift(&mut self, operator: Binary, mut left: Term, count: Term) -> Compiled<Term> {
        if let Term::Integer(integer) = &left {
            let wanted = self
                .destination
                .filter(|scalar| scalar.is_integer() && scalar.width() >= 64 && scalar.holds_raw(integer));
            let scalar = wanted.unwrap_or(if Scalar::INT64.holds_raw(integer) {
                Scalar::INT64
            } else {
                literal_type(integer)
            });
            left = Term::Typed(self.checked_width(scalar)?, integer.clone());
        }
        let (mut scalar, count_type) = (self.natural_type(&left)?, self.natural_type(&count)?);
        // Fixed point keeps its type, as `ap_fixed` does.
        if operator == Binary::ShiftLeft && scalar.is_integer() {
            let width = scalar.width().max(self.destination.map_or(0, Scalar::width)).max(32);
            scalar = Scalar::integer(width, scalar.is_signed());
            left = Term::Scalar(self.convert(left, scalar)?);
        }
        if !count_type.is_integer() {
            return Err(self.mismatch("an integer count", &count));
        }
        let width = scalar.width();
        let count = match count.as_integer() {
            Some(count) if count.is_negative() => {
                return Err(self.error("shift", "a shift's count must not be negative"));
            }
            Some(count) if operator == Binary::ShiftLeft && count >= width.into() => {
                return Err(self
                    .error(
                        "shift",
                        format!("this shift works at {width} bits, so it leaves nothing of its operand"),
                    )
                    .help("widen it first, as in `uint64(x) << n`, or multiply"));
            }
            Some(count) => self.builder.constant(scalar.raw(), count.min(width.into())),
            None => self.run_time_count(count, scalar)?,
        };
        self.on_raw(left, |lowering, raw| Ok(lowering.builder.binary(operator, raw, count)))
    }

    /// A shift's count in the shifted type, checked for its sign and kept from wrapping.
    fn run_time_count(&mut self, count: Term, shifted: Scalar) -> Compiled<Value> {
        let range = match &count {
            Term::Index(expression, _) => self.ranges.of_affine(expression),
            other => alluvion_ir::analysis::Interval::of(self.natural_type(other)?),
        };
        if !range.is_non_negative() {
            let valid = self.compare(Predicate::GreaterEqual, count.clone(), Term::integer(0))?;
            let valid = self.convert(valid, Scalar::BOOL)?;
            self.builder.check(valid, FaultKind::Value, "negative shift count", &[]);
        }
        let mut count = self.number(count)?;
        if !Scalar::unsigned(shifted.width()).holds_raw(&range.high) {
            count = self.builder.binary_with(Binary::Minimum, count, shifted.width());
        }
        Ok(self.builder.cast(count, shifted.raw()))
    }

    pub fn power(&mut self, base: Term, exponent: Term) -> Compiled<Term> {
        let [x, y] = self.operand_types(&base, &exponent)?;
        match exponent.as_i64().filter(|_| !matches!(exponent, Term::Float(_)) || x.is_float()) {
            Some(0) if !x.is_float() => Ok(Term::Typed(Scalar::INT32, 1.into())),
            // One float multiply is correctly rounded; a longer chain would not be.
            Some(count @ 1..) if !x.is_float() || count <= 2 => {
                let base = Term::Scalar(self.number(base)?);
                (0..count.ilog2()).rev().try_fold(base.clone(), |product, bit| {
                    let square = self.scalar_binary(Operator::Multiply, product.clone(), product)?;
                    if count >> bit & 1 == 1 {
                        self.scalar_binary(Operator::Multiply, square, base.clone())
                    } else {
                        Ok(square)
                    }
                })
            }
            None if matches!(&base, Term::Integer(two) if *two == 2.into())
                && y.is_integer()
                && self.is_non_negative(&exponent) =>
            {
                self.shift(Binary::ShiftLeft, Term::integer(1), exponent)
            }
            None if x.is_integer() && y.is_integer() && self.destination.is_none_or(Scalar::is_integer) => {
                self.integer_power(base, exponent)
            }
            _ => {
                let scalar = self.float_type(&[base.clone(), exponent.clone()])?;
                self.math(MathFunction::Power, vec![base, exponent], scalar)
            }
        }
    }

    /// By squaring, in 64 bits or the width of the base or the destination if that is more.
    fn integer_power(&mut self, base: Term, exponent: Term) -> Compiled<Term> {
        let candidates = [Scalar::INT64, self.natural_type(&base)?].into_iter().chain(self.destination);
        let scalar = candidates.max_by_key(|scalar| scalar.width()).unwrap_or(Scalar::INT64);
        if !self.is_non_negative(&exponent) {
            let valid = self.compare(Predicate::GreaterEqual, exponent.clone(), Term::integer(0))?;
            let valid = self.convert(valid, Scalar::BOOL)?;
            self.builder.check(
                valid,
                FaultKind::Value,
                "a negative power of an integer needs a float base",
                &[],
            );
        }
        let (base, exponent) = (self.convert(base, scalar)?, self.number(exponent)?);
        let builder = &mut self.builder;
        let bits = Scalar::unsigned(builder.scalar(exponent).width());
        let (one, exponent) = (builder.constant(scalar, 1), builder.cast(exponent, bits));
        let [product, square] = [one, base].map(|first| {
            let cell = builder.variable(scalar, None);
            builder.store(first, cell, Vec::new());
            cell
        });
        builder.for_each_position(&[bits.width() as usize], |builder, position| {
            let place = builder.apply(position[0].clone());
            let place = builder.cast(place, bits);
            let shifted = builder.binary(Binary::ShiftRight, exponent, place);
            let is_set = builder.cast(shifted, Scalar::BOOL);
            let [so_far, power] = [product, square].map(|cell| builder.load(cell, Vec::new()));
            let factor = builder.select(is_set, power, one);
            for (cell, left, right) in [(product, so_far, factor), (square, power, power)] {
                let next = builder.binary(Binary::Multiply, left, right);
                builder.store(next, cell, Vec::new());
            }
        });
        Ok(Term::Scalar(builder.load(product, Vec::new())))
    }

    fn is_non_negative(&self, term: &Term) -> bool {
        match term {
            Term::Index(expression, _) => self.ranges.of_affine(expression).is_non_negative(),
            other => self.type_of(other).is_some_and(|scalar| !scalar.is_signed()),
        }
    }
}
