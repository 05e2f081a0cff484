//! Runs the last call again, to learn what a report needs and an ordinary run should not pay for: the time in
//! each step, the time spent polling, how far a deadlock got, and what deeper streams would change.

mod steps;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use alluvion_cpu::Native;
use alluvion_ir::{Argument, Diagnostic, Environment, Fault, FaultKind, Module};

use crate::engine::{Engine, Rules, Stop};
use crate::instrument::instrument_with;
use crate::live::Live;
use crate::profile::{Profile, Stall};
use crate::programs::Inputs;
use crate::script::Scripts;
use crate::simulator::Simulator;
use crate::sizing::least_depths;
use crate::trial::Trials;
pub use steps::StepTime;
use steps::{Counter, Counts, surveyed_steps};
pub(crate) use totals::Totals;

/// The items that deep streams hold at most, each and together.
const DEEP: usize = 1 << 20;
const DEEP_TOGETHER: usize = 1 << 24;
/// More depth is needed if it saves this share of the cycles.
const WORTHWHILE: f64 = 0.1;

pub struct TimedRun {
    /// Here a kernel that polls until a stream is ready waits, and is not busy.
    pub profile: Profile,
    /// For each instance, by its function's steps. After a deadlock they are all zero.
    pub steps: Vec<Vec<StepTime>>,
    /// For each instance, the children that start together.
    pub launches: Vec<Vec<Range<usize>>>,
}

pub struct Deadlock {
    pub diagnostic: Diagnostic,
    /// The instances that are stuck, each with its channel.
    pub waits: Vec<(usize, usize)>,
}

pub struct Diagnosis {
    /// After a deadlock, as far as it got.
    pub actual: TimedRun,
    pub deadlock: Option<Deadlock>,
    /// With deep streams, if there are streams and it then finishes.
    pub deep_run: Option<TimedRun>,
    /// If that is clearly better, the channels that must be deeper for it, and how deep.
    pub needs: Vec<(usize, usize)>,
}

/// What is needed to make a call again. It is empty unless the design is traced.
#[derive(Default)]
pub(crate) struct Call {
    pub inputs: Inputs,
    /// An aligned copy of each argument that is only read, with its length in bytes.
    read: Vec<(Vec<u64>, usize)>,
}

impl Call {
    fn arguments(&self) -> Vec<Argument<'_>> {
        self.read
            .iter()
            .map(|(words, length)| Argument::Read(&bytemuck::cast_slice(words)[..*length]))
            .collect()
    }
}

/// A run at other depths may fail in ways that the real one did not, which is no fault of the report.
fn unless_interrupted<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(fault) if fault.kind == FaultKind::Interrupted => Err(fault),
        other => Ok(other.ok()),
    }
}

impl Simulator {
    pub(crate) fn keep(&self, arguments: &[Argument]) -> Call {
        let copy = |argument: &Argument| {
            let Argument::Read(bytes) = argument else { return Default::default() };
            (bytemuck::pod_collect_to_vec(bytes), bytes.len())
        };
        if self.programs().traced.is_none() {
            return Call::default();
        }
        Call { inputs: self.programs().inputs(arguments), read: arguments.iter().map(copy).collect() }
    }

    /// The program that [`Self::diagnose`] needs as native code, if any.
    pub fn program_to_diagnose(&self) -> Option<Module> {
        self.scripts.is_none().then(|| instrument_with(&self.model, true))
    }

    /// `None` if the time depends on a call, and the last neither finished nor deadlocked.
    pub fn diagnose(
        &self,
        program: Option<&Native>,
        environment: &mut dyn Environment,
    ) -> Result<Option<Diagnosis>, Fault> {
        let regular = || self.is_regular().then(Arc::default);
        let Some(call) = self.call.lock().clone().or_else(regular) else { return Ok(None) };
        let declared = self.model.declared_depths();
        let (actual, deadlock) = self.rerun(&call, program, &declared, environment)?;
        let finishing = |depths: &[usize], environment: &mut dyn Environment| {
            let run = unless_interrupted(self.rerun(&call, program, depths, environment))?;
            Ok::<_, Fault>(run.and_then(|(run, deadlock)| deadlock.is_none().then_some(run)))
        };
        let deep = DEEP.min(DEEP_TOGETHER / declared.len().max(1));
        let has_streams = self.model.channels.iter().any(|channel| !channel.is_fixed);
        let mut deep_run =
            if has_streams { finishing(&self.model.deepened(deep), environment)? } else { None };

        let is_better = |run: &TimedRun| {
            deadlock.is_some()
                || run.profile.cycles as f64 <= (1.0 - WORTHWHILE) * actual.profile.cycles as f64
        };
        let mut needs = Vec::new();
        if let Some(peaks) = deep_run
            .as_ref()
            .filter(|run| is_better(run))
            .map(|run| run.profile.streams.iter().map(|stream| stream.peak))
        {
            let arguments = call.arguments();
            let trials = Trials::again(self, program, &call.inputs, &arguments, environment);
            let least = unless_interrupted(trials.and_then(|mut trials| least_depths(&mut trials)))?;
            let least = least.unwrap_or_else(|| peaks.collect());
            let depths: Vec<_> =
                least.into_iter().zip(&declared).map(|(least, declared)| least.max(*declared)).collect();
            // Where time decides values, a deep run may be faster only because it computes something else.
            if self.model.polls() {
                deep_run = finishing(&depths, environment)?;
            }
            if deep_run.as_ref().is_some_and(is_better) {
                needs.extend(
                    depths.into_iter().enumerate().filter(|(channel, depth)| *depth > declared[*channel]),
                );
            }
        }
        Ok(Some(Diagnosis { actual, deadlock, deep_run, needs }))
    }

