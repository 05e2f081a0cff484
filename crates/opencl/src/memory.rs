//! Memory objects. A buffer lives on the host, and goes to a program's board for each launch.

use std::sync::Mutex;

use alluvion_runtime::{Direction, Pipe, lock};

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, created, status};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::LARGEST_BUFFER;
use crate::queue::Command;

pub const READ_WRITE: u64 = 1;
pub const WRITE_ONLY: u64 = 1 << 1;
pub const READ_ONLY: u64 = 1 << 2;
const USE_HOST_POINTER: u64 = 1 << 3;
const ALLOCATE_HOST_POINTER: u64 = 1 << 4;
const COPY_HOST_POINTER: u64 = 1 << 5;
pub const HOST_WRITE_ONLY: u64 = 1 << 7;
pub const HOST_READ_ONLY: u64 = 1 << 8;
pub const HOST_NO_ACCESS: u64 = 1 << 9;

pub struct Memory {
    pub context: Shared<Context>,
    pub flags: u64,
    pub size: usize,
    pub contents: Contents,
}

pub enum Contents {
    Buffer { start: Bytes, mappings: Mutex<Vec<Address>>, _owned: Vec<u8> },
    Pipe(Box<PipeObject>),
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
        require(size > 0 && offset <= self.size && size <= self.size - offset, INVALID_VALUE)
            .map(|()| start.after(offset))
    }

    pub fn pipe(&self) -> Outcome<&PipeObject> {
        if let Contents::Pipe(pipe) = &self.contents { Ok(pipe) } else { Err(INVALID_MEM_OBJECT) }
    }

    fn mappings(&self) -> Outcome<&Mutex<Vec<Address>>> {
        if let Contents::Buffer { mappings, .. } = &self.contents {
            Ok(mappings)
        } else {
            Err(INVALID_MEM_OBJECT)
        }
    }

    fn check_host_access(&self, reads: bool, writes: bool) -> Outcome {
        let forbidding = HOST_NO_ACCESS
            | if reads { HOST_WRITE_ONLY } else { 0 }
            | if writes { HOST_READ_ONLY } else { 0 };
        require(self.flags & forbidding == 0, INVALID_OPERATION)
    }
}

fn memory_for(command: &Command, handle: Address) -> Outcome<Shared<Memory>> {
    find::<Memory>(handle).and_then(|memory| command.check_context(&memory.context).map(|()| memory))
}

pub extern "C" fn create(context: Address, flags: u64, size: usize, host: Bytes, code: Out<Code>) -> Address {
    created(code, || {
        let context = find(context)?;
        let choices = [
            READ_WRITE | WRITE_ONLY | READ_ONLY,
            HOST_WRITE_ONLY | HOST_READ_ONLY | HOST_NO_ACCESS,
            USE_HOST_POINTER | ALLOCATE_HOST_POINTER,
            USE_HOST_POINTER | COPY_HOST_POINTER,
        ];
        let known = choices.iter().fold(0, |known, choice| known | choice);
        require(
            flags & !known == 0 && choices.iter().all(|choice| (flags & choice).count_ones() <= 1),
            INVALID_VALUE,
        )?;
        require((1..=LARGEST_BUFFER).contains(&size), INVALID_BUFFER_SIZE)?;
        require(host.is_null() == (flags & (USE_HOST_POINTER | COPY_HOST_POINTER) == 0), INVALID_HOST_PTR)?;
        let (mut owned, mut start) = (Vec::new(), host);
        if flags & USE_HOST_POINTER == 0 {
            owned = bytemuck::allocation::try_zeroed_vec(size).map_err(|()| OUT_OF_HOST_MEMORY)?;
            start = Bytes::of(&mut owned);
            if flags & COPY_HOST_POINTER != 0 {
                start.copy_from(host, size)?;
            }
        }
        let contents = Contents::Buffer { start, mappings: Mutex::default(), _owned: owned };
        Ok(Object::new(Memory { context, flags, size, contents }).hand_over())
    })
}

