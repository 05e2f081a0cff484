//! The ports to external memory. Which client a port serves next depends on time, so a request is granted only once
//! no earlier one can still appear: when nothing else can happen, and up to the first cycle that a grant may change.

use alluvion_dataflow::Trips;
use alluvion_rtl::bus::timing::ChannelTiming;
use smallvec::SmallVec;

use super::Engine;
use super::queue::NOBODY;
use crate::model::{PortChannel, TimingModel};
use crate::script::{BurstRequest, RequestStep, Scripts};

#[derive(Clone)]
pub struct Ports {
    /// For each of the model's directions of ports, with the position of the client whose turn is next.
    pub channels: Vec<(ChannelTiming, usize)>,
    pub cursors: Vec<Cursor>,
}

/// A client's place among its requests.
#[derive(Clone, Default)]
pub struct Cursor {
    pub position: usize,
    /// The requests from there on that have left its queue.
    pub dropped: usize,
    /// The loops around it, each with the start of its body.
    pub loops: SmallVec<[(usize, Trips); 2]>,
    /// What it has come to, if that is known.
    pub next: Option<BurstRequest>,
}

impl Cursor {
    /// Goes on to the next request that has not left. `work` tells one run of a loop from another.
    fn settle(&mut self, steps: &[RequestStep], work: usize) {
        self.next = None;
        while let Some(step) = steps.get(self.position) {
            match *step {
                RequestStep::Burst(request) if self.dropped == 0 => return self.next = Some(request),
                RequestStep::Burst(_) => self.dropped -= 1,
                RequestStep::Repeat(left) => {
                    self.loops.push((self.position + 1, Trips { left, began: work }))
                }
                RequestStep::End => {
                    let (start, trips) = self.loops.last_mut().expect("a loop is open");
                    trips.left -= 1;
                    if trips.left > 0 {
                        self.position = *start;
                        continue;
                    }
                    self.loops.pop();
                }
            }
            self.position += 1;
        }
    }
}

struct Grant {
    cycle: u64,
    channel: usize,
    /// Among that one's clients.
    position: usize,
}

impl Ports {
    pub fn new(model: &TimingModel) -> Self {
        let channel = |own: &PortChannel| (ChannelTiming::new(&model.bus, own.port, own.writes), 0);
        Self {
            channels: model.port_channels.iter().map(channel).collect(),
            cursors: vec![Cursor::default(); model.clients.len()],
        }
    }
}

impl Engine<'_> {
    /// The cycle from which a client's next request can be granted, if it has made one.
    fn request_cycle(&self, client: usize) -> Option<u64> {
        let own = &self.model.clients[client];
        let cycle = self.state.queues[own.requests].allows(false, &self.state.slots)?;
        let is_real = !self.state.ports.cursors[client].next?.stops;
        (is_real && self.group.parent == Some(own.region)).then_some(cycle)
    }

    fn next_grant(&self) -> Option<Grant> {
        let of_channel =
            |(channel, (own, (timing, turn))): (usize, (&PortChannel, &(ChannelTiming, usize)))| {
                let positions = (*turn..own.clients.len()).chain(0..*turn);
                let asking = positions
                    .filter_map(|position| Some((self.request_cycle(own.clients[position])?, position)));
                let (cycle, position) = asking
                    .map(|(cycle, position)| (cycle.max(timing.next_grant()), position))
                    .min_by_key(|(cycle, _)| *cycle)?;
                Some(Grant { cycle, channel, position })
            };
        self.model
            .port_channels
            .iter()
            .zip(&self.state.ports.channels)
            .enumerate()
            .filter_map(of_channel)
            .min_by_key(|grant| grant.cycle)
    }

    /// For when no member can go on. It grants nothing after the cycle `until`, and gives whether it granted anything.
    pub fn grant_requests(&mut self, scripts: &Scripts, mut until: u64) -> bool {
        let mut has_granted = false;
        for (cursor, steps) in self.state.ports.cursors.iter_mut().zip(&scripts.requests) {
            cursor.settle(steps, self.work);
        }
        while let Some(grant) = self.next_grant().filter(|grant| grant.cycle <= until) {
            until = until.min(self.carry_out(&grant, scripts));
            has_granted = true;
        }
        has_granted
    }

    /// Gives the first cycle in which some kernel may do something that it could not before.
    fn carry_out(&mut self, &Grant { cycle, channel, position }: &Grant, scripts: &Scripts) -> u64 {
        let PortChannel { clients, writes, .. } = &self.model.port_channels[channel];
        let (number, own) = (clients[position], &self.model.clients[clients[position]]);
        let cursor = &mut self.state.ports.cursors[number];
        let BurstRequest { beats, answers, .. } = cursor.next.expect("it asks");
        cursor.dropped = 1;
        cursor.settle(&scripts.requests[number], self.work);
        self.state.ports.channels[channel].0.grant(cycle);
        self.state.ports.channels[channel].1 = position + 1;
        let (mut noticed, mut last) = (self.far_call(own.requests, false, cycle), cycle);
        for _ in 0..beats {
            let timing = &mut self.state.ports.channels[channel].0;
            last = if *writes { timing.write_beat() } else { timing.read_beat() };
            noticed = noticed.min(self.far_call(own.beats, !writes, last));
        }
        let timing = &mut self.state.ports.channels[channel].0;
        if !writes {
            timing.end(last);
        } else if let (answered, true) = (timing.end_write(), answers) {
            noticed = noticed.min(self.far_call(own.answers, true, answered));
        }
        self.work += usize::from(beats);
        noticed
    }

    /// The port's put or get, which never has to wait. Gives the cycle from which it may matter to a kernel.
    fn far_call(&mut self, channel: usize, writes: bool, cycle: u64) -> u64 {
        let (queue, slots) = (&mut self.state.queues[channel], &mut self.state.slots);
        if writes && queue.held() > queue.mask {
            queue.grow(slots);
        }
        queue.call(writes, cycle, slots);
        match std::mem::replace(&mut queue.waiter, NOBODY) {
            NOBODY if writes => cycle + 1,
            NOBODY => u64::MAX,
            waiter => {
                self.group.wake(waiter as usize);
                cycle + 1
            }
        }
    }
}
