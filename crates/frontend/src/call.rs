//! Calls: to other kernels, to Python at compile time, and to types.

use std::rc::Rc;

use alluvion_ir::{Diagnostic, Element, Kind, Operation, Value, walk_mut};
use indexmap::IndexSet;

use crate::function::{Capture, Instance, Lowering};
use crate::scope::Binding;
use crate::syntax::{self, Definition, Expression, ExpressionKind, StatementKind};
use crate::view::View;
use crate::{Annotation, Callable, Compiled, Meaning, Term, tensor};

type Captures = Vec<(String, Capture)>;
type Keywords = [(String, Expression)];

/// The names that a function reads from around it.
fn free_names(definition: &Definition) -> IndexSet<&str> {
    let mut used = IndexSet::new();
    let mut local: IndexSet<_> =
        definition.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    syntax::walk(&definition.body, &mut |statement| {
        statement
            .parts()
            .0
            .into_iter()
            .for_each(|part| part.for_each_name(&mut |name| _ = used.insert(name)));
        for target in statement.targets() {
            let items = if let ExpressionKind::Tuple(items) = &target.kind {
                items
            } else {
                std::slice::from_ref(target)
            };
            local.extend(items.iter().filter_map(Expression::as_name));
        }
        if let StatementKind::Define(inner) = &statement.kind {
            local.insert(&inner.name);
        }
    });
    used.retain(|name| !local.contains(name));
    definition.header().for_each(|part| part.for_each_name(&mut |name| _ = used.insert(name)));
    used
}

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
                match self.with_destination(None, |lowering| lowering.evaluate(base))? {
                    // It would run once, at compile time, and on a copy.
                    Term::List(_) | Term::Dictionary(_) if !result_used => {
                        return Err(self
                            .error(
                                "unsupported",
                                format!("a kernel cannot change a list or a dictionary with `{name}`"),
                            )
                            .help("declare an array, and keep a count of its elements"));
                    }
                    base if base.is_constant()
                        && !(base.is_number() && matches!(name.as_str(), "bitcast" | "reverse")) =>
                    {
                        self.at(&callee.span, |lowering| lowering.attribute(base, name))?
                    }
                    Term::Stream(view) => {
                        let arguments = self.with_destination(Some(view.element.scalar), |lowering| {
                            lowering.evaluate_all(arguments)
                        })?;
                        return self.stream_method(&view, name, arguments);
                    }
                    Term::Array(view) if tensor::METHODS.contains(&name.as_str()) => {
                        let (arguments, keywords) =
                            (self.evaluate_all(arguments)?, self.evaluate_keywords(keywords)?);
                        return self.tensor_method(view, name, arguments, &keywords);
                    }
                    _ if !keywords.is_empty() => {
                        return Err(self
                            .error("arguments", format!("in a kernel `{name}` takes no keyword arguments")));
                    }
                    base => {
                        let arguments = self.evaluate_all(arguments)?;
                        return self.method(base, name, arguments);
                    }
                }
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
        let destination = match &meaning {
            Some(Meaning::Type(annotation)) => Some(annotation.element.scalar),
            _ => self.destination,
        };
        let arguments = self.with_destination(destination, |lowering| lowering.evaluate_all(arguments))?;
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
            (Term::Object(object), _) if constant => self
                .compiler
                .host
                .call(object, &arguments, &keywords)
                .map_err(|problem| self.python_error(problem)),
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
            let mut element = annotation.element.clone();
            if annotation.builtin
                && !element.truth
                && let Some(wide) = lowering.type_of(&operand).filter(|scalar| scalar.width() >= 64)
            {
                element.scalar = if element.scalar.is_float() {
                    alluvion_ir::Scalar::FLOAT64
                } else if wide.is_integer() {
                    wide
                } else {
                    alluvion_ir::Scalar::INT64
                };
            }
            if operand.is_constant() && element.record.is_none() {
                return Ok(Term::Typed(element.scalar, lowering.constant_raw(operand, &element)?));
            }
            lowering.convert_element(operand, &element).map(|value| Self::element_term(value, &element))
        })
    }

    /// What an inner function, and the inner functions that it calls, read from this one.
    pub fn captures(&mut self, definition: &Rc<Definition>) -> Compiled<(Captures, Vec<Term>)> {
        let mut names: IndexSet<String> = free_names(definition).into_iter().map(str::to_owned).collect();
        let (mut captures, mut passed, mut next) = (Vec::new(), Vec::new(), 0);
        while let Some(name) = names.get_index(next).cloned() {
            next += 1;
            let Some(binding) = self.binding(&name, &self.builder.span.clone())? else { continue };
            if let Binding::Fixed(Term::Function(inner), _) = &binding {
                names.extend(free_names(inner).into_iter().map(str::to_owned));
            }
            let term = self.read_binding(binding);
            let annotation = match &term {
                Term::Array(view) => Annotation::new(view.element.clone(), view.shape()),
                Term::Stream(view) => self.stream_annotation(view),
                Term::Record(value, record) => Annotation::new(
                    Element { record: Some(record.clone()), ..self.builder.scalar(*value).into() },
                    Vec::new(),
                ),
                _ if term.is_constant() || matches!(term, Term::Function(_)) => {
                    captures.push((name, Capture::Constant(term)));
                    continue;
                }
                number => Annotation::new(self.natural_type(number)?.into(), Vec::new()),
            };
            captures.push((name, Capture::Passed(annotation)));
            passed.push(term);
        }
        Ok((captures, passed))
    }

    /// A template called without arguments takes the caller's constants of the same names.
    fn with_inherited_templates(&self, definition: &Definition, given: Vec<Term>) -> Vec<Term> {
        let inherit = |(name, _): &(String, _)| match self.scopes.get(name) {
            Some(Binding::Fixed(term, _)) if term.is_constant() => Some(term.clone()),
            _ => None,
        };
        let inherited = definition.type_parameters.iter().map(inherit).collect::<Option<Vec<_>>>();
        inherited.filter(|_| given.is_empty()).unwrap_or(given)
    }

    fn call_kernel(
        &mut self,
        callable: &Callable,
        inner: bool,
        templates: Vec<Term>,
        arguments: &[Expression],
        keywords: &Keywords,
    ) -> Compiled<Term> {
        let (captures, captured) =
            if inner { self.captures(&callable.definition)? } else { Default::default() };
        let templates = self.with_inherited_templates(&callable.definition, templates);
        let instance = self.compiler.instantiate(callable, templates, &captures, &self.builder.span)?;
        let mut terms = self.bind_arguments(&callable.definition, &instance, arguments, keywords)?;
        terms.extend(captured.into_iter().map(|term| (term, self.builder.span.clone())));
        let written: Vec<_> =
            self.compiler.effects.of(&instance.name).parameters.iter().map(|usage| usage.written).collect();
        let (mut values, mut copied_back) = (Vec::new(), Vec::new());
        for (position, ((term, span), wanted)) in terms.iter().zip(&instance.parameters).enumerate() {
            let shared = |(other, _): &(Term, _)| matches!((term, other), (Term::Array(view), Term::Array(other)) if view.same_as(other));
            let twin = terms[..position]
                .iter()
                .position(shared)
                .filter(|twin| instance.parameters[*twin].array() == wanted.array());
            let value = match twin {
                Some(twin) => values[twin],
                None => self.at(span, |lowering| lowering.convert_to(term.clone(), wanted))?,
            };
            if let (Term::Array(view), true) = (term, written[position]) {
                self.check_written(view, value, wanted, position, &terms)?;
                if value != view.array {
                    copied_back.push((view, View::whole(value, wanted.element.clone(), &view.shape())));
                }
            }
            values.push(value);
        }
        let callee = self.merge_shared(&instance.name, &mut values, &written);
        let results: Vec<_> = instance
            .results
            .iter()
            .map(|result| self.builder.values.add_like(Self::value_data(result, None)))
            .collect();
        self.builder.push(Operation::new(
            Kind::Call { callee, arguments: values },
            &results,
            &self.builder.span,
        ));
        copied_back.into_iter().try_for_each(|(view, copy)| self.write_view(view, Term::Array(copy)))?;
        let returned = self.compiler.module.functions[&instance.name].returned_parameters();
        let mut results =
            results.into_iter().zip(&instance.results).zip(returned).map(|((value, result), parameter)| {
                match parameter.map(|position| &terms[position].0) {
                    Some(Term::Array(argument)) if argument.element == result.element => {
                        Term::Array(argument.clone())
                    }
                    _ if result.shape.is_empty() => Self::element_term(value, &result.element),
                    _ => Term::Array(View::whole(value, result.element.clone(), &result.shape)),
                }
            });
        Ok(if results.len() > 1 {
            Term::Tuple(results.collect())
        } else {
            results.next().unwrap_or(Term::None)
        })
    }

    /// A part of an array is passed by copying it in and out, which must not change the answer.
    fn check_written(
        &self,
        view: &View,
        passed: Value,
        wanted: &Annotation,
        position: usize,
        terms: &[(Term, alluvion_ir::Span)],
    ) -> Compiled<()> {
        let span = &terms[position].1;
        self.check_not_chosen(view)?;
        if view.element.scalar != wanted.element.scalar
            && !alluvion_numeric::bulk::holds_every_value(wanted.element.scalar, view.element.scalar)
        {
            return Err(Diagnostic::new(
                "type-mismatch",
                format!(
                    "the function writes this argument as {}, but its elements are {}",
                    wanted.element.scalar, view.element.scalar
                ),
                span,
            ));
        }
        if self.outer_tables.values().any(|table| table.array == view.array) {
            return Err(Diagnostic::new(
                "immutable",
                "the function writes this argument, which belongs to Python",
                span,
            )
            .help("declare a local copy"));
        }
        let overlaps = |(other, (term, _)): &(usize, &(Term, _))| matches!(term, Term::Array(second) if *other != position && second.array == view.array && !(second.same_as(view) || passed != view.array && self.are_disjoint(view, second)));
        match terms.iter().enumerate().find(overlaps) {
            Some((_, (_, other))) => Err(Diagnostic::new(
                "overlap",
                "the function writes this argument, which may overlap another",
                span,
            )
            .note(other, "part of the same array")
            .help("pass a `.copy()` of the one that is only read")),
            None => Ok(()),
        }
    }

    fn bind_arguments(
        &mut self,
        definition: &Definition,
        instance: &Instance,
        arguments: &[Expression],
        keywords: &Keywords,
    ) -> Compiled<Vec<(Term, alluvion_ir::Span)>> {
        let refuse = |lowering: &Self, problem: String| {
            lowering.error("arguments", problem).note(&definition.span, "defined here")
        };
        let mut terms = Vec::new();
        for argument in arguments {
            let destination = instance.parameters.get(terms.len()).map(|parameter| parameter.element.scalar);
            let spread = self.with_destination(destination, |lowering| {
                lowering.evaluate_all(std::slice::from_ref(argument))
            })?;
            terms.extend(spread.into_iter().map(|term| Some((term, argument.span.clone()))));
        }
        if terms.len() > definition.parameters.len() {
            return Err(refuse(
                self,
                format!(
                    "`{}` takes {} arguments, not {}",
                    definition.name,
                    definition.parameters.len(),
                    terms.len()
                ),
            ));
        }
        terms.resize(definition.parameters.len(), None);
        let names = || definition.parameters.iter().map(|parameter| &parameter.name);
        for (keyword, value) in keywords {
            let position =
                names().position(|name| name == keyword).filter(|position| terms[*position].is_none());
            let position = position.ok_or_else(|| {
                refuse(self, format!("`{}` has no other parameter `{keyword}`", definition.name))
                    .suggest(keyword, names())
            })?;
            terms[position] = Some((
                self.evaluate_for(value, instance.parameters[position].element.scalar)?,
                value.span.clone(),
            ));
        }
        let complete =
            terms.into_iter().zip(names()).zip(&instance.defaults).map(|((term, name), default)| {
                let default = default.clone().map(|default| (default, self.builder.span.clone()));
                term.or(default)
                    .ok_or_else(|| refuse(self, format!("this call gives `{}` no `{name}`", definition.name)))
            });
        complete.collect()
    }

    /// Where one array is passed twice and written, calls a copy of the function that has one
    /// parameter for both, so that each name sees the other's writes as in Python.
    pub fn merge_shared(&mut self, callee: &str, arguments: &mut Vec<Value>, written: &[bool]) -> String {
        let is_written = |array: &Value| {
            arguments.iter().zip(written).any(|(argument, written)| argument == array && *written)
        };
        let first: Vec<_> = (0..arguments.len())
            .map(|position| {
                arguments
                    .iter()
                    .position(|argument| *argument == arguments[position] && is_written(argument))
                    .unwrap_or(position)
            })
            .collect();
        if first.iter().enumerate().all(|(position, first)| position == *first) {
            return callee.to_owned();
        }
        let mut function = self.compiler.module.functions[callee].clone();
        let merged = function
            .parameters
            .iter()
            .zip(&first)
            .map(|(parameter, first)| (*parameter, function.parameters[*first]))
            .collect();
        let keep = |list: &mut Vec<Value>| {
            *list = list
                .iter()
                .enumerate()
                .filter(|(position, _)| first[*position] == *position)
                .map(|(_, value)| *value)
                .collect()
        };
        keep(&mut function.parameters);
        keep(arguments);
        walk_mut(&mut function.body, &mut |operation| {
            operation.substitute(&merged);
            if let Kind::Call { callee, arguments } = &mut operation.kind {
                let written: Vec<_> =
                    self.compiler.effects.of(callee).parameters.iter().map(|usage| usage.written).collect();
                *callee = self.merge_shared(callee, arguments, &written);
            }
        });
        function.name = self.compiler.unused_name(&format!("{callee}_in_place"));
        self.compiler.effects.add(&self.compiler.module, &function);
        self.compiler.module.functions.entry(function.name.clone()).or_insert(function).name.clone()
    }
}
