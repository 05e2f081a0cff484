//! `@df.kernel`: one call in the region for each instance.

use std::rc::Rc;

use alluvion_ir::analysis::Interval;
use alluvion_ir::{Diagnostic, Key, Kind, Scalar, Span, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Placement;
use super::position::{Decisions, Question};
use crate::function::{Capture, Lowering, assigned_names};
use crate::scope::Binding;
use crate::syntax::{Definition, Expression, ExpressionKind};
use crate::view::View;
use crate::{Annotation, Compiled, Meaning, Term};

const MAX_INSTANCES: i64 = 1 << 20;

struct Kernel<'syntax> {
    definition: &'syntax Rc<Definition>,
    mapping: Vec<i64>,
    captures: Vec<(String, Capture)>,
    /// What `args=` lists, then what is captured.
    terms: Vec<Term>,
    decorator: &'syntax Span,
}

/// A kernel's body, as compiled for some of its instances.
struct Body {
    name: String,
    /// The type of each parameter before the position, and which of the kernel's terms it takes.
    parameters: Vec<(Annotation, usize)>,
    takes_position: bool,
}

fn instance_name(kernel: &str, at: &[i64]) -> String {
    at.iter().fold(kernel.to_owned(), |name, index| format!("{name}_{index}"))
}

impl Lowering<'_, '_> {
    /// Whether `definition` stands under `@df.region()`.
    pub fn defines_region(&mut self, definition: &Definition) -> Compiled<bool> {
        Ok(self.is_scope_of(definition)
            && matches!(self.optional_attribute(&Term::Object(self.scope), "is_region")?, Term::Bool(true)))
    }

    /// Compiles a function with a decorator, which must be `kernel`.
    pub fn launch_kernel(&mut self, definition: &Rc<Definition>) -> Compiled<()> {
        let decorator = &definition.decorators[0].span;
        let (mapping, mut terms) = self.at(decorator, |lowering| lowering.kernel_options(definition))?;
        let (captures, captured) = self.captures(definition)?;
        terms.extend(captured);
        let kernel = Kernel { definition, mapping, captures, terms, decorator };

        let count: i64 = kernel.mapping.iter().product();
        let (mut decisions, mut bodies, mut instances) = (Decisions::default(), Vec::new(), Vec::new());
        for number in 0..count {
            let along = |axis: usize| {
                number / kernel.mapping[axis + 1..].iter().product::<i64>() % kernel.mapping[axis]
            };
            let at: Vec<_> = (0..kernel.mapping.len()).map(along).collect();
            let body = decisions.find(self.compiler, self.scope, &at).unwrap_or(bodies.len());
            if body == bodies.len() {
                // What needs the position as a constant in some other way gets a body of its own.
                match (count > 1).then(|| self.kernel_body(&kernel, &at, true)) {
                    Some(Ok((shared, questions))) => {
                        decisions.add(questions, body);
                        bodies.push((shared, 0));
                    }
                    _ => bodies.push((self.kernel_body(&kernel, &at, false)?.0, 0)),
                }
            }
            bodies[body].1 += 1;
            instances.push((at, body));
        }

        let mut calls = Vec::new();
        for (body, members) in bodies {
            calls.push((
                self.at(decorator, |lowering| lowering.kernel_call(&kernel, &body, members))?,
                body.takes_position,
            ));
        }
        let mut constants = FxHashMap::default();
        for (at, body) in instances {
            let ((callee, mut arguments), takes_position) = calls[body].clone();
            for &index in at.iter().filter(|_| takes_position) {
                arguments.push(
                    *constants.entry(index).or_insert_with(|| self.builder.constant(Scalar::Index, index)),
                );
            }
            let name = instance_name(&definition.name, &at);
            self.builder
                .effect(Kind::Call { callee, arguments })
                .attributes
                .set(Key::INSTANCE, name.as_str());
        }
        Ok(())
    }

