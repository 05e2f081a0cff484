//! C++ expressions: their shape, conversions between them, and float and fixed-point arithmetic.

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Affine, BigInt, Binary, Kind, Operation, Scalar, Unary, Value};

use crate::function::Writer;
use crate::support::Need;
use crate::types::{integer_literal, is_native};

/// Loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Conditional,
    Logical,
    Bitwise,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

#[derive(Clone, Debug)]
pub struct Expression {
    pub text: String,
    pub precedence: Precedence,
    /// The type of the IR value that it stands for.
    pub scalar: Scalar,
    /// Its type in C++. `None` is whatever an `ap_` operator widens to.
    pub actual: Option<Scalar>,
    /// The values that an integer expression takes in C++. They have the IR value's low bits, so
    /// where they fit `scalar` they are that value.
    pub range: Interval,
    /// The arrays that it reads.
    pub reads: Vec<Value>,
    /// Whether writing it twice costs no hardware and no clarity.
    pub cheap: bool,
    /// For `x + y`: `x`, and `+= y`.
    pub update: Option<(String, String)>,
}

impl Expression {
    pub fn name(text: String, scalar: Scalar, actual: Scalar, range: Interval) -> Self {
        Self {
            text,
            precedence: Precedence::Postfix,
            scalar,
            actual: Some(actual),
            range,
            reads: Vec::new(),
            cheap: true,
            update: None,
        }
    }

    /// Any value of `scalar`, computed from `parts`.
    pub fn new(text: String, precedence: Precedence, scalar: Scalar, parts: &[&Self]) -> Self {
        let reads = parts.iter().flat_map(|part| &part.reads).copied().collect();
        Self { precedence, reads, cheap: false, ..Self::name(text, scalar, scalar, Interval::of(scalar)) }
    }

    /// `function(parts...)`
    pub fn call(function: &str, scalar: Scalar, parts: &[&Self]) -> Self {
        let arguments: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
        Self::new(format!("{function}({})", arguments.join(", ")), Precedence::Postfix, scalar, parts)
    }

    pub fn infix(left: &Self, symbol: &str, right: &Self, scalar: Scalar) -> Self {
        use Precedence::*;
        // The second and third are the least that each side needs, with parentheses where readers
        // and compilers' warnings expect them.
        let (precedence, on_left, on_right) = match symbol {
            "*" | "/" | "%" => (Product, Product, Prefix),
            "+" | "-" => (Sum, Sum, Product),
            "<<" | ">>" => (Shift, Prefix, Prefix),
            "&" | "|" | "^" => (Bitwise, Prefix, Prefix),
            "&&" | "||" => (Logical, Comparison, Comparison),
            _ => (Comparison, Sum, Sum),
        };
        if precedence == Comparison && left.text == right.text && !left.scalar.is_float() {
            // Compilers warn of a comparison with itself, and of a variable that nothing uses.
            let text = format!("((void){}, {})", left.operand(Prefix), matches!(symbol, "==" | "<=" | ">="));
            return Self::new(text, Postfix, scalar, &[left]);
        }
        let text = format!("{} {symbol} {}", left.operand(on_left), right.operand(on_right));
        let update = (!matches!(precedence, Comparison | Logical))
            .then(|| (left.text.clone(), format!("{symbol}= {}", right.text)));
        Self { update, ..Self::new(text, precedence, scalar, &[left, right]) }
    }

