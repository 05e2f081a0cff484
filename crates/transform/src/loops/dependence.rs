//! Questions about dependences, put to the solver of `alluvion_ir::analysis`.
//!
//! A *level* counts the loops around an access from the outermost, which is level 0. A loop *carries* a
//! dependence if its two ends lie in different iterations of that loop and the same one of those outside it.

use std::cell::Cell;

use alluvion_ir::analysis::{Access, Direction, Pair, Ranges};
use alluvion_ir::{Affine, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Two accesses to one array, of which at least one writes.
pub type Conflict<'found> = [&'found Access; 2];

/// Each conflict between one of `firsts` and one of `seconds`, as their positions.
pub fn conflict_positions(firsts: &[Access], seconds: &[Access]) -> impl Iterator<Item = [usize; 2]> {
    let mut by_array = FxHashMap::<Value, (Vec<usize>, Vec<usize>)>::default();
    for (position, access) in seconds.iter().enumerate() {
        let (all, writes) = by_array.entry(access.array).or_default();
        all.push(position);
        if access.writes {
            writes.push(position);
        }
    }
    firsts.iter().enumerate().flat_map(move |(position, first)| {
        let others = by_array.get(&first.array).map(|(all, writes)| if first.writes { all } else { writes });
        others.cloned().into_iter().flatten().map(move |other| [position, other])
    })
}

pub fn conflicts<'found>(
    firsts: &'found [Access],
    seconds: &'found [Access],
) -> impl Iterator<Item = Conflict<'found>> {
    conflict_positions(firsts, seconds).map(|[first, second]| [&firsts[first], &seconds[second]])
}

/// Whether two lists of subscripts name different elements, as long as the values in them stay the same.
pub fn are_apart(first: &[Affine], second: &[Affine]) -> bool {
    first
        .iter()
        .zip(second)
        .any(|(left, right)| left.constant != right.constant && left.terms() == right.terms())
}

/// The same whatever those values are. It spares the solver most pairs of unrolled code.
pub fn are_always_apart(first: &[Affine], second: &[Affine]) -> bool {
    let constants = |(left, right): (&Affine, &Affine)| left.as_constant().zip(right.as_constant());
    first.iter().zip(second).filter_map(constants).any(|(left, right)| left != right)
}

/// None are known for an access that may touch any element.
pub fn subscripts(access: &Access) -> &[Affine] {
    access.indices.as_deref().unwrap_or(&[])
}

pub fn counter_at(access: &Access, level: usize) -> Option<Value> {
    access.context.loops.get(level)?.counter
}

/// Every answer errs towards a dependence.
#[derive(Clone, Copy)]
pub struct Solver<'facts> {
    pub ranges: &'facts Ranges,
    /// How many more systems may be solved. After that, everything depends.
    pub fuel: Option<&'facts Cell<usize>>,
    /// The level of a loop whose iterations run at once as the lanes of a vector, and the arrays of
    /// which each lane has its own. Accesses to other arrays meet whatever their lanes.
    pub lanes: Option<(usize, &'facts FxHashSet<Value>)>,
}

/// A dependence that a permutation would reverse.
pub struct Reversal<'found> {
    pub conflict: Conflict<'found>,
    /// The loop that carries it, and the one that runs it backwards and would move outside that.
    pub carrier: Value,
    pub reverser: Value,
}

impl<'facts> Solver<'facts> {
    pub fn new(ranges: &'facts Ranges) -> Self {
        Self { ranges, fuel: None, lanes: None }
    }

    pub fn is_possible(self, pair: Pair) -> bool {
        if let Some(fuel) = self.fuel {
            let Some(left) = fuel.get().checked_sub(1) else { return true };
            fuel.set(left);
        }
        pair.is_possible()
    }

    /// The executions of two accesses that touch one element in the same iteration of `depth` loops.
    pub fn meeting(self, [first, second]: Conflict<'facts>, depth: usize) -> Pair<'facts> {
        let Some((level, _)) = self.lanes.filter(|(_, private)| !private.contains(&first.array)) else {
            return Pair::overlapping(first, second, depth, self.ranges);
        };
        let mut pair = Pair::overlapping(first, second, level, self.ranges);
        for counter in (level + 1..depth).filter_map(|inner| counter_at(first, inner)) {
            pair.order(&counter.into(), Direction::Same, &counter.into());
        }
        pair
    }

    pub fn may_meet(self, conflict: Conflict, depth: usize) -> bool {
        let [first, second] = conflict.map(subscripts);
        !are_always_apart(first, second) && self.is_possible(self.meeting(conflict, depth))
    }

    /// The meetings in which the first access is in an earlier iteration of the loop at `level`, if
    /// there may be any.
    pub fn carried(self, conflict: Conflict<'facts>, level: usize) -> Option<Pair<'facts>> {
        let first = conflict[0];
        let counter = counter_at(first, level).expect("the loop counts");
        let fixes_iteration = |(left, right): (&Affine, &Affine)| {
            left == right
                && left.terms().len() == 1
                && left.coefficient(counter).is_some_and(|factor| factor != 0)
        };
        let [own, other] = conflict.map(subscripts);
        if first.private_depth > level
            || are_always_apart(own, other)
            || own.iter().zip(other).any(fixes_iteration)
        {
            return None;
        }
        let mut pair = self.meeting(conflict, level);
        let last_of_step = Affine::from(counter) + (first.context.loops[level].step - 1);
        pair.order(&last_of_step, Direction::Earlier, &counter.into());
        self.is_possible(pair.clone()).then_some(pair)
    }

    /// What forbids running the perfect nest with counters `old`, inside `depth` loops, in the order
    /// `new`. It looks only at the conflicts that `matters` picks.
    pub fn reversal<'found>(
        self,
        accesses: &'found [Access],
        depth: usize,
        [old, new]: [&[Value]; 2],
        matters: &dyn Fn(Conflict) -> bool,
    ) -> Option<Reversal<'found>> {
        // Two iterations swap when the first loop that tells them apart says one thing in the old
        // order and the opposite in the new.
        for (level, &carrier) in old.iter().enumerate() {
            let outside = new.iter().copied().take_while(|counter| *counter != carrier);
            let overtaking: Vec<_> = outside.filter(|counter| !old[..level].contains(counter)).collect();
            if overtaking.is_empty() {
                continue;
            }
            for conflict in conflicts(accesses, accesses).filter(|conflict| matters(*conflict)) {
                let Some(mut pair) = self.carried(conflict, depth + level) else { continue };
                for &reverser in &overtaking {
                    let mut reversed = pair.clone();
                    reversed.order(&reverser.into(), Direction::Later, &reverser.into());
                    if self.is_possible(reversed) {
                        return Some(Reversal { conflict, carrier, reverser });
                    }
                    pair.order(&reverser.into(), Direction::Same, &reverser.into());
                }
            }
        }
        None
    }
}
