//! One instance as it works through its words.

use std::collections::VecDeque;

use alluvion_dataflow::Trips;
use alluvion_rtl::timing::Interlock;
use smallvec::SmallVec;

use super::queue::{NOBODY, Queue, Slot};
use super::stalls::Stalls;
use super::{Engine, EngineState, Group, Record, Stop};
use crate::model::{Action, WaitSite};
use crate::script::{Origin, Scripts, Word, parts};

/// Trips of its loops after which an instance lets the others have a turn.
const QUANTUM: usize = 1 << 8;

/// A call whose word has been read, and which has not happened yet.
#[derive(Clone, Copy)]
pub struct Waiting {
    pub site: usize,
    pub position: u64,
    pub delay: u64,
}

#[derive(Clone, Default)]
pub struct Process {
    /// The next word.
    pub cursor: usize,
    /// The position at which the last word's iteration starts.
    pub clock: u64,
    pub(super) stalls: Stalls,
    /// The loops around the cursor, each with the first word of its body.
    pub(super) loops: SmallVec<[(usize, Trips); 2]>,
    /// The calls that have been read and not yet made, in program order. A blocking call passes through it
    /// only while later iterations go past one that waits.
    pub window: Vec<Waiting>,
    /// The cycles in which the last iterations [passed](Action::Pass) an interlock, the latest first.
    passes: VecDeque<u64>,
    /// The cycle from which a stall goes into the timeline; never, if none is kept.
    pub(super) next_point: u64,
    pub is_running: bool,
    /// Whether its next turn may go past the late call at which it waits.
    pub(super) overtakes: bool,
    /// Whether it is in its group's `starved`, `overtakers` and `pollers`.
    pub is_starved: bool,
    is_overtaker: bool,
    is_poller: bool,
    /// Whether its poll is known to find nothing.
    is_refused: bool,
    /// The launch that native code is about to make, and its cycle.
    pub launch: (usize, u64),
}

impl Process {
    /// No call to come happens before this cycle.
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock + self.stalls.floor
    }

    pub(super) fn overtake(&mut self) {
        (self.overtakes, self.is_overtaker) = (true, false);
    }

    /// Adds a position to the timeline, at each of some delays.
    #[cold]
    pub(super) fn add_points(&mut self, record: &mut Record, position: u64, delays: &[u64]) {
        for delay in delays {
            if self.next_point != u64::MAX {
                record.timeline.add(position + delay, (record.busy + position).saturating_sub(record.began));
                self.next_point = position + delay + record.timeline.resolution;
            }
        }
    }

    /// Follows a `REPEAT` or an `END`, and gives the next cursor.
    #[inline(always)]
    fn follow(&mut self, action: Action, cursor: usize, words: &[Word], work: usize) -> usize {
        if action == Action::Repeat {
            self.loops.push((cursor + 2, Trips { left: words[cursor + 1] as u64, began: work }));
            return cursor + 2;
        }
        let (start, trips) = self.loops.last_mut().expect("a loop is open");
        trips.left -= 1;
        if trips.left > 0 {
            return *start;
        }
        self.loops.pop();
        cursor + 1
    }
}

/// All that one instance's stream calls touch.
struct Caller<'engine> {
    process: &'engine mut Process,
    record: &'engine mut Record,
    /// By the number of the site in its function.
    stalled: &'engine mut [u64],
    queues: &'engine mut [Queue],
    slots: &'engine mut Vec<Slot>,
    group: &'engine mut Group,
}

