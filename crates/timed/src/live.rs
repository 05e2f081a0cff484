//! Times native code as it runs. The code gets only a little ahead of the engine, so memory stays
//! bounded, and it waits for the engine wherever time decides a value.

use alluvion_cpu::{Supervisor, Taps};
use alluvion_dataflow::Repetition;
use alluvion_ir::{Fault, FaultKind};

use crate::engine::Engine;
use crate::instrument::{CHILDREN_FINISHED, CHILDREN_START, WORD, taps};
use crate::script::Scripts;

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
            scripts: Scripts::empty(engine.plan),
            engine,
            recorded: records.then_some(0),
            spin: Spin::default(),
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
            if self.engine.plan.code(instance).takes_streams {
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
        self.recorded.iter_mut().for_each(|recorded| *recorded += fed);
        fed > 0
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
                self.engine.open(Some(instance), self.engine.plan.children(instance, launch), cycle);
            }
            CHILDREN_FINISHED => self.engine.close(),
            WORD => {
                self.words(instance).push(values[2]);
                // With no stream it cannot wait, and a live engine never stops.
                _ = self.engine.advance(instance, &self.scripts);
            }
            // The rest are for a study.
            _ => {}
        }
    }

    fn serve(&mut self, rings: &mut Taps) -> Result<(), Fault> {
        let first = self.engine.group.members.start;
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
                    &self.engine.plan.program.top().span.first_line(),
                ));
            } else if rings.any_ready() || self.engine.group.running == 0 {
                return Ok(());
            } else if self.engine.unstick() {
                continue;
            }
            // One that waits for an answer has no more words until it gets that.
            let waits = |instance: &usize| self.engine.poll_cycle(*instance).is_some();
            let starved = self.engine.group.starved.iter().filter(|instance| !waits(instance));
            rings.make_room_for(starved.map(|instance| taps(instance - first)[0]))?;
            if rings.any_ready() {
                return Ok(());
            }
            if self.engine.refuse_earliest_polls().is_none_or(|cycles| self.spins(rings, cycles)) {
                return Err(self.engine.deadlock(&self.scripts));
            }
        }
    }
}
