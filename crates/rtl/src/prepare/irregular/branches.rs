//! Finds the branches of a loop that keep a variable's next value waiting, and which way to guess each.
//!
//! It only proposes. Its delays are rough, and the scheduler then says what a proposal is worth.

use std::collections::{BTreeMap, BTreeSet};

use alluvion_ir::{Binary, Kind, Operation, Value, Values};
use rustc_hash::FxHashMap;

/// A loop that carries more variables is not searched, because each is followed on its own.
const MAX_VARIABLES: usize = 32;
/// Each is scheduled afresh.
const MAX_PROPOSALS: usize = 3;
const MAX_GUESSES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    /// The condition is late, and both arms are quick.
    AsBefore,
    /// The other arm is slow.
    Always(bool),
}

/// By the condition.
pub type Guesses = BTreeMap<Value, Guess>;

type DerivationId = usize;
/// What each scalar variable holds at some place in a trip, if that is not what it held at the start.
type Variables = BTreeMap<Value, DerivationId>;

/// How one value of a trip comes about.
struct Derivation {
    operands: Vec<DerivationId>,
    /// About how many stages it adds.
    stages: usize,
    /// For a choice, its condition. That is the first operand, and the two arms follow.
    condition: Option<Value>,
    /// Whether more than counters and invariants decide it.
    is_data: bool,
}

struct Trip<'function> {
    values: &'function Values,
    is_memory: &'function dyn Fn(Value) -> bool,
    /// Operands come first. The very first stands for all that is known before the trip.
    terms: Vec<Derivation>,
    results: FxHashMap<Value, DerivationId>,
    /// The variables as the trip finds them.
    carried: Variables,
}

const KNOWN: DerivationId = 0;

/// Sets of guesses, each of which shortens the recurrences further than the one before.
pub fn propose_guesses(
    pipeline: &Operation,
    values: &Values,
    is_memory: &dyn Fn(Value) -> bool,
) -> Vec<Guesses> {
    let known = Derivation { operands: Vec::new(), stages: 0, condition: None, is_data: false };
    let mut trip = Trip {
        values,
        is_memory,
        terms: vec![known],
        results: FxHashMap::default(),
        carried: Variables::new(),
    };
    let statements: Vec<_> = pipeline.blocks().flatten().cloned().collect();
    let last = trip.follow(&statements, Variables::new(), true).unwrap_or_default();
    let updates = trip.carried.iter().filter_map(|(variable, first)| Some((*first, *last.get(variable)?)));
    let updates: Vec<_> = updates.collect();
    if updates.len() > MAX_VARIABLES {
        return Vec::new();
    }
    let mut recurrences: Vec<_> =
        updates.into_iter().map(|(first, last)| Recurrence::new(&trip, first, last)).collect();
    let longest = recurrences.iter().filter_map(|each| each.delays[each.last]).max().unwrap_or(0);
    let mut proposals = Vec::new();
    for stages in (0..longest).rev() {
        let mut guesses = Guesses::new();
        for recurrence in &mut recurrences {
            merge(&mut guesses, recurrence.shortened(recurrence.last, stages).unwrap_or_default());
        }
        if (1..=MAX_GUESSES).contains(&guesses.len()) && !proposals.contains(&guesses) {
            proposals.push(guesses);
        }
    }
    proposals.truncate(MAX_PROPOSALS);
    proposals
}

/// A fixed guess also serves where the condition is merely late.
fn merge(guesses: &mut Guesses, more: Guesses) {
    for (condition, guess) in more {
        let known = guesses.entry(condition).or_insert(guess);
        if *known == Guess::AsBefore {
            *known = guess;
        }
    }
}

