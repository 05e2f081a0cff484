//! The cycles of one direction of a port against the memory model, for arrays that start on a page.
//! `verilog/requests.sv`, `verilog/aligner.sv` and the harness's `memory.sv` do the same with a clock.
//!
//! A request is *granted* in the cycle in which it leaves its client's queue. One is granted in a cycle. Of the
//! clients that have one, the first after the last to be served goes next.

use std::collections::VecDeque;

use super::Bus;

/// From a grant to its address on the bus.
const ADDRESS_STAGES: u64 = 4;
/// From a beat on the bus to its put into the client's queue.
const READ_STAGES: u64 = 2;

#[derive(Clone)]
pub struct ChannelTiming {
    latency: u64,
    burst_cost: u64,
    rhythm: (u32, u32),
    in_flight: usize,
    /// The cycles in which the last requests ended, up to `in_flight` of them.
    ends: VecDeque<u64>,
    next_grant: u64,
    granted: u64,
    /// The cycle from which memory can move the next beat, and the idle time that it owes, in parts of a cycle.
    next_beat: u64,
    debt: u32,
    /// For the last beat that was written: the cycles in which it left each of the two registers on its way.
    passed: [u64; 2],
    pub beats: u64,
    pub bursts: u64,
}

impl ChannelTiming {
    pub fn new(bus: &Bus, port: usize, writes: bool) -> Self {
        let model = &bus.model;
        Self {
            latency: if writes { model.write_latency } else { model.latency } as u64,
            burst_cost: if writes { model.write_burst as u64 } else { 0 },
            rhythm: model.rhythm(),
            in_flight: bus.in_flight(port, writes),
            ends: VecDeque::new(),
            next_grant: 0,
            granted: 0,
            next_beat: 0,
            debt: 0,
            passed: [0; 2],
            beats: 0,
            bursts: 0,
        }
    }

    /// The first cycle in which it can grant another request.
    pub fn next_grant(&self) -> u64 {
        match self.ends.front() {
            Some(end) if self.ends.len() == self.in_flight => self.next_grant.max(end + 1),
            _ => self.next_grant,
        }
    }

    /// The request's beats follow, and then [`Self::end`].
    pub fn grant(&mut self, cycle: u64) {
        (self.granted, self.next_grant, self.bursts) = (cycle, cycle + 1, self.bursts + 1);
        if self.ends.len() == self.in_flight {
            self.ends.pop_front();
        }
    }

    /// The cycle in which a beat that is ready from `cycle` crosses the bus.
    fn cross(&mut self, cycle: u64) -> u64 {
        let (cycle, (beats, idle)) = (cycle.max(self.next_beat), self.rhythm);
        let owed = self.debt + idle;
        (self.next_beat, self.debt) = (cycle + 1 + u64::from(owed / beats), owed % beats);
        self.beats += 1;
        cycle
    }

    /// The cycle in which the next beat is put into the client's queue.
    pub fn read_beat(&mut self) -> u64 {
        self.cross(self.granted + ADDRESS_STAGES + self.latency) + READ_STAGES
    }

    /// The cycle in which the next beat is taken from the client's queue.
    pub fn write_beat(&mut self) -> u64 {
        let taken = (self.granted + ADDRESS_STAGES).max(self.passed[0]);
        let shown = (taken + 1).max(self.passed[1]);
        self.passed = [shown, self.cross(shown + 1)];
        taken
    }

    /// The cycle in which a write's answer is put, if it wants one.
    pub fn end_write(&mut self) -> u64 {
        self.next_beat += self.burst_cost;
        let answered = self.passed[1] + self.latency + 1;
        self.end(answered);
        answered
    }

    /// A read ends with the put of its last beat.
    pub fn end(&mut self, cycle: u64) {
        self.ends.push_back(cycle);
    }

    /// How much later its last grant is than that of an earlier state, if there has been one since.
    pub fn lag(&self, then: &Self) -> Option<u64> {
        (self.bursts > then.bursts).then(|| self.granted - then.granted)
    }

    /// Whether it has done nothing since, or is as it was with every cycle later by `lag`.
    pub fn repeats(&self, then: &Self, lag: u64) -> bool {
        let cycles = |own: &Self| [own.next_grant, own.granted, own.next_beat];
        self.bursts == then.bursts
            || self.debt == then.debt
                && cycles(self) == cycles(then).map(|cycle| cycle + lag)
                && (self.passed == [0; 2] || self.passed == then.passed.map(|cycle| cycle + lag))
                && self.ends.iter().copied().eq(then.ends.iter().map(|cycle| cycle + lag))
    }

    /// Does what it has done since a state that it repeats, so many more times.
    pub fn skip(&mut self, then: &Self, periods: u64) {
        let later = self.lag(then).unwrap_or(0) * periods;
        // A channel that reads leaves `passed` at zero.
        let passed = self.passed.iter_mut().filter(|cycle| **cycle > 0);
        let cycles = [&mut self.next_grant, &mut self.granted, &mut self.next_beat];
        for cycle in cycles.into_iter().chain(passed).chain(&mut self.ends) {
            *cycle += later;
        }
        self.beats += (self.beats - then.beats) * periods;
        self.bursts += (self.bursts - then.bursts) * periods;
    }

    /// The cycles for which its beats and bursts have kept memory from moving others.
    pub fn busy(&self) -> u64 {
        let (beats, idle) = self.rhythm;
        self.beats + self.beats * u64::from(idle) / u64::from(beats) + self.bursts * self.burst_cost
    }
}
