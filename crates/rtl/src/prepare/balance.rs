//! Tree-height reduction: a chain of integer additions, or of `min` or `max`, becomes a tree, which is
//! shallower and needs fewer registers. These operators are associative, so no bit changes. An
//! accumulator joins last, to keep its recurrence short.
//!
//! ```text
//! total = total + a + b + c + d     ->     total = total + ((a + b) + (c + d))
//! ```

use alluvion_ir::analysis::Ranges;
use alluvion_ir::{Binary, Builder, Function, Kind, Operation, Scalar, Value, Values, walk};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy)]
struct Summand {
    value: Value,
    is_subtracted: bool,
}

struct Chain {
    /// `Add` stands for subtraction too.
    operator: Binary,
    terms: Vec<Summand>,
    accumulator: Option<Summand>,
}

pub fn balance_sums(function: &mut Function) {
    balance(function, &[Binary::Add], 3);
}

pub fn balance_extremes(function: &mut Function) {
    balance(function, &[Binary::Minimum, Binary::Maximum], 4);
}

fn balance(function: &mut Function, operators: &[Binary], fewest_terms: usize) {
    let mut chains = find_chains(function, operators, fewest_terms);
    function.rewrite(|builder, operation| {
        let Some(chain) = operation.results.first().and_then(|root| chains.remove(root)) else {
            return builder.push(operation);
        };
        let scalar = builder.scalar(operation.result());
        let mut total = chain.tree(builder, &chain.terms, scalar);
        if let Some(accumulator) = chain.accumulator {
            let accumulator = chain.tree(builder, &[accumulator], scalar);
            total = chain.combine(builder, accumulator, total);
        }
        if total.is_subtracted {
            let zero = builder.constant(scalar, 0);
            total.value = builder.binary(Binary::Subtract, zero, total.value);
        }
        builder.replace(operation.result(), total.value);
    });
}

impl Chain {
    fn tree(&self, builder: &mut Builder, terms: &[Summand], scalar: Scalar) -> Summand {
        if let [only] = *terms {
            return Summand { value: builder.cast(builder.replacement(only.value), scalar), ..only };
        }
        let (left, right) = terms.split_at(terms.len().next_power_of_two() / 2);
        let [left, right] = [left, right].map(|half| self.tree(builder, half, scalar));
        self.combine(builder, left, right)
    }

    fn combine(&self, builder: &mut Builder, left: Summand, right: Summand) -> Summand {
        let value = match (left.is_subtracted, right.is_subtracted) {
            (false, true) => builder.binary(Binary::Subtract, left.value, right.value),
            (true, false) => builder.binary(Binary::Subtract, right.value, left.value),
            _ => builder.binary(self.operator, left.value, right.value),
        };
        Summand { value, is_subtracted: left.is_subtracted && right.is_subtracted }
    }
}

/// The operator of the chain that an operation may be a link of.
fn chain_operator(operation: &Operation) -> Option<Binary> {
    let Kind::Binary(operator, ..) = operation.kind else { return None };
    Some(if operator == Binary::Subtract { Binary::Add } else { operator })
}

/// By the result of each chain's last operation.
fn find_chains(function: &Function, operators: &[Binary], fewest_terms: usize) -> FxHashMap<Value, Chain> {
    let values = &function.values;
    let (mut definitions, mut users, mut roots) =
        (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default(), Vec::new());
    walk(&function.body, &mut |operation| {
        definitions.extend(operation.results.iter().map(|result| (*result, operation)));
        for operand in operation.operands() {
            users.entry(operand).or_default().push(operation);
        }
        if let Some(operator) = chain_operator(operation).filter(|operator| operators.contains(operator))
            && matches!(values.scalar(operation.result()), Scalar::Integer { .. })
        {
            roots.push((operation.result(), operator));
        }
    });
    let mut chains = FxHashMap::default();
    if roots.is_empty() {
        return chains;
    }
    let mut search = ChainSearch {
        values,
        ranges: Ranges::new(function),
        definitions,
        users,
        absorbed: FxHashSet::default(),
    };
    for (root, operator) in roots.into_iter().rev() {
        if search.absorbed.contains(&root) {
            continue;
        }
        let mut terms = search.terms(root, operator);
        if terms.len() >= fewest_terms {
            let target = search.stored_to(root, operator);
            let position = terms
                .iter()
                .position(|term| target.is_some() && search.loaded_from(term.value, operator) == target);
            let accumulator = position.map(|position| terms.remove(position));
            chains.insert(root, Chain { operator, terms, accumulator });
        }
    }
    chains
}

/// Only sums are followed through casts, because wrapping commutes with adding and not with comparing.
struct ChainSearch<'function> {
    values: &'function Values,
    ranges: Ranges,
    definitions: FxHashMap<Value, &'function Operation>,
    users: FxHashMap<Value, Vec<&'function Operation>>,
    /// The results that have become part of a longer chain.
    absorbed: FxHashSet<Value>,
}

impl ChainSearch<'_> {
    fn terms(&mut self, root: Value, operator: Binary) -> Vec<Summand> {
        let width = self.values.scalar(root).width();
        let mut terms = Vec::new();
        let mut open = vec![Summand { value: root, is_subtracted: false }];
        while let Some(term) = open.pop() {
            let scalar = self.values.scalar(term.value);
            // A part that wraps must keep at least the bits that the whole does.
            let is_exact = |part: &Operation| {
                self.ranges.unwrapped(part, self.values).is_some_and(|range| range.fits(scalar))
            };
            let part = self.definitions.get(&term.value).filter(|part| {
                (term.value == root || self.users[&term.value].len() == 1)
                    && (scalar.width() >= width || is_exact(part))
            });
            match part.map(|part| (&part.kind, chain_operator(part))) {
                Some((&Kind::Binary(binary, left, right), class)) if class == Some(operator) => {
                    self.absorbed.insert(term.value);
                    open.push(Summand {
                        value: right,
                        is_subtracted: term.is_subtracted != (binary == Binary::Subtract),
                    });
                    open.push(Summand { value: left, ..term });
                }
                Some((&Kind::Cast(value), _))
                    if operator == Binary::Add
                        && matches!(self.values.scalar(value), Scalar::Integer { .. }) =>
                {
                    open.push(Summand { value, ..term })
                }
                _ => terms.push(term),
            }
        }
        terms
    }

    fn stored_to(&self, value: Value, operator: Binary) -> Option<Value> {
        let users = self.users.get(&value).filter(|users| users.len() == 1 || operator != Binary::Add)?;
        users.iter().rev().find_map(|user| match user.kind {
            Kind::Store { array, .. } => Some(array),
            Kind::Cast(_) if operator == Binary::Add => self.stored_to(user.result(), operator),
            _ => None,
        })
    }

    fn loaded_from(&self, value: Value, operator: Binary) -> Option<Value> {
        match self.definitions.get(&value)?.kind {
            Kind::Load { array, .. } => Some(array),
            Kind::Cast(inner) if operator == Binary::Add => self.loaded_from(inner, operator),
            _ => None,
        }
    }
}
