//! Chooses the [remedies](crate::hazards) for a loop that misses its interval, by scheduling each in turn, the
//! cheapest first. A loop that they do not speed up keeps its plain form.

use rustc_hash::FxHashMap;

use super::{Scheduler, StepSchedule};
use crate::circuit::{Circuit, GraphId, Operator, StepId, StorageId};
use crate::hazards::{self, MAX_DISTANCE, Remedies, Rewritten, Speculation};
use crate::timing::Interlock;

/// More logic must bring the cycles down to this share.
const WORTHWHILE: f64 = 0.85;
/// A loop with more nodes is left as it is, because each candidate is scheduled afresh.
const MAX_NODES: usize = 20_000;
/// Forwarding saves only the stages of the memory, which are a small part of an update longer than this.
const MAX_FORWARDED_LATENCY: usize = 4;
/// About what a way through a memory takes, beyond one through a register.
const MEMORY_STAGES: usize = 3;

pub struct Remedied {
    remedies: Remedies,
    pub rewritten: Rewritten,
    pub schedule: StepSchedule,
}

struct Search<'search> {
    scheduler: &'search Scheduler,
    circuit: &'search Circuit,
    id: StepId,
    users: &'search FxHashMap<Operator, usize>,
    plain: &'search StepSchedule,
    best: Option<Remedied>,
}

impl Scheduler {
    /// The best form of a loop, unless that is the plain one, whose schedule is given.
    pub(super) fn remedy(
        &self,
        circuit: &Circuit,
        id: StepId,
        users: &FxHashMap<Operator, usize>,
        plain: &StepSchedule,
    ) -> Option<Remedied> {
        let step = &circuit.steps[id];
        if step.graph.built().count() > MAX_NODES {
            return None;
        }
        // For each storage that carries a dependence, its least distance.
        let mut distances = indexmap::IndexMap::<StorageId, usize>::new();
        for each in &step.dependences {
            if let Some(storage) = hazards::read_after_write(&step.graph, each) {
                let least = distances.entry(storage).or_insert(usize::MAX);
                *least = each.distance.max(1).min(*least);
            }
        }
        let latency =
            |storage| hazards::update_latency(&step.graph, storage, |node| plain.slots[node].latency);
        let is_memory = |storage: StorageId| !circuit.storages[storage].layout.is_registers();
        let mut forwarded: Vec<_> = distances.keys().copied().collect();
        forwarded.retain(|&storage| {
            hazards::can_forward(step, storage, &circuit.storages[storage])
                && latency(storage) <= MAX_FORWARDED_LATENCY
        });
        let mut search = Search { scheduler: self, circuit, id, users, plain, best: None };
        search.try_all(&forwarded, &[]);

        let mut slow: Vec<_> = distances.keys().copied().filter(|_| !search.is_done()).collect();
        slow.retain(|&storage| {
            let own = &circuit.storages[storage];
            (is_memory(storage) || own.layout.shape.is_empty())
                && hazards::can_interlock(step, storage, own)
                && (is_memory(storage) || latency(storage) > 0)
        });
        // Beside an update that takes a unit, those that take only logic are left to forwarding.
        let takes_unit = |storage: &StorageId| latency(*storage) > usize::from(is_memory(*storage));
        if slow.iter().any(takes_unit) {
            slow.retain(takes_unit);
        }
        // So that a loop whose every trip conflicts is no slower than it was.
        let reached = search.schedule().interval();
        let span = |storage: StorageId| {
            let interval = reached + if is_memory(storage) { MEMORY_STAGES } else { 0 };
            (storage, interval.min(plain.interval()) * distances[&storage])
        };
        if !slow.is_empty() {
            forwarded.retain(|storage| !slow.contains(storage));
            search.try_all(&forwarded, &slow.into_iter().map(span).collect::<Vec<_>>());
        }
        search.drop_needless_forwarding();
        search.best
    }
}

