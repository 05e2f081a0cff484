//! The module that joins the clients of one port to AXI4. `bus::timing` gives its cycles.

use std::sync::Arc;

use super::Assembler;
use super::streams::StreamEnd;
use crate::bus::signals::full_signals;
use crate::bus::{Bus, Failure, LENGTH_BITS, Link, Port};
use crate::netlist::Direction::{self, Input, Output};
use crate::netlist::{Body, Expression, Module, ModuleBuilder, Signal, Template};

/// An adapter's module. Its AXI ports have their plain names.
pub struct Adapter {
    pub module: Arc<Module>,
    /// Its end of each of its clients' streams.
    pub ends: Vec<(Link, StreamEnd)>,
    /// For each of the port's arrays, the inputs with its address and its bytes.
    pub places: Vec<[Signal; 2]>,
}

/// A request that has begun. `requests.sv` describes the fields.
#[derive(Clone, Copy)]
struct Begun {
    client: Signal,
    array: Signal,
    length: Signal,
    first_length: Signal,
    offset: Signal,
    spills: Signal,
    is_cut: Signal,
    answers: Signal,
}

/// What `requests.sv` tells the rest of its direction, and is told.
struct Channel {
    begins: Signal,
    request: Begun,
    ends: Signal,
    in_flight: usize,
}

/// One side of an aligner.
struct Beats {
    valid: Expression,
    ready: Expression,
    lanes: Expression,
}

struct AdapterBuilder<'own, 'design> {
    design: &'own mut Assembler<'design>,
    bus: &'design Bus,
    number: usize,
    port: &'design Port,
    builder: ModuleBuilder,
    /// `clock`, `reset`, `restarts`, `halts` and the AXI ports.
    named: Vec<(String, Signal)>,
    ends: Vec<(Link, StreamEnd)>,
    places: Vec<[Signal; 2]>,
    /// When each happens, and the number of its array within the port.
    failures: Vec<(Expression, Failure, Signal)>,
    idle: Vec<Signal>,
}

fn joined<Part: Into<Expression>>(lowest_first: impl IntoIterator<Item = Part>) -> Expression {
    Expression::concatenate(Vec::from_iter(lowest_first).into_iter().rev().map(Into::into))
}

impl<'design> Assembler<'design> {
    pub(super) fn adapter(&mut self, bus: &'design Bus, number: usize) -> Adapter {
        let (port, mut builder) = (&bus.ports[number], ModuleBuilder::under(&self.top));
        let name = self.module_name(&format!("port_{}", port.name));
        let own = [
            ("clock", 1, false),
            ("reset", 1, false),
            ("restarts", 1, false),
            ("halts", 1, false),
            ("failure", 32, true),
            ("quiet", 1, true),
        ];
        let signals = own.map(|(name, width, is_output)| (name.to_owned(), width, is_output));
        let mut declare = |(name, width, is_output): (String, u32, bool)| {
            let own = builder.names.fresh(&name);
            (name, builder.signal(own, width, if is_output { Output } else { Input }))
        };
        let named = signals.into_iter().chain(full_signals(8 * bus.bytes as u32)).map(&mut declare).collect();
        let place = |array| {
            [("address", 64), ("bytes", bus.size_bits(number))]
                .map(|(word, width)| declare((format!("array{array}_{word}"), width, false)).1)
        };
        let (places, (ends, failures, idle)) =
            ((0..port.arrays.len()).map(place).collect(), Default::default());
        let mut adapter =
            AdapterBuilder { design: self, bus, number, port, builder, named, ends, places, failures, idle };
        adapter.add_reads();
        adapter.add_writes();
        adapter.add_status();
        let AdapterBuilder { builder, ends, places, .. } = adapter;
        let title = vec![format!("Joins the clients of the port {} to AXI4.", port.name)];
        Adapter { module: builder.finish(&name, title, |items| Body::Logic(items, None)), ends, places }
    }
}

impl AdapterBuilder<'_, '_> {
    fn signal(&self, name: &str) -> Signal {
        self.named.iter().find(|(own, _)| own == name).expect("it was declared").1
    }

    fn drive(&mut self, name: &str, value: impl Into<Expression>) {
        self.builder.assign(self.signal(name), value);
    }

    fn tie(&mut self, name: &str, value: usize) {
        self.drive(name, Expression::constant(value, self.signal(name).width));
    }

    fn end(&mut self, link: Link, width: u32) -> StreamEnd {
        let end = StreamEnd::ports(&mut self.builder, link, width);
        self.ends.push((link, end));
        end
    }

