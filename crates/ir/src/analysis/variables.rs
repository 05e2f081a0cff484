//! The values that a local integer variable or array can hold over a whole run.
//!
//! A store either replaces the contents or adds a step to them. The steps are bounded by the trip
//! counts of the loops around them, or by a test of the variable itself, as in `while k < n`.

use num_traits::{One, Signed, Zero};
use rustc_hash::FxHashMap;

use super::{Interval, Ranges};
use crate::{BigInt, Binary, Function, Kind, Operation, Predicate, Scalar, Value, Values};

/// For each variable, given with the range that it starts in, a range that holds all its values if
/// it fits the variable's type. A variable that may grow without bound is left out.
pub fn variable_ranges(
    function: &Function,
    ranges: &Ranges,
    starts: impl IntoIterator<Item = (Value, Interval)>,
) -> FxHashMap<Value, Interval> {
    let variable = |stored| Variable { stored, steps: Interval::point(0), depth: 0, last_store: 0 };
    let mut analysis = Analysis {
        values: &function.values,
        ranges,
        variables: starts.into_iter().map(|(cell, start)| (cell, variable(start))).collect(),
        definitions: FxHashMap::default(),
        trips: Vec::new(),
        limits: Vec::new(),
        time: 0,
        last_loop_edge: 0,
    };
    analysis.block(&function.body);
    let total = |variable: Variable| variable.stored.combine(Binary::Add, &variable.steps, 0);
    analysis.variables.into_iter().map(|(cell, variable)| (cell, total(variable))).collect()
}

struct Variable {
    /// What replaces the contents, and the limits that tests put on them.
    stored: Interval,
    /// The most that all steps add up to.
    steps: Interval,
    /// The loops around its declaration.
    depth: usize,
    last_store: usize,
}

/// A test which shows that a variable is at most, or at least, `bound`.
struct Limit {
    cell: Value,
    is_upper: bool,
    bound: BigInt,
    /// The loops around the test.
    depth: usize,
}

struct Analysis<'function> {
    values: &'function Values,
    ranges: &'function Ranges,
    variables: FxHashMap<Value, Variable>,
    /// Each value's operation, and its place in program order.
    definitions: FxHashMap<Value, (&'function Kind, usize)>,
    /// The most trips of each enclosing loop. A `while` has no most.
    trips: Vec<Option<BigInt>>,
    limits: Vec<Limit>,
    time: usize,
    last_loop_edge: usize,
}

impl<'function> Analysis<'function> {
    fn block(&mut self, block: &'function [Operation]) {
        for operation in block {
            self.time += 1;
            if let Some(&result) = operation.results.first() {
                self.definitions.insert(result, (&operation.kind, self.time));
                if let Some(variable) = self.variables.get_mut(&result) {
                    variable.depth = self.trips.len();
                }
            }
            match &operation.kind {
                Kind::Load { .. } => {}
                Kind::Store { value, array, .. } => self.store(*value, *array),
                Kind::If { condition, then, otherwise } => {
                    self.guarded(*condition, then);
                    self.block(otherwise);
                }
                Kind::For(counted) => {
                    let counter = self.ranges.of(counted.counter, self.values);
                    let most = (counter.high - counter.low) / counted.step + 1;
                    let trips = counted.trip_count().map_or(most, BigInt::from);
                    self.repeated(Some(trips), |analysis| analysis.block(&counted.body));
                }
                Kind::While { test, condition, body } => self.repeated(None, |analysis| {
                    analysis.block(test);
                    analysis.guarded(*condition, body);
                }),
                _ => {
                    for operand in operation.operands() {
                        self.variables.remove(&operand);
                    }
                }
            }
        }
    }

    fn repeated(&mut self, trips: Option<BigInt>, body: impl FnOnce(&mut Self)) {
        self.last_loop_edge = self.time;
        self.trips.push(trips);
        body(self);
        self.trips.pop();
        self.last_loop_edge = self.time;
    }

    fn guarded(&mut self, condition: Value, block: &'function [Operation]) {
        let outer = self.limits.len();
        self.note_limits(condition, MOST_NESTING);
        self.block(block);
        self.limits.truncate(outer);
    }

    fn note_limits(&mut self, condition: Value, nesting: u32) {
        match self.definitions.get(&condition) {
            Some((Kind::Binary(Binary::And, left, right), _)) if nesting > 0 => {
                for part in [*left, *right] {
                    self.note_limits(part, nesting - 1);
                }
            }
            Some((Kind::Compare(predicate, left, right), _)) if self.values.scalar(*left).is_integer() => {
                let (lesser, greater, gap) = match predicate {
                    Predicate::Less => (*left, *right, 1),
                    Predicate::LessEqual => (*left, *right, 0),
                    Predicate::Greater => (*right, *left, 1),
                    Predicate::GreaterEqual => (*right, *left, 0),
                    _ => return,
                };
                let upper = self.ranges.of(greater, self.values).high - gap;
                let lower = self.ranges.of(lesser, self.values).low + gap;
                for (tested, is_upper, bound) in [(lesser, true, upper), (greater, false, lower)] {
                    if let Some(cell) = self.current_contents(self.before_exact_casts(tested))
                        && self.values[cell].value_type.shape().is_empty()
                    {
                        self.limits.push(Limit { cell, is_upper, bound, depth: self.trips.len() });
                    }
                }
            }
            _ => {}
        }
    }

