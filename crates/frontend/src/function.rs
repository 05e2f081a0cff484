//! One instance of one function: its template arguments, signature, body and results.

use std::rc::Rc;

use alluvion_ir::analysis::{Effects, Ranges};
use alluvion_ir::limits::MAX_NESTING;
use alluvion_ir::{
    Block, Builder, Diagnostic, Function, Key, Kind, Module, Operation, Scalar, Span, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inference::{Choices, Inference};
use crate::scope::{Binding, Scopes};
use crate::syntax::{self, Definition, Expression, ExpressionKind};
use crate::view::View;
use crate::{Annotation, Callable, Compiled, Host, Meaning, Object, Term};

/// The state shared by all functions of one module.
pub struct Compiler<'host> {
    pub host: &'host mut dyn Host,
    pub choices: &'host mut Choices,
    pub module: Module,
    pub effects: Effects,
    instances: FxHashMap<(*const Definition, String), Rc<Instance>>,
    /// The functions being compiled, outermost first, by their names in the module.
    pub active: Vec<(*const Definition, String)>,
    /// The name given to the instance being compiled. Its callees take it too, so that they have
    /// their own state and their own schedule.
    label: Option<String>,
    /// Levels of syntax that are open, over all active functions.
    depth: usize,
}

pub struct Instance {
    pub name: String,
    /// Those that the user declared, then the captured ones.
    pub parameters: Vec<Annotation>,
    pub defaults: Vec<Option<Term>>,
    pub results: Vec<Annotation>,
}

/// A name of the enclosing kernel that an inner function reads.
pub enum Capture {
    Constant(Term),
    /// It becomes an extra parameter.
    Passed(Annotation),
}

/// The state of one function while it is compiled.
pub struct Lowering<'compiler, 'host> {
    pub compiler: &'compiler mut Compiler<'host>,
    pub builder: Builder,
    pub scope: Object,
    pub scopes: Scopes,
    pub name: String,
    pub results: Vec<Annotation>,
    /// What is known about loop counters and other index values.
    pub ranges: Ranges,
    /// The type that the current expression will be stored as. It decides the type of literals.
    pub destination: Option<Scalar>,
    /// Where in the source the whole expression is that the destination takes.
    pub stored_expression: Option<std::ops::Range<usize>>,
    /// Inside an annotation, a `ConstExpr` or a `meta_` test, where calls run in Python.
    pub compile_time: bool,
    /// Inside a subscript or a bound: the load of each variable and the `index` of each integer.
    pub subscript: Option<FxHashMap<Value, Value>>,
    /// Whether the current code runs on every call, with every value of its loops' counters.
    pub certain: bool,
    /// For each enclosing loop, the flag that its `break` must set, if any.
    pub loops: Vec<Option<Value>>,
    /// Loops finished so far. It numbers the nests.
    pub finished_loops: usize,
    /// How often each tensor operation has been used. It numbers their nests.
    pub operation_counts: FxHashMap<String, usize>,
    /// Operations that go before the body, so that everything can see them.
    pub prologue: Block,
    pub parameter_indices: FxHashMap<Value, Option<Value>>,
    /// Local arrays that start as a constant table.
    pub tables: FxHashSet<Value>,
    /// The names that get a whole new value more than once.
    pub rebound: FxHashSet<String>,
    /// The copies that stand for `A if c else B`. A write to one would reach neither array.
    pub chosen_arrays: FxHashSet<Value>,
    pub outer_tables: FxHashMap<(Object, Option<Scalar>), View>,
    pub inference: Inference,
    pub is_region: bool,
    /// In the body of a `@df.kernel`.
    pub placement: Option<crate::dataflow::Placement>,
}

impl<'host> Compiler<'host> {
    pub fn new(host: &'host mut dyn Host, choices: &'host mut Choices) -> Self {
        Self {
            host,
            choices,
            module: Module::default(),
            effects: Effects::default(),
            instances: FxHashMap::default(),
            active: Vec::new(),
            label: None,
            depth: 0,
        }
    }