    fn instance(
        &mut self,
        wanted: &str,
        module: &'static str,
        template: Template,
        ports: Vec<(&str, Direction, Expression)>,
    ) {
        let common = ["clock", "reset"].map(|name| (name, Input, self.signal(name).into()));
        let module = self.design.template_name(module);
        self.builder.template_instance(wanted, &module, template, common.into_iter().chain(ports));
    }

    /// The address channel `ar` or `aw`. `None` if no client needs it.
    fn add_requests(&mut self, prefix: &str, clients: &[usize], writes: bool) -> Option<Channel> {
        // Whole beats at rising addresses, of normal memory that may be buffered.
        let fixed = [
            ("id", 0),
            ("size", self.bus.lane_bits() as usize),
            ("burst", 1),
            ("lock", 0),
            ("cache", 3),
            ("prot", 0),
            ("qos", 0),
        ];
        let unused =
            ["addr", "len", "valid"].into_iter().filter(|_| clients.is_empty()).map(|name| (name, 0));
        for (name, value) in fixed.into_iter().chain(unused) {
            self.tie(&format!("{prefix}{name}"), value);
        }
        if clients.is_empty() {
            return None;
        }
        let (bits, lane_bits) = (self.port.request_bits() - 1, self.bus.lane_bits());
        let (client_bits, array_bits) =
            (clients.len().next_power_of_two().ilog2().max(1), self.port.array_bits());
        let ends = Vec::from_iter(clients.iter().map(|client| self.end(Link::Requests(*client), bits + 1)));
        let mut declare = |name: &str, width: u32| self.builder.declare(&format!("{prefix}_{name}"), width);
        let fields = [
            ("client", client_bits),
            ("array", array_bits),
            ("length", LENGTH_BITS),
            ("first_length", 8),
            ("offset", lane_bits),
        ];
        let flags = ["spills", "is_cut", "answers", "begins", "strays", "idle"].map(|name| (name, 1));
        let outputs = fields.into_iter().chain(flags).chain([("grants", clients.len() as u32)]);
        let outputs = Vec::from_iter(outputs.map(|(name, width)| (name, declare(name, width))));
        let (finishes, output) = (declare("ends", 1), |name: &str| {
            outputs.iter().find(|(own, _)| *own == name).expect("it is listed").1
        });
        for (position, end) in ends.iter().enumerate() {
            self.builder.assign(end.asks, output("grants").bit(position));
        }
        // The item that ends a client's requests stays in its queue.
        let asks = ends.iter().map(|end| end.allows & !end.item.bit(bits as usize));
        // An array that no client names takes the place of one that some do, so that nothing chooses between the two.
        let is_named = |array: &usize| {
            clients.iter().any(|client| self.bus.clients[*client].arrays.contains(&self.port.arrays[*array]))
        };
        let named = Vec::from_iter((0..self.places.len()).filter(is_named));
        let places =
            (0..self.places.len()).map(|array| self.places[if is_named(&array) { array } else { named[0] }]);
        let known_zeros = if self.bus.is_aligned { lane_bits } else { 0 };
        let start = |[address, _]: [Signal; 2]| {
            let zeros = (known_zeros > 0).then(|| Expression::constant(0, known_zeros));
            joined(zeros.into_iter().chain([address.slice(known_zeros, 64 - known_zeros).into()]))
        };
        let mut ports = vec![
            ("restarts", Input, self.signal("restarts").into()),
            ("halts", Input, self.signal("halts").into()),
            ("requests", Input, joined(ends.iter().map(|end| end.item.slice(0, bits)))),
            ("asks", Input, joined(asks)),
            ("starts", Input, joined(places.clone().map(start))),
            ("sizes", Input, joined(places.map(|place| place[1]))),
            ("ends", Input, finishes.into()),
        ];
        ports.extend(outputs.iter().map(|(name, signal)| (*name, Output, (*signal).into())));
        for (name, direction) in [("addr", Output), ("len", Output), ("valid", Output), ("ready", Input)] {
            ports.push((name, direction, self.signal(&format!("{prefix}{name}")).into()));
        }
        let (in_flight, word_bits) = (self.bus.in_flight(self.number, writes), self.port.word_bits);
        let (clients, arrays) = (clients.len() as u32, self.port.arrays.len() as u32);
        let template = Template::AxiRequests {
            clients,
            arrays,
            named: named.len() as u32,
            word_bits,
            lane_bits,
            in_flight: in_flight as u32,
        };
        self.instance(prefix, "axi_requests", template, ports);
        self.failures.push((output("strays").into(), Failure::OutOfRange, output("array")));
        self.idle.push(output("idle"));
        let [client, array, length, first_length, offset, spills, is_cut, answers] =
            std::array::from_fn(|position| outputs[position].1);
        let request = Begun { client, array, length, first_length, offset, spills, is_cut, answers };
        Some(Channel { begins: output("begins"), request, ends: finishes, in_flight })
    }

