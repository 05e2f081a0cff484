//! Whether a new order of iterations keeps every dependence.

use alluvion_ir::analysis::{Access, Context, Direction, Pair};
use alluvion_ir::{Affine, Kind, Loop, Operation, Value, walk};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::study::{Optimizer, bounds, has_loops};
use crate::loops::limits;

pub(super) const HOLDS_A_CHECK: &str = "holds a check that may fail";

/// How neighbouring iterations of a loop take turns inside its inner loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// One operation each, as the lanes of a vector do.
    Operations,
    /// One whole innermost body each, as jammed copies do.
    Bodies,
}

/// The positions of the ordered pairs of accesses to one array of which at least one writes.
pub(super) fn conflicts(accesses: &[Access]) -> impl Iterator<Item = (usize, usize)> {
    let mut by_array = IndexMap::<Value, [Vec<usize>; 2]>::new();
    for (position, access) in accesses.iter().enumerate() {
        let [all, writes] = by_array.entry(access.array).or_default();
        all.push(position);
        writes.extend(access.writes.then_some(position));
    }
    (0..accesses.len()).flat_map(move |first| {
        let others = by_array[&accesses[first].array][usize::from(!accesses[first].writes)].clone();
        others.into_iter().map(move |second| (first, second))
    })
}

fn counter_at(access: &Access, level: usize) -> Option<Value> {
    access.context.loops.get(level)?.counter
}

/// Whether the subscripts alone show that two accesses meet only in one iteration of `counter`, or never.
fn plainly_apart(first: &Access, second: &Access, counter: Value) -> bool {
    let mut pairs = first.indices.iter().flatten().zip(second.indices.iter().flatten());
    pairs.any(|(left, right)| match (left.as_constant(), right.as_constant()) {
        (Some(left), Some(right)) => left != right,
        _ => left == right && left.terms().len() == 1 && left.coefficient(counter).is_some_and(|c| c != 0),
    })
}