    /// The text, in parentheses unless it binds at least as tightly as `least`.
    pub fn operand(&self, least: Precedence) -> String {
        if self.precedence < least { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn is_native(&self) -> bool {
        self.actual.is_some_and(is_native)
    }
}

impl Writer<'_, '_> {
    /// The expression converted to a C++ type. An integer wraps.
    pub fn convert(&mut self, mut expression: Expression, target: Scalar) -> Expression {
        if expression.actual == Some(target) {
            return expression;
        }
        let kept = expression.scalar.is_integer() && target.is_integer() && expression.range.fits(target);
        let range = if kept { expression.range.clone() } else { Interval::of(target) };
        if is_native(target) && !expression.is_native() {
            let (method, actual) = match target.width() {
                _ if expression.range.fits(Scalar::INT32) => ("to_int", Scalar::INT32),
                ..=32 if target.is_integer() => ("to_uint", Scalar::unsigned(32)),
                _ if expression.range.is_non_negative() => ("to_uint64", Scalar::unsigned(64)),
                _ => ("to_int64", Scalar::INT64),
            };
            let text = format!("{}.{method}()", expression.operand(Precedence::Postfix));
            let range =
                if expression.range.fits(actual) { expression.range.clone() } else { Interval::of(actual) };
            return self.convert(
                Expression {
                    text,
                    precedence: Precedence::Postfix,
                    actual: Some(actual),
                    range,
                    update: None,
                    ..expression
                },
                target,
            );
        }
        if target == Scalar::BOOL && !kept {
            expression.text = format!("{} & 1", expression.operand(Precedence::Prefix));
            expression.precedence = Precedence::Bitwise;
        }
        let name = self.type_name(target);
        let (text, precedence) = match is_native(target) && target != Scalar::FLOAT16 {
            true => (format!("({name}){}", expression.operand(Precedence::Prefix)), Precedence::Prefix),
            false => (format!("{name}({})", expression.text), Precedence::Postfix),
        };
        Expression { text, precedence, actual: Some(target), range, update: None, ..expression }
    }

    /// The expression with exactly the IR value, in any C++ type.
    pub fn exact(&mut self, expression: Expression) -> Expression {
        let is_exact = expression.scalar.is_integer()
            && expression.range.fits(expression.scalar)
            && expression.is_native() == is_native(expression.scalar);
        if is_exact && expression.actual.is_some() { expression } else { self.typed(expression) }
    }

    /// The expression in the IR value's own type.
    pub fn typed(&mut self, expression: Expression) -> Expression {
        let scalar = if expression.scalar == Scalar::Index { Scalar::INT64 } else { expression.scalar };
        self.convert(expression, scalar)
    }

    /// The expression for an assignment, whose own conversion makes most casts needless.
    pub fn assigned(&mut self, expression: Expression) -> Expression {
        let scalar = expression.scalar;
        let is_literal = expression.range.as_point().is_some();
        let wraps_alike =
            scalar.is_integer() && scalar != Scalar::BOOL && expression.is_native() && !is_literal;
        if wraps_alike || !is_native(scalar) { expression } else { self.exact(expression) }
    }

    pub fn literal(&mut self, scalar: Scalar, raw: &BigInt) -> Expression {
        let text = self.unit.support.constant(scalar, raw);
        let actual = match scalar {
            Scalar::Fixed(_) if !text.ends_with(')') => Scalar::FLOAT64,
            _ if scalar.is_integer() && scalar != Scalar::BOOL => {
                integer_literal(raw).map_or(scalar, |(_, actual)| actual)
            }
            _ => scalar,
        };
        let precedence = if text.starts_with('-') { Precedence::Prefix } else { Precedence::Postfix };
        Expression { precedence, ..Expression::name(text, scalar, actual, Interval::point(raw.clone())) }
    }

    pub fn element(&mut self, array: Value, indices: &[Affine]) -> Expression {
        let indices: Vec<_> = indices.iter().map(|index| self.affine(index)).collect();
        let text =
            indices.iter().fold(self.arrays[array].clone(), |text, index| format!("{text}[{}]", index.text));
        let precedence = if text.starts_with('*') { Precedence::Prefix } else { Precedence::Postfix };
        let mut element =
            Expression::new(text, precedence, self.scalar(array), &indices.iter().collect::<Vec<_>>());
        element.reads.push(array);
        Expression { cheap: indices.is_empty(), ..element }
    }

    /// The expression for a load or a pure operation.
    pub fn expression(&mut self, operation: &Operation) -> Expression {
        let scalar = self.scalar(operation.result());
        match &operation.kind {
            Kind::Constant(raw) => return self.literal(scalar, raw),
            Kind::Load { array, indices } => return self.element(*array, indices),
            Kind::Apply(expression) => return self.affine(expression),
            Kind::Length(array) => {
                return Expression::name(
                    self.lengths[array].clone(),
                    scalar,
                    Scalar::INT64,
                    self.ranges.of(operation.result(), &self.function.values),
                );
            }
            _ => {}
        }
        let mut operands: Vec<_> =
            operation.operands().into_iter().map(|operand| self.take(operand)).collect();
        let first = operands.remove(0);
        let mut result = match &operation.kind {
            Kind::Cast(_) => self.cast(first, scalar),
            Kind::Bitcast(_) => self.bitcast(first, scalar),
            Kind::Compare(predicate, ..) => {
                let (left, right) = self.comparable(first, operands.remove(0));
                let symbol = ["==", "!=", "<", "<=", ">", ">="][*predicate as usize];
                Expression::infix(&left, symbol, &right, scalar)
            }
            Kind::Select(..) => {
                let condition = self.exact(first);
                let (chosen, otherwise) = self.comparable(operands.remove(0), operands.remove(0));
                let [test, yes, no] =
                    [&condition, &chosen, &otherwise].map(|part| part.operand(Precedence::Comparison));
                let actual = if scalar.is_integer() && chosen.is_native() {
                    Some(crate::integer::usual_type(&chosen, &otherwise))
                } else {
                    chosen.actual
                };
                Expression {
                    actual,
                    ..Expression::new(
                        format!("{test} ? {yes} : {no}"),
                        Precedence::Conditional,
                        scalar,
                        &[&condition, &chosen, &otherwise],
                    )
                }
            }
            Kind::Binary(operator @ (Binary::Minimum | Binary::Maximum), ..) => {
                let operands = [first, operands.remove(0)].map(|operand| {
                    if is_native(scalar) {
                        self.exact(operand)
                    } else {
                        self.convert_exactly(operand, scalar)
                    }
                });
                let function = if *operator == Binary::Minimum { "min" } else { "max" };
                let function = format!(
                    "{}::{function}<{}>",
                    self.unit.support.need(Need::Algorithm),
                    self.type_name(scalar)
                );
                Expression::call(&function, scalar, &[&operands[0], &operands[1]])
            }
            Kind::Binary(operator, ..) if scalar.is_integer() => {
                self.integer_binary(*operator, first, operands.remove(0))
            }
            Kind::Binary(operator, ..) => {
                let symbol = crate::integer::symbol(*operator);
                let operands = [first, operands.remove(0)].map(|operand| self.typed(operand));
                let result = Expression::infix(&operands[0], symbol, &operands[1], scalar);
                self.rounded(result)
            }
            Kind::Unary(Unary::ReverseBits, _) => {
                let bits = self.convert_exactly(first, Scalar::unsigned(scalar.width()));
                self.unit.support.need(Need::ApInt);
                let function = format!("{}<{}>", self.unit.support.need(Need::ReverseBits), scalar.width());
                Expression {
                    scalar,
                    actual: None,
                    ..Expression::call(&function, bits.scalar.raw(), &[&bits])
                }
                .with_range(Interval::of(Scalar::unsigned(scalar.width())))
            }
            Kind::Unary(Unary::Negate, _) => self.rounded(Expression::new(
                format!("-{}", first.operand(Precedence::Postfix)),
                Precedence::Prefix,
                scalar,
                &[&first],
            )),
            kind => self.library_call(kind, scalar, [first].into_iter().chain(operands).collect()),
        };
        // An exact result is as narrow as the analysis says, whatever its operands' types allow.
        if scalar.is_integer() && result.range.fits(scalar) {
            let known = self.ranges.of(operation.result(), &self.function.values);
            result.range = Interval::new(known.low.max(result.range.low), known.high.min(result.range.high));
        }
        result
    }

    fn convert_exactly(&mut self, expression: Expression, target: Scalar) -> Expression {
        let exact = self.exact(expression);
        self.convert(exact, target)
    }

    /// Marks a result that C++ computes in a wider type, and rounds it at once if it is a `half`.
    fn rounded(&mut self, result: Expression) -> Expression {
        match result.scalar {
            Scalar::FLOAT16 => self.typed(Expression { actual: Some(Scalar::FLOAT32), ..result }),
            Scalar::Fixed(_) => Expression { actual: None, ..result },
            _ => result,
        }
    }

    fn library_call(&mut self, kind: &Kind, scalar: Scalar, operands: Vec<Expression>) -> Expression {
        let (need, name) = match kind {
            Kind::Unary(Unary::SquareRoot, _) => (Need::VendorMath, "sqrt"),
            Kind::Unary(Unary::Absolute, _) => (Need::Math, "fabs"),
            Kind::Unary(Unary::Floor, _) => (Need::Math, "floor"),
            Kind::Unary(Unary::Ceiling, _) => (Need::Math, "ceil"),
            Kind::Unary(Unary::Truncate, _) => (Need::Math, "trunc"),
            Kind::Unary(..) => (Need::Math, "rint"),
            _ => (Need::Math, "fma"),
        };
        // A fused sum of halves is exact in a double wherever it could be a tie.
        let working = match (scalar, name) {
            (Scalar::FLOAT16, "fma") => Scalar::FLOAT64,
            (Scalar::FLOAT16, _) => Scalar::FLOAT32,
            _ => scalar,
        };
        let operands: Vec<_> = operands.into_iter().map(|operand| self.convert(operand, working)).collect();
        let call = Expression::call(
            &format!("{}::{name}", self.unit.support.need(need)),
            working,
            &operands.iter().collect::<Vec<_>>(),
        );
        self.typed(Expression { scalar, ..call })
    }

    fn cast(&mut self, operand: Expression, target: Scalar) -> Expression {
        let source = operand.scalar;
        if source.is_integer() && target.is_integer() {
            // Narrowing needs only the low bits, which even an inexact expression has.
            let operand = if target.width() > source.width() { self.exact(operand) } else { operand };
            return Expression { scalar: target, ..operand };
        }
        let mut operand =
            if source.is_integer() && !is_native(source) { self.typed(operand) } else { self.exact(operand) };
        if source == Scalar::FLOAT16 || target == Scalar::FLOAT16 && source.is_integer() {
            // Any integer that a float rounds is too large for a half anyway.
            operand = self.convert(operand, Scalar::FLOAT32);
        }
        if source.is_fixed() && target.is_float() {
            let text = format!("{}.to_double()", operand.operand(Precedence::Postfix));
            operand = Expression::new(text, Precedence::Postfix, Scalar::FLOAT64, &[&operand]);
        }
        match target {
            Scalar::Fixed(_) => Expression {
                scalar: target,
                actual: operand.actual.filter(|_| source.is_integer()),
                update: None,
                ..operand
            },
            Scalar::Float(_) => Expression { scalar: target, cheap: false, ..self.convert(operand, target) },
            _ => Expression::call(
                &format!("{}<{}>", self.unit.support.need(Need::Saturate), self.type_name(target)),
                target,
                &[&operand],
            ),
        }
    }

    fn bitcast(&mut self, operand: Expression, target: Scalar) -> Expression {
        let source = operand.scalar;
        match (source, target) {
            _ if source.is_integer() && target.is_integer() => self.cast(operand, target),
            (Scalar::Fixed(_), _) => {
                let operand = self.typed(operand);
                let method = match self.dialect().is_amd {
                    true => "range()".to_owned(),
                    false => format!("template slc<{}>(0)", source.width()),
                };
                let unsigned = self.unit.support.bits_type(source.width());
                let text = format!("{unsigned}({}.{method})", operand.operand(Precedence::Postfix));
                let bits =
                    Expression::new(text, Precedence::Postfix, Scalar::unsigned(source.width()), &[&operand]);
                self.bitcast(Expression { actual: None, cheap: operand.cheap, ..bits }, target)
            }
            (Scalar::Float(_), Scalar::Fixed(_)) => {
                let bits = self.bitcast(operand, source.raw());
                self.bitcast(bits, target)
            }
            (_, Scalar::Fixed(_)) => {
                self.unit.support.need(Need::ApInt);
                Expression::call(
                    &format!("{}<{}>", self.unit.support.need(Need::FromBits), self.type_name(target)),
                    target,
                    &[&operand],
                )
            }
            _ => {
                let operand = self.assigned(operand);
                let function = format!(
                    "{}<{}, {}>",
                    self.unit.support.need(Need::BitCast),
                    self.type_name(target),
                    self.type_name(source)
                );
                Expression::call(&function, target, &[&operand])
            }
        }
    }
}
