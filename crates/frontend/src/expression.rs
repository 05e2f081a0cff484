//! The walk over expressions, and those that only name or gather other things.

use alluvion_ir::{Diagnostic, Element, Kind, Scalar, walk};

use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{Expression, ExpressionKind, Operator};
use crate::{Compiled, Meaning, Term};

impl Lowering<'_, '_> {
    pub fn evaluate(&mut self, expression: &Expression) -> Compiled<Term> {
        self.at(&expression.span, |lowering| lowering.evaluate_here(expression))
    }

    /// Evaluates something that will be stored as `destination`.
    pub fn evaluate_for(&mut self, expression: &Expression, destination: Scalar) -> Compiled<Term> {
        self.storing(expression, Some(destination), |lowering| lowering.evaluate(expression))
    }

    /// As [`Self::evaluate_all`], for items that will each be stored as `destination`.
    pub fn evaluate_all_for(
        &mut self,
        items: &[Expression],
        destination: Option<Scalar>,
    ) -> Compiled<Vec<Term>> {
        let mut terms = Vec::new();
        for item in items {
            terms.extend(
                self.storing(item, destination, |lowering| {
                    lowering.evaluate_all(std::slice::from_ref(item))
                })?,
            );
        }
        Ok(terms)
    }

    fn storing<T>(
        &mut self,
        expression: &Expression,
        destination: Option<Scalar>,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.stored_expression.replace(expression.span.range());
        let built = self.with_destination(destination, build);
        self.stored_expression = outer;
        built
    }

    /// Evaluates a list of items, spreading those with a `*`.
    pub fn evaluate_all(&mut self, expressions: &[Expression]) -> Compiled<Vec<Term>> {
        let mut terms = Vec::new();
        for expression in expressions {
            match &expression.kind {
                ExpressionKind::Starred(inner) => {
                    let spread = self.evaluate(inner)?;
                    terms.extend(
                        self.sequence(&spread)?
                            .ok_or_else(|| self.mismatch("a tuple or a list after `*`", &spread))?,
                    );
                }
                _ => terms.push(self.evaluate(expression)?),
            }
        }
        Ok(terms)
    }

    /// Evaluates something that must be known at compile time.
    pub fn constant(&mut self, expression: &Expression) -> Compiled<Term> {
        if let Some(answer) = self.ask_position(expression)? {
            return Ok(answer);
        }
        let outer = std::mem::replace(&mut self.compile_time, true);
        let evaluated =
            self.nested(|lowering| lowering.with_destination(None, |lowering| lowering.evaluate(expression)));
        self.compile_time = outer;
        match self.settled(evaluated?.1) {
            term if term.is_constant() => Ok(term),
            term => {
                let problem =
                    format!("this must be known at compile time, but it is {}", self.describe(&term));
                Err(Diagnostic::new("not-constant", problem, &expression.span)
                    .help("use a Python constant, a template parameter or a `ConstExpr`"))
            }
        }
    }

    /// A scalar whose operations have all been folded is a constant again.
    fn settled(&self, term: Term) -> Term {
        match &term {
            Term::Scalar(value) => self
                .builder
                .known(*value)
                .map_or(term.clone(), |raw| Term::Typed(self.builder.scalar(*value), raw.clone())),
            Term::Index(expression, _) => expression.as_constant().map_or(term.clone(), Term::integer),
            _ => term,
        }
    }

    pub fn python_error(&self, problem: String) -> Diagnostic {
        self.error("python", problem)
    }

    /// Lets Python compute with constants.
    pub fn python(&mut self, function: &str, operands: &[Term]) -> Compiled<Term> {
        self.compiler.host.apply(function, operands).map_err(|problem| self.python_error(problem))
    }

