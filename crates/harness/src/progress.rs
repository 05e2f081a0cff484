//! Tells a design that has stopped from one that is busy, by the signals inside it.
//!
//! If no kernel polls, it has stopped once no stage moves. If one does, it has stopped once its registers
//! come back to values that they had, while no item moved and no memory changed.

use std::collections::{HashMap, HashSet};

use alluvion_cosimulation::words::{ProbeWords, words_of};
use alluvion_dataflow::{Channel, Network, Networks, Stream, Wait};
use alluvion_ir::{HostPipe, Scalar, StreamAction, StreamType};
use alluvion_rtl::circuit::{Binding, Circuit, StreamId};
use alluvion_rtl::{Design, Interface, Probes, WriteProbe};

/// A stream call of one instance. Its conditions name signals by their paths from the harness.
pub struct Call {
    pub tries: String,
    /// That it moves an item, for a call that can.
    pub succeeds: Option<String>,
    process: usize,
    wait: Wait,
}

/// The probes of every instance. Its words are one for progress, one for each call that was made in vain,
/// and the registers.
pub struct Watch {
    /// Every instance is a process, and every queue a stream.
    pub network: Network,
    pub calls: Vec<Call>,
    /// Conditions that count as progress.
    pub signs: Vec<String>,
    pub registers: Vec<(String, u32)>,
    pub stateful: Vec<(String, u32)>,
}

struct WatchBuilder<'design> {
    design: &'design Design,
    interface: &'design Interface,
    host_pipes: &'design [HostPipe],
    watch: Watch,
    /// The channels that serve external memory.
    generated: HashSet<usize>,
}

impl WatchBuilder<'_> {
    /// Visits a function's instance. `given` has the channel of each stream that is a parameter.
    fn function(&mut self, probes: &Probes, name: &str, path: &str, given: &[(StreamId, usize)]) {
        let function = probes.function.as_ref().expect("it is a function's");
        let circuit = &self.design.circuits()[&function.function].circuit;
        let (channels, process) = (self.channels(circuit, given), self.watch.network.processes.len());
        self.watch.network.processes.push(name.to_owned());
        for call in &function.calls {
            use StreamAction::*;
            let (channel, writes) = (channels[&call.stream], matches!(call.action, Put | TryPut | Full));
            let ends = &mut self.watch.network.channels[channel];
            if !matches!(call.action, Empty | Full) {
                let end = if writes { &mut ends.writer } else { &mut ends.reader };
                *end = Some(process);
            }
            // What is generated never holds a kernel up for good, so only its progress counts.
            if self.generated.contains(&channel) {
                self.watch.signs.push(format!("{path}.{} && {path}.{}", call.tries, call.allowed));
                continue;
            }
            self.watch.calls.push(Call {
                tries: format!("{path}.{}", call.tries),
                succeeds: (!matches!(call.action, Empty | Full)).then(|| format!("{path}.{}", call.allowed)),
                process,
                wait: Wait { channel, writes, polls: call.action.is_poll(), span: call.span.clone() },
            });
        }
        self.signals(probes, path);
        let mut launches = circuit.launches();
        for (module, instance) in &probes.instances {
            let (Some(inner), path) = (self.interface.probes.get(module), format!("{path}.{instance}"))
            else {
                continue;
            };
            if inner.function.is_none() {
                self.signals(inner, &path);
                continue;
            }
            let launch = launches.next().expect("each instance is a launch");
            let pairs =
                self.design.circuits()[&launch.callee].circuit.parameters.iter().zip(&launch.arguments);
            let given = pairs.filter_map(|pair| match pair {
                (Binding::Stream(inner), Binding::Stream(outer)) => Some((*inner, channels[outer])),
                _ => None,
            });
            self.function(inner, &launch.name, &path, &given.collect::<Vec<_>>());
        }
    }

    fn channels(&mut self, circuit: &Circuit, given: &[(StreamId, usize)]) -> HashMap<StreamId, usize> {
        let (network, mut channels) = (&mut self.watch.network, HashMap::from_iter(given.iter().copied()));
        for (id, stream) in &circuit.streams {
            let Some(depth) = stream.depth else { continue };
            let channel = network.channels.len();
            channels.insert(id, channel);
            self.generated.extend(stream.link.map(|_| channel));
            let pipe = self.host_pipes.iter().find(|pipe| stream.host_pipe.as_ref() == Some(&pipe.port.name));
            network.host_pipes.extend(pipe.map(|pipe| (channel, pipe.clone())));
            network.channels.push(Channel { stream: channel, writer: None, reader: None });
            network.streams.push(Stream {
                key: String::new(),
                depths: Vec::new(),
                name: stream.name.clone(),
                stream_type: StreamType { item: Box::new(Scalar::BOOL.into()), depth, shape: Vec::new() },
                first_channel: channel,
                span: circuit.span.clone(),
            });
        }
        channels
    }

    fn signals(&mut self, probes: &Probes, path: &str) {
        let (watch, outside) = (&mut self.watch, |name: &String| format!("{path}.{name}"));
        let register = |(name, width): &(String, u32)| (outside(name), *width);
        watch.stateful.extend(probes.stateful.iter().map(register));
        if watch.network.polls {
            for WriteProbe { elements, enable, address, data, field } in &probes.writes {
                watch.signs.push(format!(
                    "{path}.{enable} && {path}.{elements}[{path}.{address}]{field} !== {path}.{data}{field}"
                ));
            }
            watch.registers.extend(probes.registers.iter().map(register));
        } else {
            let advances = probes.function.iter().flat_map(|function| &function.advances);
            watch.signs.extend(advances.map(|advance| format!("|{}", outside(advance))));
        }
    }
}

impl Watch {
    pub fn new(design: &Design, interface: &Interface, host_pipes: &[HostPipe]) -> Self {
        let (name, mut calls) = (
            &design.program.top().name,
            interface.probes.values().flat_map(|own| &own.function).flat_map(|own| &own.calls),
        );
        let mut network = Network::named(name);
        network.polls = calls.any(|call| call.action.is_poll());
        let (calls, signs, registers, stateful) = Default::default();
        let watch = Self { network, calls, signs, registers, stateful };
        let mut builder = WatchBuilder { design, interface, host_pipes, watch, generated: HashSet::new() };
        builder.function(&interface.probes[&interface.module], name, "dut", &[]);
        builder.watch
    }

    /// Hardware has a stream for each channel, and calls `fifo[1, 2]` `fifo_1_2`. Reports use the first.
    pub fn name_streams(&mut self, written: &Networks) {
        let channels =
            written.values().flat_map(|own| (0..own.channels.len()).map(|each| own.channel_name(each)));
        let names: HashMap<_, _> =
            channels.map(|name| (name.replace('[', "_").replace(", ", "_").replace(']', ""), name)).collect();
        for stream in &mut self.network.streams {
            if let Some(name) = names.get(&stream.name) {
                stream.name.clone_from(name);
            }
        }
    }

    /// The word of the first register.
    pub fn first_register(&self) -> usize {
        1 + self.calls.len()
    }

    pub fn words(&self) -> usize {
        self.first_register() + self.registers.iter().map(|(_, width)| words_of(*width)).sum::<usize>()
    }

    /// What a session needs of it, once the harness is written.
    pub fn into_words(self) -> ProbeWords {
        let (first_register, count) = (self.first_register(), self.words());
        let calls = self.calls.into_iter().map(|call| (call.process, call.wait)).collect();
        ProbeWords { network: self.network, calls, first_register, count }
    }
}