impl Trip<'_> {
    fn add(
        &mut self,
        operands: Vec<DerivationId>,
        stages: usize,
        condition: Option<Value>,
        is_data: bool,
    ) -> DerivationId {
        let is_data = is_data || operands.iter().any(|operand| self.terms[*operand].is_data);
        self.terms.push(Derivation { operands, stages, condition, is_data });
        self.terms.len() - 1
    }

    fn term(&self, value: Value) -> DerivationId {
        self.results.get(&value).copied().unwrap_or(KNOWN)
    }

    fn held(&mut self, variables: &Variables, variable: Value) -> DerivationId {
        if let Some(term) = variables.get(&variable).or(self.carried.get(&variable)) {
            return *term;
        }
        let first = self.add(Vec::new(), 0, None, true);
        self.carried.insert(variable, first);
        first
    }

    /// The variables after a block. `None` if it always ends the loop, which a `break` does if it `can_end`.
    fn follow(&mut self, block: &[Operation], mut variables: Variables, can_end: bool) -> Option<Variables> {
        for (position, operation) in block.iter().enumerate() {
            match &operation.kind {
                Kind::If { condition, then, otherwise } => {
                    let jumps = |arm: &[Operation]| arm.last().is_some_and(Operation::is_jump);
                    // What follows a jump belongs to the other arm.
                    let rest =
                        if jumps(then) || jumps(otherwise) { Some(&block[position + 1..]) } else { None };
                    let arms = [then, otherwise].map(|arm| {
                        let after = self.follow(arm, variables.clone(), can_end)?;
                        self.follow(rest.filter(|_| !jumps(arm)).unwrap_or_default(), after, can_end)
                    });
                    variables = self.chosen(*condition, arms)?;
                    if rest.is_some() {
                        break;
                    }
                }
                Kind::Break if can_end => return None,
                Kind::For(once) => variables = self.follow(&once.body, variables, false)?,
                Kind::Allocate { .. } => _ = variables.insert(operation.result(), KNOWN),
                Kind::Store { value, array, indices } if indices.is_empty() => {
                    variables.insert(*array, self.term(*value));
                }
                Kind::Load { array, indices } if indices.is_empty() => {
                    let term = self.held(&variables, *array);
                    self.results.insert(operation.result(), term);
                }
                _ => self.compute(operation),
            }
        }
        Some(variables)
    }

    fn chosen(&mut self, condition: Value, arms: [Option<Variables>; 2]) -> Option<Variables> {
        let [Some(then), Some(otherwise)] = arms else { return arms.into_iter().flatten().next() };
        let changed: BTreeSet<_> = then.keys().chain(otherwise.keys()).copied().collect();
        let choose = |variable| {
            let [first, second] = [&then, &otherwise].map(|arm| self.held(arm, variable));
            let operands = vec![self.term(condition), first, second];
            (variable, if first == second { first } else { self.add(operands, 0, Some(condition), false) })
        };
        Some(changed.into_iter().map(choose).collect())
    }

    fn compute(&mut self, operation: &Operation) {
        let is_float = |value: &Value| self.values.scalar(*value).is_float();
        let stages = match &operation.kind {
            Kind::Load { array, .. } => usize::from((self.is_memory)(*array)),
            Kind::Binary(Binary::Minimum | Binary::Maximum, ..) => 0,
            Kind::Binary(operator, left, _) if operator.divides() || is_float(left) => 2,
            Kind::Binary(Binary::Multiply, ..) => 1,
            Kind::Cast(operand) if is_float(operand) || is_float(&operation.result()) => 2,
            Kind::FusedMultiplyAdd(..) => 2,
            _ => 0,
        };
        let condition = if let Kind::Select(condition, ..) = operation.kind { Some(condition) } else { None };
        let operands = operation.operands().iter().map(|operand| self.term(*operand)).collect();
        let term = self.add(operands, stages, condition, !operation.is_pure());
        self.results.extend(operation.results.iter().map(|result| (*result, term)));
    }
}

/// The way from one variable at the start of a trip to the same at its end.
struct Recurrence<'trip> {
    terms: &'trip [Derivation],
    last: DerivationId,
    /// For each term that depends on the variable, the stages since.
    delays: Vec<Option<usize>>,
    answers: FxHashMap<(DerivationId, usize), Option<Guesses>>,
}

impl<'trip> Recurrence<'trip> {
    fn new(trip: &'trip Trip, first: DerivationId, last: DerivationId) -> Self {
        let mut delays = Vec::<Option<usize>>::new();
        for (id, term) in trip.terms.iter().enumerate() {
            let latest = term.operands.iter().filter_map(|operand| delays[*operand]).max();
            delays.push(if id == first { Some(0) } else { latest.map(|delay| delay + term.stages) });
        }
        Self { terms: &trip.terms, last, delays, answers: FxHashMap::default() }
    }

    /// The guesses with which a term takes at most so many stages.
    fn shortened(&mut self, id: DerivationId, stages: usize) -> Option<Guesses> {
        if self.delays[id].is_none_or(|delay| delay <= stages) {
            return Some(Guesses::new());
        } else if let Some(known) = self.answers.get(&(id, stages)) {
            return known.clone();
        }
        let term = &self.terms[id];
        let answer = match term.condition {
            Some(condition) => self.shortened_choice(term, condition, stages),
            None => stages.checked_sub(term.stages).and_then(|left| {
                term.operands.iter().try_fold(Guesses::new(), |mut guesses, operand| {
                    merge(&mut guesses, self.shortened(*operand, left)?);
                    Some(guesses)
                })
            }),
        };
        self.answers.insert((id, stages), answer.clone());
        answer
    }

    fn shortened_choice(&mut self, term: &Derivation, condition: Value, stages: usize) -> Option<Guesses> {
        let [test, then, otherwise] =
            [0, 1, 2].map(|position| self.shortened(term.operands[position], stages));
        let can_guess = self.terms[term.operands[0]].is_data;
        let own = |guess| can_guess.then(|| Guesses::from([(condition, guess)]));
        let parts = match (then, otherwise) {
            (Some(then), Some(otherwise)) => {
                // One guess at the whole test beats fixed ones at its parts.
                let test = test.filter(|guesses| guesses.values().all(|guess| *guess == Guess::AsBefore));
                vec![test.or_else(|| own(Guess::AsBefore))?, then, otherwise]
            }
            (Some(then), None) => vec![own(Guess::Always(true))?, then],
            (None, Some(otherwise)) => vec![own(Guess::Always(false))?, otherwise],
            (None, None) => return None,
        };
        let mut guesses = Guesses::new();
        for part in parts {
            merge(&mut guesses, part);
        }
        Some(guesses)
    }
}
