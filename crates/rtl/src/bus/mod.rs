//! The way to arrays that stay in external memory: what the passes plan, and what the netlist, the harness and
//! the timed simulator read.
//!
//! Kernels reach a *port* through *clients*. A client is a stream of requests for bursts, with a stream for the
//! beats that are read or written. A port takes its clients' requests in turn. Everything else, from addresses
//! to caches, is generated kernels, so it follows the one stall rule. [`timing`] has the rule of the port itself.

mod options;
pub mod signals;
pub mod timing;

use alluvion_ir::{Attribute, DYNAMIC, Key, Kind, Module, Operation, Span, walk};
pub use options::{AxiOptions, MemoryModel, Wish};
use rustc_hash::FxHashSet;

/// On a call: the kernel is generated, and serves another.
pub const AGENT: Key<()> = Key::internal("rtl.agent");
/// On a call: it runs a part of its caller's own code, which had to become a function.
pub const OUTLINED: Key<()> = Key::internal("rtl.outlined");
const LINK: Key<Attribute> = Key::internal("rtl.link");

/// A burst has at most 2^7 beats, so that one more for an array that is not aligned still fits in AXI's 256.
pub const LENGTH_BITS: u32 = 7;
/// No AXI burst crosses a multiple of this many bytes.
pub const PAGE_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Bus {
    /// Of a beat, which is also called a word.
    pub bytes: usize,
    /// Whether each array must start on a multiple of that.
    pub is_aligned: bool,
    pub model: MemoryModel,
    pub ports: Vec<Port>,
    pub arrays: Vec<ExternalArray>,
    pub clients: Vec<Client>,
    pub choices: Vec<Choice>,
}

#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// Positions in [`Bus::arrays`].
    pub arrays: Vec<usize>,
    /// The bits that number the words of its largest array.
    pub word_bits: u32,
}

#[derive(Clone, Debug)]
pub struct ExternalArray {
    pub name: String,
    /// Among the top function's parameters.
    pub position: usize,
    pub port: usize,
    /// Its first extent, which may be open, and the bytes of one slice along that.
    pub rows: usize,
    pub row_bytes: usize,
    pub is_written: bool,
    /// Whether the design works on a copy on the chip.
    pub is_copied: bool,
    /// Whether kernels hand it to each other, at the stream calls that are fences.
    pub is_shared: bool,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub port: usize,
    pub writes: bool,
    /// The beats that its queue holds.
    pub depth: usize,
    /// Those that it may name, as positions in [`Bus::arrays`].
    pub arrays: Vec<usize>,
}

/// How some accesses reach an array, for people to read.
#[derive(Clone, Debug)]
pub struct Choice {
    pub array: usize,
    pub way: Way,
    pub reason: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Way {
    Copy,
    Window,
    Bursts,
    /// One request for each access, ahead of its use.
    Gather,
    /// The same, checked against the stores since.
    Log,
    Cache,
    /// Stores that are not in order.
    Scatter,
}

/// What ends a run early. Each is a bit of the status register.
#[derive(Clone, Copy)]
pub enum Failure {
    Read,
    Write,
    /// A request lies outside its array.
    OutOfRange,
    Overlap,
    /// An array breaks the promise of [`AxiOptions::aligned`].
    Misaligned,
}

impl Failure {
    /// `position` is that of the argument.
    pub fn status(self, position: usize) -> usize {
        position << 16 | 1 << self as usize
    }
}

/// A stream that is generated. All but the first kind have the port at their far end, and name their client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Inner,
    /// From the lowest bit: the first word, the array's number in its port, the beats less one, whether the
    /// write wants an answer, and whether it is only the end of the requests.
    Requests(usize),
    Read(usize),
    /// A word, with a strobe for each byte above it.
    Written(usize),
    /// An item for each write that wants one, once memory has acknowledged it and all before it.
    Answers(usize),
}

impl Link {
    const KINDS: [fn(usize) -> Self; 5] =
        [|_| Self::Inner, Self::Requests, Self::Read, Self::Written, Self::Answers];

    /// Of a stream's declaration.
    pub fn of(declaration: &Operation) -> Option<Self> {
        let (_, numbers) = declaration.attributes.get(LINK)?.as_numbers()?;
        Some(Self::KINDS[numbers[0]](numbers[1]))
    }

    pub fn mark(self, declaration: &mut Operation) {
        let client = self.client().unwrap_or(0);
        let kind = Self::KINDS.iter().position(|kind| kind(client) == self).expect("each kind is listed");
        declaration.attributes.set(LINK, Attribute::numbers("link", [kind, client]));
    }

    pub fn client(self) -> Option<usize> {
        match self {
            Self::Inner => None,
            Self::Requests(client) | Self::Read(client) | Self::Written(client) | Self::Answers(client) => {
                Some(client)
            }
        }
    }

    /// Whether the port gets from it.
    pub fn leads_to_port(self) -> bool {
        matches!(self, Self::Requests(_) | Self::Written(_))
    }
}

impl Port {
    pub fn array_bits(&self) -> u32 {
        self.arrays.len().next_power_of_two().ilog2().max(1)
    }

    /// Of a word's number with its array's above it.
    pub fn address_bits(&self) -> u32 {
        self.word_bits + self.array_bits()
    }

    pub fn request_bits(&self) -> u32 {
        self.address_bits() + LENGTH_BITS + 2
    }
}

impl ExternalArray {
    /// `None` if its size is open.
    pub fn bytes(&self) -> Option<usize> {
        (self.rows != DYNAMIC).then(|| self.rows * self.row_bytes)
    }

    /// An open first extent has 32 bits.
    pub fn most_bytes(&self) -> u128 {
        self.bytes().map_or(u128::from(u32::MAX) * self.row_bytes as u128, |bytes| bytes as u128)
    }
}

impl Bus {
    /// The bits that number a byte within a word.
    pub fn lane_bits(&self) -> u32 {
        self.bytes.ilog2()
    }

    /// The bits that hold the bytes of a port's arrays.
    pub fn size_bits(&self, port: usize) -> u32 {
        self.ports[port].word_bits + self.lane_bits() + 1
    }

    pub fn longest_burst(&self) -> usize {
        (PAGE_BYTES / self.bytes).min(1 << LENGTH_BITS)
    }

    /// The numbers of the clients of one direction of a port, in the order in which they take turns.
    pub fn clients_of(&self, port: usize, writes: bool) -> Vec<usize> {
        let is_own =
            |client: &usize| (self.clients[*client].port, self.clients[*client].writes) == (port, writes);
        (0..self.clients.len()).filter(is_own).collect()
    }

    /// The most requests that one direction of a port has under way.
    pub fn in_flight(&self, port: usize, writes: bool) -> usize {
        let beats: usize =
            self.clients_of(port, writes).iter().map(|client| self.clients[*client].depth).sum();
        let wanted =
            if writes { self.model.write_latency / 4 + 8 } else { beats.min(self.model.latency + 32) };
        wanted.clamp(2, 512).next_power_of_two()
    }
}

/// The functions that some call with this mark starts.
pub fn functions_called_as<Type: alluvion_ir::AttributeType>(
    module: &Module,
    mark: Key<Type>,
) -> FxHashSet<String> {
    let mut names = FxHashSet::default();
    for function in module.functions.values() {
        walk(&function.body, &mut |operation| match &operation.kind {
            Kind::Call { callee, .. } if operation.attributes.has(mark) => _ = names.insert(callee.clone()),
            _ => {}
        });
    }
    names
}
