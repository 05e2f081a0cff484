//! One attempt at a schedule, with a given initiation interval or none.
//!
//! List scheduling places the nodes in program order, each as early as it can go. Modulo scheduling repeats
//! that: where a loop-carried dependence or a shared port shows that a node was placed too early, the node
//! gets a later earliest stage, and all are placed again.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashSet;

use super::delay::NodeTiming;
use super::reservation::ReservationTable;
use super::{GraphSchedule, Slot};
use crate::circuit::{Dependence, Graph, NodeId, Operator, Storage, StorageId};
use crate::part::Delay;

/// A recurrence that does not fit the interval delays its nodes in every round, for ever, and each round
/// places the whole graph. One that fits settles after about as many rounds as it has loop-carried links.
/// Giving up too soon costs a longer interval, never a wrong schedule.
const MAX_DELAYS: usize = 32;

/// The stage beyond which a node is taken to be drifting for ever. Waiting for ports and for earlier
/// iterations can stretch a pipeline, so it leaves room for twice the list schedule and one interval, and
/// some more for very short loops. It ends most hopeless attempts long before [`MAX_DELAYS`].
fn last_useful_stage(straight_depth: usize, interval: usize) -> usize {
    2 * (straight_depth + interval) + 8
}

/// Why an initiation interval is too short.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    Order(Dependence),
    /// This access finds no port.
    Port(NodeId),
    /// Whether to go on is known too late.
    Exit,
}

/// That a node must not come before a stage.
pub struct LowerBound {
    pub node: NodeId,
    pub stage: usize,
    pub reason: Obstacle,
}

pub struct Problem<'step> {
    graph: &'step Graph,
    storages: &'step PrimaryMap<StorageId, Storage>,
    budget: Delay,
    built: Vec<NodeId>,
    timings: SecondaryMap<NodeId, NodeTiming>,
    /// For each node that is invariant in the step, when it settles in any cycle.
    invariant: SecondaryMap<NodeId, Option<Delay>>,
    /// By the node that they lead to, the dependences that come from an earlier node.
    forward: SecondaryMap<NodeId, Vec<Dependence>>,
    backward: Vec<Dependence>,
}

impl<'step> Problem<'step> {
    pub fn new(
        graph: &'step Graph,
        dependences: &[Dependence],
        storages: &'step PrimaryMap<StorageId, Storage>,
        budget: Delay,
        timing_of: impl Fn(NodeId) -> NodeTiming,
    ) -> Self {
        let mut written = FxHashSet::default();
        for (_, node) in graph.built() {
            if let Operator::Write(register) = node.operator {
                written.insert(register);
            }
        }
        let mut timings = SecondaryMap::with_capacity(graph.nodes.len());
        let mut invariant = SecondaryMap::<NodeId, Option<Delay>>::with_capacity(graph.nodes.len());
        for (id, node) in graph.built() {
            let timing = timing_of(id);
            timings[id] = timing;
            invariant[id] = match node.operator {
                Operator::Constant => Some(0),
                Operator::Read(register) => (!written.contains(&register)).then_some(0),
                Operator::Input(_) => None,
                operator if operator.acts() => None,
                _ if timing.latency > 0 => None,
                // Every stage that uses it pays its delay, so it may take only a third of the cycle.
                _ => (node.operands.iter().filter(|operand| graph[**operand].is_built()))
                    .try_fold(0, |latest: Delay, operand| Some(latest.max(invariant[*operand]?)))
                    .map(|latest| latest + timing.setup + timing.condition)
                    .filter(|settled| *settled <= budget / 3),
            };
        }
        let (mut forward, mut backward) = (SecondaryMap::<NodeId, Vec<_>>::new(), Vec::new());
        for each in dependences.iter().filter(|each| graph[each.from].is_built() && graph[each.to].is_built())
        {
            if each.from < each.to {
                forward[each.to].push(*each);
            } else {
                backward.push(*each);
            }
        }
        let built = graph.built().map(|(id, _)| id).collect();
        Self { graph, storages, budget, built, timings, invariant, forward, backward }
    }

    /// Whether a node fits in a cycle that it has to itself.
    pub fn fits_a_cycle(&self, node: NodeId) -> bool {
        self.timings[node].setup <= self.budget
    }

    /// For a step that runs once. `spare` is how many ports and units it may have beyond one of each.
    pub fn list_schedule(&self, spare: usize) -> GraphSchedule {
        self.place(None, &SecondaryMap::new(), spare).expect("a later stage is always free").0
    }

