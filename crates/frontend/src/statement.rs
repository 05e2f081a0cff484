//! Statements other than assignments and loops.

use alluvion_ir::limits::MAX_OPERATIONS;
use alluvion_ir::{Diagnostic, FaultKind, Kind, Scalar, Value};

use crate::function::Lowering;
use crate::scope::Binding;
use crate::syntax::{self, Expression, ExpressionKind, Statement, StatementKind};
use crate::{Compiled, Meaning, Term};

/// Text with run-time values in it: one more piece than values.
pub struct Template {
    pub pieces: Vec<String>,
    pub values: Vec<Value>,
}

impl Template {
    pub fn new(start: &str) -> Self {
        Self { pieces: vec![start.to_owned()], values: Vec::new() }
    }

    pub fn push_text(&mut self, text: &str) {
        *self.pieces.last_mut().expect("there is always a piece") += text;
    }
}

impl Lowering<'_, '_> {
    /// Compiles statements in the current block. True if no path reaches their end.
    pub fn statements(&mut self, statements: &[Statement]) -> Compiled<bool> {
        // After a `meta_if` or `meta_elif`: whether a branch of its chain has been taken.
        let mut chain = None;
        for statement in statements {
            let previous = chain.take();
            let exits = self.at(&statement.span.first_line(), |lowering| {
                lowering.check_size()?;
                match &statement.kind {
                    StatementKind::With { context, target, body } => {
                        lowering.with(context, target.as_ref(), body, previous, &mut chain)
                    }
                    kind => lowering.statement(kind),
                }
            })?;
            if exits {
                return Ok(true);
            }
            self.certain = self.certain && !syntax::may_stop_early(std::slice::from_ref(statement));
        }
        Ok(false)
    }

    pub fn check_size(&self) -> Compiled<()> {
        match self.builder.values.count() > MAX_OPERATIONS {
            true => Err(self
                .error(
                    "too-large",
                    format!("the function has more than {MAX_OPERATIONS} operations once it is unrolled"),
                )
                .help("use `range` in place of `meta_for`")),
            false => Ok(()),
        }
    }

    pub fn block(&mut self, statements: &[Statement]) -> Compiled<bool> {
        self.in_block(|lowering| lowering.statements(statements))
    }

    fn statement(&mut self, kind: &StatementKind) -> Compiled<bool> {
        match kind {
            StatementKind::Expression(Expression {
                kind: ExpressionKind::Call { callee, arguments, keywords },
                span,
            }) => {
                self.at(span, |lowering| lowering.call(callee, arguments, keywords, false))?;
            }
            StatementKind::Expression(expression) => drop(self.evaluate(expression)?),
            StatementKind::Assign { targets, value } => self.assign(targets, value)?,
            StatementKind::Declare { target, annotation, value } => {
                self.declare(target, annotation, value.as_ref())?
            }
            StatementKind::Update { target, operator, value } => self.update(target, *operator, value)?,
            StatementKind::For { target, iterable, body, otherwise } => {
                return self.for_loop(target, iterable, body, otherwise);
            }
            StatementKind::While { test, body, otherwise } => return self.while_loop(test, body, otherwise),
            StatementKind::If { test, then, otherwise } => return self.if_statement(test, then, otherwise),
            StatementKind::Assert { test, message } => self.assert(test, message.as_ref())?,
            StatementKind::Return(value) => return self.return_statement(value.as_ref()).map(|()| true),
            StatementKind::Break | StatementKind::Continue => {
                let flag = *self
                    .loops
                    .last()
                    .ok_or_else(|| self.error("unsupported", "this is not inside a run-time loop"))?;
                if let (Some(flag), StatementKind::Break) = (flag, kind) {
                    let broken = self.builder.constant(Scalar::BOOL, 1);
                    self.builder.store(broken, flag, Vec::new());
                }
                self.builder.effect(if matches!(kind, StatementKind::Break) {
                    Kind::Break
                } else {
                    Kind::Continue
                });
                return Ok(true);
            }
            StatementKind::Define(definition) if !definition.decorators.is_empty() => {
                self.launch_kernel(definition)?
            }
            StatementKind::Define(definition) => {
                self.scopes.bind(
                    &definition.name,
                    Binding::Fixed(Term::Function(definition.clone()), "a function"),
                    &definition.span,
                );
            }
            StatementKind::Pass | StatementKind::With { .. } => {}
            StatementKind::Other(class) => return Err(self.unsupported(class)),
        }
        Ok(false)
    }

    fn unsupported(&self, class: &str) -> Diagnostic {
        let (what, instead) = match class {
            "Try" | "TryStar" => ("`try`", "test for the failure with `if`"),
            "Raise" => ("`raise`", "write `assert condition, \"message\"`"),
            "Match" => ("`match`", "write `if` and `elif`"),
            "Global" | "Nonlocal" => (
                "assigning to an outer name",
                "return the value, or keep it in a local such as `count: int32 @ Stateful = 0`",
            ),
            "Import" | "ImportFrom" => ("`import`", "import at the top of the file"),
            "Delete" => ("`del`", "remove it: a variable ends with its block"),
            "ClassDef" => ("`class`", "describe the fields with `Struct`, outside the kernel"),
            "With" => ("`with` of several items", "nest one `with` inside another"),
            _ => ("this statement", "use assignments, `if`, `for`, `while` and calls"),
        };
        self.error("unsupported", format!("{what} is not supported in a kernel")).help(instead)
    }

