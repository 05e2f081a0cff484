//! Timing closure: makes a design meet its clock on a chip, or says why it cannot.
//!
//! The scheduler guesses each node's delay from that node alone. Here the netlist that comes of it is mapped and
//! timed. The nodes on paths that are too long are made to seem slower, and all is scheduled again.

use alluvion_ir::Diagnostic;
use indexmap::IndexMap;

use crate::assemble::{Assembler, Netlist};
use crate::bus::Bus;
use crate::capacity::check_fit;
use crate::circuit::{Circuit, Units};
use crate::netlist::{Module, Signal};
use crate::options::Options;
use crate::part::{Delay, Element};
use crate::resources::{CriticalPath, Model};
use crate::schedule::{ScheduledCircuit, Scheduler};

const MAX_ROUNDS: usize = 16;
/// The rounds without a shorter critical path, after which it is taken to be one that no schedule can cut.
const PATIENCE: usize = 5;
/// How often the same nodes are stretched in the hope that some stage changes.
const MAX_STRETCHES: usize = 8;

/// Every function of a design, callees first, as one scheduler left it.
#[derive(Clone)]
pub struct Scheduled {
    pub scheduler: Scheduler,
    pub circuits: IndexMap<String, ScheduledCircuit>,
}

pub enum Failure {
    Refused(Diagnostic),
    /// With the shortest critical path that any round had.
    TooSlow(CriticalPath),
}

impl From<Diagnostic> for Failure {
    fn from(refusal: Diagnostic) -> Self {
        Self::Refused(refusal)
    }
}

impl Scheduled {
    pub fn new(mut scheduler: Scheduler, circuits: impl IntoIterator<Item = Circuit>, units: &Units) -> Self {
        let schedule = |circuit: Circuit| (circuit.name.clone(), scheduler.schedule(circuit, units));
        let circuits = circuits.into_iter().map(schedule).collect();
        Self { scheduler, circuits }
    }

    pub fn assemble(&self, units: &Units, options: &Options, bus: &Bus) -> Netlist {
        let ((name, top), callees) = self.circuits.as_slice().split_last().expect("there is a top function");
        let mut assembler = Assembler::new(name, units, &self.scheduler, options, bus);
        for callee in callees.values() {
            assembler.add(callee, false);
        }
        let top = assembler.add(top, true);
        (top.module.clone(), top.interface())
    }

    fn has_stages_of(&self, other: &Self) -> bool {
        let circuits = self.circuits.values().zip(other.circuits.values());
        let mut steps =
            circuits.flat_map(|(own, other)| own.schedules.values().zip(other.schedules.values()));
        let mut units = self.scheduler.units.values().zip(other.scheduler.units.values());
        steps.all(|(own, other)| own.slots == other.slots)
            && units.all(|(own, other)| own.slots == other.slots)
    }

    /// Gives the netlist that meets the clock, and the megahertz that it can be counted on for.
    pub fn close(&mut self, units: &Units, options: &Options, bus: &Bus) -> Result<(Netlist, f64), Failure> {
        let period = (1e6 / options.megahertz) as f32;
        let (mut best, mut best_round) = (CriticalPath { delay: f32::MAX, ..CriticalPath::default() }, 0);
        for round in 0..MAX_ROUNDS {
            let netlist = self.assemble(units, options, bus);
            let model =
                Model::beside_block_rams(&netlist.0, &options.part, &block_ram_ports(&netlist, options));
            let path = model.critical_path();
            // A design that is too large is told so first. Later rounds only add registers.
            if round == 0 || path.delay <= period {
                check_fit(&model, &options.part)?;
            }
            if path.delay <= period {
                drop(model);
                return Ok((netlist, path.megahertz()));
            } else if path.delay < best.delay {
                (best, best_round) = (path, round);
            }
            if round - best_round >= PATIENCE || !self.stretch_late_nodes(&model, period, units) {
                break;
            }
        }
        Err(Failure::TooSlow(best))
    }

    /// Gives whether that changed the schedule.
    fn stretch_late_nodes(&mut self, model: &Model, period: f32, units: &Units) -> bool {
        let (late, mut scheduler) = (model.late_nodes(period), self.scheduler.clone());
        for attempt in (1..=MAX_STRETCHES).filter(|_| !late.is_empty()) {
            for (&(graph, node), length) in &late {
                scheduler.stretch(graph.clone(), node, length / period + 0.05 * attempt as f32);
            }
            let next = Self::new(scheduler, self.circuits.values().map(|each| each.plain().clone()), units);
            if !next.has_stages_of(self) {
                *self = next;
                return true;
            }
            scheduler = next.scheduler;
        }
        false
    }
}

/// The data of the arguments' memories, which are taken to be block RAMs, unless the clock is too fast for one.
fn block_ram_ports((top, interface): &Netlist, Options { part, megahertz, .. }: &Options) -> Vec<Signal> {
    let elements = [Element::Register, Element::MemoryOutput, Element::LookupTable];
    let shortest: Delay = elements.map(|element| part.delays.of(element)).iter().sum();
    if f64::from(shortest as f32 * part.delays.margin) > 1e6 / megahertz {
        return Vec::new();
    }
    let banks = interface.arguments.iter().flat_map(|argument| &argument.banks);
    banks.flat_map(|bank| &bank.reads).map(|read| top.ports[&read.data]).collect()
}

/// For a module that is put around a design after it was scheduled. Gives the megahertz that the whole reaches.
pub fn check_whole(top: &Module, options: &Options) -> Result<f64, Failure> {
    let model = Model::new(top, &options.part);
    check_fit(&model, &options.part)?;
    let path = model.critical_path();
    if path.megahertz() < options.megahertz { Err(Failure::TooSlow(path)) } else { Ok(path.megahertz()) }
}

/// `path` is what limits the clock.
pub fn too_fast(options: &Options, highest: f64, path: &CriticalPath) -> Diagnostic {
    let problem = format!(
        "the {} cannot run this design at {} MHz; the highest clock that it can give is {highest} MHz",
        options.part.name, options.megahertz
    );
    let help = format!(
        "ask for `frequency={highest}` or a faster part; the longest path has {}, and cannot be cut",
        path.description()
    );
    Diagnostic::new("clock", problem, &path.span).help(help).attainable(highest)
}
