//! The order that a step's accesses and stream calls must keep, within an iteration and between two.

use std::collections::BTreeMap;

use alluvion_ir::analysis::{Access, Bounds, Direction, Linear, Pair};
use alluvion_ir::{Affine, StreamAction};
use alluvion_transform::loops::{are_always_apart, subscripts};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Lowering;
use super::memory::RecordedAccess;
use crate::circuit::{Cause, Dependence, NodeId, Operator, SourceAccess, StorageId, StreamId, is_writers};

/// Distances are measured up to this many iterations.
const FAR: usize = 1024;
/// The most uses of one bank that are compared in pairs. With more, the bank's ports make the interval so long
/// that overlapping its iterations gains little.
const MAX_COMPARED: usize = 128;
/// An array of registers with more accesses in a step is taken to be read in the next iteration.
const MAX_REGISTER_ACCESSES: usize = 16;

/// An access, on one of the banks that it may reach.
struct Use<'step> {
    touch: &'step RecordedAccess,
    /// Among the step's accesses to the array.
    position: usize,
    node: NodeId,
}

/// What is known of the distances between the accesses to one array.
#[derive(Default)]
struct Distances {
    /// By the positions of two accesses, which may meet in many banks.
    by_position: FxHashMap<(usize, usize), Option<usize>>,
    /// By their subscripts less the first one's constants, and their facts. The lanes of a tile are alike in those.
    by_form: FxHashMap<[Vec<Affine>; 4], Option<usize>>,
}

/// Takes a [`Dependence`]: its two ends, its latency and its distance.
type Order<'edges> = dyn FnMut(&Use, &Use, usize, usize) + 'edges;

/// The least value that `gap` can have, in multiples of `step` and at most [`FAR`], found by bisection.
/// `None` if the two accesses never meet.
fn nearest(gap: Linear, pair: Pair, step: i64) -> Option<usize> {
    let is_within = |distance: usize| {
        let mut near = pair.clone();
        near.system.require_non_negative(Linear::constant(distance as i128 * i128::from(step)).minus(&gap));
        near.is_possible()
    };
    if !pair.clone().is_possible() {
        return None;
    }
    let (mut apart, mut near) = if is_within(1) { (0, 1) } else { (1, FAR) };
    while near - apart > 1 {
        let middle = (apart + near) / 2;
        if is_within(middle) {
            near = middle;
        } else {
            apart = middle;
        }
    }
    Some(near)
}

