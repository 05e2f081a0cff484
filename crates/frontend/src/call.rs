//! Calls: what the callee is, and the calls to Python at compile time and to types.

use alluvion_ir::{Element, Scalar};

use crate::function::Lowering;
use crate::syntax::{Definition, Expression, ExpressionKind};
use crate::{Annotation, Callable, Compiled, Meaning, Term, tensor};

pub type Keywords = [(String, Expression)];

impl Lowering<'_, '_> {
    /// Whether `callee` is `value.name` for a value of the kernel's own.
    pub fn is_method(&self, callee: &Expression) -> bool {
        let mut local = false;
        callee.for_each_name(&mut |name| local |= self.scopes.get(name).is_some());
        local && matches!(callee.kind, ExpressionKind::Attribute(..))
    }

    pub fn call(
        &mut self,
        callee: &Expression,
        arguments: &[Expression],
        keywords: &Keywords,
        result_used: bool,
    ) -> Compiled<Term> {
        let callee = match &callee.kind {
            ExpressionKind::Attribute(base, name) => {
                let base = self.with_destination(None, |lowering| lowering.evaluate(base))?;
                // It would run once, at compile time, and on a copy.
                if matches!(base, Term::List(_) | Term::Dictionary(_)) && !result_used {
                    let problem = format!("a kernel cannot change a list or a dictionary with `{name}`");
                    return Err(self
                        .error("unsupported", problem)
                        .help("declare an array, and keep a count of its elements"));
                }
                if !base.is_constant() || base.is_number() && matches!(name.as_str(), "bitcast" | "reverse") {
                    return self.call_method(base, name, arguments, keywords);
                }
                self.at(&callee.span, |lowering| lowering.attribute(base, name))?
            }
            _ => self.evaluate(callee)?,
        };
        let (callee, templates) = if let Term::Template(callee, templates) = callee {
            (*callee, templates)
        } else {
            (callee, Vec::new())
        };
        let meaning = self.meaning(&callee);
        let callable = match (&callee, &meaning) {
            (Term::Function(definition), _) => {
                Some(Callable { definition: definition.clone(), scope: self.scope })
            }
            (Term::Object(object), Some(Meaning::Function)) if !self.compile_time => {
                self.compiler.host.function(*object).ok()
            }
            _ => None,
        };
        // A function with no annotations is a helper that Python runs while the kernel is compiled.
        let is_kernel = |callable: &Callable| {
            let Definition { parameters, returns, .. } = &*callable.definition;
            matches!(callee, Term::Function(_))
                || returns.is_some()
                || parameters.iter().any(|parameter| parameter.annotation.is_some())
                || parameters.is_empty() && !result_used
        };
        if let Some(callable) = callable.filter(is_kernel) {
            return self.call_kernel(
                &callable,
                matches!(callee, Term::Function(_)),
                templates,
                arguments,
                keywords,
            );
        }
        let arguments = match &meaning {
            Some(Meaning::Type(annotation)) => {
                self.evaluate_all_for(arguments, Some(self.converted_type(annotation, &Term::None)))?
            }
            _ => self.evaluate_all(arguments)?,
        };
        let keywords = self.evaluate_keywords(keywords)?;
        let constant = arguments.iter().chain(keywords.iter().map(|(_, value)| value)).all(Term::is_constant);
        let typed =
            !self.compile_time && arguments.iter().any(|argument| matches!(argument, Term::Typed(..)));
        match (callee, meaning) {
            (_, Some(Meaning::Type(annotation))) if !(constant && annotation.builtin) => {
                self.call_type(&annotation, arguments)
            }
            (_, Some(Meaning::Library { module, name }))
                if (!constant
                    || typed
                    || name == "print"
                    || name == "get_pid"
                    || !self.compile_time && tensor::always_compiled(&module, &name))
                    && let Some(result) = self.intrinsic(&module, &name, &arguments, &keywords)? =>
            {
                Ok(result)
            }
            (Term::Object(object), _) if constant => {
                self.ask_once(0, |host| host.call(object, &arguments, &keywords))
            }
            (Term::Object(object), Some(Meaning::Function)) => {
                Err(match self.compiler.host.function(object) {
                    Err(problem) => self.error("no-source", problem),
                    Ok(_) if self.compile_time => self.error(
                        "not-constant",
                        "this call must be made at compile time, but an argument is known only at run time",
                    ),
                    Ok(callable) => self
                        .error(
                            "parameter",
                            format!(
                                "`{}` has no annotations, so it can only be called with constants",
                                callable.definition.name
                            ),
                        )
                        .note(&callable.definition.span, "give its parameters and its result types"),
                })
            }
            (other, _) => {
                let problem = format!("{} cannot be called on run-time values", self.describe(&other));
                Err(self
                    .error("unsupported", problem)
                    .help("write it as a function with annotated parameters, or as a loop"))
            }
        }
    }

