//! What a run leaves for people to read.

use alluvion_dataflow::{Wait, elaborate, is_region};
use alluvion_ir::{Fault, FaultKind, Key, Span};

use crate::engine::{Engine, Record, Stop};
use crate::model::{Action, PortChannel, TimingModel};
use crate::script::{Scripts, parts};

pub struct Profile {
    pub cycles: u64,
    /// The top function is the first, and a parent comes before its children.
    pub kernels: Vec<KernelProfile>,
    pub streams: Vec<StreamProfile>,
    /// The directions of the ports to external memory that are used.
    pub ports: Vec<PortProfile>,
}

#[derive(Clone)]
pub struct PortProfile {
    pub name: String,
    pub writes: bool,
    pub bursts: u64,
    /// Of whole beats.
    pub bytes: u64,
    /// The cycles in which memory could have moved no further beat.
    pub busy: u64,
}

/// One instance of a function, over all its runs.
pub struct KernelProfile {
    /// Unique. Below the top function's children, it begins with the parent's name and a dot.
    pub name: String,
    /// Its function in the design's program.
    pub function: String,
    pub parent: Option<usize>,
    pub span: Span,
    pub runs: u64,
    /// The first cycle of its first run, and the cycle after its last.
    pub start: u64,
    pub finish: u64,
    /// The cycles that it would take if no stream held it up, with those of its children.
    pub busy: u64,
    /// The cycles that streams added, the most first.
    pub stalls: Vec<Stall>,
    /// Some cycles, each with the busy cycles before it.
    pub timeline: Vec<(u64, u64)>,
    /// Whether it is generated, to serve another with external memory.
    pub is_generated: bool,
}

pub struct Stall {
    pub stream: usize,
    /// It waited for room, and not for an item.
    pub writes: bool,
    pub cycles: u64,
    pub span: Span,
}

pub struct StreamProfile {
    /// What `depths=` calls it. The instances of one region share their names.
    pub name: String,
    pub depth: usize,
    /// The bits of an item.
    pub width: usize,
    pub writer: Option<usize>,
    pub reader: Option<usize>,
    pub items: u64,
    /// The most places in use at once. At this depth no put would have come later.
    pub peak: usize,
    pub is_generated: bool,
    pub span: Span,
}

/// The numbers of a profile, which are cheap to keep after every run.
pub struct RunCounts {
    pub cycles: u64,
    records: Vec<Record>,
    stalled: Vec<u64>,
    pub items: Vec<u64>,
    pub peaks: Vec<usize>,
    ports: Vec<PortProfile>,
}

impl Engine<'_> {
    pub fn counts(self) -> RunCounts {
        let queues = self.state.queues.iter();
        let used = self
            .model
            .port_channels
            .iter()
            .zip(&self.state.ports.channels)
            .filter(|(own, _)| !own.clients.is_empty());
        let ports = used.map(|(&PortChannel { port, writes, .. }, (timing, _))| PortProfile {
            name: self.model.bus.ports[port].name.clone(),
            writes,
            bursts: timing.bursts,
            bytes: timing.beats * self.model.bus.bytes as u64,
            busy: timing.busy(),
        });
        RunCounts {
            ports: ports.collect(),
            cycles: self.cycles(),
            items: queues.clone().map(|queue| queue.puts as u64 + queue.skipped).collect(),
            peaks: queues.map(|queue| queue.final_peak(&self.state.slots)).collect(),
            records: self.records,
            stalled: self.state.stalled,
        }
    }

    /// [`Self::replay`], with a fault for a run that does not finish.
    pub fn run_to_end(mut self, scripts: &Scripts) -> Result<Self, Fault> {
        match self.replay(scripts) {
            Ok(()) => Ok(self),
            Err(Stop::Deadlock) => Err(self.deadlock(scripts)),
            Err(_) => Err(Fault::interrupted()),
        }
    }

    /// For each channel, whether its writer is stuck for want of room.
    pub fn full_channels(&self, scripts: &Scripts) -> Vec<bool> {
        let mut full = vec![false; self.model.channels.len()];
        for wait in self.group.members.clone().filter_map(|instance| self.wait_of(instance, scripts)) {
            full[wait.channel] |= wait.writes;
        }
        full
    }

    /// The call at which an instance of a group that is stuck waits.
    pub fn wait_of(&self, instance: usize, scripts: &Scripts) -> Option<Wait> {
        let process = Some(&self.state.processes[instance]).filter(|process| process.is_running)?;
        let next = || scripts.of(instance).get(process.cursor).map(|word| parts(*word).1);
        let number = process.window.first().map(|call| call.site).or_else(next)?;
        let site = self.model.sites[self.model.instances[instance].first_site + number];
        // What is generated never holds a kernel up for good.
        let is_generated =
            self.model.channels.get(site.target as usize).is_some_and(|channel| channel.link.is_some());
        (!is_generated).then(|| Wait {
            channel: site.target as usize,
            writes: site.action.writes(),
            polls: matches!(site.action, Action::Poll { .. }),
            span: self.model.code(instance).spans[number].clone(),
        })
    }

    /// Explains why the present group is stuck, as the untimed simulator would.
    pub fn deadlock(&self, scripts: &Scripts) -> Fault {
        let region = &self.model.instances[self.group.parent.expect("the top function has no streams")];
        let mut program = self.model.program.clone();
        let regions = program.functions.values_mut().filter(|function| is_region(function));
        for region in regions {
            region.attributes.set(Key::SUPERVISED, ());
        }
        let name = &self.model.program.functions[region.function].name;
        let mut network = match elaborate(&mut program) {
            Ok(mut networks) => networks.swap_remove(name).expect("a region has a network"),
            Err(diagnostic) => return Fault { kind: FaultKind::Deadlock, diagnostic },
        };
        for (stream, queue) in network.streams.iter_mut().zip(&self.state.queues[region.channels.clone()]) {
            stream.depths = vec![queue.depth];
        }
        let wait = |instance| {
            self.wait_of(instance, scripts)
                .map(|wait| Wait { channel: wait.channel - region.channels.start, ..wait })
        };
        let mut waits: Vec<_> = self.group.members.clone().map(wait).collect();
        waits.resize(network.processes.len(), None);
        network.deadlock(&waits)
    }
}

