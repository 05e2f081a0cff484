//! The host's end of a pipe.

use std::collections::VecDeque;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Arc;

use alluvion_board::spin_until;

use crate::hal::{Channel, Direction};
use crate::program::Device;
use crate::transport::{Queue, Transport};
use crate::waiting::Wait;
use crate::{Error, ErrorKind, Patience, Result, discovery};

/// Bytes that are reserved: a mapping, or a finished transfer that stands behind one.
struct Hold {
    /// The mapping's address; zero for a transfer.
    start: usize,
    bytes: usize,
    done: usize,
    committed: usize,
}

/// Items are little-endian bytes, and every count is of items.
pub struct Pipe {
    name: String,
    direction: Direction,
    item_bytes: usize,
    depth: usize,
    transport: Transport,
    /// The queue's memory once the channel has taken over, as a stale mapping may point into it.
    retired: Vec<u8>,
    holds: VecDeque<Hold>,
    /// The bytes of the holds that are not committed.
    reserved: usize,
    /// The device, and its name for the pipe. A dynamic pipe has them from its first launch.
    binding: Option<(Arc<Device>, CString)>,
}

/// A call to `memcpy` would cost more than the rest of a single item's transfer.
#[inline(always)]
fn copy(target: &mut [u8], source: &[u8]) {
    match source.len() {
        2 => target[..2].copy_from_slice(&source[..2]),
        4 => target[..4].copy_from_slice(&source[..4]),
        8 => target[..8].copy_from_slice(&source[..8]),
        _ => target.copy_from_slice(source),
    }
}

impl Pipe {
    /// A dynamic pipe, to pass to a kernel. Until then writes are queued, and there is nothing to read.
    pub fn new(direction: Direction, item_bytes: usize, depth: usize) -> Result<Self> {
        let capacity = item_bytes.checked_mul(depth).filter(|bytes| *bytes > 0);
        let capacity = capacity.ok_or_else(|| {
            ErrorKind::Size.with(format!("a pipe cannot have {depth} items of {item_bytes} bytes"))
        })?;
        let queue = Queue::new(if direction == Direction::ToDevice { capacity } else { 0 })?;
        Ok(Self::over(Transport::Queue(queue), "pipe", direction, item_bytes, depth))
    }

