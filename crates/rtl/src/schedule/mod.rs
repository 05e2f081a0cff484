//! Gives each node a stage: operators chain up to the clock, and a loop gets the shortest interval
//! that its ports and recurrences allow.

mod delay;
mod explain;
mod placement;
mod reservation;

pub use delay::{Delay, budget};
use placement::{Obstacle, Problem};

use crate::circuit::{Circuit, Graph, Id, State};
use crate::lower::Library;

/// How many ports and units to try beyond the fewest that could do.
const SPARES: [usize; 6] = [0, 1, 2, 4, 8, 16];
const PLENTY: usize = usize::MAX;

/// `stage(to) + distance * interval >= stage(from) + latency`
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: Id,
    pub to: Id,
    pub latency: usize,
    /// In iterations.
    pub distance: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Storage(usize),
    Stream(usize),
    Polling,
}

/// Each list has an entry for every node.
#[derive(Clone, Default)]
pub struct Schedule {
    /// Where the node reads its operands.
    pub stages: Vec<usize>,
    /// Which port of its bank, or which copy of its unit.
    pub resources: Vec<usize>,
    /// Whether its value is the same all through the step, so that no stage needs a copy.
    pub steady: Vec<bool>,
    pub depth: usize,
}

pub fn schedule(circuit: &mut Circuit, library: &Library) {
    for position in 0..circuit.states.len() {
        let State { graph, edges, step, .. } = &circuit.states[position];
        let problem = Problem::new(graph, edges, library.budget, Some(library));
        let (schedule, interval, obstacle) = match &step.pipeline {
            Some(pipeline) => overlap(&problem, pipeline.wanted),
            None => (once(&problem), 1, None),
        };
        let limit = obstacle.map(|obstacle| explain::explain(circuit, position, obstacle, interval));
        let state = &mut circuit.states[position];
        state.step.depth = schedule.depth.max(interval);
        if let Some(pipeline) = &mut state.step.pipeline {
            (pipeline.interval, pipeline.limit) = (interval, limit);
        }
        state.schedule = schedule;
    }
}

/// Straight code shares its ports and units as long as that makes it at most a quarter longer.
fn once(problem: &Problem) -> Schedule {
    let fastest = problem.straight(PLENTY).0;
    let mut thrifty = SPARES.into_iter().map(|spare| problem.straight(spare).0);
    thrifty.find(|schedule| schedule.depth <= fastest.depth + fastest.depth.div_ceil(4)).unwrap_or(fastest)
}

/// The shortest interval found, and what stood in the way of the one below it.
fn overlap(problem: &Problem, wanted: usize) -> (Schedule, usize, Option<Obstacle>) {
    // With no overlap at all, the straight schedule serves.
    let straight = problem.straight(PLENTY).0;
    let horizon = straight.depth;
    let (mut best, mut works) = (straight, horizon.max(wanted));
    let (mut fails, mut stride, mut obstacle) = (wanted - 1, 1, None);
    while works - fails > 1 {
        let interval = (fails + stride).min((fails + works) / 2);
        match problem.overlapped(interval, horizon, PLENTY) {
            Ok(schedule) => (best, works) = (schedule, interval),
            Err(found) => (fails, stride, obstacle) = (interval, stride * 2, Some(found)),
        }
    }
    // The fewest ports and units that the interval leaves room for may cost only some depth.
    let thrifty = SPARES.into_iter().find_map(|spare| problem.overlapped(works, horizon, spare).ok());
    (thrifty.unwrap_or(best), works, obstacle)
}

/// Cuts a unit's logic into stages of even length: as many as asked for, or as few as the clock
/// allows. It also gives the delay of the first.
pub fn cut(graph: &Graph, budget: Delay, stages: Option<usize>) -> (Schedule, Delay) {
    let cut_at = |budget| Problem::new(graph, &[], budget, None).straight(PLENTY);
    let stages = stages.unwrap_or_else(|| cut_at(budget).0.depth);
    let (mut short, mut enough) = (0, cut_at(Delay::MAX).1.max(1));
    while enough - short > 1 {
        let middle = (short + enough) / 2;
        *if cut_at(middle).0.depth <= stages { &mut enough } else { &mut short } = middle;
    }
    cut_at(enough)
}
