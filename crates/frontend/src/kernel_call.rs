//! A call to another kernel: binding its arguments, and passing arrays as Python would share them.

use alluvion_ir::{Diagnostic, Kind, Operation, Value, walk_mut};

use crate::call::Keywords;
use crate::function::{Instance, Lowering};
use crate::scope::Binding;
use crate::syntax::{Definition, Expression};
use crate::view::View;
use crate::{Annotation, Callable, Compiled, Term};

impl Lowering<'_, '_> {
    /// A template called without arguments takes the caller's constants of the same names.
    fn with_inherited_templates(&self, definition: &Definition, given: Vec<Term>) -> Vec<Term> {
        let inherit = |(name, _): &(String, _)| match self.scopes.get(name) {
            Some(Binding::Fixed(term, _)) if term.is_constant() => Some(term.clone()),
            _ => None,
        };
        let inherited = definition.type_parameters.iter().map(inherit).collect::<Option<Vec<_>>>();
        inherited.filter(|_| given.is_empty()).unwrap_or(given)
    }

    pub fn call_kernel(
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
                self.note_written_as(view.array, wanted.element.scalar);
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
            let spread = self.evaluate_all_for(std::slice::from_ref(argument), destination)?;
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
