//! Gives every word of the scripts its cycle. No clock ticks: each instance runs on as far as the times
//! of its streams are known, in any order, because the result does not depend on it.

mod halt;
mod process;
mod queue;
mod stalls;
mod steady;
mod timeline;

use std::ops::Range;

use alluvion_dataflow::Watchers;
use alluvion_ir::Environment;

use crate::plan::Plan;
use crate::script::Scripts;
pub use process::Process;
use queue::{Queue, Slot};
use timeline::Timeline;

/// Words between two polls of the environment.
const POLL_INTERVAL: usize = 1 << 18;

/// All that a steady state repeats.
#[derive(Clone)]
pub struct State {
    pub processes: Vec<Process>,
    pub queues: Vec<Queue>,
    pub slots: Vec<Slot>,
    /// For each site, the cycles that it added to its instance's runs.
    pub stalled: Vec<u64>,
    launches: usize,
}

/// What is kept about an instance over all its runs.
#[derive(Clone, Default)]
pub struct Record {
    pub runs: u64,
    pub start: u64,
    pub finish: u64,
    /// The busy cycles of the finished runs, and the start of the last.
    pub busy: u64,
    began: u64,
    pub timeline: Timeline,
}

/// The instances that one launch started.
#[derive(Default)]
pub struct Group {
    pub parent: Option<usize>,
    pub members: Range<usize>,
    start: u64,
    finish: u64,
    pub running: usize,
    /// A bit for each member.
    ready: Vec<u64>,
    /// Members that have run out of words.
    pub starved: Vec<usize>,
    /// Members that may be waiting at a late call, and at a poll.
    overtakers: Vec<usize>,
    pub pollers: Vec<usize>,
    /// Channels whose ring may be too small.
    cramped: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Rules {
    /// Whether a pipeline may begin iterations while a late call waits, as hardware does. Without
    /// that, a run finishes in the same cycles or, like a target with no pipelines, not at all.
    pub overtakes: bool,
    pub keeps_timelines: bool,
    /// The run is given up once it is sure to take more cycles.
    pub limit: u64,
}

impl Rules {
    pub const HARDWARE: Self = Self { overtakes: true, keeps_timelines: true, limit: u64::MAX };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// The present group cannot finish.
    Deadlock,
    TooLong,
    Interrupted,
}

pub struct Engine<'run> {
    pub plan: &'run Plan,
    rules: Rules,
    pub state: State,
    pub records: Vec<Record>,
    pub group: Group,
    outer_groups: Vec<Group>,
    /// Present if all the words are there from the start. Otherwise native code runs the launches.
    environment: Option<&'run mut dyn Environment>,
    /// For the instances that wait for one.
    pub answers: Vec<(usize, bool)>,
    /// Counts the polls that moved an item, or whose answer time alone will change.
    pub changes: usize,
    work: usize,
    next_poll: usize,
}

impl Group {
    #[inline(always)]
    pub fn wake(&mut self, instance: usize) {
        let member = instance - self.members.start;
        self.ready[member / 64] |= 1 << (member % 64);
    }
}

impl<'run> Engine<'run> {
    pub fn new(
        plan: &'run Plan,
        depths: &[usize],
        rules: Rules,
        environment: Option<&'run mut dyn Environment>,
    ) -> Self {
        let (mut slots, count) = (Vec::new(), plan.instances.len());
        let queues = depths.iter().map(|depth| Queue::new(*depth, &mut slots)).collect();
        let state = State {
            processes: vec![Process::default(); count],
            queues,
            slots,
            stalled: vec![0; plan.sites.len()],
            launches: 0,
        };
        let mut engine = Self {
            plan,
            rules,
            state,
            records: vec![Record::default(); count],
            group: Group::default(),
            outer_groups: Vec::new(),
            environment,
            answers: Vec::new(),
            changes: 0,
            work: 0,
            next_poll: POLL_INTERVAL,
        };
        engine.open(None, 0..1, 0);
        engine
    }

