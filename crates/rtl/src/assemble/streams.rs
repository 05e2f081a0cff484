//! The ends of streams, their queues, and host pipes as AXI4-Stream.

use super::{Assembler, FunctionAssembler, FunctionModule, SharedPort};
use crate::circuit::{Buffers, Stream, StreamId};
use crate::interface::Pipe;
use crate::netlist::Direction::{self, Input, Internal, Output};
use crate::netlist::{Arithmetic, Expression, Item, Signal, Template};
use crate::part::{MemoryStyle, MemoryUse};

/// The names of each end's signals, in the order of the fields of [`StreamEnd`].
const PUT: [&str; 3] = ["_put_valid", "_put_ready", "_put_data"];
const GET: [&str; 3] = ["_get_ready", "_get_valid", "_get_data"];
const PIPE: [&str; 5] = ["_tvalid", "_tready", "_tdata", "_tuser", "_tlast"];

#[derive(Clone, Copy)]
pub struct StreamEnd {
    /// The user's half of the handshake, and the queue's.
    pub asks: Signal,
    pub allows: Signal,
    pub item: Signal,
}

/// Of a stream whose items lie in a memory: the number of the buffer that each end holds.
#[derive(Clone, Copy)]
pub struct HeldBuffers {
    pub writer: Signal,
    pub reader: Signal,
}

/// A stream whose queue is outside has only the ends that are used.
pub struct StreamEnds {
    pub stem: String,
    pub put: Option<StreamEnd>,
    pub get: Option<StreamEnd>,
    pub held: Option<HeldBuffers>,
    /// For a host pipe, the stem of its ports. It is chosen before any wire can take one of their names.
    pipe: Option<String>,
}

impl Assembler<'_> {
    /// The name of the module, and its parameters.
    pub(super) fn queue(&mut self, width: u32, depth: usize) -> (String, Template) {
        let is_in_block = MemoryUse::plain(width, depth, false).form(self.part).style == MemoryStyle::Block;
        (self.template_name("queue"), Template::Queue { width, depth, is_in_block })
    }
}

impl FunctionAssembler<'_, '_> {
    /// Ports for the host pipes of an instance. Gives their connections.
    pub(super) fn pass_pipes_up(&mut self, callee: &FunctionModule) -> Vec<(Signal, Expression)> {
        let mut connections = Vec::new();
        for pipe in &callee.pipes {
            let stem = self.builder.names.fresh_stem(&pipe.stem, &PIPE);
            for ending in PIPE {
                let Some(&port) = callee.module.ports.get(&format!("{}{ending}", pipe.stem)) else {
                    continue;
                };
                let direction = if callee.module.is_output(port) { Output } else { Input };
                connections.push((
                    port,
                    self.builder.signal(format!("{stem}{ending}"), port.width, direction).into(),
                ));
            }
            self.pipes.push(Pipe { stem, ..pipe.clone() });
        }
        connections
    }

    pub(super) fn declare_streams(&mut self) {
        for (id, stream) in &self.circuit.streams {
            let is_local = stream.depth.is_some();
            // A port serves many instances, so it does not keep the position of the first one's stream.
            let is_position = |last: char| !is_local && (last == '_' || last.is_ascii_digit());
            let wanted = stream.name.trim_end_matches(is_position);
            let stem = self
                .builder
                .names
                .fresh_stem(if wanted.is_empty() { "stream" } else { wanted }, &[PUT, GET].concat());
            let mut end = |[asks, allows, item]: [&str; 3], item_direction: Direction| {
                let mut signal = |ending: &str, width: u32, direction: Direction| {
                    self.builder.signal(
                        format!("{stem}{ending}"),
                        width,
                        if is_local { Internal } else { direction },
                    )
                };
                StreamEnd {
                    asks: signal(asks, 1, Output),
                    allows: signal(allows, 1, Input),
                    item: signal(item, stream.width, item_direction),
                }
            };
            let used = self.ports.streams[id];
            let put = (is_local || used.is_written).then(|| end(PUT, Output));
            let get = (is_local || used.is_read).then(|| end(GET, Input));
            let pipe = stream.host_pipe.as_ref().map(|name| self.builder.names.fresh_stem(name, &PIPE));
            let held = stream.buffers.map(|count| {
                let width = Buffers { stream: id, count }.width();
                let [writer, reader] =
                    ["put", "get"].map(|end| self.builder.declare(&format!("{stem}_{end}_buffer"), width));
                HeldBuffers { writer, reader }
            });
            self.streams.push(StreamEnds { stem, put, get, held, pipe });
        }
    }