pub extern "C" fn create_with_properties(
    context: Address,
    properties: List<u64>,
    flags: u64,
    size: usize,
    host: Bytes,
    code: Out<Code>,
) -> Address {
    if properties.properties().is_empty() {
        create(context, flags, size, host, code)
    } else {
        created(code, || Err(INVALID_PROPERTY))
    }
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
        0x1103 | 0x1107 | 0x1108 => 0usize.bytes(), // No host pointer, no parent and no offset.
        0x1109 => 0u32.bytes(),                     // It is not shared virtual memory.
        0x110A => Vec::new(),                       // Its properties.
        _ => return Err(INVALID_VALUE),
    })
}

/// `clEnqueueWriteBuffer`, or else `clEnqueueReadBuffer`.
pub extern "C" fn transfer<const WRITES: bool>(
    queue: Address,
    buffer: Address,
    blocks: u32,
    offset: usize,
    size: usize,
    host: Bytes,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let mut command = Command::new(queue, if WRITES { 0x11F4 } else { 0x11F3 }, count, waits, event)?;
        let buffer = memory_for(&command, buffer)?;
        buffer.part(offset, size).and(require(!host.is_null(), INVALID_VALUE))?;
        buffer.check_host_access(!WRITES, WRITES)?;
        command.blocks = blocks != 0;
        command.submit(move || {
            let part = buffer.part(offset, size)?;
            if WRITES { part.copy_from(host, size) } else { host.copy_from(part, size) }
        })
    })
}

pub extern "C" fn copy(
    queue: Address,
    source: Address,
    target: Address,
    from: usize,
    to: usize,
    size: usize,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x11F5, count, waits, event)?;
        let (source, target) = (memory_for(&command, source)?, memory_for(&command, target)?);
        source.part(from, size).and(target.part(to, size))?;
        require(source.handle != target.handle || from.abs_diff(to) >= size, MEM_COPY_OVERLAP)?;
        command.submit(move || target.part(to, size)?.copy_from(source.part(from, size)?, size))
    })
}

pub extern "C" fn fill(
    queue: Address,
    buffer: Address,
    pattern: Bytes,
    period: usize,
    offset: usize,
    size: usize,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x1207, count, waits, event)?;
        let buffer = memory_for(&command, buffer)?;
        buffer.part(offset, size)?;
        require(
            period.is_power_of_two() && period <= 128 && (offset | size).is_multiple_of(period),
            INVALID_VALUE,
        )?;
        let pattern = pattern.read(period)?.to_vec();
        command.submit(move || {
            buffer
                .part(offset, size)?
                .write(size)?
                .chunks_exact_mut(period)
                .for_each(|slot| slot.copy_from_slice(&pattern));
            Ok(())
        })
    })
}

pub extern "C" fn map(
    queue: Address,
    buffer: Address,
    blocks: u32,
    flags: u64,
    offset: usize,
    size: usize,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
    code: Out<Code>,
) -> Address {
    created(code, || {
        let mut command = Command::new(queue, 0x11FB, count, waits, event)?;
        let buffer = memory_for(&command, buffer)?;
        let start = buffer.part(offset, size)?.address();
        // The flags are read, write, and write without reading, which stands alone.
        require(flags <= 4, INVALID_VALUE).and(buffer.check_host_access(flags & 1 != 0, flags & 6 != 0))?;
        command.blocks = blocks != 0;
        command.submit(|| Ok(()))?;
        lock(buffer.mappings()?).push(start);
        Ok(start)
    })
}

pub extern "C" fn unmap(
    queue: Address,
    buffer: Address,
    start: Address,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x11FD, count, waits, event)?;
        let buffer = memory_for(&command, buffer)?;
        let mut mappings = lock(buffer.mappings()?);
        let position = mappings.iter().position(|mapped| *mapped == start).ok_or(INVALID_VALUE)?;
        mappings.swap_remove(position);
        drop(mappings);
        command.submit(|| Ok(()))
    })
}
