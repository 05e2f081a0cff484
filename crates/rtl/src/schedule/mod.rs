//! Gives each node of a circuit its stage, and the memory port or the copy of a unit that it uses.
//!
//! Straight code gets list scheduling, with operators chained up to the clock period. A loop gets modulo
//! scheduling, at the shortest initiation interval (II) that its ports and recurrences allow.

mod delay;
mod explain;
mod placement;
mod print;
mod remedies;
mod reservation;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
pub use placement::Obstacle;
use placement::Problem;
pub use print::print;
use rustc_hash::FxHashMap;
pub use verify::verify;

use crate::circuit::{
    Cause, Circuit, Graph, GraphId, Interlocked, NodeId, Operator, StepId, StepLogic, Unit, UnitId, Units,
};
use crate::hazards;
use crate::options::Options;
use crate::part::{Delay, Element, Part};
use crate::timing::{Interlock, Pipeline, Step};
use delay::NodeTiming;

/// How many ports and copies of a unit to try, beyond the fewest that could do.
const SPARES: [usize; 6] = [0, 1, 2, 4, 8, 16];
/// The share of a loop's iterations that are taken to wait at its interlock.
const TYPICAL_CONFLICTS: f64 = 0.125;
const UNLIMITED: usize = usize::MAX;

/// A node's place in its step.
#[derive(Clone, Copy, Default, PartialEq)]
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
    /// For a unit, how late in its cycle the result comes.
    output_delay: Delay,
}

#[derive(Clone)]
pub struct StepSchedule {
    /// Its row of the timing table.
    pub timing: Step,
    pub slots: SecondaryMap<NodeId, Slot>,
    /// For a loop that misses its interval, what stood in the way of the one below it.
    pub obstacle: Option<Obstacle>,
}

impl StepSchedule {
    /// The stages from one iteration to the next. Straight code has only one iteration in it at a time.
    pub fn interval(&self) -> usize {
        self.timing.pipeline.as_ref().map_or(self.timing.depth, |pipeline| pipeline.interval)
    }

    /// The same on average, with the waits at an interlock.
    pub fn expected_interval(&self) -> f64 {
        let spans = self.timing.interlock().into_iter().flat_map(|interlock| &interlock.spans);
        let wait = spans.max().map_or(0, |span| span.saturating_sub(self.interval()));
        self.interval() as f64 + TYPICAL_CONFLICTS * wait as f64
    }

    /// Of one run, leaving out waits on streams.
    pub fn estimated_cycles(&self, iterations: f64) -> f64 {
        self.timing.depth as f64 + self.expected_interval() * (iterations - 1.0)
    }
}

#[derive(Clone)]
pub struct ScheduledCircuit {
    pub circuit: Circuit,
    pub schedules: PrimaryMap<StepId, StepSchedule>,
    /// The circuit as it was lowered, if some loop has had remedies since.
    plain: Option<Arc<Circuit>>,
}

impl ScheduledCircuit {
    pub fn has_remedies(&self) -> bool {
        self.plain.is_some()
    }

    /// What another schedule must start from.
    pub fn plain(&self) -> &Circuit {
        self.plain.as_deref().unwrap_or(&self.circuit)
    }

    pub fn steps(&self) -> impl Iterator<Item = (&StepLogic, &StepSchedule)> {
        self.circuit.steps.values().zip(self.schedules.values())
    }

    /// How many copies of each unit its steps share.
    pub fn unit_copies(&self) -> BTreeMap<UnitId, u64> {
        let mut used = BTreeSet::new();
        for (logic, schedule) in self.steps() {
            for (id, node) in logic.graph.built() {
                if let Operator::Unit(unit) = node.operator {
                    used.insert((unit, schedule.slots[id].copy));
                }
            }
        }
        let mut copies = BTreeMap::new();
        for (unit, _) in used {
            *copies.entry(unit).or_default() += 1;
        }
        copies
    }