impl Search<'_> {
    fn schedule(&self) -> &StepSchedule {
        self.best.as_ref().map_or(self.plain, |best| &best.schedule)
    }

    fn cycles(&self, schedule: &StepSchedule) -> f64 {
        schedule.estimated_cycles(self.circuit.steps[self.id].iterations)
    }

    fn is_done(&self) -> bool {
        self.schedule().timing.pipeline.as_ref().is_none_or(|pipeline| pipeline.limit.is_none())
    }

    /// Tries an interlock, or none, with each way to speculate and each distance to forward.
    fn try_all(&mut self, forwarded: &[StorageId], interlocked: &[(StorageId, usize)]) {
        let speculations: &[_] = match hazards::has_exit(&self.circuit.steps[self.id]) {
            true => &[None, Some(Speculation::Plain), Some(Speculation::Restoring)],
            false => &[None],
        };
        for forwarding_distance in 0..=if forwarded.is_empty() { 0 } else { MAX_DISTANCE } {
            for &speculation in speculations {
                let is_plain = forwarding_distance == 0 && speculation.is_none() && interlocked.is_empty();
                if is_plain || self.is_done() {
                    continue;
                }
                let forwarded = if forwarding_distance > 0 { forwarded.to_vec() } else { Vec::new() };
                let interlocked = interlocked.to_vec();
                let longest = (self.schedule().expected_interval() * WORTHWHILE) as usize;
                let remedies =
                    Remedies { forwarded, forwarding_distance, speculation, interlocked, interlock_lead: 0 };
                self.keep_if_within(remedies, longest, WORTHWHILE);
            }
        }
    }

    fn drop_needless_forwarding(&mut self) {
        let all = self.best.as_ref().map(|best| best.remedies.forwarded.clone());
        for storage in all.filter(|all| all.len() > 1).unwrap_or_default() {
            let Some(mut remedies) = self.best.as_ref().map(|best| best.remedies.clone()) else { return };
            remedies.forwarded.retain(|other| *other != storage);
            self.keep_if_within(remedies, self.schedule().interval(), 1.0 / WORTHWHILE);
        }
    }

    /// Keeps the remedies if they allow the interval, and take at most that share of the best cycles so far.
    fn keep_if_within(&mut self, remedies: Remedies, interval: usize, share: f64) {
        let Some(rewritten) = hazards::rewrite(self.circuit, self.id, &remedies) else { return };
        let (storages, streams) = (rewritten.storages.clone(), self.circuit.streams.clone());
        let (around, graph) = (
            Circuit { storages, streams, ..Circuit::default() },
            GraphId::Step(self.circuit.name.clone(), self.id),
        );
        let (step, origins) = (&rewritten.step, Some(&rewritten.origins[..]));
        let problem = self.scheduler.problem(&around, step, &graph, origins, self.users);
        if step.interlock().is_some_and(|(node, _)| !problem.fits_a_cycle(node)) {
            if remedies.interlock_lead == 0 {
                self.keep_if_within(Remedies { interlock_lead: 1, ..remedies }, interval, share);
            }
            return;
        }
        // Most candidates fail, and one attempt shows that.
        let wanted = step.pipelined.as_ref().map_or(1, |pipelined| pipelined.wanted_interval);
        if interval < wanted || !super::allows(&problem, interval) {
            return;
        }
        let mut schedule = super::schedule_step(&around, step, &problem);
        let notes = super::explain::describe_remedies(&around, &remedies, &schedule.timing);
        if let Some(pipeline) = &mut schedule.timing.pipeline {
            pipeline.remedies.extend(notes);
        }
        if self.cycles(&schedule) <= self.cycles(self.schedule()) * share
            && can_be_timed(&rewritten, &schedule)
        {
            self.best = Some(Remedied { remedies, rewritten, schedule });
        }
    }
}

/// The timed simulator follows an interlock only in program order. So the loop must not poll, and no trip may
/// make a call before the one ahead has had its items.
fn can_be_timed(Rewritten { step, .. }: &Rewritten, schedule: &StepSchedule) -> bool {
    use alluvion_ir::StreamAction::{Get, Put};
    let Some(interlock) = schedule.timing.interlock() else { return true };
    let mut first = None;
    interlock.spans.iter().all(|span| *span <= Interlock::MAX_SPAN)
        && step.graph.built().all(|(id, node)| {
            let Operator::StreamCall(_, action) = node.operator else { return true };
            let stage = schedule.slots[id].stage;
            let is_late = stage > *first.get_or_insert(stage) + schedule.interval();
            action == Put || action == Get && !is_late
        })
}