    /// The mapping and the arguments.
    fn kernel_options(&mut self, definition: &Definition) -> Compiled<(Vec<i64>, Vec<Term>)> {
        let call = match &definition.decorators[..] {
            [Expression { kind: ExpressionKind::Call { callee, arguments, keywords }, .. }] => {
                Some((self.evaluate(callee)?, arguments, keywords))
            }
            _ => None,
        };
        let is_kernel = |meaning| matches!(meaning, Some(Meaning::Library { name, .. }) if name == "kernel");
        let Some((_, arguments, keywords)) = call.filter(|(callee, ..)| is_kernel(self.meaning(callee)))
        else {
            return Err(
                self.error("unsupported", "the only decorator for an inner function is `@df.kernel(...)`")
            );
        };
        if !self.is_region {
            return Err(self.error("region", "a `@df.kernel` must stand in the body of a `@df.region()`"));
        }
        let (mut mapping, mut terms) = (vec![1], Vec::new());
        let positional = ["mapping", "args", "a third argument"].into_iter().zip(arguments);
        for (option, value) in
            positional.chain(keywords.iter().map(|(option, value)| (option.as_str(), value)))
        {
            let term = if option == "mapping" { self.constant(value)? } else { self.evaluate(value)? };
            let items = self.sequence(&term)?;
            match (option, items) {
                ("mapping" | "args", None) if matches!(term, Term::None) => {}
                ("args", Some(items)) => terms = items,
                ("mapping", Some(items)) => {
                    let extents: Vec<_> =
                        items.iter().map(|extent| extent.as_i64().unwrap_or(0).max(0)).collect();
                    let count = extents.iter().fold(1i64, |count, extent| count.saturating_mul(*extent));
                    if extents.is_empty() || !(1..=MAX_INSTANCES).contains(&count) {
                        let problem = format!(
                            "`mapping` needs sizes of at least 1, for at most {MAX_INSTANCES} instances"
                        );
                        return Err(Diagnostic::new("arguments", problem, &value.span));
                    }
                    mapping = extents;
                }
                _ => {
                    return Err(Diagnostic::new(
                        "arguments",
                        "`kernel` takes `mapping=` and `args=`, each with a list",
                        &value.span,
                    ));
                }
            }
        }
        if terms.len() != definition.parameters.len() {
            let problem = format!(
                "`args` lists {} arguments, but `{}` takes {}",
                terms.len(),
                definition.name,
                definition.parameters.len()
            );
            return Err(self.error("arguments", problem).note(&definition.span, "defined here"));
        }
        Ok((mapping, terms))
    }

    fn kernel_body(
        &mut self,
        kernel: &Kernel,
        at: &[i64],
        symbolic: bool,
    ) -> Compiled<(Body, Vec<(Question, String)>)> {
        let instance = instance_name(&kernel.definition.name, at);
        let name = self.compiler.unused_name(&instance);
        self.compiler.active.push((Rc::as_ptr(kernel.definition), name.clone()));
        let built = Lowering::new(self.compiler, self.scope, name).instance(kernel, at, symbolic);
        self.compiler.active.pop();
        let several = kernel.mapping.iter().any(|extent| *extent > 1);
        built.map_err(|error| {
            if several {
                error.note(&Span::default(), format!("in the instance `{instance}`"))
            } else {
                error
            }
        })
    }

    fn instance(
        mut self,
        kernel: &Kernel,
        at: &[i64],
        symbolic: bool,
    ) -> Compiled<(Body, Vec<(Question, String)>)> {
        let definition = &**kernel.definition;
        self.builder.span = definition.span.clone();
        let mut position = Vec::new();
        for extent in kernel.mapping.iter().filter(|_| symbolic) {
            position.push(self.builder.values.add(Scalar::Index));
            self.ranges.set(position[position.len() - 1], Interval::new(0, extent - 1));
        }
        self.placement = Some(Placement::new(at, position.clone(), &definition.body));
        self.rebound = crate::syntax::rebound_names(definition);
        let assigned = assigned_names(&definition.body);
        let mut captured = Vec::new();
        for (name, capture) in &kernel.captures {
            match capture {
                Capture::Constant(term) => {
                    self.scopes.bind(name, Binding::Fixed(term.clone(), "a constant"), &definition.span)
                }
                Capture::Passed(annotation) => captured
                    .push((self.parameter(name, annotation, false, &definition.span)?, annotation.clone())),
            }
        }
        self.bind_templates(definition, Vec::new(), kernel.decorator)?;
        let types = definition
            .parameters
            .iter()
            .map(|parameter| self.parameter_type(parameter))
            .collect::<Compiled<Vec<_>>>()?;
        let mut parameters = Vec::new();
        for (parameter, mut annotation) in definition.parameters.iter().zip(types) {
            let (name, span) = (parameter.name.as_str(), &parameter.span);
            let layout = self.at(span, |lowering| lowering.take_layout(&mut annotation))?;
            let value = self.parameter(name, &annotation, assigned.contains(name), span)?;
            if let Some(layout) = layout {
                let whole = View::whole(value, annotation.element.clone(), &annotation.shape);
                let shard = self.at(span, |lowering| lowering.shard(whole, &layout, &kernel.mapping))?;
                self.scopes.bind(name, Binding::Array(shard), span);
            }
            parameters.push((value, annotation));
        }
        if let Some(returns) = &definition.returns
            && !self.signature_types("return", returns)?.is_empty()
        {
            return Err(Diagnostic::new("results", "a `@df.kernel` returns nothing", &returns.span)
                .help("write to an array in `args`, or to a stream"));
        }
        let exits = self.function_body(&definition.body)?;

        let mut used = FxHashSet::default();
        for block in [&self.prologue, &self.builder.block] {
            walk(block, &mut |operation| used.extend(operation.operands()));
        }
        let kept = parameters.into_iter().chain(captured).enumerate();
        let kept =
            kept.filter(|(term, (value, _))| *term < definition.parameters.len() || used.contains(value));
        let (values, parameters): (Vec<_>, _) =
            kept.map(|(term, (value, annotation))| (value, (annotation, term))).unzip();
        for (axis, value) in position.iter().enumerate() {
            self.builder.values[*value].name = Some(format!("pid{axis}"));
        }
        self.finish(definition, [values, position].concat(), exits)?;
        let questions = self.placement.map(|placement| placement.questions).unwrap_or_default();
        Ok((Body { name: self.name, parameters, takes_position: symbolic }, questions))
    }

