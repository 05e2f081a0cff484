//! Gives each node of a circuit its stage, and the memory port or the copy of a unit that it uses.
//!
//! Straight code gets list scheduling, with operators chained up to the clock period. A loop gets modulo
//! scheduling, at the shortest initiation interval (II) that its ports and recurrences allow.

mod delay;
mod explain;
mod placement;
mod print;
mod reservation;
mod verify;

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use placement::{Obstacle, Problem};
pub use print::print;
pub use verify::verify;

use crate::circuit::{Circuit, NodeId, Operator, StepId, StepLogic, Unit, UnitId, Units};
use crate::options::Options;
use crate::part::{Delay, Part};
use crate::timing::{Pipeline, Step};
use delay::NodeTiming;

/// How many ports and copies of a unit to try, beyond the fewest that could do.
const SPARES: [usize; 6] = [0, 1, 2, 4, 8, 16];
const UNLIMITED: usize = usize::MAX;

/// A node's place in its step.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    /// Where it reads its operands.
    pub stage: usize,
    /// The stages from there to its result.
    pub latency: usize,
    /// Which port of its bank, or which copy of its unit.
    pub copy: usize,
    /// Whether its value is the same all through the step, so that it needs no pipeline registers.
    pub is_invariant: bool,
}

#[derive(Clone)]
pub struct GraphSchedule {
    pub slots: SecondaryMap<NodeId, Slot>,
    pub depth: usize,
    /// The longest path in the first stage.
    first_delay: Delay,
}

#[derive(Clone)]
pub struct StepSchedule {
    /// Its row of the timing table.
    pub timing: Step,
    pub slots: SecondaryMap<NodeId, Slot>,
}

impl StepSchedule {
    /// The stages from one iteration to the next. Straight code has only one iteration in it at a time.
    pub fn interval(&self) -> usize {
        self.timing.pipeline.as_ref().map_or(self.timing.depth, |pipeline| pipeline.interval)
    }
}

#[derive(Clone)]
pub struct ScheduledCircuit {
    pub circuit: Circuit,
    pub schedules: PrimaryMap<StepId, StepSchedule>,
}

impl ScheduledCircuit {
    pub fn steps(&self) -> impl Iterator<Item = (&StepLogic, &StepSchedule)> {
        self.circuit.steps.values().zip(self.schedules.values())
    }

    /// About how long one call takes, leaving out waits and launches.
    pub fn estimated_cycles(&self) -> f64 {
        let cycles = |(logic, schedule): (&StepLogic, &StepSchedule)| {
            logic.runs
                * (schedule.timing.depth as f64 + schedule.interval() as f64 * (logic.iterations - 1.0))
        };
        self.steps().map(cycles).sum()
    }
}

#[derive(Clone)]
pub struct Scheduler {
    part: Arc<Part>,
    /// The logic that fits in one cycle.
    budget: Delay,
    latencies: Vec<(String, usize)>,
    /// A unit takes new operands in every cycle. Its latency is its depth, so its result comes from a register.
    pub units: PrimaryMap<UnitId, GraphSchedule>,
}

impl Scheduler {
    pub fn new(options: &Options) -> Self {
        let period = (1e6 / options.megahertz) as Delay;
        Self {
            part: options.part.clone(),
            budget: period.saturating_sub(options.part.delays.register).max(1),
            latencies: options.latencies.clone(),
            units: PrimaryMap::new(),
        }
    }

    /// `units` is the list that the circuit draws on, which may have grown since the last call.
    pub fn schedule(&mut self, circuit: Circuit, units: &Units) -> ScheduledCircuit {
        for unit in units.values().skip(self.units.len()) {
            self.units.push(self.pipeline_unit(unit));
        }
        let schedules = circuit.steps.values().map(|step| self.schedule_step(&circuit, step)).collect();
        ScheduledCircuit { circuit, schedules }
    }

