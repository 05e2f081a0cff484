//! Functions of `builtins`, `math`, NumPy and alluvion, and methods, applied to run-time values.

use alluvion_ir::math::MathFunction;
use alluvion_ir::{Binary, Kind, Predicate, Scalar, Unary};
use alluvion_numeric::{FixedFormat, Named, Rounding};

use crate::function::Lowering;
use crate::statement::Template;
use crate::syntax::Operator;
use crate::view::View;
use crate::{Compiled, Term, tensor};

/// A function of numbers. It applies to each element of an array.
#[derive(Clone, Copy)]
enum Numeric {
    Operator(Operator),
    Extreme(Binary),
    /// NumPy's, where a NaN on either side wins. In Python's only one on the left does.
    ExtremeOrNan(Binary),
    Absolute,
    SquareRoot,
    Math(MathFunction),
    FusedMultiplyAdd,
    /// To a whole number: an integer as `math.floor` gives, or of the same type as NumPy's does.
    Round {
        rounding: Rounding,
        to_integer: bool,
    },
    IsNan,
    IsInfinite,
    IsFinite,
}

impl Numeric {
    /// The function of this name, and how many operands it takes.
    fn named(module: &str, name: &str) -> Option<(Self, usize)> {
        let round = |rounding| Self::Round { rounding, to_integer: module != "numpy" };
        Some(match name {
            "add" => (Self::Operator(Operator::Add), 2),
            "sub" | "subtract" => (Self::Operator(Operator::Subtract), 2),
            "mul" | "multiply" => (Self::Operator(Operator::Multiply), 2),
            "div" | "divide" => (Self::Operator(Operator::Divide), 2),
            "pow" | "power" if module != "math" => (Self::Operator(Operator::Power), 2),
            "minimum" => (Self::ExtremeOrNan(Binary::Minimum), 2),
            "maximum" => (Self::ExtremeOrNan(Binary::Maximum), 2),
            "abs" | "absolute" | "fabs" => (Self::Absolute, 1),
            "sqrt" => (Self::SquareRoot, 1),
            "fma" => (Self::FusedMultiplyAdd, 3),
            "floor" => (round(Rounding::Floor), 1),
            "ceil" => (round(Rounding::Ceiling), 1),
            "trunc" => (round(Rounding::TowardZero), 1),
            "round" | "rint" => (round(Rounding::NearestEven), 1),
            "isnan" => (Self::IsNan, 1),
            "isinf" => (Self::IsInfinite, 1),
            "isfinite" => (Self::IsFinite, 1),
            _ => MathFunction::from_name(&name.replace("arc", "a"))
                .filter(|function| function.takes_floats())
                .map(|function| (Self::Math(function), function.arity()))?,
        })
    }
}

impl Lowering<'_, '_> {
    /// `None` if kernels have no such function.
    pub fn intrinsic(
        &mut self,
        module: &str,
        name: &str,
        arguments: &[Term],
        keywords: &[(String, Term)],
    ) -> Compiled<Option<Term>> {
        if name == "print" {
            return self.print(arguments, keywords).map(|()| Some(Term::None));
        }
        if let Some(result) = self.tensor_operation(module, name, arguments, keywords)? {
            return Ok(Some(result));
        }
        let label = match keywords {
            [] => None,
            [(keyword, label)] if keyword == "name" && module == "alluvion" => Some(label),
            _ => return Ok(None),
        };
        if ["gather", "scatter"].contains(&name) {
            return self.function_of(module, name, arguments);
        }
        self.named_nest(
            |lowering| lowering.nest_name(name, label),
            |lowering| lowering.function_of(module, name, arguments),
        )
    }

