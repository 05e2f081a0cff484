//! Integer arithmetic in C++ with the fewest casts that keep it right.
//!
//! C++ promotes and converts operands by its own rules, and a signed overflow is undefined. Each
//! expression carries the range of values that it takes in C++, and a cast is written only where
//! those rules would otherwise lose bits that matter or could overflow.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, Atom, Binary, Scalar};

use crate::expression::{Expression, Precedence};
use crate::function::Writer;
use crate::support::Need;
use crate::types::is_native;

pub fn symbol(operator: Binary) -> &'static str {
    match operator {
        Binary::Add => "+",
        Binary::Subtract => "-",
        Binary::Multiply => "*",
        Binary::Divide | Binary::FloorDivide => "/",
        Binary::Remainder | Binary::Modulo => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::ShiftLeft => "<<",
        Binary::ShiftRight => ">>",
        Binary::Minimum | Binary::Maximum => unreachable!("these are functions"),
    }
}

/// The type that C++ computes with in place of a built-in integer.
fn promoted(scalar: Scalar) -> Scalar {
    if scalar.width() < 32 { Scalar::INT32 } else { scalar.raw() }
}

/// The type to which C++ converts two built-in integers before it combines them.
pub fn usual_type(left: &Expression, right: &Expression) -> Scalar {
    let types = [left, right].map(|operand| promoted(operand.actual.unwrap_or(Scalar::INT32)));
    types.into_iter().max_by_key(|scalar| (scalar.width(), !scalar.is_signed())).expect("two operands")
}

impl Expression {
    pub fn with_range(self, range: Interval) -> Self {
        Self { range, ..self }
    }
}

impl Writer<'_, '_> {
    /// Two exact operands of one IR type, in C++ types that keep their values when they meet.
    pub fn comparable(&mut self, left: Expression, right: Expression) -> (Expression, Expression) {
        let (left, right) = (self.exact(left), self.exact(right));
        let same_kind = left.scalar.is_integer() && is_native(left.scalar);
        let is_literal = |operand: &Expression| operand.range.as_point().is_some();
        // Mixed signs would be right for values that are not negative, but compilers warn of them.
        let agrees = |operand: &Expression| {
            is_literal(operand)
                || operand
                    .actual
                    .is_some_and(|own| promoted(own).is_signed() == usual_type(&left, &right).is_signed())
        };
        if same_kind
            && left.range.union(&right.range).fits(usual_type(&left, &right))
            && agrees(&left)
            && agrees(&right)
        {
            (left, right)
        } else {
            (self.typed(left), self.typed(right))
        }
    }

    pub fn integer_binary(&mut self, operator: Binary, left: Expression, right: Expression) -> Expression {
        let scalar = left.scalar;
        match operator {
            _ if operator.divides() => self.divide(operator, left, right),
            Binary::ShiftLeft | Binary::ShiftRight => self.shift(operator, left, right),
            Binary::And | Binary::Or | Binary::Xor if scalar == Scalar::BOOL => {
                let (left, right) = (self.exact(left), self.exact(right));
                match operator {
                    Binary::Xor if right.text == "true" => Expression::new(
                        format!("!{}", left.operand(Precedence::Prefix)),
                        Precedence::Prefix,
                        scalar,
                        &[&left],
                    ),
                    Binary::Xor => Expression::infix(&left, "!=", &right, scalar),
                    _ => Expression::infix(
                        &left,
                        if operator == Binary::And { "&&" } else { "||" },
                        &right,
                        scalar,
                    ),
                }
            }
            _ if is_native(scalar) => self.native_binary(operator, left, right),
            Binary::Add | Binary::Subtract | Binary::Multiply => {
                // These operators of `ap_int` are exact, provided that one operand is an `ap_int`.
                let mut operands = [left, right].map(|operand| {
                    if operand.actual.is_some() && operand.range.fits(scalar) {
                        operand
                    } else {
                        self.typed(operand)
                    }
                });
                if operands.iter().all(Expression::is_native) {
                    operands[0] = self.typed(operands[0].clone());
                }
                let [left, right] =
                    operands.each_ref().map(|operand| operand.actual.unwrap_or(scalar).width());
                let grown = if operator == Binary::Multiply { left + right } else { left.max(right) + 2 };
                if self.is_too_wide(grown) {
                    return self.in_place(operator, operands);
                }
                let range = operands[0].range.combine(operator, &operands[1].range, 0);
                Expression {
                    actual: None,
                    range,
                    ..Expression::infix(&operands[0], symbol(operator), &operands[1], scalar)
                }
            }
            _ => {
                let (left, right) = (self.typed(left), self.typed(right));
                Expression { actual: None, ..Expression::infix(&left, symbol(operator), &right, scalar) }
            }
        }
    }

    fn is_too_wide(&self, width: u32) -> bool {
        self.dialect().is_amd && width > self.unit.support.width_limit
    }

    /// An operation at the width of its operands' IR type.
    fn in_place(&mut self, operator: Binary, operands: [Expression; 2]) -> Expression {
        let [left, right] = operands.map(|operand| self.typed(operand));
        let name = match operator {
            Binary::Add => "add",
            Binary::Subtract => "subtract",
            Binary::Multiply => "multiply",
            _ => "divide",
        };
        let namespace = self.unit.support.need(Need::InPlace);
        Expression::call(&format!("{namespace}::{name}"), left.scalar, &[&left, &right])
    }

    /// A built-in integer with the same low bits.
    fn native(&mut self, operand: Expression) -> Expression {
        if operand.is_native() { operand } else { self.typed(operand) }
    }