    /// A method of a stream, an array or a number.
    fn call_method(
        &mut self,
        base: Term,
        name: &str,
        arguments: &[Expression],
        keywords: &Keywords,
    ) -> Compiled<Term> {
        match base {
            Term::Stream(view) => {
                let arguments = self.evaluate_all_for(arguments, Some(view.element.scalar))?;
                self.stream_method(&view, name, arguments)
            }
            Term::Array(view) if tensor::METHODS.contains(&name) => {
                let arguments = self.evaluate_all(arguments)?;
                let keywords = self.evaluate_keywords(keywords)?;
                self.tensor_method(view, name, arguments, &keywords)
            }
            _ if !keywords.is_empty() => {
                Err(self.error("arguments", format!("in a kernel `{name}` takes no keyword arguments")))
            }
            base => {
                let arguments = self.evaluate_all(arguments)?;
                self.method(base, name, arguments)
            }
        }
    }

    fn evaluate_keywords(&mut self, keywords: &Keywords) -> Compiled<Vec<(String, Term)>> {
        keywords.iter().map(|(name, value)| Ok((name.clone(), self.evaluate(value)?))).collect()
    }

    /// `int32(x)` converts; so do `int(x)`, `float(x)` and `bool(x)`.
    fn call_type(&mut self, annotation: &Annotation, arguments: Vec<Term>) -> Compiled<Term> {
        if arguments.len() != 1 || !annotation.shape.is_empty() {
            return Err(
                self.error("arguments", "a conversion takes a scalar type and one value, as in `int32(x)`")
            );
        }
        self.elementwise(arguments, |lowering, mut operands| {
            let operand = operands.remove(0);
            let scalar = lowering.converted_type(annotation, &operand);
            let element = Element { scalar: lowering.checked_width(scalar)?, ..annotation.element.clone() };
            if operand.is_constant() && element.record.is_none() {
                return Ok(Term::Typed(element.scalar, lowering.constant_raw(operand, &element)?));
            }
            let value = lowering.convert_element(operand, &element)?;
            if !annotation.builtin {
                lowering.inference.declare(value);
            }
            Ok(Self::element_term(value, &element))
        })
    }

    /// The type that a conversion gives. Python's `int` and `float` have no width of their own.
    fn converted_type(&self, annotation: &Annotation, operand: &Term) -> Scalar {
        let own = annotation.element.scalar;
        if !annotation.builtin || annotation.element.truth {
            return own;
        }
        let is_wide = self.width_for_float(operand) >= 64;
        match self.type_of(operand) {
            _ if own.is_float() && (is_wide || self.destination == Some(Scalar::FLOAT64)) => Scalar::FLOAT64,
            _ if own.is_float() => own,
            Some(integer) if integer.is_integer() && is_wide => integer,
            Some(exact) if !exact.is_float() => {
                let whole =
                    i64::from(exact.width()) - i64::from(exact.fraction()) + i64::from(!exact.is_signed());
                Scalar::signed(whole.max(32) as u32)
            }
            _ => {
                let wanted = self.destination.filter(|scalar| scalar.is_integer()).map_or(0, Scalar::width);
                Scalar::signed(if is_wide || wanted > 32 { wanted.max(64) } else { 32 })
            }
        }
    }
}
