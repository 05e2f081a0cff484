//! The streams and the generated kernels that serve one kernel.

use alluvion_ir::{Attribute, Block, Builder, Key, Kind, Operation, Scalar, Span, StreamType, Type, Value};
use indexmap::IndexMap;

use super::code::Code;
use crate::bus::{Bus, Client, LENGTH_BITS, Link, Port};

/// A function's parameters that are arrays in memory, each with its position in [`Bus::arrays`].
pub type Externals = IndexMap<Value, usize>;

/// The cycles that the port and the kernels on the way add to memory's latency, at most.
const OWN_LATENCY: usize = 20;
pub const DEEPEST: usize = 512;
/// Enough for an item in every cycle, with a little give.
pub const SHORT_QUEUE: usize = 4;

pub struct Generated {
    pub name: String,
    pub body: Block,
    pub span: Span,
    /// Its number, if it stands for a client of a port.
    pub client: Option<usize>,
}

pub struct Network<'pass> {
    pub bus: &'pass mut Bus,
    pub externals: &'pass Externals,
    /// Each with its role and its depth.
    streams: IndexMap<Value, (Link, usize)>,
    pub kernels: Vec<Generated>,
}

/// A client of a port.
#[derive(Clone)]
pub struct ClientEnds {
    pub number: usize,
    pub port: Port,
    pub requests: Value,
    pub beats: Value,
}

impl<'pass> Network<'pass> {
    pub fn new(bus: &'pass mut Bus, externals: &'pass Externals) -> Self {
        Self { bus, externals, streams: IndexMap::new(), kernels: Vec::new() }
    }

    pub fn word_bytes(&self) -> i64 {
        self.bus.bytes as i64
    }

    /// From a request to the use of its first beat.
    pub fn latency(&self) -> usize {
        self.bus.model.latency + OWN_LATENCY
    }

    pub fn port_of(&self, array: Value) -> usize {
        self.bus.arrays[self.externals[&array]].port
    }

    /// An array's number within its port. It stands above the number of a word.
    pub fn array_number(&self, builder: &mut Builder, array: Value) -> Value {
        let port = &self.bus.ports[self.port_of(array)];
        let number = port.arrays.iter().position(|each| *each == self.externals[&array]);
        builder.unsigned(port.array_bits(), number.expect("its port lists it"))
    }

    pub fn stream(&mut self, builder: &mut Builder, name: &str, width: u32, depth: usize) -> Value {
        self.link(builder, name, width, depth, Link::Inner)
    }

    pub fn link(&mut self, builder: &mut Builder, name: &str, width: u32, depth: usize, link: Link) -> Value {
        // As after `detach-depths`, only the declaration has the depth.
        let item = Box::new(Scalar::unsigned(width).into());
        let stream =
            builder.values.add_named(Type::Stream(StreamType { item, depth: 1, shape: Vec::new() }), name);
        self.streams.insert(stream, (link, depth));
        stream
    }

    pub fn deepen(&mut self, stream: Value, depth: usize) {
        self.streams[&stream].1 = depth;
    }

    /// Its queue holds `depth` beats.
    pub fn client(
        &mut self,
        builder: &mut Builder,
        name: &str,
        port: usize,
        writes: bool,
        depth: usize,
    ) -> ClientEnds {
        let (number, bytes) = (self.bus.clients.len(), self.bus.bytes as u32);
        self.bus.clients.push(Client { port, writes, depth, arrays: Vec::new() });
        let port = self.bus.ports[port].clone();
        let (width, link) =
            if writes { (9 * bytes, Link::Written(number)) } else { (8 * bytes, Link::Read(number)) };
        let requests =
            self.link(builder, &format!("{name}_requests"), port.request_bits(), 2, Link::Requests(number));
        let beats = self.link(builder, &format!("{name}_beats"), width, depth, link);
        ClientEnds { number, port, requests, beats }
    }

    pub fn kernel(
        &mut self,
        builder: &mut Builder,
        name: String,
        client: Option<usize>,
        body: impl FnOnce(&mut Builder),
    ) {
        let (span, body) = (builder.span.clone(), builder.nested(body));
        self.kernels.push(Generated { name, body, span, client });
    }

    /// `owner` tells its streams from those that serve other kernels.
    pub fn declarations(&self, builder: &Builder, owner: &str) -> Block {
        let declare = |(stream, (link, depth)): (&Value, &(Link, usize))| {
            let mut declaration = Operation::new(Kind::StreamConstruct, &[*stream], &builder.span);
            declaration.attributes.set(Key::DEPTHS, Attribute::numbers("depths", [*depth]));
            declaration.attributes.set(Key::CHANNEL, format!("{owner}.{}", builder.values.name(*stream)));
            link.mark(&mut declaration);
            declaration
        };
        self.streams.iter().map(declare).collect()
    }
}

impl ClientEnds {
    /// `address` has the first word with its array above it, and `length` is the words less one.
    pub fn request(&self, builder: &mut Builder, address: Value, length: Value, answers: Option<Value>) {
        let address = builder.cast(address, Scalar::unsigned(self.port.address_bits()));
        let length = builder.cast(length, Scalar::unsigned(LENGTH_BITS));
        builder.put(self.requests, &Vec::from_iter([address, length].into_iter().chain(answers)));
    }

    pub fn stop(&self, builder: &mut Builder) {
        let fields = [builder.unsigned(self.port.request_bits() - 1, 0), builder.unsigned(1, 1)];
        builder.put(self.requests, &fields);
    }
}
