//! Arithmetic. Where LLVM leaves a case undefined and the IR does not, the case is selected away.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, Atom, BigInt, Binary, Kind, Operation, Predicate, Scalar, Unary, Value};
use num_traits::{One, Signed};

use super::compute;
use super::function::Emitter;

/// As a scalar or as a vector.
const ZERO: &str = "zeroinitializer";

/// An integer operand, with what is known of its value.
struct Known {
    text: String,
    range: Interval,
}

pub fn constant(scalar: Scalar, raw: &BigInt) -> String {
    // LLVM writes both floats as the bits of a double. A cast keeps a NaN's payload exactly.
    match scalar {
        Scalar::FLOAT64 => format!("0x{raw:016X}"),
        Scalar::FLOAT32 => format!("bitcast (i32 {raw} to float)"),
        _ => Scalar::signed(scalar.width()).wrap(raw.clone()).to_string(),
    }
}

impl Emitter<'_, '_> {
    /// Calls `llvm.<name>`, whose operands and result are all of one type.
    pub fn intrinsic(&mut self, name: &str, scalar: Scalar, operands: &[&str]) -> String {
        let own = self.type_of(scalar);
        let lanes = self.width.map_or(String::new(), |width| format!("v{width}"));
        let function = format!(
            "{own} @llvm.{name}.{lanes}{}{}",
            if scalar.is_float() { 'f' } else { 'i' },
            scalar.width()
        );
        self.unit
            .declarations
            .insert(format!("declare {function}({})", vec![own.as_str(); operands.len()].join(", ")));
        compute!(
            self,
            "call {function}({})",
            operands.iter().map(|operand| format!("{own} {operand}")).collect::<Vec<_>>().join(", ")
        )
    }

    pub fn select(&mut self, condition: &str, scalar: Scalar, chosen: &str, otherwise: &str) -> String {
        let own = self.type_of(scalar);
        compute!(self, "select {} {condition}, {own} {chosen}, {own} {otherwise}", self.type_of(Scalar::BOOL))
    }

    fn known(&self, value: Value, text: &str) -> Known {
        Known { text: text.to_owned(), range: self.ranges.of(value, &self.function.values) }
    }

    /// The operand for the result of a pure operation.
    pub fn expression(&mut self, operation: &Operation) -> String {
        if let Some(result) = self.wide_expression(operation) {
            return result;
        }
        let scalar = self.scalar(operation.result());
        let own = self.type_of(scalar);
        let operands: Vec<_> = operation.operands().iter().map(|operand| self.operand(*operand)).collect();
        let operands: Vec<_> = operands.iter().map(String::as_str).collect();
        match &operation.kind {
            Kind::Constant(raw) => constant(scalar, raw),
            Kind::Unary(Unary::Negate, _) => compute!(self, "fneg {own} {}", operands[0]),
            Kind::Unary(operator, _) => {
                let name = match operator {
                    Unary::Negate | Unary::Absolute => "fabs",
                    Unary::SquareRoot => "sqrt",
                    Unary::Floor => "floor",
                    Unary::Ceiling => "ceil",
                    Unary::Truncate => "trunc",
                    Unary::RoundEven => "rint",
                    Unary::ReverseBits => "bitreverse",
                };
                self.intrinsic(name, scalar, &operands)
            }
            Kind::Binary(operator, ..) if scalar.is_float() => {
                self.float_binary(*operator, scalar, operands[0], operands[1])
            }
            Kind::Binary(operator, left, right) => self.integer_binary(
                *operator,
                scalar,
                self.known(*left, operands[0]),
                self.known(*right, operands[1]),
            ),
            Kind::Compare(predicate, left, _) => {
                self.compare(*predicate, self.scalar(*left), operands[0], operands[1])
            }
            Kind::Select(..) => self.select(operands[0], scalar, operands[1], operands[2]),
            Kind::Cast(operand) => self.cast(operands[0], self.scalar(*operand), scalar),
            Kind::Bitcast(operand) => {
                compute!(self, "bitcast {} {} to {own}", self.type_of(self.scalar(*operand)), operands[0])
            }
            Kind::FusedMultiplyAdd(..) => self.intrinsic("fma", scalar, &operands),
            Kind::Apply(expression) => self.affine(expression),
            Kind::Length(array) => self.length(*array),
            other => unreachable!("{other:?} was not lowered"),
        }
    }

