//! Chooses the loops whose iterations are shared among threads.
//!
//! ```text
//! for i in range(N): B[i] = f(A[i])     ->     the same, marked `THREADS` with a grain
//! ```

use std::slice;

use alluvion_ir::analysis::Context;
use alluvion_ir::{Block, Key, Operation};
use alluvion_transform::loops::loop_of;

use super::optimizer::Optimizer;
use super::report::Note;
use super::{LANES, THREADS};

/// On a loop whose iterations were built to be independent, which need not be proven again.
pub(super) const INDEPENDENT: Key<()> = Key::internal("cpu.independent");
/// Less work than this does not pay for handing it to another core.
const MIN_CYCLES: f64 = 25_000.0;
/// The same for a loop that runs again and again, so that the threads are awake and hold their data.
const MIN_REPEATED_CYCLES: f64 = 8_000.0;
/// The least work that a thread takes at once.
const GRAIN_CYCLES: f64 = 3_000.0;
/// From this many runs on, a loop counts as repeated.
const MIN_REPEATS: f64 = 16.0;
/// Estimates count on no more threads than this, because memory soon limits them.
const MAX_EXPECTED_THREADS: usize = 4;
/// How many times faster lanes are taken to make code that has none yet: usually, and at the least.
pub(super) const EXPECTED_LANE_GAIN: f64 = 4.0;
pub(super) const LEAST_LANE_GAIN: f64 = 2.0;
/// A loop is split for balance only if it has this many times the work that is worth sharing.
const BALANCING_MARGIN: f64 = 4.0;
/// Each thread keeps its own copy of the arrays that the loop declares.
const MAX_PRIVATE_BYTES: usize = 4 << 20;

/// Whether a block is only loops around one that was built to be shared.
fn holds_independent(block: &[Operation]) -> bool {
    let [only] = block else { return false };
    only.attributes.has(INDEPENDENT) || only.as_loop().is_some_and(|inner| holds_independent(&inner.body))
}

impl Optimizer<'_> {
    /// Whether a loop of this many cycles would be shared, were it independent.
    pub fn is_worth_sharing(&self, cycles: f64, context: &Context) -> bool {
        let least = if self.repeats(context) >= MIN_REPEATS { MIN_REPEATED_CYCLES } else { MIN_CYCLES };
        self.machine.threads > 1 && cycles >= self.tuned("least_shared_cycles").unwrap_or(least)
    }

    pub fn expected_threads(&self) -> f64 {
        self.machine.threads.min(MAX_EXPECTED_THREADS) as f64
    }

    /// How much longer an outermost loop takes for having too few iterations to go round the threads.
    pub fn imbalance(&self, operation: &Operation, context: &Context) -> f64 {
        if !context.loops.is_empty()
            || !self.is_worth_sharing(self.cycles(slice::from_ref(operation)) / BALANCING_MARGIN, context)
        {
            return 1.0;
        }
        let (trips, threads) = (self.trips(loop_of(operation).counter).max(1.0), self.expected_threads());
        (trips / threads).ceil() * threads / trips
    }

    /// Marks the outermost loops that are independent and long enough.
    pub fn share_among_threads(&mut self, block: &mut Block, context: &mut Context, notes: &mut Vec<Note>) {
        if self.machine.threads == 1 {
            return;
        }
        for operation in block {
            context.define(operation, self.values());
            if operation.attributes.has(LANES) {
                continue;
            }
            if let Some(counted) = operation.as_loop() {
                let (cycles, trips) = (self.cycles(slice::from_ref(operation)), self.trips(counted.counter));
                let is_wanted = self.decide("share", true);
                if !self.is_worth_sharing(cycles, context) {
                    continue;
                }
                if trips >= 2.0
                    && !holds_independent(&counted.body)
                    && is_wanted
                    && self.fixed_order(operation).is_none()
                    && self.private_bytes(&counted.body) <= MAX_PRIVATE_BYTES
                {
                    let name = self.name(counted.counter);
                    let known = operation.attributes.has(INDEPENDENT);
                    if let Some(array) = (!known).then(|| self.carrier(counted, context)).flatten() {
                        let array = self.name(array);
                        notes.push(Note::Obstacle(format!(
                            "{name} stays on one thread: its iterations share {array}"
                        )));
                    } else {
                        let grain = self
                            .tuned_count("grain", 1..=1 << 30)
                            .map_or((GRAIN_CYCLES * trips / cycles).ceil(), |grain| grain as f64);
                        operation.attributes.set(THREADS, (grain as i64).max(1));
                        notes.push(Note::Done(format!("{name} is shared among threads")));
                        continue;
                    }
                }
            }
            self.descend(operation, context, |this, inner, context| {
                this.share_among_threads(inner, context, notes)
            });
        }
    }
}