    pub fn cycles(&self) -> u64 {
        self.records[0].finish
    }

    pub fn open(&mut self, parent: Option<usize>, members: Range<usize>, start: u64) {
        let (running, ready) = (members.len(), vec![0; members.len().div_ceil(64)]);
        let group = Group {
            parent,
            members: members.clone(),
            start,
            finish: start,
            running,
            ready,
            ..Group::default()
        };
        self.outer_groups.push(std::mem::replace(&mut self.group, group));
        self.state.launches += 1;
        for channel in parent.map_or(0..0, |parent| self.plan.instances[parent].channels.clone()) {
            self.state.queues[channel].clear(&mut self.state.slots);
        }
        for instance in members {
            self.begin(instance, start);
            self.group.wake(instance);
        }
    }

    /// Ends the present group, whose time its parent spends too.
    pub fn close(&mut self) {
        let outer = self.outer_groups.pop().expect("it was opened");
        let Group { parent, start, finish, .. } = std::mem::replace(&mut self.group, outer);
        parent.into_iter().for_each(|parent| self.state.processes[parent].clock += finish - start);
    }

    /// Lets each member that can go on do so, in order. False if there was none.
    pub fn sweep(&mut self, scripts: &Scripts) -> Result<bool, Stop> {
        let mut any = false;
        for word in 0..self.group.ready.len() {
            let mut ahead = u64::MAX;
            while self.group.ready[word] & ahead != 0 {
                let bit = (self.group.ready[word] & ahead).trailing_zeros();
                self.group.ready[word] &= !(1 << bit);
                (ahead, any) = (u64::MAX << bit << 1, true);
                self.advance(self.group.members.start + word * 64 + bit as usize, scripts)?;
            }
        }
        Ok(any)
    }

    /// When no member can go on, tries what the usual order leaves aside. False if nothing was.
    pub fn unstick(&mut self) -> bool {
        let State { queues, slots, processes, .. } = &mut self.state;
        let mut cramped = std::mem::take(&mut self.group.cramped);
        cramped.iter().for_each(|channel| queues[*channel].is_listed = false);
        cramped.retain(|channel| queues[*channel].is_cramped());
        // Only the smallest grow, so that a writer which nothing waits for does not run far ahead.
        if let Some(smallest) = cramped.iter().map(|channel| queues[*channel].mask).min() {
            for channel in cramped {
                if queues[channel].mask == smallest {
                    queues[channel].grow(slots);
                }
                self.group.wake(self.plan.channels[channel].writer.expect("it has items"));
            }
            return true;
        }
        let overtakers = std::mem::take(&mut self.group.overtakers);
        for &instance in &overtakers {
            processes[instance].overtake();
            self.group.wake(instance);
        }
        !overtakers.is_empty()
    }

    /// Now and then, asks whether the run should go on.
    #[inline]
    pub fn check(&mut self) -> Result<(), Stop> {
        if self.work > self.next_poll {
            self.next_poll = self.work + POLL_INTERVAL;
            let now = |instance: usize| self.state.processes[instance].now();
            if self.group.members.clone().any(|instance| now(instance) > self.rules.limit) {
                return Err(Stop::TooLong);
            } else if self.environment.as_mut().is_some_and(|environment| !environment.poll()) {
                return Err(Stop::Interrupted);
            }
        }
        Ok(())
    }

    /// Runs the present group to its end, on scripts that are complete.
    pub fn replay(&mut self, scripts: &Scripts) -> Result<(), Stop> {
        let (mut watchers, mut watched) = (Watchers::default(), self.work);
        while self.sweep(scripts)? || self.unstick() {
            self.check()?;
            if scripts.are_static
                && 2 * (self.work - watched) >= self.state.slots.len() + self.state.stalled.len()
            {
                watched = self.work;
                self.watch(&mut watchers);
            }
        }
        if self.group.running == 0 { Ok(()) } else { Err(Stop::Deadlock) }
    }
}
