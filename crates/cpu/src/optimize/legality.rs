//! Whether a new order of iterations keeps every dependence.

use alluvion_ir::analysis::{Access, Context, Direction};
use alluvion_ir::{Kind, Loop, Operation, Value, walk};
use alluvion_transform::loops::{bounds, conflict_positions, conflicts, counter_at, has_loops, limits};
use rustc_hash::FxHashSet;

use super::optimizer::Optimizer;

pub(super) const HOLDS_A_CHECK: &str = "holds a check that may fail";

/// How neighbouring iterations of a loop are interleaved inside its inner loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interleaving {
    /// One operation each, as the lanes of a vector do.
    Operations,
    /// One whole innermost body each, as jammed copies do.
    Bodies,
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
        let carried = conflicts(&accesses, &accesses)
            .find(|conflict| self.solver().carried(*conflict, level).is_some());
        carried.map(|[first, _]| first.array)
    }

    /// An array that forbids running a loop's iterations side by side through its inner loops.
    pub fn lockstep_obstacle(
        &self,
        counted: &Loop,
        context: &Context,
        interleaving: Interleaving,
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
        let overtakes = |&[earlier, later]: &[usize; 2]| {
            let (first, second) = (&accesses[earlier], &accesses[later]);
            let Some(mut pair) = self.solver_in_lanes(lanes).carried([first, second], level) else {
                return false;
            };
            let common = (level + 1..).map_while(|at| {
                counter_at(first, at).filter(|counter| counter_at(second, at) == Some(*counter))
            });
            let mut same_body = false;
            for counter in common {
                let mut ahead = pair.clone();
                ahead.order(&counter.into(), Direction::Later, &counter.into());
                if self.solver().is_possible(ahead) {
                    return true;
                }
                pair.order(&counter.into(), Direction::Same, &counter.into());
                same_body = innermost.contains(&counter);
            }
            later <= earlier
                && !(interleaving == Interleaving::Bodies && same_body)
                && self.solver().is_possible(pair)
        };
        conflict_positions(&accesses, &accesses).find(overtakes).map(|[first, _]| accesses[first].array)
    }

    /// Whether the perfect nest with counters `old`, inside `depth` loops, may run in the order `new`.
    pub fn may_permute(&self, accesses: &[Access], depth: usize, old: &[Value], new: &[Value]) -> bool {
        self.solver().reversal(accesses, depth, [old, new], &|_| true).is_none()
    }
}