impl Caller<'_> {
    /// The stall rule: a call happens once the calls before it and its stream both allow it.
    ///
    /// `least_delay` gives what the calls before it have imposed. The result is the call's own delay, or
    /// `None`, with nothing changed, if the other end of the stream has not got that far.
    #[inline(always)]
    fn transfer(
        &mut self,
        writes: bool,
        (number, site): (usize, WaitSite),
        position: u64,
        least_delay: impl FnOnce(&mut Stalls) -> u64,
    ) -> Option<u64> {
        let (queue, process) = (&mut self.queues[site.target as usize], &mut *self.process);
        let allowed = queue.allows(writes, self.slots)?;
        let mut delay = least_delay(&mut process.stalls);
        if allowed > position + delay {
            delay = allowed - position;
            let added = process.stalls.hold(position, delay, site.late);
            self.stalled[number] += added;
            if allowed >= process.next_point && added > 0 {
                process.add_points(self.record, position, &[delay - added, delay]);
            }
        }
        queue.call(writes, position + delay, self.slots);
        if queue.waiter != NOBODY {
            self.group.wake(std::mem::replace(&mut queue.waiter, NOBODY) as usize);
        }
        Some(delay)
    }

    /// The same for a site of an interlock. The loop's own work holds it up, so the wait counts as busy.
    #[inline(never)]
    fn pass_interlock(&mut self, (number, site): (usize, WaitSite), position: u64, least_delay: u64) -> u64 {
        let Process { passes, stalls, .. } = &mut *self.process;
        let Action::Conflict { span } = site.action else {
            passes.truncate(Interlock::MAX_SPAN);
            passes.push_front(position + least_delay);
            return least_delay;
        };
        let allowed = passes[site.target as usize - 1] + u64::from(span);
        if allowed <= position + least_delay {
            return least_delay;
        }
        let added = stalls.hold(position, allowed - position, site.late);
        self.record.busy += added;
        self.stalled[number] += added;
        allowed - position
    }
}

