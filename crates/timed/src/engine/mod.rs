//! Gives every word of the scripts its cycle. No clock ticks: each instance runs on as far as the times
//! of its streams are known, in any order, because the result does not depend on it.

mod halt;
mod ports;
mod process;
mod queue;
mod stalls;
mod steady;
mod timeline;

use std::ops::Range;

use alluvion_dataflow::ReadySet;
use alluvion_ir::Environment;
use alluvion_rtl::bus::Link;

use crate::model::TimingModel;
use crate::script::{Origin, Scripts};
use ports::Ports;
pub use process::Process;
use queue::{Queue, Slot};
use steady::Lookout;
use timeline::Timeline;

/// Words between two polls of the environment.
const POLL_INTERVAL: usize = 1 << 18;

/// The part of the engine that is compared with an earlier copy, to notice a steady state.
#[derive(Clone)]
pub struct EngineState {
    pub processes: Vec<Process>,
    pub queues: Vec<Queue>,
    pub slots: Vec<Slot>,
    /// For each site, the cycles that it added to its instance's runs.
    pub stalled: Vec<u64>,
    pub ports: Ports,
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
    /// Counted from the first member.
    ready: ReadySet,
    /// Members that have read all the words that their code has written so far.
    pub starved: Vec<usize>,
    /// Members that may be waiting at a late call, which their later iterations could go past.
    overtakers: Vec<usize>,
    /// Members that may be waiting to learn the answer to a poll.
    pub pollers: Vec<usize>,
    /// Channels whose ring of times may be too small.
    small_rings: Vec<usize>,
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
    pub model: &'run TimingModel,
    rules: Rules,
    pub state: EngineState,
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
        self.ready.insert(instance - self.members.start);
    }
}

impl<'run> Engine<'run> {
    pub fn new(
        model: &'run TimingModel,
        depths: &[usize],
        rules: Rules,
        environment: Option<&'run mut dyn Environment>,
    ) -> Self {
        let (mut slots, count) = (Vec::new(), model.instances.len());
        let queues = depths.iter().map(|depth| Queue::new(*depth, &mut slots)).collect();
        let state = EngineState {
            processes: vec![Process::default(); count],
            queues,
            slots,
            stalled: vec![0; model.sites.len()],
            ports: Ports::new(model),
            launches: 0,
        };
        let mut engine = Self {
            model,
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
        let (running, ready) = (members.len(), ReadySet::full(members.len()));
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
        for channel in parent.map_or(0..0, |parent| self.model.instances[parent].channels.clone()) {
            if let Some(Link::Requests(client)) = self.model.channels[channel].link {
                self.state.ports.cursors[client].dropped += self.state.queues[channel].held();
            }
            self.state.queues[channel].clear(&mut self.state.slots);
        }
        for instance in members {
            self.begin(instance, start);
        }
    }

    /// Ends the present group, whose time its parent spends too.
    pub fn close(&mut self) {
        let outer = self.outer_groups.pop().expect("it was opened");
        let Group { parent, start, finish, .. } = std::mem::replace(&mut self.group, outer);
        if let Some(parent) = parent {
            self.state.processes[parent].clock += finish - start;
        }
    }

    /// Lets each member that can go on do so, in order. False if there was none.
    pub fn sweep(&mut self, scripts: &Scripts) -> Result<bool, Stop> {
        let mut any = false;
        while let Some(member) = self.group.ready.take_next() {
            any = true;
            self.advance(self.group.members.start + member, scripts)?;
        }
        Ok(any)
    }

    /// For when no member can go on. It enlarges the rings that are smaller than their streams, or else lets
    /// later iterations go past the late calls that wait. False if there is neither to do.
    pub fn unstick(&mut self) -> bool {
        let EngineState { queues, slots, processes, .. } = &mut self.state;
        let mut small_rings = std::mem::take(&mut self.group.small_rings);
        for channel in small_rings.iter() {
            queues[*channel].is_listed = false;
        }
        small_rings.retain(|channel| queues[*channel].needs_larger_ring());
        // Only the smallest grow, so that a writer which nothing waits for does not run far ahead.
        if let Some(smallest) = small_rings.iter().map(|channel| queues[*channel].mask).min() {
            for channel in small_rings {
                if queues[channel].mask == smallest {
                    queues[channel].grow(slots);
                }
                self.group.wake(self.model.channels[channel].writer.expect("it has items"));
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
        let mut lookout = Lookout::new(self.work);
        loop {
            let has_moved = self.sweep(scripts)? || self.unstick();
            if !has_moved && !self.grant_requests(scripts, u64::MAX) {
                break;
            }
            self.check()?;
            if scripts.origin != Origin::Run {
                self.look_out(&mut lookout, !has_moved);
            }
        }
        if self.group.running == 0 { Ok(()) } else { Err(Stop::Deadlock) }
    }
}
