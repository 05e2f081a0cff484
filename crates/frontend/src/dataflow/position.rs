//! An instance's position. It stays symbolic, so that instances can share one function. Where
//! compile-time code needs its value, the question and its answer are noted; every instance that
//! gives the same answers gets the same function.

use alluvion_ir::{Diagnostic, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::function::{Compiler, Lowering};
use crate::scope::Binding;
use crate::syntax::{self, Expression, ExpressionKind, Statement, StatementKind};
use crate::{Compiled, Object, Term};

const POSITION: &str = "the kernel's position";

/// The instance that a kernel's body is being compiled for.
#[derive(Default)]
pub struct Placement {
    pub at: Vec<i64>,
    /// One for each axis; none if the position is compiled in.
    pub parameters: Vec<Value>,
    pub questions: Vec<(Question, String)>,
    /// Calls to `get_pid` so far.
    reads: usize,
    /// Names that are assigned more than once.
    variables: FxHashSet<String>,
}

/// A compile-time expression that depends on the position, with the kernel's names that it uses.
pub struct Question {
    expression: Box<Expression>,
    bindings: Vec<(String, Term)>,
    parameters: Vec<Value>,
    /// By the part of the expression and the values that it reads.
    answers: FxHashMap<(*const Expression, Vec<i64>), Term>,
}

/// Which function an instance gets.
#[derive(Default)]
pub struct Decisions {
    nodes: Vec<Decision>,
}

enum Decision {
    Ask(Question, FxHashMap<String, usize>),
    Use(usize),
}

impl Placement {
    pub fn new(at: &[i64], parameters: Vec<Value>, body: &[Statement]) -> Self {
        let (mut assigned, mut variables) = (FxHashSet::default(), FxHashSet::default());
        syntax::walk(body, &mut |statement| {
            if matches!(statement.kind, StatementKind::Assign { .. } | StatementKind::Update { .. }) {
                let names = statement.targets().iter().flat_map(plain_names).flatten();
                variables.extend(names.filter(|name| !assigned.insert(*name)).map(str::to_owned));
            }
        });
        Self { at: at.to_vec(), parameters, variables, ..Self::default() }
    }

    /// Whether it is an integer, or a tuple of them, that follows from the position alone.
    fn decides(&self, term: &Term) -> bool {
        match term {
            Term::Integer(_) => true,
            Term::Tuple(items) => items.iter().all(|item| self.decides(item)),
            Term::Index(expression, _) => !expression.uses_any(|value| !self.parameters.contains(&value)),
            _ => false,
        }
    }
}

/// The names that a target assigns, with `None` for each part that is not a name.
fn plain_names(target: &Expression) -> impl Iterator<Item = Option<&str>> {
    let parts =
        if let ExpressionKind::Tuple(parts) = &target.kind { parts } else { std::slice::from_ref(target) };
    parts.iter().map(Expression::as_name)
}

impl Question {
    /// The term at a position. Each number that depends on it is added to `read`.
    fn resolved(&self, term: &Term, at: &[i64], read: &mut Vec<i64>) -> Term {
        match term {
            Term::Tuple(items) => {
                Term::Tuple(items.iter().map(|item| self.resolved(item, at, read)).collect())
            }
            Term::Index(expression, _) => {
                let axis = |value| self.parameters.iter().position(|parameter| *parameter == value);
                read.push(
                    expression.evaluate(&mut |value| at[axis(value).expect("it follows from the position")]),
                );
                Term::integer(read[read.len() - 1])
            }
            other => other.clone(),
        }
    }

    fn answer(&mut self, compiler: &mut Compiler, scope: Object, at: &[i64]) -> Compiled<Term> {
        let mut answers = std::mem::take(&mut self.answers);
        let answer = self.evaluate(&self.expression, compiler, scope, at, &mut answers);
        self.answers = answers;
        answer
    }

    /// The operands of `and` and `or` are remembered one by one, since each reads few axes.
    fn evaluate(
        &self,
        part: &Expression,
        compiler: &mut Compiler,
        scope: Object,
        at: &[i64],
        answers: &mut FxHashMap<(*const Expression, Vec<i64>), Term>,
    ) -> Compiled<Term> {
        if let ExpressionKind::Logical { all, operands } = &part.kind {
            let mut last = Term::None;
            for operand in operands {
                last = crate::with_room(|| self.evaluate(operand, compiler, scope, at, answers))?;
                let truth = match last {
                    Term::Bool(truth) => truth,
                    _ => Lowering::new(compiler, scope, String::new()).constant_truth(last.clone())?,
                };
                if truth != *all {
                    break;
                }
            }
            return Ok(last);
        }
        let (mut read, mut bindings) = (Vec::new(), Vec::new());
        part.for_each_name(&mut |name| {
            let found = self.bindings.iter().find(|(known, _)| known == name);
            bindings.extend(found.map(|(_, term)| (name, self.resolved(term, at, &mut read))));
        });
        let key = (std::ptr::from_ref(part), read);
        if !answers.contains_key(&key) {
            let mut lowering = Lowering::new(compiler, scope, String::new());
            for (name, term) in bindings {
                lowering.scopes.bind(name, Binding::Fixed(term, "a constant"), &part.span);
            }
            answers.insert(key.clone(), lowering.constant(part)?);
        }
        Ok(answers[&key].clone())
    }
}

impl Decisions {
    /// The function of an earlier instance that gave the same answers.
    pub fn find(&mut self, compiler: &mut Compiler, scope: Object, at: &[i64]) -> Option<usize> {
        let mut node = 0;
        loop {
            node = match self.nodes.get_mut(node)? {
                Decision::Use(function) => return Some(*function),
                Decision::Ask(question, next) => {
                    let answer = question.answer(compiler, scope, at).ok()?;
                    *next.get(&compiler.fingerprint(&answer))?
                }
            };
        }
    }

    /// Instances that have answered alike so far are asked the same next question.
    pub fn add(&mut self, questions: Vec<(Question, String)>, function: usize) {
        let mut node = 0;
        for (question, answer) in questions {
            if node == self.nodes.len() {
                self.nodes.push(Decision::Ask(question, FxHashMap::default()));
            }
            let fresh = self.nodes.len();
            let Decision::Ask(_, next) = &mut self.nodes[node] else { return };
            node = *next.entry(answer).or_insert(fresh);
        }
        if node == self.nodes.len() {
            self.nodes.push(Decision::Use(function));
        }
    }
}

impl Lowering<'_, '_> {
    /// The position along each axis.
    pub fn coordinates(&self) -> Option<Vec<Term>> {
        let placement = self.placement.as_ref()?;
        Some(match placement.parameters[..] {
            [] => placement.at.iter().copied().map(Term::integer).collect(),
            _ => placement.parameters.iter().map(|parameter| self.index_term((*parameter).into())).collect(),
        })
    }

    pub fn get_pid(&mut self) -> Compiled<Term> {
        let outside = || {
            Diagnostic::new(
                "region",
                "`get_pid` can only be called in the body of a `@df.kernel`",
                &self.builder.span,
            )
        };
        let mut coordinates = self.coordinates().ok_or_else(outside)?;
        for placement in self.placement.iter_mut() {
            placement.reads += 1;
        }
        Ok(if coordinates.len() == 1 { coordinates.remove(0) } else { Term::Tuple(coordinates) })
    }

    pub fn position_reads(&self) -> usize {
        self.placement.as_ref().map_or(0, |placement| placement.reads)
    }

    fn uses_position(&self, expression: &Expression) -> bool {
        let mut uses = false;
        expression.for_each_name(&mut |name| {
            uses |= matches!(self.scopes.get(name), Some(Binding::Fixed(_, POSITION)))
        });
        uses
    }

    /// Gives new names to what follows from the position, or to a region's constants, so that
    /// compile-time code can use them. False if the assignment is an ordinary one.
    /// `reads` is what [`Self::position_reads`] was before `value` was evaluated.
    pub fn bind_known(
        &mut self,
        targets: &[Expression],
        value: &Expression,
        term: &Term,
        reads: usize,
    ) -> Compiled<bool> {
        let [target] = targets else { return Ok(false) };
        let is_new = |name: &str| {
            self.scopes.get(name).is_none()
                && self.placement.as_ref().is_none_or(|placement| !placement.variables.contains(name))
        };
        let what = match &self.placement {
            None if self.is_region && term.is_constant() => "a constant of the region",
            Some(placement)
                if placement.decides(term) && (placement.reads > reads || self.uses_position(value)) =>
            {
                POSITION
            }
            _ => return Ok(false),
        };
        if !plain_names(target).all(|name| name.is_some_and(is_new)) {
            return Ok(false);
        }
        self.bind_target(target, term.clone(), what).map(|()| true)
    }

    /// The value of a compile-time expression, if it depends on a symbolic position.
    pub fn ask_position(&mut self, expression: &Expression) -> Compiled<Option<Term>> {
        let symbolic = self.placement.as_ref().filter(|placement| !placement.parameters.is_empty());
        let Some(placement) = symbolic.filter(|_| self.uses_position(expression)) else { return Ok(None) };
        let (mut bindings, mut known) = (Vec::new(), true);
        expression.for_each_name(&mut |name| match self.scopes.get(name) {
            Some(Binding::Fixed(term, _)) if term.is_constant() || placement.decides(term) => {
                bindings.push((name.to_owned(), term.clone()))
            }
            other => known &= other.is_none(),
        });
        if !known {
            return Ok(None);
        }
        let (expression, parameters) = (Box::new(expression.clone()), placement.parameters.clone());
        let mut question = Question { expression, bindings, parameters, answers: FxHashMap::default() };
        let answer = question.answer(self.compiler, self.scope, &placement.at)?;
        let text = self.compiler.fingerprint(&answer);
        self.placement.as_mut().expect("it was just read").questions.push((question, text));
        Ok(Some(answer))
    }
}