    pub fn affine(&mut self, expression: &Affine) -> String {
        let flags = if self.ranges.of_affine(expression).fits(Scalar::signed(62)) { " nsw" } else { "" };
        let mut sum = (expression.constant != 0).then(|| self.literal(Scalar::Index, expression.constant));
        let own = self.type_of(Scalar::Index);
        for (atom, coefficient) in expression.terms() {
            let mut term = match atom {
                Atom::Value(value) => self.operand(*value),
                Atom::FloorDivide(inner, divisor) | Atom::Modulo(inner, divisor) => {
                    let dividend = Known { text: self.affine(inner), range: self.ranges.of_index(inner) };
                    let operator =
                        if matches!(atom, Atom::Modulo(..)) { Binary::Modulo } else { Binary::FloorDivide };
                    self.divide(
                        operator,
                        Scalar::Index,
                        dividend,
                        Known {
                            text: self.literal(Scalar::Index, divisor),
                            range: Interval::point(*divisor),
                        },
                    )
                }
            };
            if *coefficient != 1 {
                term =
                    compute!(self, "mul{flags} {own} {term}, {}", self.literal(Scalar::Index, coefficient));
            }
            sum = Some(sum.map_or(term.clone(), |sum| compute!(self, "add{flags} {own} {sum}, {term}")));
        }
        sum.unwrap_or_else(|| ZERO.into())
    }

    pub fn compare(&mut self, predicate: Predicate, scalar: Scalar, left: &str, right: &str) -> String {
        let names = match (scalar.is_float(), scalar.is_signed()) {
            (true, _) => ["fcmp oeq", "fcmp une", "fcmp olt", "fcmp ole", "fcmp ogt", "fcmp oge"],
            (_, true) => ["icmp eq", "icmp ne", "icmp slt", "icmp sle", "icmp sgt", "icmp sge"],
            (_, false) => ["icmp eq", "icmp ne", "icmp ult", "icmp ule", "icmp ugt", "icmp uge"],
        };
        compute!(self, "{} {} {left}, {right}", names[predicate as usize], self.type_of(scalar))
    }

    fn extreme(&mut self, operator: Binary, scalar: Scalar, left: &str, right: &str) -> String {
        let wins = self.compare(
            if operator == Binary::Minimum { Predicate::Less } else { Predicate::Greater },
            scalar,
            right,
            left,
        );
        self.select(&wins, scalar, right, left)
    }

    fn float_binary(&mut self, operator: Binary, scalar: Scalar, left: &str, right: &str) -> String {
        let name = match operator {
            Binary::Add => "fadd",
            Binary::Subtract => "fsub",
            Binary::Multiply => "fmul",
            Binary::Divide => "fdiv",
            _ => return self.extreme(operator, scalar, left, right),
        };
        compute!(self, "{name} {} {left}, {right}", self.type_of(scalar))
    }