    pub fn modulo_schedule(
        &self,
        interval: usize,
        straight_depth: usize,
        spare: usize,
    ) -> Result<GraphSchedule, Obstacle> {
        let mut earliest = SecondaryMap::new();
        let mut delays = SecondaryMap::<NodeId, usize>::new();
        loop {
            let (schedule, broken) = self.place(Some(interval), &earliest, spare)?;
            let stage_of = |node: NodeId| schedule.slots[node].stage;
            // The node to blame is the one delayed most often. Those that merely follow it move less far.
            let worst =
                broken.iter().max_by_key(|bound| (delays[bound.node], bound.stage - stage_of(bound.node)));
            let Some(worst) = worst else {
                let exits_late =
                    |id: &NodeId| self.graph[*id].operator == Operator::Choice && stage_of(*id) >= interval;
                return if self.built.iter().any(exits_late) { Err(Obstacle::Exit) } else { Ok(schedule) };
            };
            let drifts = broken.iter().any(|bound| bound.stage > last_useful_stage(straight_depth, interval));
            if drifts || delays[worst.node] > MAX_DELAYS {
                return Err(worst.reason);
            }
            for LowerBound { node, stage, .. } in broken {
                // A node with several broken bounds counts once in a round.
                delays[node] += usize::from(earliest[node] <= stage_of(node));
                earliest[node] = earliest[node].max(stage);
            }
        }
    }

    /// Places every node once. It also gives the bounds that only showed afterwards, and are broken.
    fn place(
        &self,
        interval: Option<usize>,
        earliest: &SecondaryMap<NodeId, usize>,
        spare: usize,
    ) -> Result<(GraphSchedule, Vec<LowerBound>), Obstacle> {
        let mut slots = SecondaryMap::<NodeId, Slot>::new();
        // The stage of each result, and its time within that stage.
        let mut ready = SecondaryMap::<NodeId, (usize, Delay)>::new();
        slots.resize(self.graph.nodes.len());
        ready.resize(self.graph.nodes.len());
        let (mut depth, mut first_delay) = (1, 0);
        let mut table = ReservationTable::new(self.graph, &self.built, self.storages, interval, spare);
        let first_allowed = |each: &Dependence, slots: &SecondaryMap<NodeId, Slot>| match interval {
            None if each.distance > 0 => 0,
            _ => (slots[each.from].stage + each.latency).saturating_sub(each.lag(interval.unwrap_or(0))),
        };
        for &id in &self.built {
            if self.invariant[id].is_some() {
                slots[id].is_invariant = true;
                continue;
            }
            let (operands, NodeTiming { setup, condition, latency, output, is_pinned }) =
                (&self.graph[id].operands, self.timings[id]);
            // When its result settles, if it is in this stage.
            let end_in = |stage: usize| {
                let mut start: Delay = 0;
                for (position, &operand) in operands.iter().enumerate() {
                    let (arrives, time) = ready[operand];
                    let time = self.invariant[operand].unwrap_or(if arrives == stage { time } else { 0 });
                    let steers = position == 0 && self.graph.known(operand).is_none();
                    start = start.max(time.saturating_add(if steers { condition } else { 0 }));
                }
                start.saturating_add(setup)
            };
            let arrives = operands.iter().map(|operand| ready[*operand].0).max().unwrap_or(0);
            let is_wiring = setup == 0 && condition == 0;
            let misses_cycle =
                !is_pinned && !is_wiring && end_in(arrives) > self.budget.max(end_in(arrives + 1));
            let ordered = self.forward[id].iter().map(|each| first_allowed(each, &slots));
            let first = ordered.fold(earliest[id].max(arrives + usize::from(misses_cycle)), usize::max);
            let (stage, copy) = table.reserve(id, first)?;
            slots[id] = Slot { stage, latency, copy, is_invariant: false };
            let end = end_in(stage);
            ready[id] = if latency > 0 { (stage + latency, output) } else { (stage, end) };
            depth = depth.max(stage + 1);
            if stage == 0 {
                first_delay = end.max(first_delay);
            }
        }
        let carried = self.backward.iter().map(|each| LowerBound {
            node: each.to,
            stage: first_allowed(each, &slots),
            reason: Obstacle::Order(*each),
        });
        let broken = carried
            .chain(table.lower_bounds())
            .filter(|bound| slots[bound.node].stage < bound.stage)
            .collect();
        Ok((GraphSchedule { slots, depth, first_delay, output_delay: 0 }, broken))
    }
}
