//! Times native code as it runs. The code gets only a little ahead of the engine, so memory stays
//! bounded, and it waits for the engine wherever time decides a value.

use alluvion_cpu::{Supervisor, Taps};
use alluvion_dataflow::Repetition;
use alluvion_ir::{Fault, FaultKind};
use indexmap::IndexMap;

use crate::engine::Engine;
use crate::instrument::{AWAITS, CHILDREN_FINISHED, CHILDREN_START, REQUEST, SLEEPS, WORD, taps};
use crate::script::{BurstRequest, RequestStep, Scripts};

/// A recording of more words is given up.
const MAX_RECORDED: usize = 1 << 28;
/// Refusals between two looks at a page of the kernels' memory.
const PATIENCE: usize = 256;

pub struct Live<'run> {
    pub engine: Engine<'run>,
    pub scripts: Scripts,
    /// How many words have been kept, if they are all to be.
    recorded: Option<usize>,
    spin: Spin,
    /// The instances whose loops have run ahead of a `get`.
    sleepers: IndexMap<usize, Sleeper>,
}

#[derive(Default)]
struct Sleeper {
    /// The rings in which an item would let it go further.
    awaited: Vec<usize>,
    /// Until then it is still running ahead, and may await more.
    is_asleep: bool,
}

/// Notices kernels that poll forever: no item moves, and their memory comes back to what it was.
#[derive(Default)]
struct Spin {
    refusals: usize,
    /// The latest cycle at which a poll waited when the memory was last seen.
    horizon: u64,
    changes: usize,
    repetition: Repetition,
}

impl<'run> Live<'run> {
    pub fn new(engine: Engine<'run>, records: bool) -> Self {
        Self {
            scripts: Scripts::empty(engine.model),
            engine,
            recorded: records.then_some(0),
            spin: Spin::default(),
            sleepers: IndexMap::new(),
        }
    }

    /// Makes room for an instance's next words, once it has read all that it had.
    fn words(&mut self, instance: usize) -> &mut Vec<i64> {
        let (words, cursor) =
            (&mut self.scripts.lists[instance], &mut self.engine.state.processes[instance].cursor);
        if self.recorded.is_none() && *cursor == words.len() {
            words.clear();
            *cursor = 0;
        }
        words
    }

    /// Gives the starved instances the words that their code has written. False if there are none.
    fn feed(&mut self, rings: &mut Taps) -> bool {
        let (mut starved, mut fed) = (std::mem::take(&mut self.engine.group.starved), 0);
        starved.retain(|&instance| {
            let mut count = 0;
            if self.engine.model.code(instance).takes_streams {
                let [trace, _] = taps(instance - self.engine.group.members.start);
                let words = self.words(instance);
                let before = words.len();
                rings.take(trace, words);
                count = words.len() - before;
            }
            let process = &mut self.engine.state.processes[instance];
            process.is_starved = count == 0 && process.is_running;
            if count > 0 {
                self.engine.group.wake(instance);
            }
            fed += count;
            process.is_starved
        });
        self.engine.group.starved = starved;
        if let Some(recorded) = &mut self.recorded {
            *recorded += fed;
        }
        fed > 0
    }

    /// The ring of the channel that a site uses. A region's own channels come after its members' taps.
    fn ring_of(&self, instance: usize, site: usize) -> usize {
        let (model, group) = (self.engine.model, &self.engine.group);
        let region = &model.instances[group.parent.expect("it takes streams")];
        let channel = model.sites[model.instances[instance].first_site + site].target as usize;
        taps(group.members.len())[0] + channel - region.channels.start
    }

    fn wake_sleepers(&mut self, rings: &mut Taps) {
        let members = &self.engine.group.members;
        self.sleepers.retain(|instance, sleeper| {
            let wakes = members.contains(instance)
                && sleeper.is_asleep
                && sleeper.awaited.iter().any(|ring| rings.has_items(*ring));
            if wakes {
                rings.give(taps(instance - members.start)[1], true);
            }
            !wakes
        });
    }