    /// An operator whose low bits depend only on its operands' low bits.
    fn native_binary(&mut self, operator: Binary, left: Expression, right: Expression) -> Expression {
        let scalar = left.scalar;
        let (mut left, mut right) = (self.native(left), self.native(right));
        let is_safe = |left: &Expression, right: &Expression| {
            let usual = usual_type(left, right);
            left.range.combine(operator, &right.range, 0).fits(usual)
                || !usual.is_signed() && usual.width() >= scalar.width()
        };
        if !is_safe(&left, &right) {
            // Unsigned arithmetic wraps, where signed arithmetic that might overflow is undefined.
            let fits = [&left.range, &right.range, &left.range.combine(operator, &right.range, 0)]
                .iter()
                .all(|range| range.fits(promoted(scalar)));
            let working = if fits { promoted(scalar) } else { Scalar::unsigned(scalar.width().max(32)) };
            left = self.convert(left, working);
            if !is_safe(&left, &right) {
                right = self.convert(right, working);
            }
        }
        let (usual, range) = (usual_type(&left, &right), left.range.combine(operator, &right.range, 0));
        let range = if range.fits(usual) { range } else { Interval::of(usual) };
        Expression {
            actual: Some(usual),
            range,
            ..Expression::infix(&left, symbol(operator), &right, scalar)
        }
    }

    /// The count is below the width.
    fn shift(&mut self, operator: Binary, shifted: Expression, count: Expression) -> Expression {
        let scalar = shifted.scalar;
        let mut count = if count.range.is_below(scalar.width()) {
            count
        } else {
            self.exact(count).with_range(Interval::new(0, scalar.width() - 1))
        };
        if !count.is_native() {
            count = self.convert(count, Scalar::INT32);
        }
        if !is_native(scalar) {
            // `ap_int` keeps the left operand's type, as the IR does.
            let shifted = self.typed(shifted);
            return Expression::infix(&shifted, symbol(operator), &count, scalar);
        }
        let mut shifted =
            if operator == Binary::ShiftRight { self.exact(shifted) } else { self.native(shifted) };
        let own = promoted(shifted.actual.unwrap_or(scalar));
        let range = |shifted: &Expression| shifted.range.combine(operator, &count.range, 64);
        if operator == Binary::ShiftRight && !count.range.is_below(own.width()) {
            shifted = self.typed(shifted);
        } else if operator == Binary::ShiftLeft
            && !(shifted.range.is_non_negative()
                && range(&shifted).fits(own)
                && count.range.is_below(own.width()))
        {
            shifted = self.convert(shifted, Scalar::unsigned(scalar.width().max(32)));
        }
        let (actual, range) = (promoted(shifted.actual.unwrap_or(scalar)), range(&shifted));
        let range = if range.fits(actual) { range } else { Interval::of(actual) };
        Expression {
            actual: Some(actual),
            range,
            ..Expression::infix(&shifted, symbol(operator), &count, scalar)
        }
    }

    fn divide(&mut self, operator: Binary, left: Expression, right: Expression) -> Expression {
        let scalar = left.scalar;
        let (mut left, right) = self.comparable(left, right);
        let range = left.range.combine(operator, &right.range, 0);
        if left.is_native()
            && !left.range.combine(Binary::Divide, &right.range, 0).fits(usual_type(&left, &right))
        {
            left = self.typed(left);
        }
        let actual = left.is_native().then(|| usual_type(&left, &right));
        let floors = matches!(operator, Binary::FloorDivide | Binary::Modulo)
            && !(left.range.is_non_negative() && right.range.is_non_negative());
        // A quotient has one more bit than its dividend.
        if !floors && symbol(operator) == "/" && self.is_too_wide(scalar.width() + 1) {
            return self.in_place(operator, [left, right]);
        }
        if !floors {
            return Expression {
                actual,
                range,
                ..Expression::infix(&left, symbol(operator), &right, scalar)
            };
        }
        let working = actual.unwrap_or(scalar);
        let helper = self.unit.support.need(if operator == Binary::Modulo {
            Need::FloorModulo
        } else {
            Need::FloorDivide
        });
        let call =
            Expression::call(&format!("{helper}<{}>", self.type_name(working)), working, &[&left, &right]);
        Expression { scalar, range, ..call }
    }

    pub fn affine(&mut self, expression: &Affine) -> Expression {
        let number = |writer: &mut Self, number: i128| writer.literal(Scalar::Index, &number.into());
        let mut terms = Vec::new();
        for (atom, coefficient) in expression.terms() {
            let mut term = match atom {
                Atom::Value(value) => self.take(*value),
                Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                    let (inner, divisor) = (self.affine(inner), number(self, (*divisor).into()));
                    self.divide(
                        if matches!(atom, Atom::Modulo(..)) { Binary::Modulo } else { Binary::FloorDivide },
                        inner,
                        divisor,
                    )
                }
            };
            if coefficient.unsigned_abs() != 1 {
                let factor = number(self, i128::from(*coefficient).abs());
                term = self.native_binary(Binary::Multiply, term, factor);
            }
            terms.push((coefficient.is_negative(), term));
        }
        // What is added comes first, as in `7 - i`.
        if expression.constant != 0 || terms.iter().all(|(negative, _)| *negative) {
            terms.push((expression.constant < 0, number(self, i128::from(expression.constant).abs())));
        }
        terms.sort_by_key(|(negative, _)| *negative);
        if let (&[(true, _)], true) = (&terms[..], expression.terms().is_empty()) {
            return number(self, expression.constant.into());
        }
        let cheap = terms.len() <= 2 && terms.iter().all(|(_, term)| term.cheap);
        let start = if terms[0].0 { number(self, 0) } else { terms.remove(0).1 };
        let sum = terms.into_iter().fold(start, |sum, (negative, term)| {
            self.native_binary(if negative { Binary::Subtract } else { Binary::Add }, sum, term)
        });
        Expression { cheap, ..self.exact(sum) }
    }
}