    fn schedule_step(&self, circuit: &Circuit, step: &StepLogic) -> StepSchedule {
        let (graph, delays) = (&step.graph, &self.part.delays);
        let timing_of = |id: NodeId| {
            let setup = delay::of(graph, id, &self.part);
            match graph[id].operator {
                // A multiplexer chooses among the unit's users.
                Operator::Unit(unit) => NodeTiming {
                    setup: self.units[unit].first_delay + delays.lookup_table,
                    latency: self.units[unit].depth,
                    output: 0,
                },
                Operator::Load(bank) => {
                    let latency = circuit.storages[bank.storage].read_latency();
                    NodeTiming { setup, latency, output: delays.memory_output }
                }
                Operator::StreamCall(..) => NodeTiming { setup, latency: 1, output: 0 },
                _ => NodeTiming::combinational(setup),
            }
        };
        let problem = Problem::new(graph, &step.dependences, &circuit.storages, self.budget, timing_of);
        let mut timing =
            Step { depth: 1, launches: !step.launches.is_empty(), pipeline: None, span: step.span.clone() };
        let schedule = if let Some(pipelined) = &step.pipelined {
            let wanted = pipelined.wanted_interval;
            let (schedule, interval, obstacle) = schedule_loop(&problem, wanted);
            let limit = obstacle.map(|obstacle| explain::explain(circuit, step, obstacle, interval));
            let (loops, trips) = (pipelined.loops.clone(), pipelined.trips);
            timing.pipeline = Some(Pipeline { loops, interval, wanted, trips, limit });
            timing.depth = interval;
            schedule
        } else {
            schedule_straight(&problem)
        };
        timing.depth = timing.depth.max(schedule.depth);
        StepSchedule { timing, slots: schedule.slots }
    }

    /// Cuts a unit's logic into stages of even delay: as many as asked for, or as few as the clock allows.
    fn pipeline_unit(&self, Unit { signature, graph, .. }: &Unit) -> GraphSchedule {
        let timing_of = |id| NodeTiming::combinational(delay::of(graph, id, &self.part));
        let cut_at =
            |budget| Problem::new(graph, &[], &PrimaryMap::new(), budget, timing_of).list_schedule(UNLIMITED);
        let asked = self
            .latencies
            .iter()
            .find(|(name, _)| signature.is_adjustable() && name == signature.operation.name());
        let stages = asked.map_or_else(|| cut_at(self.budget).depth, |(_, stages)| *stages);
        let (mut too_short, mut enough) = (0, cut_at(Delay::MAX).first_delay.max(1));
        while enough - too_short > 1 {
            let middle = (too_short + enough) / 2;
            if cut_at(middle).depth <= stages {
                enough = middle;
            } else {
                too_short = middle;
            }
        }
        let schedule = cut_at(enough);
        GraphSchedule { depth: asked.map_or(schedule.depth, |_| stages), ..schedule }
    }
}

/// Straight code shares its ports and units as long as that makes it at most a quarter longer.
fn schedule_straight(problem: &Problem) -> GraphSchedule {
    let fastest = problem.list_schedule(UNLIMITED);
    let mut smaller = SPARES.into_iter().map(|spare| problem.list_schedule(spare));
    smaller.find(|schedule| schedule.depth <= fastest.depth + fastest.depth.div_ceil(4)).unwrap_or(fastest)
}

/// The shortest initiation interval found, and what stood in the way of the one below it. The search gallops
/// up from `wanted`, and then bisects.
fn schedule_loop(problem: &Problem, wanted: usize) -> (GraphSchedule, usize, Option<Obstacle>) {
    // If iterations do not overlap at all, the list schedule serves.
    let mut best = problem.list_schedule(UNLIMITED);
    let straight_depth = best.depth;
    let (mut fails, mut works) = (wanted - 1, straight_depth.max(wanted));
    let (mut stride, mut obstacle) = (1, None);
    while works - fails > 1 {
        let interval = (fails + stride).min((fails + works) / 2);
        match problem.modulo_schedule(interval, straight_depth, UNLIMITED) {
            Ok(schedule) => (best, works) = (schedule, interval),
            Err(found) => (fails, stride, obstacle) = (interval, stride * 2, Some(found)),
        }
    }
    // The fewest ports and units that the interval leaves room for may cost only some depth.
    let smaller =
        SPARES.into_iter().find_map(|spare| problem.modulo_schedule(works, straight_depth, spare).ok());
    (smaller.unwrap_or(best), works, obstacle)
}