    fn evaluate_here(&mut self, expression: &Expression) -> Compiled<Term> {
        let term = match &expression.kind {
            ExpressionKind::Literal(term) => term.clone(),
            ExpressionKind::Name(name) => self.read_name(name, &expression.span)?,
            ExpressionKind::Attribute(base, name) => {
                self.evaluate(base).and_then(|base| self.attribute(base, name))?
            }
            ExpressionKind::Subscript(base, key) => {
                let whole = self.evaluate(base)?;
                let key = self.in_subscript(|lowering| lowering.evaluate(key))?;
                let part = self.subscript(whole.clone(), key)?;
                if let ExpressionKind::Name(name) = &base.kind {
                    self.name_outer_table(&whole, name);
                }
                part
            }
            ExpressionKind::Slice(parts) => self.slice_bounds(parts)?,
            ExpressionKind::Tuple(items) => Term::Tuple(self.evaluate_all(items)?),
            ExpressionKind::List(items) => Term::List(self.evaluate_all(items)?),
            ExpressionKind::Format(parts) => match self.evaluate_all(parts)? {
                parts if parts.iter().all(Term::is_constant) => {
                    let mut template = crate::statement::Template::new("");
                    self.show(Term::Format(parts), &mut template)?;
                    Term::Text(template.pieces.concat())
                }
                parts => Term::Format(parts),
            },
            ExpressionKind::Dictionary(entries) => Term::Dictionary(
                entries
                    .iter()
                    .map(|(key, value)| Ok((self.evaluate(key)?, self.evaluate(value)?)))
                    .collect::<Compiled<_>>()?,
            ),
            ExpressionKind::Starred(_) => return Err(self.error("unsupported", "`*` cannot be used here")),
            ExpressionKind::Named(..) => {
                let problem = "`:=` must start the condition of an `if`, or of a `while` that has no `else`";
                return Err(self.error("unsupported", problem).help("assign on a line of its own"));
            }
            ExpressionKind::Unary(operator, operand) => {
                self.evaluate(operand).and_then(|operand| self.unary(*operator, operand))?
            }
            ExpressionKind::Binary(Operator::ShiftLeft, operand, count) => self.left_shift(operand, count)?,
            ExpressionKind::Binary(Operator::ShiftRight, shifted, back)
                if let ExpressionKind::Binary(Operator::ShiftLeft, operand, count) = &shifted.kind =>
            {
                self.shift_and_back(&shifted.span, operand, count, back)?
            }
            ExpressionKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                self.binary(*operator, left, right)?
            }
            ExpressionKind::Logical { all, operands } => self.logical(*all, operands, false)?,
            ExpressionKind::Compare(first, links) => {
                let first = self.with_destination(None, |lowering| lowering.evaluate(first))?;
                self.with_destination(None, |lowering| lowering.chain(first, links))?
            }
            ExpressionKind::Conditional { test, then, otherwise } => {
                let truth = self.condition(test)?;
                self.choose(truth, &mut |lowering| lowering.evaluate(then), &mut |lowering| {
                    lowering.evaluate(otherwise)
                })?
            }
            ExpressionKind::Call { callee, arguments, keywords } => {
                self.call(callee, arguments, keywords, true)?
            }
            ExpressionKind::Other { class, source, names } => self.in_python(class, source, names)?,
        };
        Ok(if self.compile_time { self.settled(term) } else { term })
    }

    /// In `start:start + 4`, whatever `start` is, the two share its value, so the slice has a size.
    fn slice_bounds(&mut self, [start, stop, step]: &[Option<Box<Expression>>; 3]) -> Compiled<Term> {
        let part = |lowering: &mut Self, part: &Option<Box<Expression>>| {
            part.as_ref().map_or(Ok(Term::None), |part| lowering.evaluate(part))
        };
        let before = self.builder.block.len();
        let mut first = part(self, start)?;
        let mut repeatable = matches!(first, Term::Scalar(_) | Term::Index(..));
        walk(&self.builder.block[before..], &mut |operation| {
            repeatable &= !matches!(operation.kind, Kind::Call { .. } | Kind::Stream { .. })
        });
        let last = match start.as_ref().zip(stop.as_ref().map(|stop| &stop.kind)) {
            Some((start, ExpressionKind::Binary(Operator::Add, same, size)))
                if repeatable && same.span.text() == start.span.text() =>
            {
                let (index, size) = (self.index(first)?, self.evaluate(size)?);
                first = self.index_term(index.clone());
                match size.as_i64() {
                    Some(size) => self.index_term(index + size),
                    None => self.binary(Operator::Add, first.clone(), size)?,
                }
            }
            _ => part(self, stop)?,
        };
        Ok(Term::Slice(Box::new([first, last, part(self, step)?])))
    }

    /// Comprehensions, lambdas and the like, which work when they use only constants.
    fn in_python(&mut self, class: &str, source: &str, names: &[String]) -> Compiled<Term> {
        let mut bindings = Vec::new();
        for name in names {
            match self.scopes.get(name) {
                Some(Binding::Fixed(term, _)) if term.is_constant() => {
                    bindings.push((name.clone(), term.clone()))
                }
                Some(_) => {
                    let (what, instead) = match class {
                        "Lambda" => ("a `lambda`", "define a function with annotated parameters"),
                        "JoinedStr" => {
                            ("a format specification", "print the value as it is, as in `f\"{x}\"`")
                        }
                        "ListComp" | "GeneratorExp" | "SetComp" | "DictComp" => {
                            ("a comprehension", "declare an array, and fill it in a `for` loop")
                        }
                        _ => ("this kind of expression", "write it with numbers, arrays and calls"),
                    };
                    return Err(self
                        .error(
                            "unsupported",
                            format!("{what} cannot use `{name}`, which is known only at run time"),
                        )
                        .help(instead));
                }
                None => {}
            }
        }
        if matches!(class, "Yield" | "YieldFrom" | "Await") {
            return Err(self
                .error("unsupported", "this expression is not supported in a kernel")
                .help("assign or return the value in a statement of its own"));
        }
        let scope = self.scope;
        self.ask_once(0, |host| host.evaluate(scope, source, &bindings))
    }

    pub fn attribute(&mut self, base: Term, name: &str) -> Compiled<Term> {
        let scalar =
            if let Term::Array(view) = &base { Some(view.element.scalar) } else { self.type_of(&base) };
        if let ("bits" | "fracs", Some(scalar)) = (name, scalar) {
            let count = match (name, scalar) {
                ("bits", _) => scalar.width() as i32,
                (_, Scalar::Float(format)) => format.mantissa_bits.into(),
                _ => scalar.fraction(),
            };
            // A type may differ from the last attempt's, and Python's answers after it then do too.
            return self.ask_once(count, |_| Ok(Term::integer(count)));
        }
        match (base, name, scalar) {
            (base @ Term::Record(..), ..) => self.subscript(base, Term::Text(name.to_owned())),
            (Term::Array(view), "T", _) => Ok(Term::Array(view.clone().permuted((0..view.rank()).rev()))),
            (Term::Array(view), "shape", _) => {
                Ok(Term::Tuple((0..view.rank()).map(|axis| self.length(&view, axis)).collect()))
            }
            (Term::Array(view), "size", _) => (0..view.rank()).try_fold(Term::integer(1), |size, axis| {
                let length = self.length(&view, axis);
                self.binary(Operator::Multiply, size, length)
            }),
            (Term::Array(view), "ndim", _) => Ok(Term::integer(view.rank())),
            (base, "reverse" | "copy", Some(_)) => self.method(base, name, Vec::new()),
            (base, ..) if base.is_constant() => {
                self.compiler.host.apply("getattr", &[base.clone(), Term::Text(name.to_owned())]).map_err(
                    |problem| {
                        let known = self
                            .python("dir", &[base])
                            .and_then(|names| self.sequence(&names))
                            .ok()
                            .flatten()
                            .unwrap_or_default();
                        self.python_error(problem).suggest(
                            name,
                            known.into_iter().filter_map(|name| {
                                if let Term::Text(name) = name { Some(name) } else { None }
                            }),
                        )
                    },
                )
            }
            (base, ..) => {
                let problem = format!("{} has no attribute `{name}`", self.describe(&base));
                Err(self
                    .error("unknown-name", problem)
                    .suggest(name, ["T", "shape", "ndim", "bits", "fracs", "bitcast", "reverse", "copy"]))
            }
        }
    }

    pub fn length(&mut self, view: &crate::view::View, axis: usize) -> Term {
        let extent = self.extent(view, axis);
        extent.as_constant().map_or_else(|| self.index_term(extent.clone()), Term::integer)
    }

    fn subscript(&mut self, base: Term, key: Term) -> Compiled<Term> {
        match base {
            base if matches!(base, Term::Function(_))
                || matches!(self.meaning(&base), Some(Meaning::Function)) =>
            {
                let arguments =
                    key.into_items().into_iter().map(|argument| self.settled(argument)).collect::<Vec<_>>();
                match arguments
                    .iter()
                    .find(|argument| !argument.is_constant() && !matches!(argument, Term::Function(_)))
                {
                    Some(argument) => {
                        Err(self.mismatch("a type or a constant as a template argument", argument))
                    }
                    None => Ok(Term::Template(Box::new(base), arguments)),
                }
            }
            Term::Stream(view) => self.select(view, key).map(Term::Stream),
            Term::Record(value, record) => {
                let field =
                    self.field(&Element { record: Some(record), ..self.builder.scalar(value).into() }, key)?;
                Ok(self.extract(value, &field))
            }
            number if number.is_number() => {
                let value = self.number(number)?;
                let field = self.field(&self.builder.scalar(value).into(), key)?;
                Ok(self.extract(value, &field))
            }
            base if base.is_constant() && key.is_constant() => self.python("getitem", &[base, key]),
            Term::Tuple(items) | Term::List(items)
                if key
                    .as_i64()
                    .is_some_and(|index| (-(items.len() as i64)..items.len() as i64).contains(&index)) =>
            {
                Ok(items[key.as_i64().unwrap_or(0).rem_euclid(items.len() as i64) as usize].clone())
            }
            base if matches!(self.meaning(&base), Some(Meaning::Type(_))) => Err(self
                .error("not-constant", "an array's size must be known at compile time")
                .help("use a Python constant, a template parameter or a `ConstExpr`")),
            base => {
                let view = self.as_view(&base)?.ok_or_else(|| self.mismatch("an array", &base))?;
                self.select(view, key).map(|selected| self.read_view(selected))
            }
        }
    }
}