    fn rerun(
        &self,
        call: &Call,
        program: Option<&Native>,
        depths: &[usize],
        environment: &mut dyn Environment,
    ) -> Result<(TimedRun, Option<Deadlock>), Fault> {
        if let Some(scripts) = &self.scripts {
            let mut engine = Engine::new(&self.model, depths, Rules::HARDWARE, Some(environment));
            return match engine.replay(scripts) {
                Ok(()) => Ok((self.finished(engine, surveyed_steps(&self.model)), None)),
                Err(Stop::Deadlock) => Ok(self.stuck(engine.deadlock(scripts), engine, scripts)),
                Err(_) => Err(Fault::interrupted()),
            };
        }
        let mut counter =
            Counter::new(Live::new(Engine::new(&self.model, depths, Rules::HARDWARE, None), false));
        let program = program.expect("data decides the time");
        match call.inputs.run_copy(program, Some(&mut counter), &call.arguments(), environment) {
            Ok(_) => Ok((self.finished(counter.live.engine, counter.counts), None)),
            Err(fault) if fault.kind == FaultKind::Deadlock => {
                Ok(self.stuck(fault, counter.live.engine, &counter.live.scripts))
            }
            Err(fault) => Err(fault),
        }
    }

    fn finished(&self, engine: Engine, mut counts: Vec<Counts>) -> TimedRun {
        for (number, counts) in counts.iter_mut().enumerate() {
            let stalled = &engine.state.stalled[self.model.instances[number].first_site..];
            for (step, sites) in &self.model.code(number).interlocks {
                let conflicts = sites.conflicts.iter().flat_map(|sites| &stalled[sites.clone()]).sum();
                counts.steps[*step] += StepTime { cycles: conflicts, conflicts, ..StepTime::default() };
            }
        }
        let mut profile = engine.counts().profile(&self.model);
        for (number, (kernel, counts)) in profile.kernels.iter_mut().zip(&counts).enumerate() {
            for (&site, &cycles) in &counts.polling {
                let call = self.model.sites[self.model.instances[number].first_site + site];
                let span = self.model.code(number).spans[site].clone();
                kernel.stalls.push(Stall {
                    stream: call.target as usize,
                    writes: call.action.writes(),
                    cycles,
                    span,
                });
            }
            kernel.stalls.sort_by_key(|stall| std::cmp::Reverse(stall.cycles));
            // When it polled is not recorded, so the timeline spreads that over its busy time.
            let with_polling = u128::from(kernel.busy.max(1));
            kernel.busy = kernel.busy.saturating_sub(counts.polling.values().sum());
            for (_, busy) in &mut kernel.timeline {
                *busy = (u128::from(*busy) * u128::from(kernel.busy) / with_polling) as u64;
            }
        }
        let launches = |parent| {
            (0..self.model.code(parent).launches.len()).map(move |each| self.model.children(parent, each))
        };
        TimedRun {
            launches: (0..counts.len()).map(|parent| launches(parent).collect()).collect(),
            steps: counts.into_iter().map(|counts| counts.steps).collect(),
            profile,
        }
    }

    fn stuck(&self, fault: Fault, mut engine: Engine, scripts: &Scripts) -> (TimedRun, Option<Deadlock>) {
        let wait = |instance| Some((instance, engine.wait_of(instance, scripts)?));
        let waits: Vec<_> = engine.group.members.clone().filter_map(wait).collect();
        let waited = engine.halt(scripts);
        let mut run = self.finished(engine, Counts::none(&self.model));
        for (instance, wait) in &waits {
            let stall = Stall {
                stream: wait.channel,
                writes: wait.writes,
                cycles: waited[*instance],
                span: wait.span.clone(),
            };
            run.profile.kernels[*instance].stalls.push(stall);
        }
        let waits = waits.into_iter().map(|(instance, wait)| (instance, wait.channel)).collect();
        (run, Some(Deadlock { diagnostic: fault.diagnostic, waits }))
    }
}