    fn if_statement(
        &mut self,
        test: &Expression,
        then: &[Statement],
        otherwise: &[Statement],
    ) -> Compiled<bool> {
        let condition = match self.condition(test)? {
            Term::Bool(taken) => return self.block(if taken { then } else { otherwise }),
            condition => self.convert(condition, Scalar::BOOL)?,
        };
        let (then, then_exits) = self.conditionally(|lowering| lowering.block(then))?;
        let (otherwise, otherwise_exits) = self.conditionally(|lowering| lowering.block(otherwise))?;
        self.builder.effect(Kind::If { condition, then, otherwise });
        Ok(then_exits && otherwise_exits)
    }

    fn with(
        &mut self,
        context: &Expression,
        target: Option<&Expression>,
        body: &[Statement],
        previous: Option<bool>,
        chain: &mut Option<bool>,
    ) -> Compiled<bool> {
        let not_meta = |lowering: &Self| {
            lowering.error(
                "unsupported",
                "`with` in a kernel takes `meta_if`, `meta_elif`, `meta_else` or `meta_for`",
            )
        };
        let ExpressionKind::Call { callee, arguments, .. } = &context.kind else {
            return Err(not_meta(self));
        };
        let callee = self.evaluate(callee)?;
        let Some(Meaning::Library { name, .. }) = self.meaning(&callee) else { return Err(not_meta(self)) };
        let taken_before = match (name.as_str(), arguments.len()) {
            ("meta_for", 1..=3) => return self.unrolled_loop(arguments, target, body),
            ("meta_if", 1) => false,
            ("meta_elif", 1) | ("meta_else", 0) => previous.ok_or_else(|| {
                self.error("unsupported", format!("`{name}` must directly follow a `meta_if` or `meta_elif`"))
            })?,
            ("meta_for" | "meta_if" | "meta_elif" | "meta_else", count) => {
                return Err(self.error("arguments", format!("`{name}` cannot take {count} arguments")));
            }
            _ => return Err(not_meta(self)),
        };
        let taken = !taken_before
            && match arguments.first() {
                Some(test) => self.constant(test).and_then(|test| self.constant_truth(test))?,
                None => true,
            };
        *chain = (name != "meta_else").then_some(taken_before || taken);
        if taken { self.block(body) } else { Ok(false) }
    }

    fn return_statement(&mut self, value: Option<&Expression>) -> Compiled<()> {
        let results = self.results.clone();
        let terms = match value {
            Some(Expression { kind: ExpressionKind::Tuple(items), .. }) if items.len() == results.len() => {
                items
                    .iter()
                    .zip(&results)
                    .map(|(item, result)| self.evaluate_for(item, result.element.scalar))
                    .collect::<Compiled<_>>()?
            }
            Some(value) => match results.first().map(|result| result.element.scalar) {
                Some(scalar) => self.evaluate_for(value, scalar)?,
                None => self.evaluate(value)?,
            }
            .into_items(),
            None => Vec::new(),
        };
        let terms: Vec<_> = terms.into_iter().filter(|term| !matches!(term, Term::None)).collect();
        if terms.len() != results.len() {
            let help =
                "the annotation after `->` lists the results, as in `-> int32` or `-> (int32, float32[4])`";
            return Err(self
                .error(
                    "results",
                    format!(
                        "this returns {} values, but the function declares {}",
                        terms.len(),
                        results.len()
                    ),
                )
                .help(help));
        }
        let values = terms
            .into_iter()
            .zip(&results)
            .map(|(term, result)| self.convert_to(term, result))
            .collect::<Compiled<_>>()?;
        self.builder.effect(Kind::Return(values));
        Ok(())
    }

    fn assert(&mut self, test: &Expression, message: Option<&Expression>) -> Compiled<()> {
        let condition = self.condition(test)?;
        if matches!(condition, Term::Bool(true)) {
            return Ok(());
        }
        let certain = self.certain && matches!(condition, Term::Bool(false));
        let condition = self.convert(condition, Scalar::BOOL)?;
        // Python evaluates the message only on failure.
        let (mut failure, template) = self.conditionally(|lowering| {
            let mut template = Template::new("");
            let message = message
                .map_or(Ok(Term::Text("assertion failed".into())), |message| lowering.evaluate(message))?;
            lowering.show(message, &mut template).map(|()| template)
        })?;
        if certain {
            return Err(self.error(
                "assertion",
                format!("this assertion always fails: {}", template.pieces.join("...")),
            ));
        }
        let kind = Kind::Assert {
            condition,
            fault: FaultKind::Assertion,
            message: template.pieces,
            details: template.values,
        };
        if failure.is_empty() {
            self.builder.effect(kind);
        } else {
            failure.push(alluvion_ir::Operation::new(kind, &[], &self.builder.span));
            let failed = self.builder.not(condition);
            self.builder.effect(Kind::If { condition: failed, then: failure, otherwise: Vec::new() });
        }
        Ok(())
    }

    /// Appends a term as `str` would show it.
    pub fn show(&mut self, term: Term, template: &mut Template) -> Compiled<()> {
        match term {
            Term::Format(parts) => return parts.into_iter().try_for_each(|part| self.show(part, template)),
            Term::Text(text) => template.push_text(&text),
            constant if constant.is_constant() => {
                let text = self.python("str", &[constant])?;
                self.show(text, template)?;
            }
            other => {
                template.values.push(self.number(other)?);
                template.pieces.push(String::new());
            }
        }
        Ok(())
    }
}