impl Engine<'_> {
    #[inline(always)]
    fn caller(&mut self, instance: usize) -> Caller<'_> {
        let EngineState { processes, queues, slots, stalled, .. } = &mut self.state;
        Caller {
            process: &mut processes[instance],
            record: &mut self.records[instance],
            stalled: &mut stalled[self.model.instances[instance].first_site..],
            queues,
            slots,
            group: &mut self.group,
        }
    }

    pub(super) fn begin(&mut self, instance: usize, start: u64) {
        let (process, record) = (&mut self.state.processes[instance], &mut self.records[instance]);
        let next_point = if self.rules.keeps_timelines { 0 } else { u64::MAX };
        *process = Process {
            cursor: process.cursor,
            clock: start,
            next_point,
            is_running: true,
            ..Process::default()
        };
        if record.runs == 0 {
            record.start = start;
        }
        (record.runs, record.began) = (record.runs + 1, start);
        process.add_points(record, start, &[0]);
    }

    /// Makes an instance's calls in program order, until one must wait or the words run out.
    #[inline(always)]
    pub fn advance(&mut self, instance: usize, scripts: &Scripts) -> Result<(), Stop> {
        let process = &self.state.processes[instance];
        if !process.window.is_empty() || process.overtakes || !process.is_running {
            return self.advance_out_of_order(instance, scripts);
        }
        let (mut cursor, mut clock, mut work) = (process.cursor, process.clock, self.work);
        let deadline = work + QUANTUM;
        let words = scripts.of(instance);
        let sites = &self.model.sites[self.model.instances[instance].first_site..];
        let mut caller = self.caller(instance);
        // Leaves with the site at which it must stop, if any.
        let stopped = loop {
            let Some((gap, number)) = words.get(cursor).copied().map(parts) else { break None };
            let (site, base) = (sites[number], clock.wrapping_add_signed(gap));
            let position = base + u64::from(site.stage);
            let least_delay = |stalls: &mut Stalls| stalls.delay(base, position, site.late);
            work += 1;
            // Each direction has an arm of its own, so that each is compiled for a constant.
            let made = match site.action {
                Action::Get => caller.transfer(false, (number, site), position, least_delay),
                Action::Put => caller.transfer(true, (number, site), position, least_delay),
                Action::Conflict { .. } | Action::Pass => {
                    let delay = least_delay(&mut caller.process.stalls);
                    Some(caller.pass_interlock((number, site), position, delay))
                }
                Action::Repeat | Action::End => {
                    (cursor, clock) = (caller.process.follow(site.action, cursor, words, work), base);
                    if work > deadline {
                        break None;
                    }
                    continue;
                }
                _ => None,
            };
            if made.is_none() {
                break Some(site);
            }
            (cursor, clock) = (cursor + 1, base);
        };
        (caller.process.cursor, caller.process.clock) = (cursor, clock);
        self.work = work;
        match stopped {
            Some(site @ WaitSite { action: Action::Get | Action::Put, .. }) => self.wait(instance, site),
            Some(_) => return self.advance_out_of_order(instance, scripts),
            None if cursor < words.len() => self.group.wake(instance),
            None => self.starve(instance),
        }
        Ok(())
    }

    #[inline(always)]
    fn wait(&mut self, instance: usize, site: WaitSite) {
        let queue = &mut self.state.queues[site.target as usize];
        queue.waiter = instance as u32;
        if !queue.is_listed && queue.needs_larger_ring() {
            queue.is_listed = true;
            self.group.small_rings.push(site.target as usize);
        }
        if site.late
            && self.rules.overtakes
            && !std::mem::replace(&mut self.state.processes[instance].is_overtaker, true)
        {
            self.group.overtakers.push(instance);
        }
    }

    fn starve(&mut self, instance: usize) {
        if !std::mem::replace(&mut self.state.processes[instance].is_starved, true) {
            self.group.starved.push(instance);
        }
    }

    /// Reads calls into the window, and makes each as soon as no call before it in both program order and
    /// position waits. Once the window is empty, [`Self::advance`] can take over.
    #[inline(never)]
    fn advance_out_of_order(&mut self, instance: usize, scripts: &Scripts) -> Result<(), Stop> {
        let (words, first_site) = (scripts.of(instance), self.model.instances[instance].first_site);
        let (sites, deadline) = (&self.model.sites[first_site..], self.work + QUANTUM);
        let mut has_begun = !self.state.processes[instance].window.is_empty();
        self.state.processes[instance].overtakes = false;
        while self.state.processes[instance].is_running {
            // The least position at which a call waits, and whether calls to come can be before it.
            let (mut barrier, mut is_open, mut place) = (u64::MAX, self.rules.overtakes, 0);
            while let Some(&call) = self.state.processes[instance].window.get(place) {
                if call.position < barrier && self.attempt(instance, place, scripts)? {
                    continue;
                }
                (barrier, place) = (barrier.min(call.position), place + 1);
                is_open &= sites[call.site].late;
            }
            let process = &mut self.state.processes[instance];
            if has_begun && place == 0 || self.work > deadline {
                self.group.wake(instance);
                break;
            } else if place > 0 && !is_open {
                break;
            }
            let Some((gap, site)) = words.get(process.cursor).copied().map(parts) else {
                self.starve(instance);
                break;
            };
            let (base, WaitSite { action, stage, late, .. }) =
                (process.clock.wrapping_add_signed(gap), sites[site]);
            self.work += 1;
            if matches!(action, Action::Repeat | Action::End) {
                (process.cursor, process.clock) =
                    (process.follow(action, process.cursor, words, self.work), base);
            } else if base < barrier {
                let position = base + u64::from(stage);
                let delay = process.stalls.delay(base, position, late);
                process.window.push(Waiting { site, position, delay });
                (process.cursor, process.clock, has_begun) = (process.cursor + 1, base, true);
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Makes a call of the window if its cycle is known, and takes it out.
    fn attempt(&mut self, instance: usize, place: usize, scripts: &Scripts) -> Result<bool, Stop> {
        let Waiting { site: number, position, delay } = self.state.processes[instance].window[place];
        let sites = &self.model.sites[self.model.instances[instance].first_site..];
        let mut site = sites[number];
        if let Action::Conflict { .. } = site.action {
            // The iterations that wait at a later call are not among those that have passed.
            let ahead = self.state.processes[instance].window[..place].iter();
            let waiting = ahead.filter(|call| sites[call.site].action == Action::Pass).count() as u32;
            if site.target <= waiting {
                return Ok(false);
            }
            site.target -= waiting;
        }
        let moves = match site.action {
            Action::Get | Action::Put => true,
            Action::Poll { moves, .. } => match self.poll(instance, site, position + delay) {
                Some(allowed) => moves && allowed,
                None => return Ok(false),
            },
            _ => false,
        };
        if moves || matches!(site.action, Action::Conflict { .. } | Action::Pass) {
            let mut caller = self.caller(instance);
            let made = match moves {
                true => caller.transfer(site.action.writes(), (number, site), position, |_| delay),
                false => Some(caller.pass_interlock((number, site), position, delay)),
            };
            let Some(own) = made else {
                self.wait(instance, WaitSite { late: false, ..site });
                return Ok(false);
            };
            // The calls that were read after it could not yet learn of its stall.
            for later in caller.process.window[place..].iter_mut().filter(|later| later.position >= position)
            {
                later.delay = later.delay.max(own);
            }
        }
        self.state.processes[instance].window.remove(place);
        match site.action {
            Action::Launch => self.launch(instance, site.target as usize, position + delay, scripts)?,
            Action::Finish => self.finish(instance, position, delay, scripts),
            _ => {}
        }
        Ok(true)
    }

    /// Whether the stream allows a call in this cycle, if that is known.
    fn poll(&mut self, instance: usize, site: WaitSite, cycle: u64) -> Option<bool> {
        let (queue, process) =
            (&mut self.state.queues[site.target as usize], &mut self.state.processes[instance]);
        if site.action.writes() && queue.needs_larger_ring() {
            queue.grow(&mut self.state.slots);
        }
        let from = queue.allows(site.action.writes(), &self.state.slots);
        if !std::mem::take(&mut process.is_refused) && from.is_none() {
            queue.waiter = instance as u32;
            if !std::mem::replace(&mut process.is_poller, true) {
                self.group.pollers.push(instance);
            }
            return None;
        }
        self.changes += usize::from(from.is_some_and(|from| from > cycle));
        let allowed = from.is_some_and(|from| from <= cycle);
        self.answers.push((instance, allowed));
        Some(allowed)
    }

    /// The cycle of the poll at which an instance waits for its stream.
    pub fn poll_cycle(&self, instance: usize) -> Option<u64> {
        let first_site = self.model.instances[instance].first_site;
        let (window, mut barrier) = (&self.state.processes[instance].window, u64::MAX);
        let poll = window.iter().find(|call| {
            let is_first = call.position < barrier;
            barrier = barrier.min(call.position);
            is_first && matches!(self.model.sites[first_site + call.site].action, Action::Poll { .. })
        });
        poll.map(|poll| poll.position + poll.delay)
    }

    /// When nothing else can happen, all that is unknown comes after the earliest poll, which therefore
    /// finds nothing. Gives the cycles of that poll and of the latest.
    pub fn refuse_earliest_polls(&mut self) -> Option<(u64, u64)> {
        let mut pollers = std::mem::take(&mut self.group.pollers);
        let cycles = pollers.iter().filter_map(|instance| self.poll_cycle(*instance));
        let extremes =
            cycles.map(|cycle| (cycle, cycle)).reduce(|all, each| (all.0.min(each.0), all.1.max(each.1)));
        pollers.retain(|&instance| {
            let cycle = self.poll_cycle(instance);
            let process = &mut self.state.processes[instance];
            process.is_refused = cycle.is_some() && cycle == extremes.map(|(earliest, _)| earliest);
            process.is_poller = cycle.is_some() && !process.is_refused;
            if process.is_refused {
                self.group.wake(instance);
            }
            process.is_poller
        });
        self.group.pollers = pollers;
        extremes
    }

    fn launch(&mut self, instance: usize, launch: usize, cycle: u64, scripts: &Scripts) -> Result<(), Stop> {
        if self.environment.is_none() {
            self.state.processes[instance].launch = (launch, cycle);
            self.answers.extend(self.model.code(instance).takes_streams.then_some((instance, true)));
            return Ok(());
        }
        self.open(Some(instance), self.model.children(instance, launch), cycle);
        self.replay(scripts).map(|()| self.close())
    }

    fn finish(&mut self, instance: usize, position: u64, delay: u64, scripts: &Scripts) {
        let (process, record) = (&mut self.state.processes[instance], &mut self.records[instance]);
        process.add_points(record, position, &[delay]);
        (record.finish, record.busy) = (position + delay, record.busy + position - record.began);
        (self.group.finish, self.group.running) =
            (self.group.finish.max(record.finish), self.group.running - 1);
        process.is_running = false;
        if scripts.origin == Origin::Survey {
            process.cursor = 0;
        }
    }
}