    fn function_of(&mut self, module: &str, name: &str, arguments: &[Term]) -> Compiled<Option<Term>> {
        Ok(Some(match (name, arguments) {
            ("get_pid", []) => self.get_pid()?,
            ("gather", [streams]) => self.gather(streams)?,
            ("scatter", [buffer, streams]) => self.scatter(buffer, streams)?,
            ("len", [Term::Array(view) | Term::Stream(view)]) => self.length(view, 0),
            ("len", [Term::Tuple(items) | Term::List(items)]) => Term::integer(items.len()),
            ("sizeof", [Term::Array(view)]) => self.size_of(view)?,
            ("copy", [array]) => self.method(array.clone(), "copy", Vec::new())?,
            // These give floats, whatever they are given.
            ("fabs", [_]) | ("divide", [_, _]) => {
                let operation =
                    Numeric::named(module, name).map_or(Numeric::Absolute, |(operation, _)| operation);
                self.elementwise(arguments.to_vec(), |lowering, mut operands| {
                    let float = lowering.float_type(&operands)?;
                    operands[0] = Term::Scalar(lowering.convert(operands[0].clone(), float)?);
                    lowering.numeric(operation, operands)
                })?
            }
            ("log", [number, base]) if module == "math" => {
                let float = self.float_type(arguments)?;
                let [number, base] =
                    [number, base].map(|term| self.math(MathFunction::Log, vec![term.clone()], float));
                self.binary(Operator::Divide, number?, base?)?
            }
            ("radians", [angle]) => {
                self.binary(Operator::Multiply, angle.clone(), Term::Float(1f64.to_radians()))?
            }
            ("degrees", [angle]) => {
                self.binary(Operator::Multiply, angle.clone(), Term::Float(1f64.to_degrees()))?
            }
            ("divmod", [left, right]) => Term::Tuple(vec![
                self.binary(Operator::FloorDivide, left.clone(), right.clone())?,
                self.binary(Operator::Modulo, left.clone(), right.clone())?,
            ]),
            ("min" | "max", [Term::Tuple(operands) | Term::List(operands)]) => {
                return self.function_of(module, name, operands);
            }
            ("min" | "max", [first, rest @ ..]) if !rest.is_empty() => {
                let extreme = Numeric::Extreme(if name == "min" { Binary::Minimum } else { Binary::Maximum });
                rest.iter().try_fold(first.clone(), |best, next| {
                    self.elementwise(vec![best, next.clone()], |lowering, pair| {
                        lowering.numeric(extreme, pair)
                    })
                })?
            }
            _ => match Numeric::named(module, name) {
                Some((function, arity)) if arity == arguments.len() => self
                    .elementwise(arguments.to_vec(), |lowering, operands| {
                        lowering.numeric(function, operands)
                    })?,
                Some((_, arity)) if !arguments.iter().all(Term::is_constant) => {
                    return Err(self.error(
                        "arguments",
                        format!("in a kernel `{name}` takes {arity} arguments, not {}", arguments.len()),
                    ));
                }
                _ => return Ok(None),
            },
        }))
    }

    fn numeric(&mut self, function: Numeric, mut operands: Vec<Term>) -> Compiled<Term> {
        let float = self.float_type(&operands)?;
        let math = match function {
            Numeric::Math(math) => Some(math),
            Numeric::SquareRoot => Some(MathFunction::SquareRoot),
            _ => None,
        };
        if let Some(math) = math
            && let Some(result) = self.fixed_math(math, &operands, self.stored_fixed_type())?
        {
            return Ok(result);
        }
        let value = match function {
            Numeric::Operator(operator) => {
                return self.binary(operator, operands.remove(0), operands.remove(0));
            }
            Numeric::Extreme(operator) => {
                return self.extreme(operator, operands.remove(0), operands.remove(0));
            }
            Numeric::ExtremeOrNan(operator) => {
                return self.extreme_or_nan(operator, operands.remove(0), operands.remove(0));
            }
            Numeric::Absolute => return self.absolute(operands.remove(0)),
            Numeric::Math(function) => return self.math(function, operands, float),
            Numeric::Round { rounding, to_integer } => {
                return self.round(operands.remove(0), rounding, to_integer);
            }
            _ => self.convert(operands.remove(0), float)?,
        };
        Ok(Term::Scalar(match function {
            Numeric::SquareRoot => self.builder.unary(Unary::SquareRoot, value),
            Numeric::IsNan => self.builder.compare(Predicate::NotEqual, value, value),
            Numeric::IsInfinite | Numeric::IsFinite => {
                let Scalar::Float(format) = float else { unreachable!("a float type") };
                let magnitude = self.builder.unary(Unary::Absolute, value);
                let predicate = if matches!(function, Numeric::IsFinite) {
                    Predicate::LessEqual
                } else {
                    Predicate::Greater
                };
                self.builder.compare_with(predicate, magnitude, format.max_finite_bits())
            }
            _ => {
                let (right, addend) =
                    (self.convert(operands.remove(0), float)?, self.convert(operands.remove(0), float)?);
                self.builder.fused_multiply_add(value, right, addend)
            }
        }))
    }

