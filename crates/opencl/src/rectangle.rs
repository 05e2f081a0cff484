//! The commands that move a box of bytes: so many in a row, rows in a slice, and slices.

use crate::codes::*;
use crate::foreign::{Address, Bytes, List, Out, status};
use crate::memory::Memory;
use crate::queue::Command;
use crate::transfer::memory_for;

/// Where a box lies in a buffer or in the host's memory, in bytes.
#[derive(Clone, Copy)]
struct Rectangle {
    region: [usize; 3],
    row_pitch: usize,
    slice_pitch: usize,
    start: usize,
    end: usize,
}

fn triple(list: List<usize>) -> Outcome<[usize; 3]> {
    list.take(3).try_into().map_err(|_| INVALID_VALUE)
}

impl Rectangle {
    /// A pitch of zero leaves no gaps.
    fn new(origin: List<usize>, region: List<usize>, row_pitch: usize, slice_pitch: usize) -> Outcome<Self> {
        let (origin, region) = (triple(origin)?, triple(region)?);
        let row_pitch = if row_pitch == 0 { region[0] } else { row_pitch };
        let slice = row_pitch.checked_mul(region[1]).ok_or(INVALID_VALUE)?;
        let slice_pitch = if slice_pitch == 0 { slice } else { slice_pitch };
        require(!region.contains(&0) && row_pitch >= region[0], INVALID_VALUE)?;
        require(slice_pitch >= slice && slice_pitch.is_multiple_of(row_pitch), INVALID_VALUE)?;
        let offset = |[x, y, z]: [usize; 3]| {
            z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)
        };
        let start = offset(origin).ok_or(INVALID_VALUE)?;
        let end =
            offset([region[0], region[1] - 1, region[2] - 1]).and_then(|length| length.checked_add(start));
        Ok(Self { region, row_pitch, slice_pitch, start, end: end.ok_or(INVALID_VALUE)? })
    }

    /// The start of a buffer that holds the box.
    fn base_in(&self, buffer: &Memory) -> Outcome<Bytes> {
        buffer.part(0, self.end)
    }

    /// The start of each row, in rising order.
    fn rows(self, base: Bytes) -> impl Iterator<Item = Bytes> {
        (0..self.region[2]).flat_map(move |slice| {
            let first = self.start + slice * self.slice_pitch;
            (0..self.region[1]).map(move |row| base.after(first + row * self.row_pitch))
        })
    }
}

/// A box, and the start of the memory that it is in.
type Placed = (Rectangle, Bytes);

fn copy_rows((source, from): Placed, (target, to): Placed) -> Outcome {
    source.rows(from).zip(target.rows(to)).try_for_each(|(from, to)| to.copy_from(from, source.region[0]))
}

fn overlap((first, first_base): Placed, (second, second_base): Placed) -> bool {
    let mut others = second.rows(second_base).map(Bytes::address).peekable();
    let width = first.region[0];
    first.rows(first_base).map(Bytes::address).any(|row| {
        while others.next_if(|other| other + width <= row).is_some() {}
        others.peek().is_some_and(|other| *other < row + width)
    })
}

/// `clEnqueueWriteBufferRect`, or else `clEnqueueReadBufferRect`.
pub extern "C" fn transfer<const WRITES: bool>(
    queue: Address,
    buffer: Address,
    blocks: u32,
    buffer_origin: List<usize>,
    host_origin: List<usize>,
    region: List<usize>,
    buffer_row_pitch: usize,
    buffer_slice_pitch: usize,
    host_row_pitch: usize,
    host_slice_pitch: usize,
    host: Bytes,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let mut command = Command::new(queue, if WRITES { 0x1202 } else { 0x1201 }, count, waits, event)?;
        let buffer = memory_for(&command, buffer)?;
        let inside = Rectangle::new(buffer_origin, region, buffer_row_pitch, buffer_slice_pitch)?;
        let outside = (Rectangle::new(host_origin, region, host_row_pitch, host_slice_pitch)?, host);
        inside.base_in(&buffer).and(require(!host.is_null(), INVALID_VALUE))?;
        buffer.check_host_access(!WRITES, WRITES)?;
        command.blocks = blocks != 0;
        command.submit(move || {
            let inside = (inside, inside.base_in(&buffer)?);
            if WRITES { copy_rows(outside, inside) } else { copy_rows(inside, outside) }
        })
    })
}

pub extern "C" fn copy(
    queue: Address,
    source: Address,
    target: Address,
    source_origin: List<usize>,
    target_origin: List<usize>,
    region: List<usize>,
    source_row_pitch: usize,
    source_slice_pitch: usize,
    target_row_pitch: usize,
    target_slice_pitch: usize,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x1203, count, waits, event)?;
        let (source, target) = (memory_for(&command, source)?, memory_for(&command, target)?);
        let from = Rectangle::new(source_origin, region, source_row_pitch, source_slice_pitch)?;
        let to = Rectangle::new(target_origin, region, target_row_pitch, target_slice_pitch)?;
        let pitches_agree = (from.row_pitch, from.slice_pitch) == (to.row_pitch, to.slice_pitch);
        require(source.handle != target.handle || pitches_agree, INVALID_VALUE)?;
        require(!overlap((from, from.base_in(&source)?), (to, to.base_in(&target)?)), MEM_COPY_OVERLAP)?;
        command.submit(move || copy_rows((from, from.base_in(&source)?), (to, to.base_in(&target)?)))
    })
}
