//! One attempt at a schedule. Nodes are placed in order, each as early as it can go. Where a later
//! node then turns out to hold back an earlier one, that one gets a later start, and placing repeats.

use rustc_hash::FxHashSet;

use super::delay::{self, Delay};
use super::reservation::Reservations;
use super::{Edge, Schedule};
use crate::circuit::{Graph, Id, Operator};
use crate::lower::Library;

/// Why an interval is too short.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    Order(Edge),
    /// This access finds no port.
    Port(Id),
    /// Whether to go on is known too late.
    Exit,
}

/// When a node reads its operands and when its result is there.
#[derive(Clone, Copy, Default)]
struct Timing {
    setup: Delay,
    latency: usize,
    /// With a latency, how late in its cycle the result comes.
    output: Delay,
}

pub struct Problem<'step> {
    graph: &'step Graph,
    budget: Delay,
    built: Vec<Id>,
    timings: Vec<Timing>,
    /// For each steady node, when it settles in any cycle.
    steady: Vec<Option<Delay>>,
    /// By the node that they lead to, the edges that come from an earlier node.
    forward: Vec<Vec<Edge>>,
    backward: Vec<Edge>,
}

struct Placement {
    schedule: Schedule,
    /// The delay of the first stage.
    setup: Delay,
    /// Nodes that must start later, from which stage, and why.
    late: Vec<(Id, usize, Obstacle)>,
}

impl<'step> Problem<'step> {
    pub fn new(graph: &'step Graph, edges: &[Edge], budget: Delay, library: Option<&Library>) -> Self {
        let count = graph.nodes.len();
        let built: Vec<_> = (0..count).filter(|id| graph[*id].is_built()).collect();
        let written =
            |id: &Id| if let Operator::Write(cell) = graph[*id].operator { Some(cell) } else { None };
        let written: FxHashSet<_> = built.iter().filter_map(written).collect();
        let (mut timings, mut steady) = (vec![Timing::default(); count], vec![None; count]);
        for &id in &built {
            let (node, setup) = (&graph[id], delay::of(graph, id));
            timings[id] = match (node.operator, library) {
                (Operator::Unit(unit), Some(Library { units, .. })) => Timing {
                    setup: units[unit].setup + delay::LEVEL,
                    latency: units[unit].latency,
                    output: 0,
                },
                (Operator::Load(_), _) => Timing { setup, latency: 1, output: delay::MEMORY_OUTPUT },
                (Operator::Call(..), _) => Timing { setup, latency: 1, output: 0 },
                _ => Timing { setup, ..Timing::default() },
            };
            steady[id] = match node.operator {
                Operator::Constant => Some(0),
                Operator::Read(cell) => (!written.contains(&cell)).then_some(0),
                Operator::Input(_) | Operator::Write(_) | Operator::Store(_) | Operator::Choice => None,
                _ if timings[id].latency > 0 => None,
                _ => (node.operands.iter().filter(|operand| graph[**operand].is_built()))
                    .try_fold(0, |latest: Delay, operand| Some(latest.max(steady[*operand]?)))
                    .map(|latest| latest + setup)
                    .filter(|settled| *settled <= budget / 3),
            };
        }
        let (mut forward, mut backward) = (vec![Vec::new(); count], Vec::new());
        for edge in edges.iter().filter(|edge| graph[edge.from].is_built() && graph[edge.to].is_built()) {
            if edge.from < edge.to { &mut forward[edge.to] } else { &mut backward }.push(*edge);
        }
        Self { graph, budget, built, timings, steady, forward, backward }
    }

    /// The schedule of a step that runs once, and the delay of its first stage.
    pub fn straight(&self, spare: usize) -> (Schedule, Delay) {
        let placed = self.place(None, &vec![0; self.graph.nodes.len()], spare);
        let Placement { schedule, setup, .. } = placed.expect("a later stage is always free");
        (schedule, setup)
    }

    /// `horizon` is the depth of the straight schedule.
    pub fn overlapped(&self, interval: usize, horizon: usize, spare: usize) -> Result<Schedule, Obstacle> {
        let count = self.graph.nodes.len();
        let (mut earliest, mut pushes) = (vec![0; count], vec![0; count]);
        loop {
            let Placement { schedule, late, .. } = self.place(Some(interval), &earliest, spare)?;
            if late.is_empty() {
                let is_late = |id: &Id| {
                    self.graph[*id].operator == Operator::Choice && schedule.stages[*id] >= interval
                };
                return if self.built.iter().any(is_late) { Err(Obstacle::Exit) } else { Ok(schedule) };
            }
            // What holds itself back is pushed again and again; what it drags along, less far each time.
            let worst = late.iter().max_by_key(|(id, stage, _)| (pushes[*id], stage - schedule.stages[*id]));
            let (&(id, _, obstacle), furthest) =
                (worst.expect("one is late"), late.iter().map(|(_, stage, _)| *stage).max());
            if furthest > Some(2 * (horizon + interval) + 8) || pushes[id] > 32 {
                return Err(obstacle);
            }
            for (id, stage, _) in late {
                pushes[id] += usize::from(earliest[id] <= schedule.stages[id]);
                earliest[id] = earliest[id].max(stage);
            }
        }
    }

    fn place(
        &self,
        interval: Option<usize>,
        earliest: &[usize],
        spare: usize,
    ) -> Result<Placement, Obstacle> {
        let count = self.graph.nodes.len();
        let (mut stages, mut resources) = (vec![0; count], vec![0; count]);
        let (mut ready, mut depth, mut first_delay) = (vec![(0, 0); count], 1, 0);
        let mut reservations = Reservations::new(self.graph, &self.built, interval, spare);
        let allowed = |edge: &Edge, stages: &[usize]| match (edge.distance, interval) {
            (1.., None) => 0,
            (distance, _) => {
                (stages[edge.from] + edge.latency).saturating_sub(distance * interval.unwrap_or(0))
            }
        };
        for &id in self.built.iter().filter(|id| self.steady[**id].is_none()) {
            let (operands, Timing { setup, latency, output }) = (&self.graph[id].operands, self.timings[id]);
            let settled = operands.iter().filter_map(|operand| self.steady[*operand]).max().unwrap_or(0);
            let (arrives, time): (usize, Delay) =
                operands.iter().map(|operand| ready[*operand]).max().unwrap_or_default();
            let too_late = setup > 0 && time > 0 && time.saturating_add(setup) > self.budget;
            let ordered = self.forward[id].iter().map(|edge| allowed(edge, &stages));
            let first = ordered.fold(earliest[id].max(arrives + usize::from(too_late)), usize::max);
            (stages[id], resources[id]) = reservations.reserve(id, first)?;
            let end = setup + if stages[id] == arrives { time.max(settled) } else { settled };
            ready[id] = if latency > 0 { (stages[id] + latency, output) } else { (stages[id], end) };
            depth = depth.max(stages[id] + 1);
            first_delay = if stages[id] == 0 { end.max(first_delay) } else { first_delay };
        }
        let needs =
            self.backward.iter().map(|edge| (edge.to, allowed(edge, &stages), Obstacle::Order(*edge)));
        let late = needs.chain(reservations.needs()).filter(|(id, stage, _)| stages[*id] < *stage).collect();
        let steady = self.steady.iter().map(Option::is_some).collect();
        Ok(Placement { schedule: Schedule { stages, resources, steady, depth }, setup: first_delay, late })
    }
}