    /// The name for errors to use.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn over(
        transport: Transport,
        name: &str,
        direction: Direction,
        item_bytes: usize,
        depth: usize,
    ) -> Self {
        Self {
            name: name.into(),
            direction,
            item_bytes,
            depth,
            transport,
            retired: Vec::new(),
            holds: VecDeque::new(),
            reserved: 0,
            binding: None,
        }
    }

    pub(crate) fn attach(&mut self, device: &Arc<Device>, channel: &str) {
        self.binding = Some((device.clone(), CString::new(channel).unwrap_or_default()));
    }

    /// Whether this pipe can be the kernel argument that has `channel`.
    fn check_suits(&self, channel: &discovery::DynamicPipe) -> Result<()> {
        let name = &channel.name;
        if self.item_bytes != channel.item_bytes {
            Err(ErrorKind::Size
                .with(format!("`{name}` has items of {} bytes, not {}", channel.item_bytes, self.item_bytes)))
        } else if channel.to_device != (self.direction == Direction::ToDevice) {
            Err(ErrorKind::Direction.with(format!("the pipe given for `{name}` goes the wrong way")))
        } else if self.depth > channel.depth {
            Err(ErrorKind::Argument
                .with(format!("`{name}` holds at most {} items, not {}", channel.depth, self.depth)))
        } else {
            Ok(())
        }
    }

    pub(crate) fn bind(&mut self, device: &Arc<Device>, channel: &discovery::DynamicPipe) -> Result<()> {
        self.check_suits(channel)?;
        match (&self.binding, &mut self.transport) {
            (Some((own, name)), _)
                if Arc::ptr_eq(own, device) && name.as_bytes() == channel.name.as_bytes() => {}
            (None, Transport::Queue(queue)) => {
                queue.channel = Some(Channel::create(
                    &device.board,
                    &channel.name,
                    self.depth,
                    self.item_bytes,
                    self.direction,
                )?);
                self.name.clone_from(&channel.name);
                self.attach(device, &channel.name);
            }
            _ => {
                return Err(ErrorKind::Argument.with(format!(
                    "the pipe given for `{}` already serves as `{}`",
                    channel.name, self.name
                )));
            }
        }
        self.settle()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn item_bytes(&self) -> usize {
        self.item_bytes
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Division is slow, and most transfers are of one item.
    #[inline]
    fn items(&self, bytes: usize) -> usize {
        if bytes == self.item_bytes { 1 } else { bytes / self.item_bytes }
    }

    #[inline]
    fn check(&self, direction: Direction, bytes: usize) -> Result<()> {
        if direction == self.direction && self.items(bytes) * self.item_bytes == bytes {
            Ok(())
        } else {
            Err(self.misuse(direction, bytes))
        }
    }

    #[cold]
    fn misuse(&self, direction: Direction, bytes: usize) -> Error {
        let name = &self.name;
        match self.direction {
            own if own == direction => ErrorKind::Size.with(format!(
                "`{name}` has items of {} bytes, so it cannot move {bytes} bytes",
                self.item_bytes
            )),
            Direction::ToDevice => ErrorKind::Direction
                .with(format!("`{name}` goes to the device, so the host can only write it")),
            Direction::ToHost => ErrorKind::Direction
                .with(format!("`{name}` comes from the device, so the host can only read it")),
        }
    }

    /// Commits the holds that are done, in order.
    fn settle(&mut self) -> Result<()> {
        while let Some(hold) = self.holds.front_mut() {
            let bytes = hold.done - hold.done % self.item_bytes - hold.committed;
            if bytes > 0 {
                self.transport.commit(bytes)?;
            }
            (hold.committed, self.reserved) = (hold.committed + bytes, self.reserved - bytes);
            if hold.committed < hold.bytes {
                break;
            }
            self.holds.pop_front();
        }
        self.transport.replay(!self.holds.is_empty(), &mut self.retired)
    }

    /// The next whole items that are not reserved, up to `limit` bytes.
    #[inline(always)]
    fn window(&mut self, limit: usize) -> Result<&mut [u8]> {
        let window = self.transport.window()?.get_mut(self.reserved..).unwrap_or_default();
        let bytes = if window.len() >= limit { limit } else { window.len() - window.len() % self.item_bytes };
        Ok(&mut window[..bytes])
    }

    /// Moves the bytes of `wanted` that can move now, and gives where it stopped.
    #[inline(always)]
    fn transfer(
        &mut self,
        wanted: Range<usize>,
        exchange: &mut impl FnMut(&mut [u8], Range<usize>),
    ) -> Result<usize> {
        if let Transport::Channel(channel) = &mut self.transport
            && self.reserved == 0
            && let Some(window) = channel.shown().get_mut(..wanted.len()).filter(|window| !window.is_empty())
        {
            exchange(window, wanted.clone());
            return channel.ack_buffer(wanted.len()).map(|()| wanted.end);
        }
        self.transfer_in_parts(wanted, exchange)
    }

    #[inline(never)]
    fn transfer_in_parts(
        &mut self,
        wanted: Range<usize>,
        exchange: &mut impl FnMut(&mut [u8], Range<usize>),
    ) -> Result<usize> {
        let mut next = wanted.start;
        while next < wanted.end {
            let is_direct = self.holds.is_empty() && !matches!(self.transport, Transport::Queue(_));
            if !is_direct {
                self.settle()?;
            }
            let window = self.window(wanted.end - next)?;
            let bytes = window.len();
            if bytes == 0 {
                break;
            }
            exchange(window, next..next + bytes);
            next += bytes;
            if is_direct {
                self.transport.commit(bytes)?;
            } else {
                self.holds.push_back(Hold { start: 0, bytes, done: bytes, committed: 0 });
                self.reserved += bytes;
                self.settle()?;
            }
        }
        Ok(next)
    }

    /// Waits until an item can move.
    fn block(&mut self, wait: &mut Wait) -> Result<()> {
        let is_ready =
            |pipe: &mut Self| pipe.settle().and_then(|()| Ok(!pipe.window(pipe.item_bytes)?.is_empty()));
        wait.allowance()?;
        if spin_until(|| is_ready(self).unwrap_or(true)) {
            return Ok(());
        }
        // Neither can change while this call has the pipe.
        if !self.holds.is_empty() {
            return Err(ErrorKind::Deadlock.with("an earlier mapping holds the pipe back; unmap it first"));
        }
        let Some((device, channel)) = self.binding.clone() else {
            return Err(ErrorKind::Deadlock.with("no kernel has been launched with this pipe"));
        };
        loop {
            let prospects = wait.prospects(&device, Some(&channel));
            if is_ready(self)? {
                return Ok(());
            }
            device.board.wait(Some(&channel), prospects? as u32, wait.allowance()?);
        }
    }

    fn explained(&self, mut error: Error, moved: usize, wanted: usize) -> Error {
        let action = if self.direction == Direction::ToDevice { "writing" } else { "reading" };
        error.moved = moved;
        error.message =
            format!("{action} `{}` stopped after {moved} of {wanted} items: {}", self.name, error.message);
        error
    }

    #[inline(never)]
    fn finish(
        &mut self,
        mut left: Range<usize>,
        patience: &Patience,
        exchange: &mut impl FnMut(&mut [u8], Range<usize>),
    ) -> Result<()> {
        let mut wait = Wait::new(patience);
        while !left.is_empty() {
            let moved = self.block(&mut wait).and_then(|()| self.transfer(left.clone(), exchange));
            left.start =
                moved.map_err(|error| self.explained(error, self.items(left.start), self.items(left.end)))?;
        }
        Ok(())
    }

    /// Writes the items that fit now, and gives their number.
    #[inline]
    pub fn try_write(&mut self, items: &[u8]) -> Result<usize> {
        self.check(Direction::ToDevice, items.len())?;
        let moved = self.transfer(0..items.len(), &mut |window, part| copy(window, &items[part]))?;
        Ok(self.items(moved))
    }

    /// Reads the items that have arrived, and gives their number.
    #[inline]
    pub fn try_read(&mut self, items: &mut [u8]) -> Result<usize> {
        self.check(Direction::ToHost, items.len())?;
        let moved = self.transfer(0..items.len(), &mut |window, part| copy(&mut items[part], window))?;
        Ok(self.items(moved))
    }

    #[inline]
    pub fn write(&mut self, items: &[u8], patience: &Patience) -> Result<()> {
        let moved = self.try_write(items)?;
        if moved * self.item_bytes == items.len() { Ok(()) } else { self.write_from(items, moved, patience) }
    }

    #[inline]
    pub fn read(&mut self, items: &mut [u8], patience: &Patience) -> Result<()> {
        let moved = self.try_read(items)?;
        if moved * self.item_bytes == items.len() { Ok(()) } else { self.read_from(items, moved, patience) }
    }

    /// Goes on with a write that has already moved its first `moved` items.
    pub fn write_from(&mut self, items: &[u8], moved: usize, patience: &Patience) -> Result<()> {
        self.check(Direction::ToDevice, items.len())?;
        let left = moved.saturating_mul(self.item_bytes)..items.len();
        self.finish(left, patience, &mut |window, part| copy(window, &items[part]))
    }

    /// Goes on with a read that has already moved its first `moved` items.
    pub fn read_from(&mut self, items: &mut [u8], moved: usize, patience: &Patience) -> Result<()> {
        self.check(Direction::ToHost, items.len())?;
        let left = moved.saturating_mul(self.item_bytes)..items.len();
        self.finish(left, patience, &mut |window, part| copy(&mut items[part], window))
    }

    /// Waits until at least one item can move.
    pub fn wait(&mut self, patience: &Patience) -> Result<()> {
        if !self.window(self.item_bytes)?.is_empty() {
            return Ok(());
        }
        self.block(&mut Wait::new(patience)).map_err(|error| self.explained(error, 0, 1))
    }

    /// Reserves the next contiguous items, at most `limit`, in the pipe's own memory. There may be
    /// none. Later transfers succeed, but take effect only once this mapping is all unmapped.
    pub fn map(&mut self, limit: usize) -> Result<&mut [u8]> {
        self.settle()?;
        let limit = limit.min(self.depth) * self.item_bytes;
        // A board may answer from what it knew; asked again, it looks.
        self.window(limit)?;
        let window = self.transport.window()?.get_mut(self.reserved..).unwrap_or_default();
        let bytes = limit.min(window.len() - window.len() % self.item_bytes);
        if bytes > 0 {
            self.holds.push_back(Hold { start: window.as_ptr().addr(), bytes, done: 0, committed: 0 });
            self.reserved += bytes;
        }
        Ok(&mut window[..bytes])
    }

    fn mapping(&self, start: *const u8) -> Result<usize> {
        let position =
            self.holds.iter().position(|hold| hold.start == start.addr() && hold.done < hold.bytes);
        position.ok_or_else(|| ErrorKind::Argument.with(format!("that is not a mapping of `{}`", self.name)))
    }

    fn advance(&mut self, position: usize, bytes: usize) -> Result<()> {
        let hold = &mut self.holds[position];
        if bytes > hold.bytes - hold.done {
            return Err(ErrorKind::Size
                .with(format!("the mapping has {} bytes left, not {bytes}", hold.bytes - hold.done)));
        }
        hold.done += bytes;
        self.settle()
    }

    /// Finishes the next `bytes` of the mapping that begins at `start`.
    pub fn unmap(&mut self, start: *const u8, bytes: usize) -> Result<()> {
        self.advance(self.mapping(start)?, bytes)
    }

    /// Unmaps `bytes` of the mapping at `start` and gives back the rest, which only the latest can do.
    pub fn finish_mapping(&mut self, start: *const u8, bytes: usize) -> Result<()> {
        let position = self.mapping(start)?;
        let (is_latest, hold) = (position + 1 == self.holds.len(), &mut self.holds[position]);
        let spare = (hold.bytes - hold.done).saturating_sub(bytes);
        if spare > 0 && !(is_latest && spare.is_multiple_of(self.item_bytes)) {
            return Err(ErrorKind::Argument.with("only the pipe's latest mapping can give items back"));
        }
        (hold.bytes, self.reserved) = (hold.bytes - spare, self.reserved - spare);
        self.advance(position, bytes)
    }
}
