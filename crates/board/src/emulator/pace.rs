//! Keeps the design from looking at the rings too often while the host moves items one by one.
//!
//! Each look takes the counters' cache lines from the host's core, which stalls the host's next
//! call. A short pause lets a batch gather instead. It must not delay a host that waits for each
//! answer, so it is kept only while it does gather more than the least that a turn has moved.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_micros(3);
/// Turns between trial pauses.
const TRIAL_INTERVAL: u32 = 64;

pub struct Pace {
    /// A turn that moves this many bytes is a batch already, and a pause could fill a pipe.
    ample: usize,
    moved: usize,
    least: usize,
    turns: u32,
}

impl Pace {
    /// `capacity` is the smallest ring's, in bytes.
    pub fn new(capacity: usize) -> Self {
        Self { ample: capacity / 8, moved: 0, least: usize::MAX, turns: 0 }
    }

    pub fn record(&mut self, bytes: usize) {
        self.moved += bytes;
    }

    /// Call once the host can see the last turn's work, and before looking for more.
    pub fn end_turn(&mut self) {
        let moved = std::mem::take(&mut self.moved);
        if moved == 0 || moved >= self.ample {
            return;
        }
        self.least = self.least.min(moved);
        self.turns = self.turns.wrapping_add(1);
        if moved > self.least || self.turns.is_multiple_of(TRIAL_INTERVAL) {
            let started = Instant::now();
            while started.elapsed() < PAUSE {
                std::hint::spin_loop();
            }
        }
    }
}