    /// About how long one call takes, leaving out waits and launches.
    pub fn estimated_cycles(&self) -> f64 {
        let cycles = |(logic, schedule): (&StepLogic, &StepSchedule)| {
            logic.runs * schedule.estimated_cycles(logic.iterations)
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
    is_static: bool,
    /// A unit takes new operands in every cycle. Its latency is its depth, so its result comes from a register.
    pub units: PrimaryMap<UnitId, GraphSchedule>,
    /// For the nodes that proved to be on a path that is too long, how many times as slow they are taken to be.
    stretches: FxHashMap<GraphId, FxHashMap<NodeId, f32>>,
    /// For each loop with remedies, [the numbers](hazards::Rewritten::origins) that its nodes have in `stretches`.
    origins: FxHashMap<GraphId, Vec<NodeId>>,
}

impl Scheduler {
    pub fn new(options: &Options) -> Self {
        let period = (1e6 / options.megahertz) as Delay;
        Self {
            part: options.part.clone(),
            budget: period.saturating_sub(options.part.delays.of(Element::Register)).max(1),
            latencies: options.latencies.clone(),
            is_static: options.is_static,
            units: PrimaryMap::new(),
            stretches: FxHashMap::default(),
            origins: FxHashMap::default(),
        }
    }

    /// Makes a node seem slower, in what is scheduled from now on.
    pub fn stretch(&mut self, graph: GraphId, node: NodeId, factor: f32) {
        /// By then it has a stage to itself.
        const MOST: f32 = 1000.0;
        let node =
            self.origins.get(&graph).and_then(|origins| origins.get(node.index()).copied()).unwrap_or(node);
        let stretch = self.stretches.entry(graph).or_default().entry(node).or_insert(1.0);
        *stretch = (*stretch * factor).min(MOST);
        self.units.clear();
    }

    fn corrected(&self, graph: &GraphId, node: NodeId, timing: NodeTiming) -> NodeTiming {
        match self.stretches.get(graph).and_then(|stretches| stretches.get(&node)) {
            Some(factor) => timing.stretched(*factor, self.part.delays.of(Element::LookupTable)),
            None => timing,
        }
    }

    /// `units` is the list that the circuit draws on, which may have grown since the last call.
    pub fn schedule(&mut self, mut circuit: Circuit, units: &Units) -> ScheduledCircuit {
        for (id, unit) in units.iter().skip(self.units.len()) {
            self.units.push(self.pipeline_unit(id, unit));
        }
        let users = delay::count_users(&circuit);
        let (mut schedules, mut plain, mut flags) = (PrimaryMap::new(), None, Vec::new());
        for id in circuit.steps.keys() {
            let graph = GraphId::Step(circuit.name.clone(), id);
            self.origins.remove(&graph);
            let step = &circuit.steps[id];
            let mut schedule =
                schedule_step(&circuit, step, &self.problem(&circuit, step, &graph, None, &users));
            let is_limited =
                schedule.timing.pipeline.as_ref().is_some_and(|pipeline| pipeline.limit.is_some());
            if is_limited
                && !self.is_static
                && let Some(remedied) = self.remedy(&circuit, id, &users, &schedule)
            {
                plain.get_or_insert_with(|| Arc::new(circuit.clone()));
                let rewritten = remedied.rewritten;
                (circuit.steps[id], circuit.storages) = (rewritten.step, rewritten.storages);
                self.origins.insert(graph, rewritten.origins);
                flags.push((id, rewritten.flags));
                schedule = remedied.schedule;
            }
            schedules.push(schedule);
        }
        // A write of a constant goes in the first stage, and moves nothing.
        for (id, flags) in flags {
            hazards::clear_on_entry(&mut circuit, id, &flags);
        }
        ScheduledCircuit { circuit, schedules, plain }
    }

    /// `origins` gives the numbers by which the nodes of a loop with remedies are stretched.
    fn problem<'step>(
        &self,
        circuit: &'step Circuit,
        step: &'step StepLogic,
        graph_id: &GraphId,
        origins: Option<&[NodeId]>,
        users: &FxHashMap<Operator, usize>,
    ) -> Problem<'step> {
        let graph = &step.graph;
        let timing_of = |node: NodeId| {
            let operator = graph[node].operator;
            let steering = users.get(&operator).map_or(0, |users| delay::multiplexer(*users, &self.part));
            let timing = if let Operator::Unit(unit) = operator {
                let GraphSchedule { first_delay, depth, output_delay, .. } = self.units[unit];
                let setup = steering + first_delay;
                NodeTiming { setup, latency: depth, output: output_delay, ..NodeTiming::default() }
            } else {
                delay::of_effect(circuit, graph, node, steering, &self.part)
            };
            self.corrected(graph_id, origins.map_or(node, |origins| origins[node.index()]), timing)
        };
        Problem::new(graph, &step.dependences, &circuit.storages, self.budget, timing_of)
    }