impl RunCounts {
    pub fn profile(&self, model: &TimingModel) -> Profile {
        let (mut kernels, mut taken) = (Vec::<KernelProfile>::new(), rustc_hash::FxHashMap::default());
        for (number, (instance, record)) in model.instances.iter().zip(&self.records).enumerate() {
            let mut ancestors =
                std::iter::successors(instance.parent, |parent| model.instances[*parent].parent);
            let owner = ancestors.find(|parent| !model.instances[*parent].is_outlined);
            let mut name = match owner.filter(|parent| *parent > 0) {
                Some(parent) => format!("{}.{}", kernels[parent].name, instance.name),
                None => instance.name.clone(),
            };
            match taken.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                1 => {}
                count => name += &format!("#{count}"),
            }
            let mut stalls = Vec::<Stall>::new();
            for (span, site) in model
                .code(number)
                .spans
                .iter()
                .zip(instance.first_site..)
                .filter(|(_, site)| self.stalled[*site] > 0)
                .filter(|(_, site)| !matches!(model.sites[*site].action, Action::Conflict { .. }))
            {
                let (stream, writes) = (model.sites[site].target as usize, model.sites[site].action.writes());
                stalls.push(Stall { stream, writes, cycles: self.stalled[site], span: span.clone() });
            }
            // Unrolling makes several calls of one.
            let place = |stall: &Stall| (stall.stream, stall.writes, stall.span.range().start);
            stalls.sort_by_key(place);
            stalls.dedup_by(|next, kept| {
                (place(next) == place(kept)).then(|| kept.cycles += next.cycles).is_some()
            });
            stalls.sort_by_key(|stall| std::cmp::Reverse(stall.cycles));
            let function = &model.program.functions[instance.function];
            kernels.push(KernelProfile {
                name,
                function: function.name.clone(),
                parent: instance.parent,
                span: function.span.first_line(),
                runs: record.runs,
                start: record.start,
                finish: record.finish,
                busy: record.busy,
                stalls,
                timeline: record.timeline.points.clone(),
                is_generated: instance.is_agent,
            });
        }
        let streams = model.channels.iter().enumerate().map(|(number, channel)| StreamProfile {
            name: channel.name.clone(),
            depth: channel.depth,
            width: channel.width,
            writer: channel.writer,
            reader: channel.reader,
            items: self.items[number],
            peak: self.peaks[number],
            is_generated: channel.link.is_some(),
            span: channel.span.clone(),
        });
        Profile { cycles: self.cycles, kernels, streams: streams.collect(), ports: self.ports.clone() }
    }
}
