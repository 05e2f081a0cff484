//! Memory objects. A buffer lives on the host, and goes to a program's board for each launch.

use std::sync::Mutex;

use alluvion_runtime::{Direction, Pipe, lock};

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, created};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::{ALIGNMENT, LARGEST_BUFFER};

pub const READ_WRITE: u64 = 1;
pub const WRITE_ONLY: u64 = 1 << 1;
pub const READ_ONLY: u64 = 1 << 2;
const USE_HOST_POINTER: u64 = 1 << 3;
const ALLOCATE_HOST_POINTER: u64 = 1 << 4;
const COPY_HOST_POINTER: u64 = 1 << 5;
pub const HOST_WRITE_ONLY: u64 = 1 << 7;
pub const HOST_READ_ONLY: u64 = 1 << 8;
pub const HOST_NO_ACCESS: u64 = 1 << 9;
const KERNEL_ACCESS: u64 = READ_WRITE | WRITE_ONLY | READ_ONLY;
const HOST_ACCESS: u64 = HOST_WRITE_ONLY | HOST_READ_ONLY | HOST_NO_ACCESS;
const HOST_POINTER: u64 = USE_HOST_POINTER | ALLOCATE_HOST_POINTER | COPY_HOST_POINTER;

/// Intel's flags and properties that choose a bank or a kind of memory. The board has only one.
const INTEL_PLACEMENT: u64 = 0xF << 16;
const INTEL_CHANNEL: u64 = 0x4213;
const INTEL_LOCATION: u64 = 0x419E;

pub struct Memory {
    pub context: Shared<Context>,
    pub flags: u64,
    pub size: usize,
    /// The list that it was made with, if any.
    pub properties: Vec<u64>,
    pub contents: Contents,
}

pub enum Contents {
    Buffer { start: Bytes, mappings: Mutex<Vec<Address>>, storage: Storage },
    Pipe(Box<PipeObject>),
}

/// What keeps a buffer's bytes.
pub enum Storage {
    Application,
    Own {
        _bytes: Vec<u8>,
    },
    /// A sub-buffer's parent, and its offset there.
    Parent(Shared<Memory>, usize),
}

pub struct PipeObject {
    pub packet_bytes: u32,
    pub packets: u32,
    /// `None` for a pipe that the host may not use.
    pub end: Option<(Direction, Mutex<Pipe>)>,
    /// The program and the argument that it was first set as.
    pub argument: std::sync::OnceLock<(Address, usize)>,
}

impl Kind for Memory {
    const INVALID: Code = INVALID_MEM_OBJECT;
}

impl Memory {
    /// The start of `size` bytes of a buffer.
    pub fn part(&self, offset: usize, size: usize) -> Outcome<Bytes> {
        let Contents::Buffer { start, .. } = self.contents else { return Err(INVALID_MEM_OBJECT) };
        require(offset <= self.size && size <= self.size - offset, INVALID_VALUE)
            .map(|()| start.after(offset))
    }

    pub fn pipe(&self) -> Outcome<&PipeObject> {
        if let Contents::Pipe(pipe) = &self.contents { Ok(pipe) } else { Err(INVALID_MEM_OBJECT) }
    }

    fn parent(&self) -> Option<(&Shared<Memory>, usize)> {
        match &self.contents {
            Contents::Buffer { storage: Storage::Parent(parent, offset), .. } => Some((parent, *offset)),
            _ => None,
        }
    }

    pub fn mappings(&self) -> Outcome<&Mutex<Vec<Address>>> {
        if let Contents::Buffer { mappings, .. } = &self.contents {
            Ok(mappings)
        } else {
            Err(INVALID_MEM_OBJECT)
        }
    }

    pub fn check_host_access(&self, reads: bool, writes: bool) -> Outcome {
        let forbidding = HOST_NO_ACCESS
            | if reads { HOST_WRITE_ONLY } else { 0 }
            | if writes { HOST_READ_ONLY } else { 0 };
        require(self.flags & forbidding == 0, INVALID_OPERATION)
    }
}

fn check_flags(flags: u64) -> Outcome {
    let choices = [
        KERNEL_ACCESS,
        HOST_ACCESS,
        USE_HOST_POINTER | ALLOCATE_HOST_POINTER,
        USE_HOST_POINTER | COPY_HOST_POINTER,
    ];
    let are_known = flags & !(KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER | INTEL_PLACEMENT) == 0;
    require(are_known && choices.iter().all(|choice| (flags & choice).count_ones() <= 1), INVALID_VALUE)
}

pub extern "C" fn create(context: Address, flags: u64, size: usize, host: Bytes, code: Out<Code>) -> Address {
    create_with_properties(context, List::NULL, flags, size, host, code)
}

