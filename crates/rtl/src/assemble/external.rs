//! Takes the far ends of clients' streams up to the top module, which has the ports to memory.

use std::mem;

use super::FunctionAssembler;
use super::streams::StreamEnd;
use crate::bus::signals::full_signals;
use crate::bus::{Bus, Link};
use crate::interface::{ArrayPorts, MemoryInterface};
use crate::netlist::Direction::{self, Input, Output};
use crate::netlist::{Expression, Form, ModuleBuilder, Signal};

impl StreamEnd {
    /// The ports of a module that holds the port's end of a stream.
    pub(super) fn ports(builder: &mut ModuleBuilder, link: Link, width: u32) -> Self {
        Self::named(builder, link, width, [Output, Input, if link.leads_to_port() { Input } else { Output }])
    }

    fn named(builder: &mut ModuleBuilder, link: Link, width: u32, directions: [Direction; 3]) -> Self {
        let endings =
            if link.leads_to_port() { ["_ready", "_valid", "_data"] } else { ["_valid", "_ready", "_data"] };
        let stem = builder.names.fresh_stem(&format!("{link:?}").to_lowercase(), &endings);
        let [asks, allows, item] = [0, 1, 2].map(|which| {
            builder.signal(format!("{stem}{}", endings[which]), [1, 1, width][which], directions[which])
        });
        Self { asks, allows, item }
    }

    pub(super) fn signals(self) -> [Signal; 3] {
        [self.asks, self.allows, self.item]
    }
}

impl<'design> FunctionAssembler<'_, 'design> {
    /// New signals for an instance's far ends. Gives their connections.
    pub(super) fn take_far_ends(&mut self, ends: &[(Link, StreamEnd)]) -> Vec<(Signal, Expression)> {
        let mut connections = Vec::new();
        for &(link, ports) in ends {
            let end = StreamEnd::named(&mut self.builder, link, ports.item.width, [Direction::Internal; 3]);
            connections.extend(ports.signals().into_iter().zip(end.signals().map(Into::into)));
            self.far_ends.push((link, end));
        }
        connections
    }

    /// Gives the ports that lead to the far ends.
    pub(super) fn pass_far_ends_up(&mut self) -> Vec<(Link, StreamEnd)> {
        let mut passed = Vec::new();
        for (link, end) in mem::take(&mut self.far_ends) {
            let item = if link.leads_to_port() { Output } else { Input };
            let ports = StreamEnd::named(&mut self.builder, link, end.item.width, [Input, Output, item]);
            self.builder.assign(end.asks, ports.asks);
            self.builder.assign(ports.allows, end.allows);
            let (driven, driver) =
                if link.leads_to_port() { (ports.item, end.item) } else { (end.item, ports.item) };
            self.builder.assign(driven, driver);
            passed.push((link, ports));
        }
        passed
    }

    fn port(&mut self, wanted: &str, width: u32, direction: Direction) -> Signal {
        let name = self.builder.names.fresh(wanted);
        self.builder.signal(name, width, direction)
    }

    /// For the top module.
    pub(super) fn add_adapters(&mut self, bus: &'design Bus) -> MemoryInterface {
        self.builder.heading("The ports to memory");
        let (status, quiet) = (self.port("memory_status", 32, Output), self.port("memory_quiet", 1, Output));
        let halts = self.builder.declare("memory_halts", 1);
        let (mut arrays, mut stems) = (vec![ArrayPorts::default(); bus.arrays.len()], Vec::new());
        let (mut failure, mut all_quiet) = (Expression::constant(0, 32), Vec::new());
        for (number, port) in bus.ports.iter().enumerate() {
            let adapter = self.design.adapter(bus, number);
            let [own_failure, own_quiet] = [("failure", 32), ("quiet", 1)]
                .map(|(word, width)| self.builder.declare(&format!("port_{}_{word}", port.name), width));
            let mut signals = vec![self.clock, self.reset, self.start, halts, own_failure, own_quiet];
            let channels = full_signals(8 * bus.bytes as u32);
            let endings = Vec::from_iter(channels.iter().map(|(name, ..)| format!("_{name}")));
            let stem = self.builder.names.fresh_stem(
                &format!("m_axi_{}", port.name),
                &Vec::from_iter(endings.iter().map(String::as_str)),
            );
            for (name, width, is_output) in channels {
                signals.push(self.builder.signal(
                    format!("{stem}_{name}"),
                    width,
                    if is_output { Output } else { Input },
                ));
            }
            let mut connections = Vec::from_iter(
                adapter.module.ports.values().copied().zip(signals.into_iter().map(Expression::from)),
            );
            for (own, [address, size]) in port.arrays.iter().zip(adapter.places) {
                let array = &bus.arrays[*own];
                let start = self.port(&format!("{}_address", array.name), 64, Input);
                let open = array
                    .bytes()
                    .is_none()
                    .then(|| self.port(&format!("{}_bytes", array.name), size.width, Input));
                let bytes =
                    open.map_or(Expression::constant(array.bytes().unwrap_or(0), size.width), Into::into);
                connections.extend([(address, start.into()), (size, bytes)]);
                let name = |signal: Signal| self.builder.name_of(signal).to_owned();
                arrays[*own] = ArrayPorts { address: name(start), bytes: open.map(name) };
            }
            for (link, ports) in adapter.ends {
                let (_, end) =
                    *self.far_ends.iter().find(|(own, _)| *own == link).expect("each stream has come up");
                connections.extend(ports.signals().into_iter().zip(end.signals().map(Into::into)));
            }
            self.builder.instance(&format!("port_{}", port.name), adapter.module, connections);
            failure = Expression::select(
                Expression { width: 1, form: Form::AnyBit(own_failure) },
                own_failure,
                failure,
            );
            all_quiet.push(own_quiet);
            stems.push(stem);
        }
        let (failure, reset) = (self.builder.wire("memory_failure", failure), Expression::from(self.reset));
        let fails = Expression { width: 1, form: Form::AnyBit(failure) };
        self.builder
            .register(status, [(reset.clone(), Expression::constant(0, 32)), (!halts, failure.into())]);
        self.builder.register(halts, [(reset, Expression::constant(0, 1)), (!halts, fails)]);
        self.builder.assign(quiet, Expression::all(all_quiet));
        let [status, quiet] = [status, quiet].map(|signal| self.builder.name_of(signal).to_owned());
        MemoryInterface { bus: bus.clone(), stems, arrays, status, quiet }
    }
}
