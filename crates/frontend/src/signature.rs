//! Annotations: template bounds, and the types of parameters, results and variables.

use std::rc::Rc;

use alluvion_ir::{Diagnostic, Span, Type, ValueData};

use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{self, Definition, Expression, ExpressionKind};
use crate::{Annotation, Compiled, Meaning, Term};

impl Lowering<'_, '_> {
    pub fn bind_templates(
        &mut self,
        definition: &Definition,
        arguments: Vec<Term>,
        call: &Span,
    ) -> Compiled<()> {
        if arguments.len() != definition.type_parameters.len() {
            let names: Vec<_> = definition.type_parameters.iter().map(|(name, _)| name.as_str()).collect();
            let message = format!(
                "`{}` has the template parameters [{}], but {} arguments were given",
                definition.name,
                names.join(", "),
                arguments.len()
            );
            let error = Diagnostic::new(
                "template",
                message,
                if call.source().is_some() { call } else { &definition.span },
            );
            return Err(error.help(format!(
                "write `{}[...]` in a call, or pass `instantiate=[...]` to `customize`",
                definition.name
            )));
        }
        for ((name, bound), argument) in definition.type_parameters.iter().zip(arguments) {
            // Python evaluates a bound only on request, so it may name types that were never imported.
            if let Some(bound) = bound.as_ref().filter(|bound| self.knows_every_name(bound)) {
                let allowed = self.constant(bound)?;
                if argument.is_constant() && !self.compiler.host.satisfies(&argument, &allowed) {
                    return Err(Diagnostic::new(
                        "template",
                        format!("`{name}` cannot be {}", self.describe(&argument)),
                        &bound.span,
                    ));
                }
            }
            self.scopes.bind(name, Binding::Fixed(argument, "a template parameter"), &definition.span);
        }
        Ok(())
    }

    fn knows_every_name(&mut self, expression: &Expression) -> bool {
        let mut known = true;
        expression.for_each_name(&mut |name| {
            known &= self.scopes.get(name).is_some() || self.compiler.host.lookup(self.scope, name).is_some()
        });
        known
    }

    /// The types that one annotation in a signature names: several for a tuple, none for `None`.
    pub fn signature_types(&mut self, name: &str, annotation: &Expression) -> Compiled<Vec<Annotation>> {
        let recorded = self.compiler.host.recorded(self.scope, name);
        let current = self.compiler.active.last().map(|(definition, _)| *definition);
        let mut local = !current.is_some_and(|definition| self.is_scope_of(definition));
        annotation.for_each_name(&mut |name| local |= self.scopes.get(name).is_some());
        let fallback = recorded.annotation.filter(|term| !local && !matches!(term, Term::Text(_)));
        let term = match fallback {
            // A name in the source may by now mean some other variable.
            Some(term) if recorded.outlived => term,
            Some(term) => self.constant(annotation).unwrap_or(term),
            None => self.constant(annotation)?,
        };
        self.at(&annotation.span, |lowering| {
            let items = match term {
                Term::None if matches!(annotation.kind, ExpressionKind::Literal(_)) => Vec::new(),
                term => lowering.sequence(&term)?.unwrap_or_else(|| vec![term]),
            };
            items.into_iter().map(|item| lowering.as_annotation(item)).collect()
        })
    }

    /// Whether `definition` is the function that Python recorded, and not one defined inside it.
    pub fn is_scope_of(&mut self, definition: *const Definition) -> bool {
        self.compiler
            .host
            .function(self.scope)
            .is_ok_and(|callable| Rc::as_ptr(&callable.definition) == definition)
    }

    pub fn annotation(&mut self, annotation: &Expression) -> Compiled<Annotation> {
        let term = self.constant(annotation)?;
        self.at(&annotation.span, |lowering| lowering.as_annotation(term))
    }

    pub fn as_annotation(&mut self, term: Term) -> Compiled<Annotation> {
        let Some(Meaning::Type(mut annotation)) = self.meaning(&term) else {
            let found = self.describe(&term);
            let problem = format!("`{}` is not a type: it is {found}", self.builder.span.text());
            return Err(self
                .error("not-a-type", problem)
                .help("use a type from `alluvion.ir.types`, such as `int32` or `float32[4, 4]`"));
        };
        annotation.array().validate().map_err(|problem| self.error("array-size", problem))?;
        self.read_stream_marker(&mut annotation)?;
        self.encoding_of(&annotation)?;
        Ok(annotation)
    }

    pub fn value_data(annotation: &Annotation, name: Option<&str>) -> ValueData {
        let value_type = if let Some(stream) = &annotation.stream {
            Type::Stream(stream.clone())
        } else if annotation.shape.is_empty() {
            Type::Scalar(annotation.element.scalar)
        } else {
            annotation.array().into()
        };
        ValueData { value_type, name: name.map(str::to_owned), record: annotation.element.record.clone() }
    }

    pub fn parameter_type(&mut self, parameter: &syntax::Parameter) -> Compiled<Annotation> {
        let name = &parameter.name;
        let refuse = |problem: String| Diagnostic::new("parameter", problem, &parameter.span);
        if parameter.variadic {
            return Err(refuse("a kernel takes a fixed list of parameters".into())
                .help("name each one, with its type"));
        }
        let missing = || {
            refuse(format!("the parameter `{name}` has no type"))
                .help(format!("annotate it, as in `{name}: int32` or `{name}: float32[16]`"))
        };
        match <[Annotation; 1]>::try_from(
            self.signature_types(name, parameter.annotation.as_ref().ok_or_else(missing)?)?,
        ) {
            Ok([annotation]) if annotation.stateful || annotation.constant => {
                Err(refuse(format!("the parameter `{name}` cannot be `Stateful` or `ConstExpr`"))
                    .help("those are for local variables"))
            }
            Ok([annotation]) => Ok(annotation),
            Err(_) => Err(refuse(format!("the parameter `{name}` needs exactly one type"))),
        }
    }
}
