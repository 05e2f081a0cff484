//! Builds one function an operation at a time, for callers that have no Python source to compile.
//! Operands meet by the kernel language's rules, and a mistake is a diagnostic.

use std::mem;

use alluvion_ir::limits::{MAX_NESTING, with_deep_stack};
use alluvion_ir::math::MathFunction;
use alluvion_ir::{
    Affine, Binary, Block, Builder, Diagnostic, Function, Key, Kind, Loop, Module, Predicate, Scalar, Span,
    Type, Unary, Value, verify,
};
use alluvion_numeric::{FixedFormat, Named};
use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use crate::convert::{encode, literal_type};
use crate::inference::exact_literal;
use crate::typing::{common_type, exact_float, exact_result_type};
use crate::{Compiled, Term};

/// Operands are [`Term::Scalar`]s that this assembler made, or Python's numbers.
#[derive(Default)]
pub struct Assembler {
    builder: Builder,
    parameters: Vec<Value>,
    /// What each computed `index` stands for, so that subscripts stay affine.
    expressions: FxHashMap<Value, Affine>,
    /// The loops and branches being filled, each with the block around it.
    open: Vec<(Kind, Span, Block)>,
    nests: usize,
}

impl Assembler {
    /// Sets the place that later operations and mistakes are attributed to.
    pub fn locate(&mut self, span: Span) {
        self.builder.span = span;
    }

    pub fn type_of(&self, value: Value) -> &Type {
        &self.builder.values[value].value_type
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new("type-mismatch", message, &self.builder.span)
    }

    pub fn parameter(&mut self, value_type: Type, name: &str) -> Value {
        self.parameters.push(self.builder.values.add_named(value_type, name));
        self.parameters[self.parameters.len() - 1]
    }

    pub fn allocate(&mut self, array: alluvion_ir::ArrayType, name: Option<&str>) -> Value {
        self.builder.allocate(array, name)
    }

    /// An operand's type. A literal takes the format of a float beside it.
    fn scalar(&self, term: &Term, operands: &[Term]) -> Compiled<Scalar> {
        let floats = operands.iter().filter_map(|other| match other {
            Term::Scalar(value) => Some(self.builder.scalar(*value)).filter(|scalar| scalar.is_float()),
            _ => None,
        });
        match (term, floats.reduce(common_type)) {
            (Term::Scalar(value), _) => match self.type_of(*value) {
                Type::Scalar(scalar) => Ok(*scalar),
                other => Err(self.error(format!("expected a number, found a `{other}`"))),
            },
            (Term::Typed(scalar, _), _) => Ok(*scalar),
            (Term::Bool(_) | Term::Integer(_) | Term::Float(_), Some(float)) => Ok(float),
            (Term::Bool(_), _) => Ok(Scalar::BOOL),
            (Term::Integer(integer), _) => Ok(literal_type(integer)),
            (Term::Float(_), _) => Ok(Scalar::FLOAT32),
            _ => Err(self.error("expected a number")),
        }
    }

    pub fn cast(&mut self, term: &Term, target: Scalar) -> Compiled<Value> {
        self.scalar(term, &[])?;
        target.validate().map_err(|problem| self.error(problem))?;
        Ok(match (term, encode(term, target)) {
            (Term::Scalar(value), _) => self.builder.cast(*value, target),
            (_, raw) => self.builder.constant(target, raw.unwrap_or_default()),
        })
    }

    pub fn bitcast(&mut self, term: &Term, target: Scalar) -> Compiled<Value> {
        let source = self.scalar(term, &[])?;
        if source.width() != target.width() {
            return Err(
                self.error(format!("a bit cast needs two types of one width, not {source} and {target}"))
            );
        }
        let value = self.cast(term, source)?;
        Ok(self.builder.bitcast(value, target))
    }

    fn cast_all(&mut self, operands: &[Term], target: Scalar) -> Compiled<Vec<Value>> {
        operands.iter().map(|operand| self.cast(operand, target)).collect()
    }

    fn truth(&mut self, term: &Term) -> Compiled<Value> {
        let scalar = self.scalar(term, &[])?;
        let value = self.cast(term, scalar)?;
        Ok(if scalar == Scalar::BOOL {
            value
        } else {
            self.builder.compare_with(Predicate::NotEqual, value, 0)
        })
    }

