//! The commands that move a buffer's bytes, or show them to the host.

use alluvion_runtime::lock;

use crate::codes::*;
use crate::foreign::{Address, Bytes, List, Out, created, status};
use crate::handles::{Shared, find};
use crate::memory::Memory;
use crate::queue::Command;

pub fn memory_for(command: &Command, handle: Address) -> Outcome<Shared<Memory>> {
    find::<Memory>(handle).and_then(|memory| command.check_context(&memory.context).map(|()| memory))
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
        // Sub-buffers may share their bytes.
        let distance = source.part(from, size)?.address().abs_diff(target.part(to, size)?.address());
        require(distance >= size, MEM_COPY_OVERLAP)?;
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
        require(flags <= 4 && size > 0, INVALID_VALUE)
            .and(buffer.check_host_access(flags & 1 != 0, flags & 6 != 0))?;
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

/// A buffer goes to the board with each launch, so there is nothing to move beforehand.
pub extern "C" fn migrate(
    queue: Address,
    object_count: u32,
    objects: List<Address>,
    flags: u64,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x1206, count, waits, event)?;
        // The flags are to the host, and without the contents.
        require(object_count > 0 && !objects.is_null() && flags < 4, INVALID_VALUE)?;
        objects
            .take(object_count)
            .into_iter()
            .try_for_each(|object| memory_for(&command, object).map(drop))?;
        command.submit(|| Ok(()))
    })
}