    fn integer_binary(&mut self, operator: Binary, scalar: Scalar, left: Known, right: Known) -> String {
        let (own, width) = (self.type_of(scalar), scalar.width());
        let name = match operator {
            Binary::Add => "add",
            Binary::Subtract => "sub",
            Binary::Multiply => "mul",
            Binary::And => "and",
            Binary::Or => "or",
            Binary::Xor => "xor",
            Binary::ShiftLeft => "shl",
            Binary::ShiftRight if scalar.is_signed() => "ashr",
            Binary::ShiftRight => "lshr",
            Binary::Minimum | Binary::Maximum => {
                return self.extreme(operator, scalar, &left.text, &right.text);
            }
            _ => return self.divide(operator, scalar, left, right),
        };
        let result = compute!(self, "{name} {own} {}, {}", left.text, right.text);
        if !matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) || right.range.is_below(width) {
            return result;
        }
        let last = self.literal(scalar, constant(scalar, &(width - 1).into()));
        let within = compute!(self, "icmp ule {own} {}, {last}", right.text);
        let emptied =
            if name == "ashr" { compute!(self, "ashr {own} {}, {last}", left.text) } else { ZERO.into() };
        self.select(&within, scalar, &result, &emptied)
    }

    /// The divisor is not zero: a check came before, or its range showed it.
    fn divide(&mut self, operator: Binary, scalar: Scalar, left: Known, right: Known) -> String {
        let own = self.type_of(scalar);
        let (gives_rest, floors) = (
            matches!(operator, Binary::Remainder | Binary::Modulo),
            matches!(operator, Binary::FloorDivide | Binary::Modulo),
        );
        let (mut dividend, mut divisor) = (left.text, self.harmless(scalar, right.text));
        if right.range.low.is_negative() {
            dividend = self.harmless(scalar, dividend);
        }
        let (truth, minus_one) = (self.type_of(Scalar::BOOL), self.literal(scalar, -1));
        if left.range.is_non_negative() && right.range.is_non_negative() {
            return compute!(
                self,
                "{} {own} {dividend}, {divisor}",
                if gives_rest { "urem" } else { "udiv" }
            );
        }
        if let Some(power) = right
            .range
            .as_point()
            .filter(|divisor| floors && divisor.is_positive() && divisor.magnitude().count_ones() == 1)
        {
            return match gives_rest {
                true => {
                    compute!(self, "and {own} {dividend}, {}", self.literal(scalar, power - BigInt::one()))
                }
                false => compute!(self, "ashr {own} {dividend}, {}", self.literal(scalar, power.bits() - 1)),
            };
        }
        if left.range.low == scalar.min_raw() && right.range.low.is_negative() {
            // The most negative value over -1 traps. Over 1 it gives the same bits.
            let lowest =
                compute!(self, "icmp eq {own} {dividend}, {}", self.literal(scalar, scalar.min_raw()));
            let negates = compute!(self, "icmp eq {own} {divisor}, {minus_one}");
            let overflows = compute!(self, "and {truth} {lowest}, {negates}");
            if scalar.width() == 1 {
                return if gives_rest { ZERO.into() } else { dividend };
            }
            divisor = self.select(&overflows, scalar, &self.literal(scalar, 1), &divisor);
        }
        let quotient = compute!(self, "sdiv {own} {dividend}, {divisor}");
        let product = compute!(self, "mul {own} {quotient}, {divisor}");
        let rest = compute!(self, "sub {own} {dividend}, {product}");
        if !floors {
            return if gives_rest { rest } else { quotient };
        }
        let signs = compute!(self, "xor {own} {rest}, {divisor}");
        let opposed = compute!(self, "icmp slt {own} {signs}, {ZERO}");
        let inexact = compute!(self, "icmp ne {own} {rest}, {ZERO}");
        let adjusts = compute!(self, "and {truth} {opposed}, {inexact}");
        let (base, correction) =
            if gives_rest { (rest, divisor.as_str()) } else { (quotient, minus_one.as_str()) };
        let correction = self.select(&adjusts, scalar, correction, ZERO);
        compute!(self, "add {own} {base}, {correction}")
    }

    /// An integer extended by its sign, or truncated.
    pub fn resize(&mut self, operand: String, source: Scalar, width: u32) -> String {
        let name = match width.cmp(&source.width()) {
            std::cmp::Ordering::Equal => return operand,
            std::cmp::Ordering::Less => "trunc",
            std::cmp::Ordering::Greater if source.is_signed() => "sext",
            std::cmp::Ordering::Greater => "zext",
        };
        compute!(self, "{name} {} {operand} to {}", self.type_of(source), self.type_of(Scalar::signed(width)))
    }

    fn cast(&mut self, operand: &str, source: Scalar, target: Scalar) -> String {
        let name = match (source.is_float(), target.is_float()) {
            (false, false) => return self.resize(operand.to_owned(), source, target.width()),
            (true, true) if source == target => return operand.to_owned(),
            (true, true) if source.width() < target.width() => "fpext",
            (true, true) => "fptrunc",
            (false, true) if source.is_signed() => "sitofp",
            (false, true) => "uitofp",
            (true, false) if target.is_signed() => "fptosi",
            (true, false) => "fptoui",
        };
        let converted =
            compute!(self, "{name} {} {operand} to {}", self.type_of(source), self.type_of(target));
        if target.is_float() {
            return converted;
        }
        // LLVM's saturating conversion does not vectorise on x86; these selects do.
        let limit =
            |integer: BigInt| constant(source, &source.convert(Scalar::signed(target.width() + 2), &integer));
        let cases = [
            ("oge", limit(target.max_raw() + 1), target.max_raw()),
            ("ole", limit(target.min_raw()), target.min_raw()),
            ("uno", limit(BigInt::ZERO), BigInt::ZERO),
        ];
        cases.into_iter().fold(converted, |result, (test, limit, saturated)| {
            let beyond = compute!(
                self,
                "fcmp {test} {} {operand}, {}",
                self.type_of(source),
                self.literal(source, limit)
            );
            self.select(&beyond, target, &self.literal(target, constant(target, &saturated)), &result)
        })
    }
}