    /// Cuts a unit's logic into stages of even delay: as many as asked for, or as few as the clock allows.
    fn pipeline_unit(&self, id: UnitId, Unit { signature, graph, result }: &Unit) -> GraphSchedule {
        let asked = self
            .latencies
            .iter()
            .find(|(name, _)| signature.is_adjustable() && name == signature.operation.name());
        let delays = &self.part.delays;
        let cut = |budget: Delay, registers: usize| {
            let timing_of = |node: NodeId| {
                let timing = if graph[node].operator == Operator::Multiply && registers > 0 {
                    let [setup, output] =
                        [Element::MultiplierInput, Element::MultiplierOutput].map(|each| delays.of(each));
                    NodeTiming { setup, latency: registers, output, ..NodeTiming::default() }
                } else {
                    delay::of_logic(graph, node, &self.part)
                };
                if let Operator::Input(_) = graph[node].operator {
                    // An operand takes no time until its multiplexer proves to be on a long path.
                    let level = NodeTiming { setup: delays.of(Element::LookupTable), ..timing };
                    let late = self.corrected(&GraphId::Unit(id), node, level).setup - level.setup;
                    return NodeTiming { setup: late.min(self.budget), ..timing };
                }
                self.corrected(&GraphId::Unit(id), node, timing)
            };
            let mut schedule =
                Problem::new(graph, &[], &PrimaryMap::new(), budget, timing_of).list_schedule(UNLIMITED);
            // A block's last register can be the unit's own.
            if let Some(block) = block_that_gives(graph, *result).filter(|_| registers > 0) {
                schedule.depth = schedule.slots[block].stage + registers;
                schedule.output_delay = timing_of(block).output;
            }
            schedule
        };
        let mut registers = delay::multiplier_registers(&self.part, self.budget);
        if asked.is_some_and(|(_, stages)| cut(Delay::MAX, registers).depth > *stages) {
            registers = 0;
        }
        let cut_at = |budget| cut(budget, registers);
        let stages = asked.map_or_else(|| cut_at(self.budget).depth, |(_, stages)| *stages);
        let (mut too_short, mut enough) = (0, if asked.is_some() { Delay::MAX / 2 } else { self.budget });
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

fn schedule_step(circuit: &Circuit, step: &StepLogic, problem: &Problem) -> StepSchedule {
    let mut timing =
        Step { depth: 1, launches: !step.launches.is_empty(), pipeline: None, span: step.span.clone() };
    let (schedule, obstacle) = if let Some(pipelined) = &step.pipelined {
        let wanted = pipelined.wanted_interval;
        let (schedule, interval, obstacle) = schedule_loop(problem, wanted);
        let limit = obstacle.map(|obstacle| explain::explain(circuit, step, obstacle, interval));
        let (loops, trips, interlock) =
            (pipelined.loops.clone(), pipelined.trips, interlock_of(step, &schedule));
        timing.pipeline = Some(Pipeline {
            loops,
            interval,
            wanted,
            trips,
            limit,
            interlock,
            remedies: pipelined.remedies.clone(),
        });
        timing.depth = interval;
        (schedule, obstacle)
    } else {
        (schedule_straight(problem, step.runs), None)
    };
    timing.depth = timing.depth.max(schedule.depth);
    StepSchedule { timing, slots: schedule.slots, obstacle }
}

fn interlock_of(step: &StepLogic, GraphSchedule { slots, .. }: &GraphSchedule) -> Option<Interlock> {
    let (node, lead) = step.interlock()?;
    let stage = slots[node].stage + lead;
    let span = |own: &Interlocked| {
        let writes = step.dependences.iter();
        let writes =
            writes.filter(|each| matches!(each.cause, Cause::Conflict(storage, _) if storage == own.storage));
        writes.map(|each| slots[each.from].stage + 1 - stage).max().unwrap_or(0)
    };
    let calls = step.graph.built().filter(|(_, node)| matches!(node.operator, Operator::StreamCall(..)));
    let last_call = calls.map(|(call, _)| slots[call].stage).fold(stage, usize::max);
    let longest = step.interlocked.iter().map(span).fold(1, usize::max);
    let last_wait = last_call.min(stage + longest - 1);
    let spans = step.interlocked.iter().map(|own| span(own).max(last_wait + 1 - stage)).collect();
    Some(Interlock { stage, last_wait, spans })
}

/// Whether a loop has a schedule at this interval.
fn allows(problem: &Problem, interval: usize) -> bool {
    problem.modulo_schedule(interval, problem.list_schedule(UNLIMITED).depth, UNLIMITED).is_ok()
}

/// The multiplier whose bits are a unit's result, with only wires between the two.
fn block_that_gives(graph: &Graph, mut result: NodeId) -> Option<NodeId> {
    while let Operator::Wrap | Operator::ShiftUp(_) | Operator::ShiftDown(_) = graph[result].operator {
        result = graph[result].operands[0];
    }
    (graph[result].operator == Operator::Multiply).then_some(result)
}

/// Straight code shares its ports and units as long as that makes it at most a quarter longer. If it runs
/// only once, that is rounded up.
fn schedule_straight(problem: &Problem, runs: f64) -> GraphSchedule {
    let fastest = problem.list_schedule(UNLIMITED);
    let slack = if runs > 1.0 { fastest.depth / 4 } else { fastest.depth.div_ceil(4) };
    let mut smaller = SPARES.into_iter().map(|spare| problem.list_schedule(spare));
    smaller.find(|schedule| schedule.depth <= fastest.depth + slack).unwrap_or(fastest)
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
