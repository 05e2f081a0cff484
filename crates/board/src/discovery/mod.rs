//! The auto-discovery string, version 23: how a device program describes itself to Intel's runtime.
//!
//! It is a list of words. Each record starts with its number of words, so a reader can skip the
//! fields that it does not know and leave out those that an older writer did not.

mod parse;
mod write;

pub use parse::{ParseError, Problem};

pub const VERSION: u32 = 23;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub hash: String,
    pub board: String,
    pub big_endian: bool,
    pub memories: Vec<Memory>,
    pub dynamic_pipes: Vec<DynamicPipe>,
    pub has_argument_names: bool,
    pub globals: Vec<Global>,
    pub has_register_ring: bool,
    pub program_pipes: Vec<ProgramPipe>,
    pub sidebands: Vec<Sidebands>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub name: String,
    /// 0 is shared virtual, 1 shared physical and 2 private to the device.
    pub kind: u32,
    /// Written, like `interleaved`, only for several banks.
    pub configuration_address: u64,
    pub interleaved: bool,
    pub banks: Vec<std::ops::Range<u64>>,
    pub allocation: u32,
    pub primary_interface: String,
    pub can_access: Vec<String>,
    pub id: String,
}

impl Description {
    /// Where Intel's runtime puts buffers: the device's private memory with the lowest address.
    pub fn default_memory(&self) -> Option<&Memory> {
        let private = self.memories.iter().filter(|memory| memory.kind == Memory::PRIVATE);
        private.min_by_key(|memory| memory.range().start).or(self.memories.first())
    }
}

impl Memory {
    pub const PRIVATE: u32 = 2;

    pub fn range(&self) -> std::ops::Range<u64> {
        let start = self.banks.iter().map(|bank| bank.start).min().unwrap_or(0);
        start..self.banks.iter().map(|bank| bank.end).max().unwrap_or(0)
    }
}

/// A channel for a pipe that the host creates. Intel calls these legacy pipes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DynamicPipe {
    pub name: String,
    pub to_device: bool,
    pub to_host: bool,
    pub item_bytes: usize,
    pub depth: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Global {
    pub name: String,
    pub address: u64,
    pub bytes: u64,
    /// 0 is read, 1 write, 2 both and 3 none.
    pub host_access: u32,
    pub can_skip_programming: bool,
    pub in_register: bool,
    pub reset_on_reuse: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramPipe {
    pub name: String,
    /// The board's name for it.
    pub channel: String,
    pub in_register: bool,
    /// Decimal, or `-` if unused.
    pub register_address: String,
    pub to_device: bool,
    pub to_host: bool,
    pub item_bytes: usize,
    pub depth: usize,
    /// Avalon streaming (0, 1) or memory-mapped (2, 3), the odd ones with a ready signal; -1 if not given.
    pub protocol: i32,
    /// A register has a handshake only if this is 0.
    pub stall_free: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sidebands {
    pub pipe: String,
    pub signals: Vec<Signal>,
}

/// A part of a pipe's item. Intel's runtime moves whole bytes, and divides both numbers by eight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signal {
    /// 0 is the data, 1 start of packet, 2 end of packet and 3 empty.
    pub port: u32,
    pub offset_bits: u32,
    pub bits: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub name: String,
    pub register_address: u64,
    pub register_bytes: u64,
    pub fast_launch_depth: u32,
    pub monitor_address: u64,
    pub monitor_bytes: u64,
    pub workgroup_invariant: bool,
    pub workitem_invariant: bool,
    pub vector_lanes: u32,
    pub profiling_words: u32,
    pub arguments: Vec<Argument>,
    pub print_formats: Vec<(u32, String)>,
    /// Each local address space, with the bytes that it needs.
    pub local_spaces: Vec<(u32, u64)>,
    pub required_work_group: [u64; 3],
    pub largest_work_group: Vec<u64>,
    pub work_dimensions: u32,
    pub uses_work_offset: bool,
    pub is_sycl: bool,
    /// The names of the start and done interfaces.
    pub streaming: Option<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    pub address_space: u32,
    pub category: u32,
    pub bytes: usize,
    pub alignment: u64,
    pub buffer_locations: Vec<String>,
    /// Written only for the local address space: its number and its bytes.
    pub local: (u32, u64),
    pub qualifier: u32,
    /// For a pipe that the host can reach, the name of a [`DynamicPipe`].
    pub channel: Option<String>,
    pub name: String,
    pub type_name: String,
    pub access: u32,
    pub streaming: Option<String>,
}

impl Argument {
    pub const LOCAL_SPACE: u32 = 1;
    pub const GLOBAL_SPACE: u32 = 2;
    pub const MEMORY_CATEGORY: u32 = 1;
    pub const CONST_QUALIFIER: u32 = 1;
    pub const PIPE_QUALIFIER: u32 = 8;

    pub fn is_buffer(&self) -> bool {
        self.category == Self::MEMORY_CATEGORY && self.qualifier != Self::PIPE_QUALIFIER
    }

    /// Our compiler ends an array's type with its size on the device: `int32[4,4]:64`.
    pub fn buffer_bytes(&self) -> Option<usize> {
        self.type_name.rsplit_once(':')?.1.parse().ok()
    }
}