impl Optimizer<'_> {
    /// Why the iterations of a loop must stay exactly as they are, if they must.
    pub fn fixed_order(&self, operation: &Operation) -> Option<&'static str> {
        let mut reason = None;
        walk(std::slice::from_ref(operation), &mut |inner| {
            reason = reason.or(match &inner.kind {
                Kind::Assert { .. } => Some(HOLDS_A_CHECK),
                Kind::Print { .. } | Kind::Signal(_) => Some("prints"),
                Kind::Stream { .. } | Kind::StreamConstruct => Some("uses a stream"),
                Kind::Call { .. } => Some("holds a call that was not inlined"),
                Kind::While { .. } => Some("holds a `while` loop"),
                Kind::Break | Kind::Continue | Kind::Return(_) => Some("can be left early"),
                // New bounds are sums of the old ones, and must not wrap.
                Kind::For(counted) if bounds(counted).any(|bound| limits(bound, &self.ranges).is_none()) => {
                    Some("has a bound that may need all of 64 bits")
                }
                Kind::For(counted) if counted.step > 1 << 32 => Some("has a huge step"),
                _ => None,
            })
        });
        reason
    }

    pub fn is_possible(&self, pair: Pair) -> bool {
        let Some(fuel) = self.fuel.get().checked_sub(1) else { return true };
        self.fuel.set(fuel);
        pair.is_possible()
    }

    /// The executions of two accesses that touch one element in the same iteration of `depth` loops,
    /// and in any lanes of the lockstep loop at level `lanes`.
    pub fn meeting<'pair>(
        &'pair self,
        [first, second]: [&'pair Access; 2],
        depth: usize,
        lanes: Option<usize>,
    ) -> Pair<'pair> {
        let lanes = lanes.filter(|_| !self.in_each_lane.contains(&first.array));
        let mut pair = Pair::overlapping(first, second, lanes.unwrap_or(depth), &self.ranges);
        for counter in (lanes.map_or(depth, |level| level + 1)..depth).filter_map(|at| counter_at(first, at))
        {
            pair.order(&counter.into(), Direction::Same, &counter.into());
        }
        pair
    }

    /// Those meetings where `first` is in an earlier iteration of the loop at `level`, if there may be any.
    pub fn carried<'pair>(
        &'pair self,
        [first, second]: [&'pair Access; 2],
        level: usize,
        lanes: Option<usize>,
    ) -> Option<Pair<'pair>> {
        let counter = counter_at(first, level).expect("the loop counts");
        if first.private_depth > level || plainly_apart(first, second, counter) {
            return None;
        }
        let mut pair = self.meeting([first, second], level, lanes);
        let last_of_step = Affine::from(counter) + (first.context.loops[level].step - 1);
        pair.order(&last_of_step, Direction::Earlier, &counter.into());
        self.is_possible(pair.clone()).then_some(pair)
    }

    /// An array through which one iteration of a loop may affect another.
    pub fn carrier(&self, counted: &Loop, context: &Context) -> Option<Value> {
        self.carrier_among(&self.accesses(&counted.body, &self.inside(counted, context)), context.loops.len())
    }

    pub fn carrier_among(&self, accesses: &[Access], level: usize) -> Option<Value> {
        // Their order does not matter here, so one of each kind will do.
        let mut kinds = FxHashSet::default();
        let distinct = accesses.iter().filter(|access| {
            let innermost = access.context.loops.last().map(|bounds| bounds.counter);
            kinds.insert((access.array, access.writes, &access.indices, innermost, &access.context.facts))
        });
        let accesses: Vec<_> = distinct.cloned().collect();
        let mut pairs = conflicts(&accesses).map(|(first, second)| [&accesses[first], &accesses[second]]);
        pairs.find(|pair| self.carried(*pair, level, None).is_some()).map(|[first, _]| first.array)
    }

    /// An array that forbids running a loop's iterations side by side through its inner loops.
    pub fn lockstep_obstacle(
        &self,
        counted: &Loop,
        context: &Context,
        turns: Turns,
        lanes: Option<usize>,
    ) -> Option<Value> {
        let level = context.loops.len();
        let accesses = self.accesses(&counted.body, &self.inside(counted, context));
        let mut innermost = FxHashSet::default();
        walk(&counted.body, &mut |operation| {
            innermost.extend(
                operation.as_loop().filter(|inner| !has_loops(&inner.body)).map(|inner| inner.counter),
            )
        });
        let overtakes = |&(earlier, later): &(usize, usize)| {
            let (first, second) = (&accesses[earlier], &accesses[later]);
            let Some(mut pair) = self.carried([first, second], level, lanes) else { return false };
            let common = (level + 1..).map_while(|at| {
                counter_at(first, at).filter(|counter| counter_at(second, at) == Some(*counter))
            });
            let mut same_body = false;
            for counter in common {
                let mut ahead = pair.clone();
                ahead.order(&counter.into(), Direction::Later, &counter.into());
                if self.is_possible(ahead) {
                    return true;
                }
                pair.order(&counter.into(), Direction::Same, &counter.into());
                same_body = innermost.contains(&counter);
            }
            later <= earlier && !(turns == Turns::Bodies && same_body) && self.is_possible(pair)
        };
        conflicts(&accesses).find(overtakes).map(|(first, _)| accesses[first].array)
    }

    /// Whether the perfect nest with counters `old`, inside `depth` loops, may run in the order `new`.
    pub fn may_permute(&self, accesses: &[Access], depth: usize, old: &[Value], new: &[Value]) -> bool {
        // Two iterations swap when the first loop that tells them apart says one thing in the old
        // order and the opposite in the new.
        old.iter().enumerate().all(|(level, carrier)| {
            let ahead = new.iter().take_while(|counter| *counter != carrier);
            let ahead: Vec<_> = ahead.filter(|counter| !old[..level].contains(counter)).collect();
            ahead.is_empty()
                || conflicts(accesses).all(|(first, second)| {
                    let both = [&accesses[first], &accesses[second]];
                    let Some(mut pair) = self.carried(both, depth + level, None) else { return true };
                    ahead.iter().all(|&&counter| {
                        let mut reversed = pair.clone();
                        reversed.order(&counter.into(), Direction::Later, &counter.into());
                        pair.order(&counter.into(), Direction::Same, &counter.into());
                        !self.is_possible(reversed)
                    })
                })
        })
    }
}