    /// Keeps some fields of each request until `takes`. It has room for all that can be in flight. Gives whether it
    /// has any, and the oldest one's fields.
    fn remember<const COUNT: usize>(
        &mut self,
        name: &str,
        channel: &Channel,
        fields: [Signal; COUNT],
        takes: Signal,
    ) -> (Signal, [Signal; COUNT]) {
        let width = fields.iter().map(|field| field.width).sum();
        let [has_room, has_any, oldest] = [("unused_room", 1), ("has_any", 1), ("oldest", width)]
            .map(|(word, width)| self.builder.declare(&format!("{name}_{word}"), width));
        let ports = [
            ("clock", Input, self.signal("clock").into()),
            ("clear", Input, self.signal("reset").into()),
            ("put_valid", Input, channel.begins.into()),
            ("put_ready", Output, has_room.into()),
            ("put_data", Input, joined(fields)),
            ("get_ready", Input, takes.into()),
            ("get_valid", Output, has_any.into()),
            ("get_data", Output, oldest.into()),
        ];
        let (module, template) = self.design.queue(width, channel.in_flight);
        self.builder.template_instance(name, &module, template, ports);
        let mut end = 0;
        let own = |field: Signal| {
            end += field.width;
            oldest.slice(end - field.width, field.width)
        };
        (has_any, fields.map(own))
    }

    /// `request` has whether there is one, and its client, length, first length, offset and whether it spills. Gives
    /// whether the beat that leaves is a last one, and its client.
    fn add_aligner(
        &mut self,
        name: &str,
        request: [Expression; 6],
        takes: Signal,
        [given, passed]: [Beats; 2],
    ) -> [Signal; 2] {
        let (lane_bits, client_bits) = (self.bus.lane_bits(), request[1].width);
        let template = Template::AxiAligner {
            lane_bits,
            width: given.lanes.width >> lane_bits,
            client_bits,
            may_turn: !self.bus.is_aligned,
        };
        let outputs = [("is_last", 1), ("client", client_bits)]
            .map(|(word, width)| self.builder.declare(&format!("{name}_{word}"), width));
        let names = ["has_request", "client", "length", "first_length", "offset", "spills"];
        let mut ports =
            Vec::from_iter(names.into_iter().zip(request).map(|(name, value)| (name, Input, value)));
        ports.extend([
            ("takes_request", Output, takes.into()),
            ("in_valid", Input, given.valid),
            ("in_ready", Output, given.ready),
            ("in_lanes", Input, given.lanes),
            ("out_valid", Output, passed.valid),
            ("out_ready", Input, passed.ready),
            ("out_lanes", Output, passed.lanes),
            ("out_last", Output, outputs[0].into()),
            ("out_client", Output, outputs[1].into()),
        ]);
        self.instance(name, "axi_aligner", template, ports);
        outputs
    }

    fn add_reads(&mut self) {
        self.builder.heading("Reads");
        let clients = self.bus.clients_of(self.number, false);
        let Some(channel) = self.add_requests("ar", &clients, false) else { return self.tie("rready", 0) };
        let (Begun { client, array, length, offset, spills, .. }, bits) =
            (channel.request, 8 * self.bus.bytes as u32);
        let [takes, arrives, word] = [("takes_read", 1), ("arrives", 1), ("arriving", bits)]
            .map(|(name, width)| self.builder.declare(name, width));
        let (has_any, [client, array, length, offset, spills]) =
            self.remember("reads", &channel, [client, array, length, offset, spills], takes);
        let [valid, ready, data] = ["rvalid", "rready", "rdata"].map(|name| self.signal(name));
        let request = [
            has_any.into(),
            client.into(),
            length.into(),
            Expression::constant(0, 8),
            offset.into(),
            spills.into(),
        ];
        let given = Beats { valid: valid.into(), ready: ready.into(), lanes: data.into() };
        // A client asks only for what its queue has room for.
        let passed = Beats { valid: arrives.into(), ready: Expression::always(), lanes: word.into() };
        let [is_last, client] = self.add_aligner("read", request, takes, [given, passed]);
        self.builder.assign(channel.ends, arrives & is_last);
        for (position, own) in clients.into_iter().enumerate() {
            let end = self.end(Link::Read(own), bits);
            self.builder.assign(end.asks, arrives & !self.signal("halts") & client.equals(position));
            self.builder.assign(end.item, word);
        }
        self.failures.push((valid & ready & self.signal("rresp").bit(1), Failure::Read, array));
    }

