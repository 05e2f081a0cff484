//! Rebuilds chains of integer additions as trees, which are shallower and need fewer registers. Wrapping
//! addition is associative, so no bit changes. An accumulator is added last, to keep its recurrence short.

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Binary, Builder, Function, Kind, Operation, Scalar, Value, Values, walk};
use rustc_hash::{FxHashMap, FxHashSet};

/// A term, and whether it is subtracted.
type Term = (Value, bool);

struct Chains<'function> {
    values: &'function Values,
    ranges: Ranges,
    definitions: FxHashMap<Value, &'function Operation>,
    /// The one operation that uses a value, if only one does, once.
    users: FxHashMap<Value, Option<&'function Operation>>,
    /// The sums that have become part of a larger one.
    absorbed: FxHashSet<Value>,
}

pub fn balance_sums(function: &mut Function) {
    let mut plans = plan(function);
    function.rewrite(|builder, operation| {
        let Some((terms, last)) = operation.results.first().and_then(|sum| plans.remove(sum)) else {
            return builder.push(operation);
        };
        let scalar = builder.scalar(operation.result());
        let mut sum = tree(builder, &terms, scalar);
        if let Some(last) = last {
            let accumulator = tree(builder, &[last], scalar);
            sum = combine(builder, accumulator, sum);
        }
        let zero = builder.constant(scalar, 0);
        let (sum, _) = combine(builder, (zero, false), sum);
        builder.replace(operation.result(), sum);
    });
}

fn tree(builder: &mut Builder, terms: &[Term], scalar: Scalar) -> Term {
    if let [(only, subtracted)] = *terms {
        return (builder.cast(builder.replacement(only), scalar), subtracted);
    }
    let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
    let (left, right) = (tree(builder, left, scalar), tree(builder, right, scalar));
    combine(builder, left, right)
}

fn combine(builder: &mut Builder, left: Term, right: Term) -> Term {
    match (left.1, right.1) {
        (false, true) => (builder.binary(Binary::Subtract, left.0, right.0), false),
        (true, false) => (builder.binary(Binary::Subtract, right.0, left.0), false),
        (both, _) => (builder.binary(Binary::Add, left.0, right.0), both),
    }
}

/// For each sum of more than two terms, those terms, with its accumulator apart.
fn plan(function: &Function) -> FxHashMap<Value, (Vec<Term>, Option<Term>)> {
    let (mut definitions, mut users, mut sums) = (FxHashMap::default(), FxHashMap::default(), Vec::new());
    walk(&function.body, &mut |operation| {
        definitions.extend(operation.results.iter().map(|result| (*result, operation)));
        for operand in operation.operands() {
            users.entry(operand).and_modify(|only| *only = None).or_insert(Some(operation));
        }
        if matches!(operation.kind, Kind::Binary(Binary::Add | Binary::Subtract, ..)) {
            sums.push(operation.result());
        }
    });
    let (values, ranges) = (&function.values, Ranges::new(function));
    let mut chains = Chains { values, ranges, definitions, users, absorbed: FxHashSet::default() };
    let mut plans = FxHashMap::default();
    for sum in sums.into_iter().rev().filter(|sum| matches!(values.scalar(*sum), Scalar::Integer { .. })) {
        if chains.absorbed.contains(&sum) {
            continue;
        }
        let mut terms = chains.terms(sum);
        if terms.len() > 2 {
            let target = chains.stored_to(sum);
            let accumulator =
                terms.iter().position(|(term, _)| target.is_some() && chains.loaded_from(*term) == target);
            let last = accumulator.map(|position| terms.remove(position));
            plans.insert(sum, (terms, last));
        }
    }
    plans
}

impl Chains<'_> {
    fn terms(&mut self, sum: Value) -> Vec<Term> {
        let (width, mut terms, mut open) = (self.values.scalar(sum).width(), Vec::new(), vec![(sum, false)]);
        while let Some((value, subtracted)) = open.pop() {
            let scalar = self.values.scalar(value);
            // A part that wraps must keep at least the bits that the whole does.
            let is_exact = |part: &Operation| {
                self.ranges.unwrapped(part, self.values).is_some_and(|range| range.fits(scalar))
            };
            let part = self.definitions.get(&value).filter(|part| {
                (value == sum || self.users[&value].is_some()) && (scalar.width() >= width || is_exact(part))
            });
            match part.map(|part| &part.kind) {
                Some(&Kind::Binary(binary @ (Binary::Add | Binary::Subtract), left, right)) => {
                    self.absorbed.insert(value);
                    open.extend([(right, subtracted != (binary == Binary::Subtract)), (left, subtracted)]);
                }
                Some(&Kind::Cast(inner)) if matches!(self.values.scalar(inner), Scalar::Integer { .. }) => {
                    open.push((inner, subtracted))
                }
                _ => terms.push((value, subtracted)),
            }
        }
        terms
    }

    fn stored_to(&self, value: Value) -> Option<Value> {
        let user = (*self.users.get(&value)?)?;
        match user.kind {
            Kind::Store { array, .. } => Some(array),
            Kind::Cast(_) => self.stored_to(user.result()),
            _ => None,
        }
    }

    fn loaded_from(&self, value: Value) -> Option<Value> {
        match self.definitions.get(&value)?.kind {
            Kind::Load { array, .. } => Some(array),
            Kind::Cast(inner) => self.loaded_from(inner),
            _ => None,
        }
    }
}