    /// Text that is equal for template arguments that compile alike.
    pub fn fingerprint(&mut self, term: &Term) -> String {
        match term {
            Term::Object(object) if let Meaning::Type(annotation) = self.host.meaning(*object) => {
                format!("{annotation:?}")
            }
            Term::Function(definition) => format!("{:p}", *definition),
            other => format!("{other:?}"),
        }
    }

    /// The functions that are being compiled have their names, but are not in the module yet.
    pub fn unused_name(&self, wanted: &str) -> String {
        let is_active = |name: &str| self.active.iter().any(|(_, active)| active == name);
        alluvion_ir::unused_name(wanted, |name| self.module.defines(name) || is_active(name))
    }

    /// Compiles the function for these template arguments, unless that is done already.
    /// A string among the arguments is the instance's own name, as in `gemm[int8, "first"]`.
    pub fn instantiate(
        &mut self,
        callable: &Callable,
        mut arguments: Vec<Term>,
        captures: &[(String, Capture)],
        call: &Span,
    ) -> Compiled<Rc<Instance>> {
        let definition = &callable.definition;
        let own_label = arguments
            .iter()
            .rposition(|argument| matches!(argument, Term::Text(_)))
            .filter(|_| arguments.len() > definition.type_parameters.len());
        let label = match own_label.map(|position| arguments.remove(position)) {
            Some(Term::Text(label)) => Some(label),
            _ => self.label.clone(),
        };
        let mut key = arguments.iter().map(|argument| self.fingerprint(argument)).collect::<Vec<_>>();
        key.extend(captures.iter().map(|(_, capture)| match capture {
            Capture::Constant(term) => self.fingerprint(term),
            Capture::Passed(annotation) => format!("{annotation:?}"),
        }));
        key.push(format!("{label:?}"));
        let key = (Rc::as_ptr(definition), key.join(","));
        if let Some(instance) = self.instances.get(&key) {
            return Ok(instance.clone());
        }
        // A template may call another instance of itself; the limit on depth ends that.
        if definition.type_parameters.is_empty() && self.active.iter().any(|(active, _)| *active == key.0) {
            return Err(Diagnostic::new(
                "recursion",
                format!("`{}` calls itself, which hardware cannot do", definition.name),
                call,
            )
            .help("write it as a loop"));
        }
        let name =
            label.as_ref().map_or(definition.name.clone(), |label| format!("{}_{label}", definition.name));
        let name = self.unused_name(&name);
        let outer_label = std::mem::replace(&mut self.label, label);
        self.active.push((key.0, name.clone()));
        let instance =
            Lowering::new(self, callable.scope, name).function(definition, arguments, captures, call);
        self.active.pop();
        self.label = outer_label;
        // The chain of calls helps until it gets long.
        let from_here = |error: Diagnostic| {
            if (1..5).contains(&self.active.len()) && call.position() != error.span().position() {
                error.note(call, "called from here")
            } else {
                error
            }
        };
        let instance = Rc::new(instance.map_err(from_here)?);
        self.instances.insert(key, instance.clone());
        Ok(instance)
    }
}

/// The names that statements give a new value to, as a whole or in some bits or fields.
pub fn assigned_names(body: &[syntax::Statement]) -> FxHashSet<&str> {
    assignments(body).into_iter().collect()
}

/// The same names, once for each assignment.
pub fn assignments(body: &[syntax::Statement]) -> Vec<&str> {
    fn roots<'syntax>(target: &'syntax Expression, names: &mut Vec<&'syntax str>) {
        match &target.kind {
            ExpressionKind::Name(name) => names.push(name),
            ExpressionKind::Subscript(base, _) | ExpressionKind::Attribute(base, _) => roots(base, names),
            ExpressionKind::Tuple(items) | ExpressionKind::List(items) => {
                items.iter().for_each(|item| roots(item, names))
            }
            _ => {}
        }
    }
    let mut names = Vec::new();
    syntax::walk(body, &mut |statement| {
        statement.targets().iter().for_each(|target| roots(target, &mut names))
    });
    names
}

