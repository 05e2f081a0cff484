//! The cycles that an instance is busy in each of its steps.

use std::ops::AddAssign;

use alluvion_cpu::{Supervisor, Taps};
use alluvion_ir::Fault;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::instrument::{ALLOWED, REFUSED, STEP, TOTALS};
use crate::live::Live;
use crate::model::{Action, StepTiming, TimingModel};
use crate::rehearsal::rehearse;
use crate::script::{Event, mark_at_end, surveyed_events};

#[derive(Clone, Copy, Default)]
pub struct StepTime {
    /// How often the step was entered, and its iterations in all.
    pub runs: u64,
    pub trips: u64,
    pub cycles: u64,
    /// The part of those that trips waited at its interlock.
    pub conflicts: u64,
}

impl StepTime {
    /// One iteration, which may follow another of the same step.
    fn trip(timing: StepTiming, follows: bool) -> Self {
        let interval = timing.interval.filter(|_| follows);
        Self {
            runs: interval.is_none().into(),
            trips: 1,
            cycles: interval.unwrap_or(timing.depth) as u64,
            conflicts: 0,
        }
    }

    fn times(self, count: u64) -> Self {
        let [runs, trips, cycles, conflicts] =
            [self.runs, self.trips, self.cycles, self.conflicts].map(|each| each.saturating_mul(count));
        Self { runs, trips, cycles, conflicts }
    }
}

impl AddAssign for StepTime {
    fn add_assign(&mut self, other: Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.trips = self.trips.saturating_add(other.trips);
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.conflicts = self.conflicts.saturating_add(other.conflicts);
    }
}

#[derive(Clone, Default)]
pub struct Counts {
    pub steps: Vec<StepTime>,
    /// By site: the cycles from a call's refusal until it was allowed, with no item moved between.
    pub polling: IndexMap<usize, u64>,
    last_step: Option<usize>,
    /// The sites refused since an item last moved, and the steps since, which may yet turn out to be work.
    refused: Vec<usize>,
    doubtful: IndexMap<usize, StepTime>,
}

impl Counts {
    pub fn none(model: &TimingModel) -> Vec<Self> {
        let zeros = |instance| vec![StepTime::default(); model.code(instance).timings.len()];
        (0..model.instances.len())
            .map(|instance| Self { steps: zeros(instance), ..Self::default() })
            .collect()
    }

    fn it_was_work(&mut self) {
        self.refused.clear();
        for (step, time) in self.doubtful.drain(..) {
            self.steps[step] += time;
        }
    }

    /// Adds the events, as if they happened `count` times after the present step.
    fn add(&mut self, events: &[Event], count: u64, timings: &[StepTiming]) {
        for event in events {
            match event {
                Event::Mark(step) => {
                    let follows = self.last_step.replace(*step) == Some(*step);
                    self.steps[*step] += StepTime::trip(timings[*step], follows).times(count);
                }
                Event::Site(_) | Event::Loop(0, _) => {}
                // Only the first mark of the first trip has another step before it than the body's last.
                Event::Loop(trips, body) => {
                    let (Some(first), last) = (mark_at_end(body, false), mark_at_end(body, true)) else {
                        continue;
                    };
                    let [entry, again] = [self.last_step, last]
                        .map(|before| StepTime::trip(timings[first], before == Some(first)).times(count));
                    self.last_step = last;
                    self.add(body, count.saturating_mul(*trips), timings);
                    let time = &mut self.steps[first];
                    time.runs = time.runs.saturating_add(entry.runs).saturating_sub(again.runs);
                    time.cycles = time.cycles.saturating_add(entry.cycles).saturating_sub(again.cycles);
                }
            }
        }
    }
}

/// For a design whose time no data decides.
pub fn surveyed_steps(model: &TimingModel) -> Vec<Counts> {
    let (mut counts, mut surveyed) = (Counts::none(model), FxHashMap::default());
    if !model.clients.is_empty() {
        let events = rehearse(model).expect("it has been rehearsed before").events;
        for (instance, (own, runs)) in counts.iter_mut().zip(events).enumerate() {
            for run in runs {
                own.add(&run, 1, &model.code(instance).timings);
                own.last_step = None;
            }
        }
        return counts;
    }
    let mut runs = vec![1; counts.len()];
    for (number, instance) in model.instances.iter().enumerate() {
        let (code, own) = (model.code(number), &mut counts[number]);
        let mut once = |constants| {
            let count = || {
                let mut once = own.clone();
                once.add(&surveyed_events(model, instance.function, constants)?, 1, &code.timings);
                Some(once.steps)
            };
            surveyed.entry((instance.function, constants)).or_insert_with(count).clone()
        };
        let steps = once(&[][..]).or_else(|| once(&instance.constants)).expect("it has been surveyed before");
        own.steps = steps.into_iter().map(|time| time.times(runs[number])).collect();
        for (launch, step) in (0..code.sites.len()).filter_map(|site| code.step_of_launch(site)).enumerate() {
            runs[model.children(number, launch)].fill(own.steps[step].trips);
        }
    }
    counts
}

/// Counts the steps that native code tells of, and leaves the rest to the live engine.
pub struct Counter<'run> {
    pub live: Live<'run>,
    pub counts: Vec<Counts>,
}

impl<'run> Counter<'run> {
    pub fn new(live: Live<'run>) -> Self {
        Self { counts: Counts::none(live.engine.model), live }
    }
}

impl Supervisor for Counter<'_> {
    fn signal(&mut self, values: &[i64]) {
        if let &[TOTALS, instance, step, runs, trips] = values {
            let timing = self.live.engine.model.code(instance as usize).timings[step as usize];
            let time = &mut self.counts[instance as usize].steps[step as usize];
            *time += StepTime::trip(timing, false).times(runs as u64);
            *time += StepTime::trip(timing, true).times((trips - runs) as u64);
            return;
        }
        let &[kind @ (STEP | ALLOWED | REFUSED), instance, number] = values else {
            return self.live.signal(values);
        };
        let (code, counts) =
            (self.live.engine.model.code(instance as usize), &mut self.counts[instance as usize]);
        let Ok(number) = usize::try_from(number) else {
            counts.last_step = None;
            return counts.it_was_work();
        };
        let was_refused = counts.refused.contains(&number);
        match kind {
            STEP => {
                let time =
                    StepTime::trip(code.timings[number], counts.last_step.replace(number) == Some(number));
                match counts.refused.is_empty() {
                    true => counts.steps[number] += time,
                    false => *counts.doubtful.entry(number).or_default() += time,
                }
            }
            REFUSED => counts.refused.extend((!was_refused).then_some(number)),
            _ if was_refused => {
                let waited: u64 = counts.doubtful.drain(..).map(|(_, time)| time.cycles).sum();
                *counts.polling.entry(number).or_default() += waited;
                counts.refused.clear();
            }
            _ if matches!(code.sites[number].action, Action::Poll { moves: false, .. }) => {}
            _ => counts.it_was_work(),
        }
    }

    fn serve(&mut self, taps: &mut Taps) -> Result<(), Fault> {
        self.live.serve(taps)
    }
}