    fn add_writes(&mut self) {
        self.builder.heading("Writes");
        self.tie("bready", 1);
        let (clients, bytes) = (self.bus.clients_of(self.number, true), self.bus.bytes as u32);
        let Some(channel) = self.add_requests("aw", &clients, true) else {
            return ["wdata", "wstrb", "wlast", "wvalid"].into_iter().for_each(|name| self.tie(name, 0));
        };
        let Begun { client, length, first_length, offset, spills, .. } = channel.request;
        let [takes, takes_beat, lanes] = [("takes_write", 1), ("takes_beat", 1), ("leaving", 9 * bytes)]
            .map(|(name, width)| self.builder.declare(name, width));
        let (has_any, fields) =
            self.remember("writes", &channel, [client, length, first_length, offset, spills], takes);
        let mut options = Vec::new();
        for (position, own) in clients.iter().enumerate() {
            let (end, is_chosen) = (self.end(Link::Written(*own), 9 * bytes), fields[0].equals(position));
            self.builder.assign(end.asks, takes_beat & is_chosen.clone());
            options.push((is_chosen, end.item.into()));
        }
        let beat = self.builder.wire("beat", Expression::one_of(options, 9 * bytes));
        let own_lanes =
            (0..bytes).flat_map(|lane| [beat.slice(8 * lane, 8), beat.slice(8 * bytes + lane, 1)]);
        // A request comes after all its beats.
        let given = Beats { valid: Expression::always(), ready: takes_beat.into(), lanes: joined(own_lanes) };
        let passed = Beats {
            valid: self.signal("wvalid").into(),
            ready: self.signal("wready").into(),
            lanes: lanes.into(),
        };
        let request =
            std::array::from_fn(
                |position| if position == 0 { has_any.into() } else { fields[position - 1].into() },
            );
        let [is_last, unused] = self.add_aligner("write", request, takes, [given, passed]);
        self.builder.wire("unused_client", unused);
        self.drive("wlast", is_last);
        self.drive("wdata", joined((0..bytes).map(|lane| lanes.slice(9 * lane, 8))));
        self.drive("wstrb", joined((0..bytes).map(|lane| lanes.slice(9 * lane + 8, 1))));
        self.add_acknowledgements(&channel, &clients);
    }

    fn add_acknowledgements(&mut self, channel: &Channel, clients: &[usize]) {
        let (Begun { client, array, is_cut, answers, .. }, valid) = (channel.request, self.signal("bvalid"));
        let [is_whole, has_half] = ["is_acknowledged", "has_half"].map(|name| self.builder.declare(name, 1));
        let (has_any, [client, array, is_cut, answers]) =
            self.remember("unacknowledged", channel, [client, array, is_cut, answers], is_whole);
        self.builder.assign(is_whole, has_any & valid & (!is_cut | has_half));
        let (zero, reset) = (Expression::constant(0, 1), self.signal("reset"));
        self.builder.register(has_half, [(reset.into(), zero.clone()), (valid.into(), !is_whole)]);
        self.builder.register(channel.ends, [(reset.into(), zero), (Expression::always(), is_whole.into())]);
        let [client, answers] = [("answered", client), ("answers", answers)]
            .map(|(name, field)| self.builder.delayed(name, is_whole, field));
        for (position, own) in clients.iter().enumerate() {
            let end = self.end(Link::Answers(*own), 1);
            self.builder
                .assign(end.asks, channel.ends & answers & !self.signal("halts") & client.equals(position));
            self.builder.assign(end.item, Expression::constant(0, 1));
        }
        self.failures.push((valid & self.signal("bresp").bit(1), Failure::Write, array));
    }

    fn add_status(&mut self) {
        self.builder.heading("The status that a failure in this cycle gives");
        let mut status = Expression::constant(0, 32);
        for (happens, failure, array) in std::mem::take(&mut self.failures) {
            let own = |(number, own): (usize, &usize)| {
                (
                    array.equals(number),
                    Expression::constant(failure.status(self.bus.arrays[*own].position), 32),
                )
            };
            status = Expression::select(
                happens,
                Expression::one_of(self.port.arrays.iter().enumerate().map(own), 32),
                status,
            );
        }
        self.drive("failure", status);
        self.drive("quiet", Expression::all(self.idle.clone()));
        let read = self.named.iter().map(|(_, signal)| *signal).chain(self.places.iter().flatten().copied());
        let inputs = read.chain(self.ends.iter().map(|(_, end)| end.allows));
        let unused = joined(inputs.filter(|signal| self.builder.is_input(*signal)));
        self.builder.wire("unused_inputs", unused);
    }
}