    pub(super) fn add_streams(&mut self) {
        if !self.circuit.streams.is_empty() {
            self.builder.heading("Streams");
        }
        for (id, stream) in &self.circuit.streams {
            let StreamEnds { put, get, .. } = self.streams[id];
            if let Some(link) = stream.link.filter(|link| link.client().is_some()) {
                let (shared, end) = if link.leads_to_port() {
                    (SharedPort::Get(id), get)
                } else {
                    (SharedPort::Put(id), put)
                };
                self.wired.insert(shared);
                self.far_ends.extend(end.map(|end| (link, end)));
            }
            let host_writes = stream.host_pipe.is_some() && !self.ports.streams[id].is_written;
            let host_reads = stream.host_pipe.is_some() && !host_writes;
            if let Some(put) = put.filter(|_| !host_writes) {
                self.serve(SharedPort::Put(id), put.asks, [put.item]);
            }
            if let Some(get) = get.filter(|_| !host_reads) {
                self.serve(SharedPort::Get(id), get.asks, []);
            }
            if let (Some(depth), Some(put), Some(get)) = (stream.depth, put, get) {
                if let Some(stem) = self.streams[id].pipe.clone() {
                    let pipe = self.add_pipe(stem, stream, if host_writes { put } else { get }, host_writes);
                    self.pipes.push(pipe);
                }
                self.add_queue(id, depth, put, get);
                if let Some((held, count)) = self.streams[id].held.zip(stream.buffers) {
                    self.count_buffers(held.writer, put, 0, count);
                    self.count_buffers(held.reader, get, count - 1, count);
                }
            }
        }
    }

    fn add_queue(&mut self, id: StreamId, depth: usize, put: StreamEnd, get: StreamEnd) {
        // What the host sends before the start, or has yet to fetch after the end, stays.
        let clear = if self.circuit.streams[id].host_pipe.is_some() {
            self.reset.into()
        } else {
            self.reset | self.start
        };
        let ports = [
            ("clock", Input, self.clock.into()),
            ("clear", Input, clear),
            ("put_valid", Input, put.asks.into()),
            ("put_ready", Output, put.allows.into()),
            ("put_data", Input, put.item.into()),
            ("get_ready", Input, get.asks.into()),
            ("get_valid", Output, get.allows.into()),
            ("get_data", Output, get.item.into()),
        ];
        self.builder.items.push(Item::Source(self.circuit.streams[id].span.clone()));
        let (module, template) = self.design.queue(put.item.width, depth);
        self.builder.template_instance(&self.streams[id].stem, &module, template, ports);
    }

    /// Each call takes its end on to the next buffer.
    fn count_buffers(&mut self, held: Signal, end: StreamEnd, first: usize, count: usize) {
        let number = |number: usize| Expression::constant(number, held.width);
        let following = Expression::arithmetic(Arithmetic::Add, false, held.into(), number(1));
        let next = Expression::select(held.equals(count - 1), number(0), following);
        self.builder
            .register(held, [(self.reset | self.start, number(first)), (end.asks & end.allows, next)]);
    }

    /// Joins the host's end of a queue to ports.
    fn add_pipe(&mut self, stem: String, stream: &Stream, end: StreamEnd, to_device: bool) -> Pipe {
        let mut port = |ending: &str, width: u32, is_forward: bool| {
            self.builder.signal(
                format!("{stem}_{ending}"),
                width,
                if is_forward == to_device { Input } else { Output },
            )
        };
        let (valid, ready) = (port("tvalid", 1, true), port("tready", 1, false));
        let data_width = stream.packet_data_width.unwrap_or(stream.width);
        let data = port("tdata", data_width.next_multiple_of(8), true);
        let sidebands = if stream.packet_data_width.is_some() {
            vec![port("tuser", 1, true), port("tlast", 1, true)]
        } else {
            Vec::new()
        };
        let (host_asks, host_is_allowed) = if to_device { (valid, ready) } else { (ready, valid) };
        self.builder.assign(end.asks, host_asks);
        self.builder.assign(host_is_allowed, end.allows & !self.reset);
        if to_device {
            let parts = sidebands.into_iter().rev().chain([data.slice(0, data_width)]);
            self.builder.assign(end.item, Expression::concatenate(parts.map(Into::into)));
        } else {
            self.builder.assign(data, end.item.slice(0, data_width).field(0, data.width, false));
            for (sideband, place) in sidebands.into_iter().zip(data_width..) {
                self.builder.assign(sideband, end.item.slice(place, 1));
            }
        }
        Pipe { stem, to_device, width: stream.width, packet_data_width: stream.packet_data_width }
    }
}