    fn as_affine(&self, term: &Term) -> Option<Affine> {
        match term {
            Term::Scalar(value) if *self.type_of(*value) == Type::Scalar(Scalar::Index) => {
                Some(self.expressions.get(value).cloned().unwrap_or_else(|| (*value).into()))
            }
            Term::Integer(integer) => integer.to_i32().map(|constant| i64::from(constant).into()),
            _ => None,
        }
    }

    fn index(&mut self, term: &Term) -> Compiled<Affine> {
        match (self.as_affine(term), self.scalar(term, &[])?) {
            (Some(expression), _) => Ok(expression),
            (_, scalar) if scalar.is_integer() => {
                // Clamped, so that a huge subscript is out of range and does not wrap into it.
                let mut value = self.cast(term, scalar)?;
                if !Scalar::Index.holds_raw(&scalar.max_raw()) {
                    value = self.builder.binary_with(Binary::Minimum, value, i64::MAX);
                }
                if !Scalar::Index.holds_raw(&scalar.min_raw()) {
                    value = self.builder.binary_with(Binary::Maximum, value, i64::MIN);
                }
                Ok(self.builder.index(value))
            }
            (_, scalar) => {
                Err(self.error(format!("a subscript or a bound must be an integer, not {scalar}")))
            }
        }
    }

    /// Beside fixed point, float literals keep all their bits. A quotient of one is a float64.
    fn with_fixed_literals(&self, name: &str, operands: &[Term]) -> Vec<Term> {
        let is_fixed = |term: &Term| self.scalar(term, &[]).is_ok_and(Scalar::is_fixed);
        let is_float = |term: &Term| !term.is_literal() && self.scalar(term, &[]).is_ok_and(Scalar::is_float);
        let applies = operands.iter().any(is_fixed)
            && !operands.iter().any(is_float)
            && (name == "select" || binary_named(name).is_some() || predicate_named(name).is_some());
        let typed = |term: &Term| match term {
            Term::Float(float) if applies && binary_named(name).is_some_and(Binary::divides) => {
                Term::Typed(Scalar::FLOAT64, float.to_bits().into())
            }
            Term::Float(float) if applies && float.is_finite() => exact_literal(*float),
            other => other.clone(),
        };
        operands.iter().map(typed).collect()
    }

    /// The operation of this name in Python's `operator` or `math`, or `min`, `max`, `fma` or `select`.
    pub fn apply(&mut self, name: &str, operands: &[Term]) -> Compiled<Value> {
        let operands = &self.with_fixed_literals(name, operands);
        let types =
            operands.iter().map(|operand| self.scalar(operand, operands)).collect::<Compiled<Vec<_>>>()?;
        let float = types.iter().copied().filter(|scalar| scalar.is_float()).reduce(common_type);
        let working = float.unwrap_or(Scalar::FLOAT32);
        let math = MathFunction::from_name(name).filter(|function| function.arity() == operands.len());
        match (name, &types[..], binary_named(name), predicate_named(name)) {
            (_, &[x, y], Some(operator), _) if float.is_none() || math.is_none() => {
                self.binary(operator, operands, x, y)
            }
            (_, &[x, y], _, Some(predicate)) => {
                let exact =
                    if x.is_float() == y.is_float() { Some(common_type(x, y)) } else { exact_float(x, y) };
                let exact =
                    exact.ok_or_else(|| self.error(format!("no float format holds both {x} and {y}")))?;
                let values = self.cast_all(operands, exact)?;
                Ok(self.builder.compare(predicate, values[0], values[1]))
            }
            ("select", [_, _, _], ..) => {
                let (condition, choices) = (self.truth(&operands[0])?, &operands[1..]);
                let common =
                    common_type(self.scalar(&choices[0], choices)?, self.scalar(&choices[1], choices)?);
                let values = self.cast_all(choices, common)?;
                Ok(self.builder.select(condition, values[0], values[1]))
            }
            ("neg", [_], ..) if float.is_none() => {
                self.apply("sub", &[Term::Bool(false), operands[0].clone()])
            }
            ("abs", [_], ..) if float.is_none() => {
                let negated = self.apply("neg", operands)?;
                self.apply("max", &[operands[0].clone(), Term::Scalar(negated)])
            }
            ("neg" | "abs" | "sqrt", [_], ..) => {
                let operator = match name {
                    "neg" => Unary::Negate,
                    "abs" => Unary::Absolute,
                    _ => Unary::SquareRoot,
                };
                self.cast(&operands[0], working).map(|value| self.builder.unary(operator, value))
            }
            ("invert", &[scalar], ..) if scalar.is_integer() => {
                self.cast(&operands[0], scalar).map(|value| self.builder.not(value))
            }
            ("fma", [_, _, _], ..) => {
                let values = self.cast_all(operands, working)?;
                Ok(self.builder.fused_multiply_add(values[0], values[1], values[2]))
            }
            _ => {
                let types = types.iter().map(Scalar::to_string).collect::<Vec<_>>().join(", ");
                let function =
                    math.ok_or_else(|| self.error(format!("there is no operation `{name}({types})`")))?;
                function.validate(working, working).map_err(|problem| self.error(problem))?;
                self.cast_all(operands, working).map(|values| self.builder.math(function, &values))
            }
        }
    }