    /// The variable whose load `value` is, if nothing can have changed it since.
    fn current_contents(&self, value: Value) -> Option<Value> {
        let (Kind::Load { array, .. }, time) = self.definitions.get(&value)? else { return None };
        (*time > self.variables.get(array)?.last_store.max(self.last_loop_edge)).then_some(*array)
    }

    fn before_exact_casts(&self, value: Value) -> Value {
        self.before_casts(value, |source, target| self.ranges.of(source, self.values).fits(target))
    }

    fn before_casts(&self, mut value: Value, skips: impl Fn(Value, Scalar) -> bool) -> Value {
        while let Some((Kind::Cast(source), _)) = self.definitions.get(&value)
            && self.values.scalar(*source).is_integer()
            && skips(*source, self.values.scalar(value))
        {
            value = *source;
        }
        value
    }

    /// The value before the casts that keep as many bits as `cell` has.
    fn before_wide_casts(&self, value: Value, cell: Value) -> Value {
        self.before_casts(value, |_, target| target.width() >= self.values.scalar(cell).width())
    }

    /// What `value` adds to the current contents of `cell`, if it is such a sum.
    fn step(&self, value: Value, cell: Value, nesting: u32) -> Option<Interval> {
        let value = self.before_wide_casts(value, cell);
        if self.current_contents(value) == Some(cell) {
            return Some(Interval::point(0));
        }
        if nesting == 0 || self.values.scalar(value).width() < self.values.scalar(cell).width() {
            return None;
        }
        let step = |part: &Value| self.step(*part, cell, nesting - 1);
        let range = |part: &Value| self.ranges.of(*part, self.values);
        match self.definitions.get(&value)?.0 {
            Kind::Binary(Binary::Add, left, right) => [(left, right), (right, left)]
                .into_iter()
                .find_map(|(sum, term)| Some(step(sum)?.combine(Binary::Add, &range(term), 0))),
            Kind::Binary(Binary::Subtract, sum, term) => {
                Some(step(sum)?.combine(Binary::Subtract, &range(term), 0))
            }
            Kind::Select(_, chosen, otherwise) => Some(step(chosen)?.union(&step(otherwise)?)),
            _ => None,
        }
    }

    fn store(&mut self, value: Value, cell: Value) {
        if !self.variables.contains_key(&cell) {
            return;
        }
        let step = self.step(value, cell, MOST_NESTING);
        let replacement = self.ranges.of(self.before_wide_casts(value, cell), self.values);
        let mut variable = self.variables.remove(&cell).expect("it was just found");
        variable.last_store = self.time;
        match step {
            None => variable.stored = variable.stored.union(&replacement),
            Some(Interval { low, high }) => {
                for (is_upper, step) in [(false, low.min(BigInt::zero())), (true, high.max(BigInt::zero()))] {
                    if !step.is_zero() && self.add_step(cell, &mut variable, is_upper, step).is_none() {
                        return;
                    }
                }
            }
        }
        self.variables.insert(cell, variable);
    }

    /// Counts a step once for each time that it can be taken after the last test of the variable.
    fn add_step(&self, cell: Value, variable: &mut Variable, is_upper: bool, step: BigInt) -> Option<()> {
        let repeats = |depth: usize| {
            self.trips[depth..].iter().try_fold(BigInt::one(), |all, trips| Some(all * trips.as_ref()?))
        };
        let unguarded = repeats(variable.depth).map(|count| count * &step);
        let limit = self.limits.iter().rfind(|limit| limit.cell == cell && limit.is_upper == is_upper);
        let guarded = limit.and_then(|limit| Some((&limit.bound, repeats(limit.depth)? * &step)));
        let total = match (guarded, unguarded) {
            (Some((bound, total)), unguarded)
                if unguarded.as_ref().is_none_or(|other| (bound + &total).abs() < other.abs()) =>
            {
                variable.stored = variable.stored.union(&Interval::point(bound.clone()));
                total
            }
            (_, unguarded) => unguarded?,
        };
        if is_upper {
            variable.steps.high += total;
        } else {
            variable.steps.low += total;
        }
        Some(())
    }
}

/// How deep a condition or a sum is searched. The search branches, so it must stay shallow.
const MOST_NESTING: u32 = 6;
