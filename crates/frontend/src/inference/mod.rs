//! The types of literals, where code that comes later decides them.
//!
//! The front end emits IR in one walk, so it cannot know at `total = 0` what will be added, or at
//! `x * 0.3` how many bits of the product will be kept. It makes a first choice, studies each
//! finished function, and compiles the kernel again if another choice is better. Choices only grow
//! after their first revision, so this ends, usually with the first or the second attempt.

mod fractions;
mod origins;
mod variables;

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Function, Scalar, Span, Value};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::fractions::exact_literal;
pub use self::variables::AFFINE;
use crate::function::Lowering;
use crate::syntax::Statement;
use crate::{Compiled, Host, HostResult, Term};

/// A function's name, a place in its source, and how often that place was compiled before.
pub type Occurrence = (String, usize, usize);

/// What one attempt at compiling a kernel hands to the next.
#[derive(Default)]
pub struct Choices {
    /// The variables that outgrew their literals.
    variables: FxHashMap<Occurrence, variables::Choice>,
    /// The bits after the point that each literal or quotient needs. It may be infinite.
    fractions: FxHashMap<Occurrence, f64>,
    /// What Python's calls gave, each with what identifies the call.
    answers: Vec<((usize, i32), Term)>,
    answers_given: usize,
    revised: bool,
}

impl Choices {
    /// Whether the attempt that just ended was made with a choice that has since been revised.
    pub fn need_another_attempt(&mut self) -> bool {
        self.answers_given = 0;
        std::mem::take(&mut self.revised)
    }
}

/// The open choices of one function while it is compiled.
#[derive(Default)]
pub struct Inference {
    occurrences: FxHashMap<usize, usize>,
    variables: IndexMap<Value, variables::Variable>,
    approximations: FxHashMap<Value, fractions::Approximation>,
    /// The values and arrays that come from a float literal, each with its [`Lowering::source_width`].
    from_literals: FxHashMap<Value, u32>,
    /// The values that have nothing but literals to take their type from.
    untyped: FxHashSet<Value>,
    /// Values and variables whose type the user wrote.
    declared: FxHashSet<Value>,
    /// The names that are given a value more than once, as a whole or in part.
    reassigned: FxHashSet<String>,
    /// The operands of `.bitcast()` and `.reverse()`, whose results depend on the operand's width.
    reinterpreted: Vec<(Value, Span)>,
}

impl Inference {
    /// Says that the user wrote the type of this value or variable.
    pub fn declare(&mut self, value: Value) {
        self.declared.insert(value);
        self.from_literals.remove(&value);
        self.untyped.remove(&value);
    }

    /// Checks the function's choices against its finished body.
    pub fn revise(&self, function: &mut Function, choices: &mut Choices) -> Compiled<()> {
        if !self.variables.is_empty() {
            variables::revise(self, function, &Ranges::new(function), choices)?;
        }
        if !self.approximations.is_empty() {
            fractions::revise(self, function, choices);
        }
        Ok(())
    }
}

impl Lowering<'_, '_> {
    /// The statements of a whole function. Says whether no path reaches their end.
    pub fn function_body(&mut self, body: &[Statement]) -> Compiled<bool> {
        let mut seen = FxHashSet::default();
        for name in crate::function::assignments(body) {
            if !seen.insert(name) {
                self.inference.reassigned.insert(name.to_owned());
            }
        }
        self.statements(body).inspect_err(|_| self.widen_after_error())
    }

    fn occurrence(&mut self) -> Occurrence {
        let place = self.builder.span.range().start;
        let count = self.inference.occurrences.entry(place).or_default();
        *count += 1;
        (self.name.clone(), place, *count)
    }

    /// Runs the user's Python once over all attempts, since it may draw random numbers or keep a
    /// count. From the first question that an earlier attempt did not ask, it runs again.
    pub fn ask_once(
        &mut self,
        detail: i32,
        ask: impl FnOnce(&mut dyn Host) -> HostResult<Term>,
    ) -> Compiled<Term> {
        let question = (self.builder.span.range().start, detail);
        let choices = &mut *self.compiler.choices;
        if choices.answers.get(choices.answers_given).is_none_or(|(asked, _)| *asked != question) {
            choices.answers.truncate(choices.answers_given);
            match ask(self.compiler.host) {
                Ok(answer) => choices.answers.push((question, answer)),
                Err(problem) => return Err(self.python_error(problem)),
            }
        }
        choices.answers_given += 1;
        Ok(choices.answers[choices.answers_given - 1].1.clone())
    }
}

/// The bits before the point of a number's magnitude.
pub fn magnitude_bits(scalar: Scalar) -> i32 {
    scalar.width() as i32 - scalar.fraction() - i32::from(scalar.is_signed())
}