impl Lowering<'_> {
    /// Keeps what an interlock would need to know of a load or a store.
    pub(super) fn note_source_access(&mut self, storage: StorageId, address: NodeId, writes: bool) {
        if self.open.levels > 0 && self.circuit.storages[storage].layout.banks() == 1 {
            let (number, guard) = (self.open.accesses_seen, self.open.guard.clone());
            let calls_before = self.open.calls_seen;
            self.step().accesses.push(SourceAccess { number, calls_before, storage, writes, guard, address });
        }
    }

    pub(super) fn order_accesses(&mut self) {
        let mut edges = Vec::new();
        for (&storage, accesses) in &self.open.accesses {
            let mut banks = BTreeMap::<usize, Vec<Use>>::new();
            for (position, touch) in accesses.iter().enumerate() {
                for &(bank, node) in &touch.nodes {
                    banks.entry(bank).or_default().push(Use { touch, position, node });
                }
            }
            let (cause, mut distances) = (Cause::Storage(storage), Distances::default());
            let mut order = |first: &Use, second: &Use, latency, distance| {
                edges.push(Dependence { from: first.node, to: second.node, latency, distance, cause })
            };
            for uses in banks.values() {
                if uses.len() > MAX_COMPARED {
                    self.order_around_stores(uses, &mut order);
                } else {
                    self.order_pairs(uses, &mut distances, &mut order);
                }
            }
        }
        self.step().dependences.extend(edges);
    }

    /// Whether two uses of a bank may be of one element within an iteration.
    fn may_meet(&self, first: &Use, second: &Use) -> bool {
        let graph = &self.circuit.steps.last().expect("a step is open").1.graph;
        first.touch.may_be_at(&second.touch.indices)
            && !graph.excludes(&graph[first.node].guard, &graph[second.node].guard)
    }

    /// Orders each two uses of a bank as loosely as their subscripts allow.
    fn order_pairs(&self, uses: &[Use], distances: &mut Distances, order: &mut Order) {
        let mut distance = |first: &Use, second: &Use| {
            let measure = || self.distance(first.touch, second.touch, &mut distances.by_form);
            *distances.by_position.entry((first.position, second.position)).or_insert_with(measure)
        };
        for (position, later) in uses.iter().enumerate() {
            let conflicts = |earlier: &&Use| earlier.touch.access.conflicts_with(&later.touch.access);
            for earlier in uses[..position].iter().filter(conflicts) {
                let forward = if self.may_meet(earlier, later) { Some(0) } else { distance(earlier, later) };
                if let Some(distance) = forward {
                    order(earlier, later, 1, distance);
                }
                if let Some(distance) = distance(later, earlier) {
                    order(later, earlier, 1, distance);
                }
            }
        }
    }

    /// Orders the uses of a crowded bank with a few edges each: the stores stay in order, each load stays
    /// between the nearest stores that it may meet, and one iteration's stores end before the next one begins.
    fn order_around_stores(&self, uses: &[Use], order: &mut Order) {
        let (stores, loads): (Vec<&Use>, Vec<_>) = uses.iter().partition(|each| each.touch.access.writes);
        let (Some(first), Some(last)) = (stores.first(), stores.last()) else { return };
        // The one write port keeps two stores out of one cycle, unless they exclude each other.
        for pair in stores.windows(2) {
            order(pair[0], pair[1], 0, 0);
        }
        order(last, first, 1, 1);
        for load in loads {
            let (before, after) = stores.split_at(stores.partition_point(|store| store.node < load.node));
            // A store that is far away is taken to meet it, which ends the search.
            let meets = |(gap, store): &(usize, &&Use)| *gap == MAX_COMPARED || self.may_meet(store, load);
            if let Some((_, store)) = before.iter().rev().enumerate().find(meets) {
                order(store, load, 1, 0);
            }
            if let Some((_, store)) = after.iter().enumerate().find(meets) {
                order(load, store, 1, 0);
            }
            order(last, load, 1, 1);
            order(load, first, 1, 1);
        }
    }

    /// The fewest iterations after which `second` may touch an element that `first` did.
    fn distance(
        &self,
        first: &RecordedAccess,
        second: &RecordedAccess,
        known: &mut FxHashMap<[Vec<Affine>; 4], Option<usize>>,
    ) -> Option<usize> {
        // Most pairs of an unrolled loop are settled here, without the solver.
        if self.open.levels == 0 || are_always_apart(&first.indices, &second.indices) {
            return None;
        }
        let (first, second) = (&first.access, &second.access);
        let shifted = |access: &Access| {
            let pairs = subscripts(access).iter().zip(subscripts(first));
            pairs.map(|(own, origin)| own.clone() - origin.constant).collect()
        };
        let form =
            [shifted(first), shifted(second), first.context.facts.clone(), second.context.facts.clone()];
        *known.entry(form).or_insert_with(|| self.solved_distance(first, second))
    }

    /// For arrays of registers, the fewest iterations after which an element that was written is read.
    /// A load reads all that its subscript may name, but those that it does not choose may be out of date.
    pub(super) fn register_distances(&self) -> FxHashMap<StorageId, usize> {
        let least = |accesses: &[Option<Access>]| {
            let known: Vec<_> = accesses.iter().map(Option::as_ref).collect::<Option<_>>()?;
            let (stores, loads): (Vec<_>, Vec<_>) = known.into_iter().partition(|access| access.writes);
            let pairs = stores.iter().flat_map(|store| loads.iter().map(move |load| (store, load)));
            Some(pairs.filter_map(|(store, load)| self.solved_distance(store, load)).min().unwrap_or(FAR))
        };
        (self.open.register_accesses.iter())
            .filter(|(_, accesses)| self.open.levels > 0 && accesses.len() <= MAX_REGISTER_ACCESSES)
            .filter_map(|(storage, accesses)| Some((*storage, least(accesses)?)))
            .collect()
    }

    /// The dependence distance from `first` to `second`, in iterations of the flattened nest.
    ///
    /// Iterations have an affine number only within one *run* of the innermost loop whose length varies. So the
    /// solver is asked once about two iterations of one run, and once for each outer loop that may carry the
    /// dependence. There the distance is bounded from below by taking the two runs to be neighbours.
    fn solved_distance(&self, first: &Access, second: &Access) -> Option<usize> {
        let overlapping = |shared| Pair::overlapping(first, second, shared, &self.facts.ranges);
        let loops = &first.context.loops[..self.open.levels];
        let Some(counters) =
            loops.iter().map(|bounds| bounds.counter.map(Affine::from)).collect::<Option<Vec<_>>>()
        else {
            return overlapping(0).is_possible().then_some(self.open.lanes.unwrap_or(1));
        };
        let length = |bounds: &Bounds| match (&bounds.lower[..], &bounds.upper[..]) {
            ([lower], [upper]) => Some(upper.clone() - lower.clone()),
            _ => None,
        };
        let (mut level, mut stride) = (loops.len() - 1, 1);
        let mut number = counters[level].clone();
        while let Some(trips) =
            length(&loops[level]).and_then(|trips| trips.as_constant()).filter(|_| level > 0)
        {
            (level, stride) = (level - 1, stride * trips);
            number = number + counters[level].clone() * stride;
        }
        let gap = |pair: &mut Pair| pair.linear(1, &number).minus(&pair.linear(0, &number));
        let mut same_run = overlapping(level);
        same_run.order(&number, Direction::Earlier, &number);
        let within_run = nearest(gap(&mut same_run), same_run, loops[level].step);
        let across_runs = (0..level).filter_map(|outer| {
            let mut later_run = overlapping(outer);
            later_run.order(&counters[outer], Direction::Earlier, &counters[outer]);
            let so_far = counters[level].clone() - loops[level].lower[0].clone() + 1;
            let run = later_run.linear(0, &(length(&loops[level]).unwrap_or(so_far) * stride));
            nearest(gap(&mut later_run).plus(1, &run), later_run, 1)
        });
        across_runs.chain(within_run).min()
    }

    /// Calls keep the program's order within an iteration, and those on one end of a stream keep it
    /// between iterations too. A kernel that polls could see more, so in its design all the calls that
    /// read keep their order, and so do all that write, and no call overtakes one that gives an answer.
    pub(super) fn order_calls(&mut self) {
        let (polls, awaits_loads) = (self.facts.polls, self.open.awaits_loads);
        let step = self.step();
        let mut groups = IndexMap::<(Option<StreamId>, Option<bool>), Vec<NodeId>>::new();
        let (mut previous, mut first, mut last_answer) = (None, None, None);
        for (call, node) in step.graph.nodes.iter() {
            let Operator::StreamCall(stream, action) = node.operator else { continue };
            let edge = |from, latency| Dependence {
                from,
                to: call,
                latency,
                distance: 0,
                cause: Cause::Stream(stream),
            };
            let same_end = groups.entry((Some(stream), (!polls).then(|| is_writers(action)))).or_default();
            let rival =
                same_end.iter().rfind(|other| !step.graph.excludes(&step.graph[**other].guard, &node.guard));
            step.dependences.extend(rival.map(|rival| edge(*rival, 1)));
            step.dependences.extend(previous.replace(call).map(|previous| edge(previous, 0)));
            same_end.push(call);
            first.get_or_insert(call);
            last_answer = Some(call).filter(|_| action != StreamAction::Put).or(last_answer);
            if polls {
                groups.entry((None, Some(is_writers(action)))).or_default().push(call);
            }
        }
        if let Some((from, to)) =
            last_answer.zip(first).filter(|(from, to)| (polls || awaits_loads) && from != to)
        {
            let cause = if polls { Cause::Polling } else { Cause::ExternalLoad };
            step.dependences.push(Dependence { from, to, latency: 0, distance: 1, cause });
        }
        for ((stream, _), calls) in groups {
            let cause = stream.map_or(Cause::Polling, Cause::Stream);
            if let [first, .., last] = calls[..] {
                step.dependences.push(Dependence { from: last, to: first, latency: 1, distance: 1, cause });
            }
        }
    }
}
