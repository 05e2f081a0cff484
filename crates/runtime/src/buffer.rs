//! Buffers in a device's memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::hal::Interface;
use crate::program::Device;
use crate::{ErrorKind, Result, lock};

const ALIGNMENT: usize = 1024;

/// The free stretches of device memory, as start and end.
pub(crate) struct Allocator(BTreeMap<usize, usize>);

impl Allocator {
    pub fn new(range: Range<u64>) -> Self {
        // Address zero stays unused, as a null buffer.
        let start = (range.start as usize).saturating_add(ALIGNMENT) / ALIGNMENT * ALIGNMENT;
        Self([(start, start.max(range.end as usize))].into())
    }

    fn take(&mut self, bytes: usize) -> Option<Range<usize>> {
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT)?;
        let (&start, &end) = self.0.iter().find(|(start, end)| *end - *start >= bytes)?;
        self.0.remove(&start);
        self.0.extend((start + bytes < end).then_some((start + bytes, end)));
        Some(start..start + bytes)
    }

    fn give_back(&mut self, Range { start, end }: Range<usize>) {
        let end = self.0.remove(&end).unwrap_or(end);
        let before = self.0.range(..start).next_back().filter(|(_, end)| **end == start);
        self.0.insert(before.map_or(start, |(start, _)| *start), end);
    }
}

struct Allocation {
    device: Arc<Device>,
    range: Range<usize>,
    bytes: usize,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        lock(&self.device.allocator).give_back(self.range.clone());
    }
}

/// Clones share the memory, which is freed with the last of them.
#[derive(Clone)]
pub struct Buffer(Arc<Allocation>);

impl Buffer {
    pub(crate) fn new(device: &Arc<Device>, bytes: usize) -> Result<Self> {
        let range = lock(&device.allocator).take(bytes);
        let range = range
            .ok_or_else(|| ErrorKind::Memory.with(format!("the device has no room for {bytes} bytes")))?;
        Ok(Self(Arc::new(Allocation { device: device.clone(), range, bytes })))
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub(crate) fn address_on(&self, device: &Arc<Device>) -> Option<usize> {
        Arc::ptr_eq(device, &self.0.device).then_some(self.0.range.start)
    }

    fn address_of(&self, offset: usize, bytes: usize) -> Result<usize> {
        if offset > self.bytes() || bytes > self.bytes() - offset {
            return Err(ErrorKind::Size
                .with(format!("{bytes} bytes at {offset} do not fit a buffer of {}", self.bytes())));
        }
        Ok(self.0.range.start + offset)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.device.board.write(Interface::Memory, self.address_of(offset, bytes.len())?, bytes)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.0.device.board.read(Interface::Memory, self.address_of(offset, into.len())?, into)
    }
}