    /// Enlarges the rings that keep the starved instances' code from writing more words.
    fn make_room(&self, rings: &mut Taps) -> Result<(), Fault> {
        let members = &self.engine.group.members;
        // One that waits for a poll's answer has no more words until it gets that.
        let starved = self.engine.group.starved.iter();
        let starved = starved.filter(|instance| self.engine.poll_cycle(**instance).is_none());
        let traces = starved.map(|instance| taps(instance - members.start)[0]).collect();
        let sleepers = self.sleepers.iter().filter(|(instance, _)| members.contains(instance));
        let awaited = sleepers.map(|(instance, sleeper)| (instance - members.start, &sleeper.awaited[..]));
        rings.make_room_for(traces, awaited.collect())
    }

    fn spins(&mut self, rings: &Taps, (earliest, latest): (u64, u64)) -> bool {
        let (spin, queues) = (&mut self.spin, &self.engine.state.queues);
        spin.refusals += 1;
        if spin.refusals < PATIENCE * rings.fingerprint_cost + queues.len() || earliest <= spin.horizon {
            return false;
        }
        let changes = self.engine.changes + queues.iter().map(|queue| queue.puts + queue.gets).sum::<usize>();
        (spin.refusals, spin.horizon) = (0, latest);
        if std::mem::replace(&mut spin.changes, changes) != changes {
            spin.repetition = Repetition::default();
            return false;
        }
        spin.repetition.repeats((rings.fingerprint)())
    }
}

impl Supervisor for Live<'_> {
    fn signal(&mut self, values: &[i64]) {
        let instance = values[1] as usize;
        match values[0] {
            CHILDREN_START => {
                let (launch, cycle) = self.engine.state.processes[instance].launch;
                self.engine.open(Some(instance), self.engine.model.children(instance, launch), cycle);
            }
            CHILDREN_FINISHED => self.engine.close(),
            WORD => {
                self.words(instance).push(values[2]);
                // With no stream it cannot wait, and a live engine never stops.
                _ = self.engine.advance(instance, &self.scripts);
            }
            REQUEST => {
                let requests = &mut self.scripts.requests[instance];
                let cursor = &mut self.engine.state.ports.cursors[instance].position;
                if self.recorded.is_none() && 2 * *cursor > requests.len() {
                    requests.drain(..std::mem::take(cursor));
                }
                requests.push(RequestStep::Burst(BurstRequest::from_bits(values[2])));
            }
            AWAITS => {
                let ring = self.ring_of(instance, values[2] as usize);
                self.sleepers.entry(instance).or_default().awaited.push(ring);
            }
            SLEEPS => self.sleepers[&instance].is_asleep = true,
            // The rest are for a diagnosis.
            _ => {}
        }
    }

    fn serve(&mut self, rings: &mut Taps) -> Result<(), Fault> {
        let first = self.engine.group.members.start;
        self.wake_sleepers(rings);
        loop {
            while self.engine.sweep(&self.scripts) == Ok(true) {}
            for (instance, answer) in self.engine.answers.drain(..) {
                rings.give(taps(instance - first)[1], answer);
            }
            if self.engine.check().is_err() {
                return Err(Fault::new(
                    FaultKind::Value,
                    "the run has passed its limit of cycles",
                    &Default::default(),
                ));
            } else if self.feed(rings) {
                continue;
            } else if self.recorded > Some(MAX_RECORDED) {
                let problem = format!(
                    "the run makes more than {MAX_RECORDED} stream calls, too many to keep; use a shorter input"
                );
                return Err(Fault::new(
                    FaultKind::Memory,
                    problem,
                    &self.engine.model.program.top().span.first_line(),
                ));
            } else if rings.any_ready() || self.engine.group.running == 0 {
                return Ok(());
            } else if self.engine.unstick() {
                continue;
            }
            self.make_room(rings)?;
            if rings.any_ready() {
                return Ok(());
            }
            let polls =
                self.engine.group.pollers.iter().filter_map(|instance| self.engine.poll_cycle(*instance));
            if self.engine.grant_requests(&self.scripts, polls.min().unwrap_or(u64::MAX)) {
                continue;
            }
            if self.engine.refuse_earliest_polls().is_none_or(|cycles| self.spins(rings, cycles)) {
                return Err(self.engine.deadlock(&self.scripts));
            }
        }
    }
}
