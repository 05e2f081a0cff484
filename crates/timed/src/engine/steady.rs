//! Jumps over a steady state: one in which every instance is back at the same words, with all the times
//! that matter to it later by the same amount. Instances that an item passed between must agree on that amount.

use alluvion_dataflow::{Trips, Watchers};

use super::queue::{Queue, Slot};
use super::{Engine, EngineState, Process, Record};
use crate::model::TimingModel;

impl Engine<'_> {
    pub(super) fn watch(&mut self, watchers: &mut Watchers<EngineState>) {
        watchers.watch(&mut self.state, |state, seen| {
            let periods = state.periods_like(seen, self.model);
            periods.map(|periods| state.skip(seen, periods, self.model, &mut self.records)).is_some()
        });
    }
}

impl Process {
    /// How much later its positions and its delays are than they were.
    fn shift(&self, then: &Self) -> (u64, u64) {
        (self.clock.wrapping_sub(then.clock), self.stalls.floor.wrapping_sub(then.stalls.floor))
    }

    /// The positions and delays that it remembers, apart from its clock and its floor.
    fn stamps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.stalls.ahead.iter().copied().chain(self.window.iter().map(|call| (call.position, call.delay)))
    }

    fn repeats(&self, then: &Self) -> bool {
        let (positions, delays) = self.shift(then);
        let shifted =
            |(position, delay): (u64, u64)| (position.wrapping_add(positions), delay.wrapping_add(delays));
        (self.cursor, self.is_running) == (then.cursor, then.is_running)
            && self.window.iter().map(|call| call.site).eq(then.window.iter().map(|call| call.site))
            && self.stamps().eq(then.stamps().map(shifted))
    }

    fn skip(&mut self, then: &Self, periods: u64, record: &mut Record) {
        let (positions, delays) = self.shift(then);
        let (positions, delays) = (positions * periods, delays * periods);
        if positions > 0 {
            self.add_points(record, self.clock, &[self.stalls.highest]);
            (self.clock, self.stalls.floor, self.stalls.highest) =
                (self.clock + positions, self.stalls.floor + delays, self.stalls.highest + delays);
            self.add_points(record, self.clock, &[self.stalls.highest]);
        }
        let window = self.window.iter_mut().map(|call| (&mut call.position, &mut call.delay));
        for (position, delay) in
            self.stalls.ahead.iter_mut().map(|(position, delay)| (position, delay)).chain(window)
        {
            (*position, *delay) = (*position + positions, *delay + delays);
        }
        for ((_, now), (_, then)) in self.loops.iter_mut().zip(&then.loops) {
            now.skip(then, periods);
        }
    }
}

impl Queue {
    fn items(&self) -> u64 {
        self.puts as u64 + self.skipped
    }

    /// The times that can still matter.
    fn times(&self, slots: &[Slot]) -> impl Iterator<Item = u64> {
        let freed = (1..=self.peak).map(|back| slots[self.place(self.gets.wrapping_sub(back))].freed);
        (self.gets..self.puts).map(|item| slots[self.place(item)].filled).chain(freed)
    }
}

impl EngineState {
    /// How much later an end of a channel is than it was.
    fn lag(&self, seen: &Self, end: Option<usize>) -> Option<u64> {
        end.map(|end| self.processes[end].now().wrapping_sub(seen.processes[end].now()))
    }

    fn periods_like(&self, seen: &Self, model: &TimingModel) -> Option<u64> {
        let processes = || self.processes.iter().zip(&seen.processes);
        let repeats = |((now, then), channel): ((&Queue, &Queue), &crate::model::Channel)| {
            let lag = self.lag(seen, channel.writer);
            let is_shifted = || {
                let shifted = then.times(&seen.slots).map(|time| time.wrapping_add(lag.unwrap_or(0)));
                lag == self.lag(seen, channel.reader) && now.times(&self.slots).eq(shifted)
            };
            (now.held(), now.peak) == (then.held(), then.peak)
                && (now.items() == then.items() || is_shifted())
        };
        let alike = self.launches == seen.launches
            && processes().all(|(now, then)| now.repeats(then))
            && self.queues.iter().zip(&seen.queues).zip(&model.channels).rev().all(repeats);
        let loops = processes().flat_map(|(now, then)| then.loops.iter().zip(&now.loops));
        alike.then(|| Trips::periods(loops.map(|((_, then), (_, now))| (then, now)))).flatten()
    }

    fn skip(&mut self, seen: &Self, periods: u64, model: &TimingModel, records: &mut [Record]) {
        for (number, (then, channel)) in seen.queues.iter().zip(&model.channels).enumerate() {
            let (later, now) =
                (self.lag(seen, channel.writer).unwrap_or(0) * periods, &mut self.queues[number]);
            if now.items() > then.items() {
                now.skipped += (now.items() - then.items()) * periods;
                for slot in &mut self.slots[now.start..=now.start + now.mask] {
                    (slot.filled, slot.freed) = (slot.filled + later, slot.freed + later);
                }
            }
        }
        for (now, then) in self.stalled.iter_mut().zip(&seen.stalled) {
            *now += (*now - then) * periods;
        }
        for ((now, then), record) in self.processes.iter_mut().zip(&seen.processes).zip(records) {
            now.skip(then, periods, record);
        }
    }
}
