//! Runs a network with counts in place of items, to learn whether it finishes at given depths.
//! Once the counts repeat, it jumps over the rest of the steady state.

use serde::{Deserialize, Serialize};

use crate::{Channel, ReadySet, Trips, Watchers};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ScriptStep {
    Get(u32),
    Put(u32),
    /// An operation that the survey's caller asked about, by the caller's number for it.
    Labelled(u32),
    Repeat(u64),
    /// Closes the `Repeat` that stands this many steps before it.
    End(u32),
}

/// Steps that one process may take before the others have their turn.
const QUANTUM: usize = 1 << 12;

#[derive(Serialize, Deserialize)]
pub struct Scripts {
    steps: Vec<ScriptStep>,
    /// Where each process starts, and then where the last one ends.
    starts: Vec<usize>,
}

pub enum Outcome {
    Finishes,
    /// With the channels whose writers wait for room.
    Sticks(Vec<usize>),
    TooLong,
}

#[derive(Clone)]
struct Progress {
    positions: Vec<usize>,
    counts: Vec<u32>,
    /// For each `Repeat`.
    loops: Vec<Trips>,
    time: usize,
}

impl Progress {
    /// Repeats what has happened since an earlier state, as often as every loop allows.
    fn jump(&mut self, seen: &Self) -> bool {
        let alike = seen.positions == self.positions && seen.counts == self.counts;
        let Some(periods) = alike.then(|| Trips::periods(seen.loops.iter().zip(&self.loops))).flatten()
        else {
            return false;
        };
        for (now, then) in self.loops.iter_mut().zip(&seen.loops) {
            now.skip(then, periods);
        }
        true
    }
}

impl Scripts {
    pub fn new(steps: Vec<ScriptStep>, mut starts: Vec<usize>) -> Self {
        starts.push(steps.len());
        Self { steps, starts }
    }

    /// Takes the steps that it runs out of `effort`.
    pub fn replay(&self, channels: &[Channel], depths: &[u32], effort: &mut usize) -> Outcome {
        let count = self.starts.len() - 1;
        let (positions, loops) = (self.starts[..count].to_vec(), vec![Trips::default(); self.steps.len()]);
        let mut state = Progress { positions, counts: vec![0; channels.len()], loops, time: 0 };
        let mut ready = ReadySet::full(count);
        let (mut watchers, mut watched) = (Watchers::default(), 0);
        while !ready.is_empty() {
            while let Some(process) = ready.take_next() {
                self.advance(process, &mut state, channels, depths, &mut ready);
            }
            state.time += count.div_ceil(64);
            if state.time > *effort {
                *effort = 0;
                return Outcome::TooLong;
            }
            if state.time - watched >= self.steps.len() / 2 {
                watched = state.time;
                watchers.watch(&mut state, Progress::jump);
            }
        }
        *effort -= state.time;
        let waiting = state.positions.iter().zip(&self.starts[1..]).filter(|(position, end)| position < end);
        let waiting: Vec<_> = waiting.map(|(position, _)| self.steps[*position]).collect();
        let full = |step: &ScriptStep| {
            if let ScriptStep::Put(channel) = step { Some(*channel as usize) } else { None }
        };
        if waiting.is_empty() {
            Outcome::Finishes
        } else {
            Outcome::Sticks(waiting.iter().filter_map(full).collect())
        }
    }

    fn advance(
        &self,
        process: usize,
        state: &mut Progress,
        channels: &[Channel],
        depths: &[u32],
        ready: &mut ReadySet,
    ) {
        let mut wake = |process: Option<usize>| {
            if let Some(process) = process {
                ready.insert(process);
            }
        };
        let (mut position, deadline) = (state.positions[process], state.time + QUANTUM);
        while position < self.starts[process + 1] {
            state.time += 1;
            match self.steps[position] {
                _ if state.time > deadline => {
                    wake(Some(process));
                    break;
                }
                ScriptStep::Get(channel) if state.counts[channel as usize] == 0 => break,
                ScriptStep::Put(channel) if state.counts[channel as usize] == depths[channel as usize] => {
                    break;
                }
                ScriptStep::Get(channel) => {
                    state.counts[channel as usize] -= 1;
                    wake(channels[channel as usize].writer);
                }
                ScriptStep::Put(channel) => {
                    state.counts[channel as usize] += 1;
                    wake(channels[channel as usize].reader);
                }
                ScriptStep::Labelled(_) => {}
                ScriptStep::Repeat(left) => state.loops[position] = Trips { left, began: state.time },
                ScriptStep::End(distance) => {
                    let start = position - distance as usize;
                    state.loops[start].left -= 1;
                    if state.loops[start].left > 0 {
                        position = start;
                    }
                }
            }
            position += 1;
        }
        state.positions[process] = position;
    }
}