    fn binary(&mut self, operator: Binary, operands: &[Term], x: Scalar, y: Scalar) -> Compiled<Value> {
        if let (Some(left), Some(right)) = (self.as_affine(&operands[0]), self.as_affine(&operands[1]))
            && let Some(expression) = affine_binary(operator, left, right)
        {
            let value = self.builder.apply(expression.clone());
            self.expressions.insert(value, expression);
            return Ok(value);
        }
        let common = match common_type(x, y) {
            Scalar::Integer { width, signed } if operator == Binary::ShiftLeft => {
                Scalar::integer(width.max(32), signed)
            }
            common => common,
        };
        let result = exact_result_type(operator, x, y).filter(|_| !common.is_float()).unwrap_or(common);
        result.validate().map_err(|problem| self.error(problem))?;
        if !operator.accepts(result) {
            return Err(self.error(format!("this operator needs integers, not {x} and {y}")));
        }
        let operand_type = |own: Scalar| match (result.is_fixed(), own.is_fixed()) {
            (true, true) => own,
            (true, false) => Scalar::Fixed(FixedFormat::new(own.width(), 0, own.is_signed())),
            _ => result,
        };
        let (left, right) =
            (self.cast(&operands[0], operand_type(x))?, self.cast(&operands[1], operand_type(y))?);
        let value = self.builder.binary_to(result, operator, left, right);
        let shifts = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight);
        Ok(if shifts { self.builder.cast(value, x) } else { value })
    }

    fn subscripts(&mut self, array: Value, indices: &[Term]) -> Compiled<Vec<Affine>> {
        match self.type_of(array) {
            Type::Array(whole) if whole.shape.len() == indices.len() => {
                indices.iter().map(|index| self.index(index)).collect()
            }
            other => Err(self.error(format!("a `{other}` has no element at {} subscripts", indices.len()))),
        }
    }

    pub fn load(&mut self, array: Value, indices: &[Term]) -> Compiled<Value> {
        self.subscripts(array, indices).map(|indices| self.builder.load(array, indices))
    }

    pub fn store(&mut self, stored: &Term, array: Value, indices: &[Term]) -> Compiled<()> {
        let (indices, value) =
            (self.subscripts(array, indices)?, self.cast(stored, self.builder.scalar(array))?);
        self.builder.store(value, array, indices);
        Ok(())
    }

    fn enter(&mut self, kind: Kind) -> Compiled<()> {
        if self.open.len() >= MAX_NESTING {
            return Err(self.error(format!("blocks nest more than {MAX_NESTING} deep")));
        }
        self.open.push((kind, self.builder.span.clone(), mem::take(&mut self.builder.block)));
        Ok(())
    }

    /// Gives the counter. Operations go inside the loop until [`Assembler::leave`].
    pub fn enter_loop(&mut self, lower: &Term, upper: &Term, step: i64, name: &str) -> Compiled<Value> {
        let (lower, upper) = (vec![self.index(lower)?], vec![self.index(upper)?]);
        let counter = self.builder.values.add_named(Scalar::Index, name);
        self.enter(Kind::For(Loop { counter, lower, upper, step, body: Block::new() })).map(|()| counter)
    }

    pub fn enter_if(&mut self, condition: &Term) -> Compiled<()> {
        let condition = self.truth(condition)?;
        self.enter(Kind::If { condition, then: Block::new(), otherwise: Block::new() })
    }

    /// Stores a number in a new variable that outlasts the innermost loop or branch.
    pub fn keep(&mut self, term: &Term) -> Compiled<Value> {
        let array = alluvion_ir::ArrayType::new(self.scalar(term, &[])?, []);
        let mut variable = Value::from_u32(0);
        let declaration = self.builder.nested(|builder| variable = builder.allocate(array, None));
        self.open.last_mut().map_or(&mut self.builder.block, |(.., outer)| outer).extend(declaration);
        self.store(term, variable, &[]).map(|()| variable)
    }

    /// Ends the innermost loop or branch.
    pub fn leave(&mut self) {
        let Some((kind, span, outer)) = self.open.pop() else { return };
        let inner = mem::replace(&mut self.builder.block, outer);
        let mut operation = alluvion_ir::Operation::new(kind, &[], &span);
        if let Some(counted) = operation.as_loop().filter(|_| self.open.is_empty()) {
            let name = format!("S_{}_{}", self.builder.values.name(counted.counter), self.nests);
            operation.attributes.set(Key::NEST_NAME, name.as_str());
            self.nests += 1;
        }
        *operation.blocks_mut().next().expect("a loop or a branch has a block") = inner;
        self.builder.push(operation);
    }

    /// A verified module of the one function.
    pub fn finish(&self, name: &str, results: &[Value]) -> Compiled<Module> {
        let Builder { block, values, span, .. } = &self.builder;
        if !self.open.is_empty() {
            return Err(self.error("a loop or a branch is still open"));
        }
        with_deep_stack(|| {
            let mut body = block.clone();
            body.push(alluvion_ir::Operation::new(Kind::Return(results.to_vec()), &[], span));
            let function = Function {
                name: name.to_owned(),
                parameters: self.parameters.clone(),
                results: results.iter().map(|result| values[*result].clone()).collect(),
                body,
                values: values.clone(),
                span: span.clone(),
                ..Function::default()
            };
            let module = Module {
                functions: [(name.to_owned(), function)].into_iter().collect(),
                ..Module::default()
            };
            verify(&module).map(|()| module)
        })
    }
}