impl<'compiler, 'host> Lowering<'compiler, 'host> {
    pub fn new(compiler: &'compiler mut Compiler<'host>, scope: Object, name: String) -> Self {
        let mut scopes = Scopes::default();
        scopes.open();
        Self {
            compiler,
            builder: Builder::default(),
            scope,
            scopes,
            name,
            results: Vec::new(),
            ranges: Ranges::default(),
            destination: None,
            stored_expression: None,
            compile_time: false,
            subscript: None,
            certain: true,
            loops: Vec::new(),
            finished_loops: 0,
            operation_counts: FxHashMap::default(),
            prologue: Vec::new(),
            parameter_indices: FxHashMap::default(),
            tables: FxHashSet::default(),
            rebound: FxHashSet::default(),
            chosen_arrays: FxHashSet::default(),
            outer_tables: FxHashMap::default(),
            inference: Inference::default(),
            is_region: false,
            placement: None,
        }
    }

    /// Compiles one level of syntax, with new operations attributed to `span`.
    pub fn at<T>(&mut self, span: &Span, build: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<T> {
        if self.compiler.depth >= MAX_NESTING {
            return Err(Diagnostic::new(
                "too-deep",
                format!("expressions, blocks and calls nest more than {MAX_NESTING} deep"),
                span,
            ));
        }
        self.compiler.depth += 1;
        let outer = std::mem::replace(&mut self.builder.span, span.clone());
        let built = crate::with_room(|| build(self));
        self.builder.span = outer;
        self.compiler.depth -= 1;
        built
    }

    /// An error at the syntax being compiled.
    pub fn error(&self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(code, message, &self.builder.span)
    }

    /// Collects what `build` emits into a block of its own.
    pub fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<(Block, T)> {
        let outer = std::mem::take(&mut self.builder.block);
        // Values made inside are not visible afterwards.
        let subscript = self.subscript.clone();
        let built = build(self);
        self.subscript = subscript;
        let block = std::mem::replace(&mut self.builder.block, outer);
        Ok((block, built?))
    }

    /// Like [`Self::nested`], for code that a run may skip.
    pub fn conditionally<T>(&mut self, build: impl FnOnce(&mut Self) -> Compiled<T>) -> Compiled<(Block, T)> {
        let certain = std::mem::replace(&mut self.certain, false);
        let built = self.nested(build);
        self.certain = certain;
        built
    }

    /// Emits at the top of the function.
    pub fn in_prologue(&mut self, build: impl FnOnce(&mut Builder) -> Value) -> Value {
        std::mem::swap(&mut self.builder.block, &mut self.prologue);
        let value = build(&mut self.builder);
        std::mem::swap(&mut self.builder.block, &mut self.prologue);
        value
    }

    fn function(
        mut self,
        definition: &Definition,
        arguments: Vec<Term>,
        captures: &[(String, Capture)],
        call: &Span,
    ) -> Compiled<Instance> {
        self.builder.span = definition.span.clone();
        self.is_region = self.defines_region(definition)?;
        let mut captured = Vec::new();
        for (name, capture) in captures {
            match capture {
                Capture::Constant(term) => {
                    self.scopes.bind(name, Binding::Fixed(term.clone(), "a constant"), &definition.span)
                }
                Capture::Passed(annotation) => {
                    captured.push((name.as_str(), annotation.clone(), &definition.span))
                }
            }
        }
        self.bind_templates(definition, arguments, call)?;
        let (mut declared, mut defaults) = (Vec::new(), Vec::new());
        for parameter in &definition.parameters {
            declared.push((parameter.name.as_str(), self.parameter_type(parameter)?, &parameter.span));
            let recorded = self
                .compiler
                .host
                .recorded(self.scope, &parameter.name)
                .default
                .filter(|_| self.is_scope_of(definition));
            defaults.push(match (recorded, &parameter.default) {
                (None, Some(default)) => Some(self.constant(default)?),
                (recorded, _) => recorded,
            });
        }
        declared.extend(captured);
        if let Some(returns) = &definition.returns {
            self.results = self.signature_types("return", returns)?;
            if self.results.iter().any(|result| result.stream.is_some()) {
                return Err(Diagnostic::new("stream", "a function cannot return a stream", &returns.span));
            }
            if self.results.iter().any(|result| result.array().is_dynamic()) {
                return Err(Diagnostic::new("array-size", "a result needs a known size", &returns.span));
            }
        }
        self.rebound = syntax::rebound_names(definition);
        let assigned = assigned_names(&definition.body);
        let mut parameters = Vec::new();
        for (position, (name, annotation, span)) in declared.iter().enumerate() {
            if annotation.host_pipe.is_some() && self.compiler.active.len() == 1 {
                self.declare_dynamic_pipe(name, annotation, position, span)?;
            } else {
                parameters.push(self.parameter(name, annotation, assigned.contains(name), span)?);
            }
        }
        let exits = self.function_body(&definition.body)?;
        self.finish(definition, parameters, exits)?;
        let parameters = declared.into_iter().map(|(_, annotation, _)| annotation).collect();
        Ok(Instance { name: self.name, parameters, defaults, results: self.results })
    }

    pub fn parameter(
        &mut self,
        name: &str,
        annotation: &Annotation,
        assigned: bool,
        span: &Span,
    ) -> Compiled<Value> {
        let value = self.builder.values.add_like(Self::value_data(annotation, Some(name)));
        let element = annotation.element.clone();
        self.inference.declare(value);
        let binding = if annotation.stream.is_some() {
            self.stream_binding(value, annotation)
        } else if !annotation.shape.is_empty() {
            self.at(span, |lowering| lowering.apply_markers(value, annotation))?;
            Binding::Array(View::whole(value, element, &annotation.shape))
        } else if assigned {
            let cell = self.builder.variable(element.scalar, Some(name));
            self.inference.declare(cell);
            self.builder.store(value, cell, Vec::new());
            Binding::Variable { cell, element, guessed: false }
        } else {
            self.parameter_indices.insert(value, None);
            Binding::Fixed(Self::element_term(value, &element), "a parameter")
        };
        self.scopes.bind(name, binding, span);
        Ok(value)
    }

    /// Ends the body and adds the function to the module. `exits` says that no path reaches its end.
    pub fn finish(&mut self, definition: &Definition, parameters: Vec<Value>, exits: bool) -> Compiled<()> {
        let results: Vec<_> = self.results.iter().map(|result| Self::value_data(result, None)).collect();
        if let (false, Some(returns)) = (exits || results.is_empty(), &definition.returns) {
            return Err(Diagnostic::new(
                "missing-return",
                format!("`{}` can reach its end without returning a value", definition.name),
                &returns.span,
            )
            .help("end every path with `return`"));
        }
        if !matches!(self.builder.block.last(), Some(Operation { kind: Kind::Return(_), .. })) {
            let unreached = results.iter().map(|result| match &result.value_type {
                Type::Array(array) => self.builder.allocate(array.clone(), None),
                scalar => self.builder.constant(scalar.element(), 0),
            });
            let unreached = unreached.collect();
            self.builder.effect(Kind::Return(unreached));
        }
        let Builder { values, block, .. } = std::mem::take(&mut self.builder);
        let body = self.prologue.drain(..).chain(block).collect();
        let mut function = Function {
            name: self.name.clone(),
            parameters,
            results,
            body,
            values,
            span: definition.span.clone(),
            attributes: self.result_encodings()?,
        };
        if self.is_region {
            function.attributes.set(Key::DATAFLOW, ());
            function.attributes.set(Key::REGION, ());
        }
        let (compiler, inference) = (&mut *self.compiler, &self.inference);
        alluvion_ir::limits::with_deep_stack(|| {
            inference.revise(&mut function, compiler.choices)?;
            crate::table::copy_written_tables(&mut function, &self.tables, &compiler.effects);
            if self.is_region {
                alluvion_dataflow::separate_state(&mut compiler.module, &mut function, &mut compiler.effects);
            }
            compiler.effects.add(&compiler.module, &function);
            Compiled::Ok(())
        })?;
        compiler.module.functions.insert(function.name.clone(), function);
        Ok(())
    }
}
