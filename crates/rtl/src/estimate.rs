//! What some statements would cost as hardware, for the passes and searches that choose among forms of a nest.
//!
//! It uses the very lowering, scheduler and area model that build the design.

use std::sync::Arc;

use alluvion_ir::{Block, Global, Values};
use indexmap::IndexMap;

use crate::assemble::Assembler;
use crate::bus::Bus;
use crate::lower::{Facts, Library, lower_block};
use crate::options::Options;
use crate::part::Part;
use crate::resources::{Model, Resources};
use crate::schedule::{ScheduledCircuit, Scheduler};

/// Statements of a prepared function, which launch no kernel. The arrays and streams that they do not declare
/// lie outside, and so do globals that are not in `globals`.
pub struct Nest<'function> {
    pub block: Block,
    pub values: &'function Values,
    pub facts: &'function Facts,
    pub globals: &'function IndexMap<String, Global>,
}

pub struct NestEstimate {
    /// Without waits on streams. A loop whose bounds do not say is given a typical length.
    pub cycles: f64,
    /// Whether some loop misses the initiation interval that was asked for.
    pub is_limited: bool,
    scheduled: ScheduledCircuit,
}

impl NestEstimate {
    /// Whether the nest is one pipeline, which starts once.
    pub fn is_one_run(&self) -> bool {
        let pipelines = self.scheduled.steps().filter(|(logic, _)| logic.pipelined.is_some());
        pipelines.map(|(logic, _)| logic.runs).sum::<f64>() <= 1.0
    }

    /// Of a nest with one pipeline.
    pub fn pipeline_depth(&self) -> Option<usize> {
        let (_, schedule) = self.scheduled.steps().find(|(logic, _)| logic.pipelined.is_some())?;
        Some(schedule.timing.depth)
    }

    /// Of a nest with one pipeline: the cycles of a trip, and those that each run of it takes beyond its trips.
    pub fn row_costs(&self) -> Option<(f64, f64)> {
        let (logic, schedule) = self.scheduled.steps().find(|(logic, _)| logic.pipelined.is_some())?;
        let interval = schedule.expected_interval();
        Some((interval, self.cycles / logic.runs - interval * logic.iterations))
    }
}

/// It keeps the units that it has built, so a search pays for each once.
#[derive(Clone)]
pub struct Estimator {
    options: Options,
    pub(crate) library: Library,
    pub(crate) scheduler: Scheduler,
}

impl Estimator {
    pub fn new(options: &Options) -> Self {
        Self {
            options: options.clone(),
            library: Library::new(options.part.clone()),
            scheduler: Scheduler::new(options),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn is_static(&self) -> bool {
        self.options.is_static
    }

    pub fn part(&self) -> &Arc<Part> {
        &self.options.part
    }

    pub fn estimate(&mut self, nest: Nest) -> NestEstimate {
        let circuit = lower_block(nest.block, nest.values, nest.facts, nest.globals, &mut self.library);
        let scheduled = self.scheduler.schedule(circuit, &self.library.units);
        let mut pipelines = scheduled.schedules.values().flat_map(|step| &step.timing.pipeline);
        let is_limited = pipelines.any(|pipeline| pipeline.limit.is_some() || pipeline.interlock.is_some());
        NestEstimate { cycles: scheduled.estimated_cycles(), is_limited, scheduled }
    }

    /// This costs several times as much as the cycles do, so it is asked for apart.
    pub fn resources(&self, estimate: &NestEstimate) -> Resources {
        let bus = Bus::default();
        let function = Assembler::new("nest", &self.library.units, &self.scheduler, &self.options, &bus)
            .add(&estimate.scheduled, true);
        Model::new(&function.module, self.part()).area.total()
    }
}