fn affine_binary(operator: Binary, left: Affine, right: Affine) -> Option<Affine> {
    Some(match (operator, left.as_constant(), right.as_constant()) {
        (_, Some(_), Some(_)) => return None,
        _ if left.depth() >= 16 => return None,
        (Binary::Add, ..) => left + right,
        (Binary::Subtract, ..) => left - right,
        (Binary::Multiply, _, Some(factor)) => left * factor,
        (Binary::Multiply, Some(factor), _) => right * factor,
        (Binary::FloorDivide, _, Some(divisor @ 1..)) => left.floor_divide(divisor),
        (Binary::Modulo, _, Some(divisor @ 1..)) => left.modulo(divisor),
        _ => return None,
    })
}

fn binary_named(name: &str) -> Option<Binary> {
    Some(match name {
        "add" => Binary::Add,
        "sub" => Binary::Subtract,
        "mul" => Binary::Multiply,
        "truediv" => Binary::Divide,
        "floordiv" => Binary::FloorDivide,
        "mod" => Binary::Modulo,
        "and" => Binary::And,
        "or" => Binary::Or,
        "xor" => Binary::Xor,
        "lshift" => Binary::ShiftLeft,
        "rshift" => Binary::ShiftRight,
        "min" => Binary::Minimum,
        "max" => Binary::Maximum,
        _ => return None,
    })
}

fn predicate_named(name: &str) -> Option<Predicate> {
    Some(match name {
        "eq" => Predicate::Equal,
        "ne" => Predicate::NotEqual,
        "lt" => Predicate::Less,
        "le" => Predicate::LessEqual,
        "gt" => Predicate::Greater,
        "ge" => Predicate::GreaterEqual,
        _ => return None,
    })
}
