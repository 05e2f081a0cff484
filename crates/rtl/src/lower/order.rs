//! The order that a step's accesses and stream calls must keep, within an iteration and between two.

use alluvion_ir::analysis::{Bounds, Direction, Linear, Pair};
use alluvion_ir::{Affine, StreamAction};
use indexmap::IndexMap;

use super::Lowering;
use super::memory::Touch;
use crate::circuit::{Id, Operator};
use crate::schedule::{Cause, Edge};

/// Distances are measured up to this many iterations.
const FAR: usize = 1024;

/// Whether the call belongs to a stream's writer.
pub fn writes(action: StreamAction) -> bool {
    matches!(action, StreamAction::Put | StreamAction::TryPut | StreamAction::Full)
}

/// The least that a gap can be, in steps, if the pair is possible at all.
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
        *if is_within(middle) { &mut near } else { &mut apart } = middle;
    }
    Some(near)
}

impl Lowering<'_> {
    pub(super) fn order_accesses(&mut self) {
        let state = self.circuit.states.last().expect("a step is open");
        let mut edges = Vec::new();
        for (&storage, touches) in &self.open.touches {
            for (position, later) in touches.iter().enumerate() {
                for earlier in
                    touches[..position].iter().filter(|earlier| earlier.access.conflicts_with(&later.access))
                {
                    let partner = |bank: usize| later.nodes.iter().find(|(other, _)| *other == bank);
                    let pairs: Vec<_> = earlier
                        .nodes
                        .iter()
                        .filter_map(|&(bank, node)| Some((node, partner(bank)?.1)))
                        .collect();
                    let overlaps = !pairs.is_empty() && state.step.pipeline.is_some();
                    let [forward, backward] = [(earlier, later), (later, earlier)]
                        .map(|(first, second)| overlaps.then(|| self.distance(first, second)).flatten());
                    let cause = Cause::Storage(storage);
                    let edge = |from, to, distance| Edge { from, to, latency: 1, distance, cause };
                    for (first, second) in pairs {
                        let meet = earlier.may_be_at(&later.indices)
                            && !state.graph.excludes(&state.graph[first].guard, &state.graph[second].guard);
                        edges.extend(
                            meet.then_some(0).or(forward).map(|distance| edge(first, second, distance)),
                        );
                        edges.extend(backward.map(|distance| edge(second, first, distance)));
                    }
                }
            }
        }
        self.state().edges.extend(edges);
    }

    /// The fewest iterations after which `second` may touch an element that `first` did.
    fn distance(&self, first: &Touch, second: &Touch) -> Option<usize> {
        let overlapping =
            |shared| Pair::overlapping(&first.access, &second.access, shared, &self.facts.ranges);
        let loops = &first.access.context.loops[..self.open.levels];
        let Some(counters) =
            loops.iter().map(|bounds| bounds.counter.map(Affine::from)).collect::<Option<Vec<_>>>()
        else {
            return overlapping(0).is_possible().then_some(1);
        };
        let length = |bounds: &Bounds| match (&bounds.lower[..], &bounds.upper[..]) {
            ([lower], [upper]) => Some(upper.clone() - lower.clone()),
            _ => None,
        };
        // Iterations can be numbered within one run of the innermost loop whose length varies.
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
        let polls = self.facts.polls;
        let state = self.state();
        let mut groups = IndexMap::<(Option<usize>, Option<bool>), Vec<Id>>::new();
        let (mut previous, mut first, mut last_answer) = (None, None, None);
        for (call, node) in state.graph.nodes.iter().enumerate() {
            let Operator::Call(stream, action) = node.operator else { continue };
            let edge =
                |from, latency| Edge { from, to: call, latency, distance: 0, cause: Cause::Stream(stream) };
            let same_end = groups.entry((Some(stream), (!polls).then(|| writes(action)))).or_default();
            let rival = same_end
                .iter()
                .rfind(|other| !state.graph.excludes(&state.graph[**other].guard, &node.guard));
            state.edges.extend(rival.map(|rival| edge(*rival, 1)));
            state.edges.extend(previous.replace(call).map(|previous| edge(previous, 0)));
            same_end.push(call);
            if polls {
                first.get_or_insert(call);
                last_answer = Some(call).filter(|_| action != StreamAction::Put).or(last_answer);
                groups.entry((None, Some(writes(action)))).or_default().push(call);
            }
        }
        if let Some((from, to)) = last_answer.zip(first).filter(|(from, to)| from != to) {
            state.edges.push(Edge { from, to, latency: 0, distance: 1, cause: Cause::Polling });
        }
        for ((stream, _), calls) in groups {
            let cause = stream.map_or(Cause::Polling, Cause::Stream);
            if let [first, .., last] = calls[..] {
                state.edges.push(Edge { from: last, to: first, latency: 1, distance: 1, cause });
            }
        }
    }
}