    /// For each dimension, the axis of the mapping that divides it.
    fn take_layout(&mut self, annotation: &mut Annotation) -> Compiled<Option<Vec<Option<i64>>>> {
        for (position, marker) in annotation.markers.clone().into_iter().enumerate() {
            let marker = Term::Object(marker);
            let partitions = self.optional_attribute(&marker, "partitions")?;
            let Some(partitions) =
                self.sequence(if matches!(partitions, Term::None) { &marker } else { &partitions })?
            else {
                continue;
            };
            annotation.markers.remove(position);
            let axis = |partition: &Term| {
                self.python("getattr", &[partition.clone(), Term::Text("axis".into())])
                    .map(|axis| axis.as_i64())
            };
            let axes = partitions.iter().map(axis).collect::<Compiled<Vec<_>>>().ok();
            return axes
                .filter(|axes| axes.len() == annotation.shape.len() && !axes.is_empty())
                .map(Some)
                .ok_or_else(|| {
                    self.error(
                        "layout",
                        format!(
                            "a layout needs one `Shard` or `Replicate` for each dimension of `{}`",
                            annotation.array()
                        ),
                    )
                });
        }
        Ok(None)
    }

    /// This instance's part of an array.
    fn shard(&mut self, mut view: View, layout: &[Option<i64>], mapping: &[i64]) -> Compiled<View> {
        let coordinates = self.coordinates().expect("this is a kernel");
        for (dimension, axis) in
            layout.iter().enumerate().filter_map(|(dimension, axis)| Some((dimension, (*axis)?)))
        {
            let Some(&count) = mapping.get(axis as usize) else {
                return Err(self.error(
                    "layout",
                    format!("`Shard({axis})` names an axis that the mapping {mapping:?} does not have"),
                ));
            };
            let extent = view.shape()[dimension];
            if extent == alluvion_ir::DYNAMIC || !extent.is_multiple_of(count as usize) {
                return Err(self.error(
                    "layout",
                    format!("dimension {dimension} does not divide evenly among {count} instances"),
                ));
            }
            let size = extent / count as usize;
            view = view.sliced(
                dimension,
                self.index(coordinates[axis as usize].clone())? * size as i64,
                1,
                size,
            );
        }
        Ok(view)
    }

    /// The function that a body's instances call, and their arguments before the position.
    fn kernel_call(
        &mut self,
        kernel: &Kernel,
        body: &Body,
        members: usize,
    ) -> Compiled<(String, Vec<Value>)> {
        let mut arguments = Vec::new();
        for (wanted, term) in &body.parameters {
            let (term, parameter) = (&kernel.terms[*term], kernel.definition.parameters.get(*term));
            if let Term::Array(view) = term
                && !(self.is_whole(view)
                    && view.element.record == wanted.element.record
                    && *self.builder.values.array(view.array) == wanted.array())
            {
                let error = self.mismatch(&format!("a whole `{}`", wanted.array()), term);
                return Err(error.note(
                    parameter.map_or(&kernel.definition.span, |parameter| &parameter.span),
                    "for this kernel",
                ));
            }
            arguments.push(self.convert_to(term.clone(), wanted)?);
        }
        // A function that several instances share must not go by the name of one of them.
        let mut name = body.name.clone();
        if members > 1 {
            let compiler = &mut *self.compiler;
            let mut function = compiler.module.functions.shift_remove(&name).expect("it was just compiled");
            compiler.effects.forget(&name);
            name = compiler.unused_name(&name.replacen(
                &kernel.definition.name,
                &format!("{}_like", kernel.definition.name),
                1,
            ));
            function.name.clone_from(&name);
            compiler.effects.add(&compiler.module, &function);
            compiler.module.functions.insert(name.clone(), function);
        }
        let written: Vec<_> =
            self.compiler.effects.of(&name).parameters.iter().map(|usage| usage.written).collect();
        // Stand-ins for the position, which `merge_shared` leaves alone.
        let extra = written.len() - arguments.len();
        arguments.extend((0..extra).map(|_| self.builder.values.add(Scalar::Index)));
        let name = self.merge_shared(&name, &mut arguments, &written);
        arguments.truncate(arguments.len() - extra);
        Ok((name, arguments))
    }
}