pub extern "C" fn create_with_properties(
    context: Address,
    properties: List<u64>,
    flags: u64,
    size: usize,
    host: Bytes,
    code: Out<Code>,
) -> Address {
    created(code, || {
        let context = find(context)?;
        let is_known = |[name, _]: &[u64; 2]| matches!(*name, INTEL_CHANNEL | INTEL_LOCATION);
        require(properties.properties().iter().all(is_known), INVALID_PROPERTY).and(check_flags(flags))?;
        require((1..=LARGEST_BUFFER).contains(&size), INVALID_BUFFER_SIZE)?;
        require(host.is_null() == (flags & (USE_HOST_POINTER | COPY_HOST_POINTER) == 0), INVALID_HOST_PTR)?;
        let (mut start, mut storage) = (host, Storage::Application);
        if flags & USE_HOST_POINTER == 0 {
            let mut bytes =
                bytemuck::allocation::try_zeroed_vec(size + ALIGNMENT).map_err(|()| OUT_OF_HOST_MEMORY)?;
            start = Bytes::of(&mut bytes);
            start = start.after(start.address().wrapping_neg() % ALIGNMENT);
            storage = Storage::Own { _bytes: bytes };
        }
        if flags & COPY_HOST_POINTER != 0 {
            start.copy_from(host, size)?;
        }
        let contents = Contents::Buffer { start, mappings: Mutex::default(), storage };
        Ok(Object::new(Memory { context, flags, size, properties: properties.as_given(), contents })
            .hand_over())
    })
}

/// A sub-buffer's flags: its own, which may only narrow the access, and its parent's for the rest.
fn inherited_flags(own: u64, parent: u64) -> Outcome<u64> {
    check_flags(own).and(require(own & HOST_POINTER == 0, INVALID_VALUE))?;
    let choose = |group: u64| if own & group == 0 { parent & group } else { own & group };
    let (kernel, host) = (choose(KERNEL_ACCESS), choose(HOST_ACCESS));
    let kernel_narrows = parent & (WRITE_ONLY | READ_ONLY) == 0 || parent & kernel != 0;
    let host_narrows = parent & HOST_ACCESS == 0 || parent & host != 0 || host == HOST_NO_ACCESS;
    require(kernel_narrows && host_narrows, INVALID_VALUE)?;
    Ok(kernel | host | parent & (HOST_POINTER | INTEL_PLACEMENT))
}

pub extern "C" fn create_sub_buffer(
    parent: Address,
    flags: u64,
    kind: u32,
    region: List<usize>,
    code: Out<Code>,
) -> Address {
    const REGION: u32 = 0x1220;
    created(code, || {
        let parent = find::<Memory>(parent)?;
        parent.mappings().and(require(parent.parent().is_none(), INVALID_MEM_OBJECT))?;
        let flags = inherited_flags(flags, parent.flags)?;
        require(kind == REGION, INVALID_VALUE)?;
        let [offset, size] = region.take(2).try_into().map_err(|_| INVALID_VALUE)?;
        require(size > 0, INVALID_BUFFER_SIZE)?;
        let (start, context) = (parent.part(offset, size)?, parent.context.clone());
        require(offset.is_multiple_of(ALIGNMENT), MISALIGNED_SUB_BUFFER_OFFSET)?;
        let contents =
            Contents::Buffer { start, mappings: Mutex::default(), storage: Storage::Parent(parent, offset) };
        Ok(Object::new(Memory { context, flags, size, properties: Vec::new(), contents }).hand_over())
    })
}

pub fn info(memory: Address, query: u32) -> Answer {
    let memory = find::<Memory>(memory)?;
    Ok(match query {
        0x1100 => if memory.pipe().is_ok() { 0x10F7u32 } else { 0x10F0 }.bytes(), // Its type.
        0x1101 => memory.flags.bytes(),
        0x1102 => memory.size.bytes(),
        0x1103 if memory.flags & USE_HOST_POINTER != 0 => memory.part(0, 1)?.address().bytes(),
        0x1104 => memory.mappings().map_or(0, |mappings| lock(mappings).len() as u32).bytes(),
        0x1105 => memory.references().bytes(),
        0x1106 => memory.context.handle.bytes(),
        0x1103 => 0usize.bytes(), // No host pointer.
        0x1107 => memory.parent().map_or(0, |(parent, _)| parent.handle).bytes(),
        0x1108 => memory.parent().map_or(0, |(_, offset)| offset).bytes(),
        0x1109 => 0u32.bytes(), // It is not shared virtual memory.
        0x110A => memory.properties.bytes(),
        _ => return Err(INVALID_VALUE),
    })
}
