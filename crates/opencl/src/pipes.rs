//! Intel's two extensions: pipe objects that the host can use, and program-scope pipes by name.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock, TryLockError};

use alluvion_runtime::{Caller, Direction, Patience, Pipe, lock};

use crate::codes::*;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, Text, created, status};
use crate::handles::{Object, find};
use crate::memory::{
    Contents, HOST_NO_ACCESS, HOST_READ_ONLY, HOST_WRITE_ONLY, Memory, PipeObject, READ_ONLY, READ_WRITE,
    WRITE_ONLY,
};
use crate::platform::LARGEST_PACKET;
use crate::program::{Program, find_built};
use crate::queue::Command;

/// The status of a non-blocking command that found its pipe empty or full, as in Intel's runtime.
const NOT_MOVED: Code = -1;

pub extern "C" fn create(
    context: Address,
    flags: u64,
    packet_bytes: u32,
    packets: u32,
    properties: Address,
    code: Out<Code>,
) -> Address {
    created(code, || {
        let context = find(context)?;
        let direction = match flags {
            _ if flags & !READ_ONLY == HOST_WRITE_ONLY => Some(Direction::ToDevice),
            _ if flags & !WRITE_ONLY == HOST_READ_ONLY => Some(Direction::ToHost),
            _ => require(flags & !(READ_WRITE | HOST_NO_ACCESS) == 0, INVALID_VALUE).map(|()| None)?,
        };
        require(properties == 0, INVALID_VALUE)?;
        require((1..=LARGEST_PACKET).contains(&packet_bytes) && packets > 0, INVALID_PIPE_SIZE)?;
        let end = |direction| {
            Pipe::new(direction, packet_bytes as usize, packets as usize)
                .map(|end| (direction, Mutex::new(end)))
        };
        let end = direction.map(end).transpose().map_err(|_| OUT_OF_HOST_MEMORY)?;
        let contents =
            Contents::Pipe(Box::new(PipeObject { packet_bytes, packets, end, argument: OnceLock::new() }));
        let flags = if flags == 0 { READ_WRITE | HOST_NO_ACCESS } else { flags };
        let size = packet_bytes as usize * packets as usize;
        Ok(Object::new(Memory { context, flags, size, properties: Vec::new(), contents }).hand_over())
    })
}

pub fn info(pipe: Address, query: u32) -> Answer {
    let memory = find::<Memory>(pipe)?;
    let pipe = memory.pipe()?;
    Ok(match query {
        0x1120 => pipe.packet_bytes.bytes(),
        0x1121 => pipe.packets.bytes(),
        0x1122 => Vec::new(), // Its properties.
        _ => return Err(INVALID_VALUE),
    })
}

fn with_end<T>(
    pipe: Address,
    wanted: Option<Direction>,
    action: impl FnOnce(&mut Pipe) -> Outcome<T>,
) -> Outcome<T> {
    let memory = find::<Memory>(pipe)?;
    let pipe = memory.pipe()?;
    let (_, end) = pipe
        .end
        .as_ref()
        .filter(|(own, _)| wanted.is_none_or(|wanted| wanted == *own))
        .ok_or(INVALID_MEM_OBJECT)?;
    require(pipe.argument.get().is_some(), INVALID_KERNEL)?;
    action(&mut lock(end))
}

pub extern "C" fn read_packet(pipe: Address, packet: Bytes) -> Code {
    status(|| {
        with_end(pipe, Some(Direction::ToHost), |end| {
            require(
                end.try_read(packet.write(end.item_bytes())?).map_err(|_| OUT_OF_RESOURCES)? == 1,
                PIPE_EMPTY,
            )
        })
    })
}

pub extern "C" fn write_packet(pipe: Address, packet: Bytes) -> Code {
    status(|| {
        with_end(pipe, Some(Direction::ToDevice), |end| {
            require(
                end.try_write(packet.read(end.item_bytes())?).map_err(|_| OUT_OF_RESOURCES)? == 1,
                PIPE_FULL,
            )
        })
    })
}

pub extern "C" fn map(
    pipe: Address,
    _flags: u64,
    requested: usize,
    mapped: Out<usize>,
    code: Out<Code>,
) -> Address {
    created(code, || {
        with_end(pipe, None, |end| {
            require(mapped.is_wanted(), INVALID_VALUE)?;
            let limit = if requested == 0 { usize::MAX } else { requested / end.item_bytes() };
            let window = end.map(limit).map_err(|_| OUT_OF_RESOURCES)?;
            mapped.set(window.len());
            require(!window.is_empty(), OUT_OF_RESOURCES).map(|()| Bytes::of(window).address())
        })
    })
}

pub extern "C" fn unmap(pipe: Address, start: Address, bytes: usize, unmapped: Out<usize>) -> Code {
    status(|| {
        with_end(pipe, None, |end| {
            end.unmap(std::ptr::without_provenance(start), bytes).map_err(|_| INVALID_VALUE)
        })?;
        unmapped.set(bytes);
        Ok(())
    })
}

impl Caller for Program {
    fn expects_launch(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }
}

fn move_item(program: &Program, pipe: usize, blocks: bool, item: Bytes) -> Outcome {
    let pipe = &program.pipes[pipe];
    let (size, writes) = (pipe.item_bytes, pipe.direction == Direction::ToDevice);
    let failed = |error| program.context.explain(OUT_OF_RESOURCES, &error);
    if blocks {
        let (mut end, patience) = (lock(&pipe.end), Patience { timeout: None, caller: program });
        return if writes {
            end.write(item.read(size)?, &patience)
        } else {
            end.read(item.write(size)?, &patience)
        }
        .map_err(failed);
    }
    let mut end = match pipe.end.try_lock() {
        Ok(end) => end,
        Err(TryLockError::Poisoned(end)) => end.into_inner(),
        Err(TryLockError::WouldBlock) => return Err(NOT_MOVED),
    };
    let moved = if writes { end.try_write(item.read(size)?) } else { end.try_read(item.write(size)?) };
    require(moved.map_err(failed)? == 1, NOT_MOVED)
}

/// `clEnqueueWriteHostPipeINTEL`, or else `clEnqueueReadHostPipeINTEL`.
pub extern "C" fn enqueue<const WRITES: bool>(
    queue: Address,
    program: Address,
    name: Text,
    blocks: u32,
    item: Bytes,
    size: usize,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let mut command = Command::new(queue, if WRITES { 0x4215 } else { 0x4214 }, count, waits, event)?;
        let program = find_built(program)?;
        command.check_context(&program.context)?;
        let name = name.get()?;
        let position = program.pipes.iter().position(|pipe| pipe.name == name).ok_or(INVALID_VALUE)?;
        let pipe = &program.pipes[position];
        // The extension names `CL_INVALID_SIZE` for a wrong size, which no header defines.
        require(!item.is_null() && size == pipe.item_bytes, INVALID_VALUE)?;
        require(WRITES == (pipe.direction == Direction::ToDevice), INVALID_OPERATION)?;
        (command.blocks, command.is_for_pipe) = (blocks != 0, true);
        command.submit(move || move_item(&program, position, blocks != 0, item))
    })
}
