//! Jumps over a steady state: one in which every instance is back at the same words, with all the times
//! that matter to it later by the same amount. Instances that an item passed between must agree on that amount.
//! A port serves its clients in the order of time, so while one is at work, all must agree.

use alluvion_dataflow::{Trips, Watchers};

use super::ports::Cursor;
use super::queue::{Queue, Slot};
use super::{Engine, EngineState, Process, Record};
use crate::model::{Channel, ClientChannels, TimingModel};

/// A loop within another is a *row* if it has this many trips to go.
const LONG_ROW: u64 = 32;

pub struct Lookout {
    watchers: Watchers<EngineState>,
    /// A port's rhythm may take many rows to come round, and the jumps within them would keep the others from seeing
    /// that. So these look once in a row.
    row_watchers: Watchers<EngineState>,
    /// The work at which the last look was taken, and at which the last row began.
    watched: usize,
    row: usize,
}

impl Lookout {
    pub fn new(work: usize) -> Self {
        Self { watchers: Watchers::default(), row_watchers: Watchers::default(), watched: work, row: work }
    }
}

impl Engine<'_> {
    /// All has come to rest before a grant, so each period passes through the same states there.
    pub(super) fn look_out(&mut self, lookout: &mut Lookout, has_granted: bool) {
        if has_granted {
            let inner = self.state.processes.iter().flat_map(|process| process.loops.iter().skip(1));
            let rows = inner.filter(|(_, trips)| trips.left >= LONG_ROW).map(|(_, trips)| trips.began);
            if let Some(row) = rows.max().filter(|row| *row > lookout.row) {
                (lookout.row, lookout.watchers) = (row, Watchers::default());
                self.watch(&mut lookout.row_watchers);
            }
        } else if 2 * (self.work - lookout.watched) < self.state.slots.len() + self.state.stalled.len() {
            return;
        }
        lookout.watched = self.work;
        self.watch(&mut lookout.watchers);
    }

    fn watch(&mut self, watchers: &mut Watchers<EngineState>) {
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

    /// The same for a channel. A port's end has no instance.
    fn channel_lag(&self, seen: &Self, channel: &Channel) -> u64 {
        self.lag(seen, channel.writer.or(channel.reader)).unwrap_or(0)
    }

    fn ports_repeat(&self, seen: &Self, model: &TimingModel) -> bool {
        let channels = || self.ports.channels.iter().zip(&seen.ports.channels);
        let Some(lag) = channels().find_map(|((now, _), (then, _))| now.lag(then)) else { return true };
        let is_steady = |(client, (now, then)): (&ClientChannels, (&Cursor, &Cursor))| {
            let (queue, before) = (&self.queues[client.requests], &seen.queues[client.requests]);
            // A jump must not pass the cycle of a request that waits for it.
            let waits = queue.held() > 0
                && queue.items() == before.items()
                && !now.next.is_some_and(|next| next.stops);
            (now.position, now.dropped) == (then.position, then.dropped) && !waits
        };
        channels().all(|((now, turn), (then, old_turn))| turn == old_turn && now.repeats(then, lag))
            && (0..self.processes.len()).all(|own| [Some(0), Some(lag)].contains(&self.lag(seen, Some(own))))
            && model.clients.iter().zip(self.ports.cursors.iter().zip(&seen.ports.cursors)).all(is_steady)
    }

    fn periods_like(&self, seen: &Self, model: &TimingModel) -> Option<u64> {
        let processes = || self.processes.iter().zip(&seen.processes);
        let repeats = |((now, then), channel): ((&Queue, &Queue), &Channel)| {
            let lag = self.channel_lag(seen, channel);
            let is_shifted = || {
                let shifted = then.times(&seen.slots).map(|time| time.wrapping_add(lag));
                self.lag(seen, channel.reader).is_none_or(|own| own == lag)
                    && now.times(&self.slots).eq(shifted)
            };
            (now.held(), now.peak) == (then.held(), then.peak)
                && (now.items() == then.items() || is_shifted())
        };
        let alike = self.launches == seen.launches
            && processes().all(|(now, then)| now.repeats(then))
            && self.ports_repeat(seen, model)
            && self.queues.iter().zip(&seen.queues).zip(&model.channels).rev().all(repeats);
        let cursors = self.ports.cursors.iter().zip(&seen.ports.cursors);
        let lists = processes().map(|(now, then)| (&now.loops, &then.loops));
        let lists = lists.chain(cursors.map(|(now, then)| (&now.loops, &then.loops)));
        let loops = lists.flat_map(|(now, then)| then.iter().zip(now));
        alike.then(|| Trips::periods(loops.map(|((_, then), (_, now))| (then, now)))).flatten()
    }

    fn skip(&mut self, seen: &Self, periods: u64, model: &TimingModel, records: &mut [Record]) {
        for (number, (then, channel)) in seen.queues.iter().zip(&model.channels).enumerate() {
            let (later, now) = (self.channel_lag(seen, channel) * periods, &mut self.queues[number]);
            if now.items() > then.items() {
                now.skipped += (now.items() - then.items()) * periods;
                for slot in &mut self.slots[now.start..=now.start + now.mask] {
                    (slot.filled, slot.freed) = (slot.filled + later, slot.freed + later);
                }
            }
        }
        for ((now, _), (then, _)) in self.ports.channels.iter_mut().zip(&seen.ports.channels) {
            now.skip(then, periods);
        }
        for (now, then) in self.ports.cursors.iter_mut().zip(&seen.ports.cursors) {
            for ((_, now), (_, then)) in now.loops.iter_mut().zip(&then.loops) {
                now.skip(then, periods);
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
