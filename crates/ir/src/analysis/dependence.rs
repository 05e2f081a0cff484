//! The one dependence analysis: whether two accesses can touch the same element, and whether an
//! expression can be negative. Schedules, the loop optimiser and bounds proofs all ask here.

use num_traits::ToPrimitive;
use rustc_hash::FxHashMap;

use super::{Access, Context, Linear, Ranges, System};
use crate::{Affine, Atom, Value};

/// How the first access's iteration of a loop relates to the second's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Earlier,
    Same,
    Later,
}

/// Constraints on one execution of each of two places in a function. Side 0 is the first place.
#[derive(Clone)]
pub struct Pair<'function> {
    pub system: System,
    contexts: [&'function Context; 2],
    ranges: &'function Ranges,
    /// How many outer loops both executions are in the same iteration of.
    shared_depth: usize,
    values: FxHashMap<(Value, usize), Linear>,
    quotients: Vec<(Linear, i64, Linear)>,
}

impl<'function> Pair<'function> {
    /// Any two executions that are in the same iteration of the first `shared_depth` loops.
    pub fn new(contexts: [&'function Context; 2], shared_depth: usize, ranges: &'function Ranges) -> Self {
        let mut pair = Self::unconstrained(contexts, shared_depth, ranges);
        pair.enter(0);
        pair.enter(1);
        pair
    }

    /// Those executions of two accesses to one array that touch the same element.
    pub fn overlapping(
        first: &'function Access,
        second: &'function Access,
        shared_depth: usize,
        ranges: &'function Ranges,
    ) -> Self {
        let mut pair =
            Self::new([&first.context, &second.context], shared_depth.max(first.private_depth), ranges);
        for (left, right) in first.indices.iter().flatten().zip(second.indices.iter().flatten()) {
            let difference = pair.linear(0, left).minus(&pair.linear(1, right));
            pair.system.require_zero(difference);
        }
        pair
    }

    fn unconstrained(
        contexts: [&'function Context; 2],
        shared_depth: usize,
        ranges: &'function Ranges,
    ) -> Self {
        Self {
            system: System::default(),
            contexts,
            ranges,
            shared_depth,
            values: FxHashMap::default(),
            quotients: Vec::new(),
        }
    }

    fn enter(&mut self, side: usize) {
        let context = self.contexts[side];
        for bounds in &context.loops {
            let Some(counter) = bounds.counter else { continue };
            let counter = self.linear(side, &counter.into());
            for lower in &bounds.lower {
                let travelled = counter.clone().minus(&self.linear(side, lower));
                if bounds.step > 1 && bounds.lower.len() == 1 {
                    let steps = self.system.variable();
                    self.system.require_zero(travelled.clone().plus(-i128::from(bounds.step), &steps));
                }
                self.system.require_non_negative(travelled);
            }
            for upper in &bounds.upper {
                let left = self.linear(side, upper).minus(&counter).offset(-1);
                self.system.require_non_negative(left);
            }
        }
        for fact in &context.facts {
            let fact = self.linear(side, fact);
            self.system.require_non_negative(fact);
        }
    }

    /// An expression as one side sees it.
    pub fn linear(&mut self, side: usize, expression: &Affine) -> Linear {
        expression.terms().iter().fold(
            Linear::constant(expression.constant.into()),
            |sum, (atom, coefficient)| {
                let atom = match atom {
                    Atom::Value(value) => self.value(side, *value),
                    Atom::FloorDivide(inner, divisor) => {
                        let inner = self.linear(side, inner);
                        self.quotient(inner, *divisor)
                    }
                    Atom::Modulo(inner, divisor) => {
                        let inner = self.linear(side, inner);
                        let quotient = self.quotient(inner.clone(), *divisor);
                        // A variable of its own keeps the coefficients within 64 bits at any nesting.
                        let remainder = self.system.variable();
                        self.system
                            .require_zero(inner.plus(-i128::from(*divisor), &quotient).minus(&remainder));
                        remainder
                    }
                };
                sum.plus((*coefficient).into(), &atom)
            },
        )
    }

    fn value(&mut self, side: usize, value: Value) -> Linear {
        let context = self.contexts[side];
        let varies = context.depths.get(&value).is_some_and(|depth| *depth > self.shared_depth);
        let key = (value, if varies { side } else { 0 });
        if let Some(known) = self.values.get(&key) {
            return known.clone();
        }
        let variable = self.system.variable();
        if !context.loops.iter().any(|bounds| bounds.counter == Some(value)) {
            let range = self.ranges.of_affine(&value.into());
            if let (Some(low), Some(high)) = (range.low.to_i128(), range.high.to_i128()) {
                self.system.require_non_negative(variable.clone().offset(-low));
                self.system.require_non_negative(Linear::constant(high).minus(&variable));
            }
        }
        self.values.insert(key, variable.clone());
        variable
    }

    fn quotient(&mut self, dividend: Linear, divisor: i64) -> Linear {
        if let Some((_, _, known)) =
            self.quotients.iter().find(|(other, by, _)| *other == dividend && *by == divisor)
        {
            return known.clone();
        }
        let quotient = self.system.variable();
        let remainder = dividend.clone().plus(-i128::from(divisor), &quotient);
        self.system.require_non_negative(Linear::constant(i128::from(divisor) - 1).minus(&remainder));
        self.system.require_non_negative(remainder);
        self.quotients.push((dividend, divisor, quotient.clone()));
        quotient
    }

    /// Requires `first`, on side 0, to stand in `direction` to `second`, on side 1.
    pub fn order(&mut self, first: &Affine, direction: Direction, second: &Affine) {
        let gap = self.linear(1, second).minus(&self.linear(0, first));
        match direction {
            Direction::Earlier => self.system.require_non_negative(gap.offset(-1)),
            Direction::Same => self.system.require_zero(gap),
            Direction::Later => self.system.require_non_negative(Linear::constant(-1).minus(&gap)),
        }
    }

    pub fn is_possible(self) -> bool {
        self.system.may_have_solution()
    }
}

impl Access {
    /// Whether the order of the two accesses can matter at all.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.array == other.array && (self.writes || other.writes)
    }
}

impl Context {
    /// Whether the expression is at least zero every time that this place is reached.
    pub fn proves_non_negative(&self, expression: &Affine, ranges: &Ranges) -> bool {
        if ranges.of_affine(expression).is_non_negative() {
            return true;
        }
        let mut pair = Pair::unconstrained([self, self], self.loops.len(), ranges);
        pair.enter(0);
        let shortfall = Linear::constant(-1).minus(&pair.linear(0, expression));
        pair.system.require_non_negative(shortfall);
        !pair.is_possible()
    }
}