    fn round(&mut self, term: Term, rounding: Rounding, to_integer: bool) -> Compiled<Term> {
        let value = self.number(term)?;
        let (whole, integer) = match self.builder.scalar(value) {
            Scalar::Float(format) => {
                let operator = match rounding {
                    Rounding::Floor => Unary::Floor,
                    Rounding::Ceiling => Unary::Ceiling,
                    Rounding::TowardZero => Unary::Truncate,
                    _ => Unary::RoundEven,
                };
                let wants_wide = self.destination.is_some_and(|scalar| scalar.width() > 32);
                (
                    self.builder.unary(operator, value),
                    if format.width() >= 64 || wants_wide { Scalar::INT64 } else { Scalar::INT32 },
                )
            }
            Scalar::Fixed(format) => {
                let width = (i64::from(format.width) - i64::from(format.fraction)).max(1) as u32 + 1;
                let target = self.checked_width(Scalar::Fixed(FixedFormat {
                    rounding,
                    ..FixedFormat::new(width, 0, format.signed)
                }))?;
                (self.builder.cast(value, target), target.raw())
            }
            integer => (value, integer),
        };
        Ok(Term::Scalar(if to_integer { self.builder.cast(whole, integer) } else { whole }))
    }

    pub fn method(&mut self, base: Term, name: &str, mut arguments: Vec<Term>) -> Compiled<Term> {
        match (name, arguments.len(), base) {
            ("copy", 0, Term::Array(view)) => self.copied(&view).map(Term::Array),
            ("copy", 0, other) => Ok(other),
            ("bitcast", 0 | 1, base) => {
                let target = arguments.pop().map(|target| self.as_annotation(target)).transpose()?;
                if target.as_ref().is_some_and(|target| !target.shape.is_empty()) {
                    return Err(self.error("bitcast", "`bitcast` takes a scalar type"));
                }
                self.elementwise(vec![base], |lowering, mut operands| {
                    lowering.bitcast(operands.remove(0), target.map(|target| target.element))
                })
            }
            ("reverse", 0, base) if self.type_of(&base).is_none_or(|scalar| !scalar.is_float()) => self
                .on_raw(base, |lowering, raw| {
                    lowering.note_reinterpreted(raw);
                    Ok(lowering.builder.unary(Unary::ReverseBits, raw))
                }),
            (_, count, base) => {
                let problem =
                    format!("{} has no method `{name}` that takes {count} arguments", self.describe(&base));
                let known = ["bitcast", "reverse", "copy"].into_iter().chain(tensor::METHODS);
                Err(self.error("unknown-name", problem).suggest(name, known))
            }
        }
    }

    fn print(&mut self, arguments: &[Term], keywords: &[(String, Term)]) -> Compiled<()> {
        let (mut separator, mut end) = (" ", "\n");
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("sep", Term::Text(text)) => separator = text,
                ("end", Term::Text(text)) => end = text,
                ("flush", _) => {}
                _ => {
                    return Err(self.error(
                        "arguments",
                        "in a kernel `print` takes `sep=` and `end=`, with constant strings",
                    ));
                }
            }
        }
        let mut template = Template::new("");
        for (position, argument) in arguments.iter().enumerate() {
            template.push_text(if position == 0 { "" } else { separator });
            match argument {
                Term::Array(view) => {
                    self.emit_print(std::mem::replace(&mut template, Template::new("")));
                    self.print_array(view)?;
                }
                other => self.show(other.clone(), &mut template)?,
            }
        }
        template.push_text(end);
        self.emit_print(template);
        Ok(())
    }

    fn emit_print(&mut self, template: Template) {
        self.builder.effect(Kind::Print { pieces: template.pieces, values: template.values });
    }

    /// As a nested list.
    fn print_array(&mut self, view: &View) -> Compiled<()> {
        if view.rank() == 0 {
            let (element, mut template) = (self.read_view(view.clone()), Template::new(""));
            return self.show(element, &mut template).map(|()| self.emit_print(template));
        }
        self.emit_print(Template::new("["));
        self.for_each_position(&view.shape()[..1], |lowering, position| {
            let later = lowering.builder.compare_affine(Predicate::Greater, position[0].clone(), 0.into());
            lowering.builder.if_then(later, |builder| {
                _ = builder.effect(Kind::Print { pieces: vec![", ".into()], values: Vec::new() })
            });
            lowering.print_array(&view.clone().at(position[0].clone()))
        })?;
        self.emit_print(Template::new("]"));
        Ok(())
    }
}
