//! The calls on a host channel.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use alluvion_board::mmd::{self, Mmd};

use super::{Board, Direction, c_name};
use crate::Result;

/// A host channel. Dropping it destroys it.
pub struct Channel {
    board: Arc<Board>,
    handle: c_int,
    get_buffer: unsafe extern "C" fn(c_int, c_int, *mut usize, *mut c_int) -> *mut c_void,
    ack_buffer: unsafe extern "C" fn(c_int, c_int, usize, *mut c_int) -> usize,
    /// What is left of the latest buffer.
    shown: (*mut u8, usize),
}

// SAFETY: the buffer belongs to the channel, whichever thread has it.
unsafe impl Send for Channel {}

impl Channel {
    pub fn create(
        board: &Arc<Board>,
        name: &str,
        depth: usize,
        item_bytes: usize,
        direction: Direction,
    ) -> Result<Self> {
        let Mmd {
            create_channel: Some(create),
            get_buffer: Some(get_buffer),
            ack_buffer: Some(ack_buffer),
            ..
        } = board.mmd
        else {
            return Err(Board::lacks("host channels"));
        };
        let mut text = c_name(name)?.into_bytes_with_nul();
        let direction =
            if direction == Direction::ToDevice { mmd::HOST_TO_DEVICE } else { mmd::DEVICE_TO_HOST };
        // SAFETY: the name ends in a zero.
        let handle = board.call(|_| unsafe {
            create(board.handle, text.as_mut_ptr().cast(), depth.saturating_mul(item_bytes), direction)
        });
        if handle <= 0 {
            return Err(
                board.failure(&format!("the board could not open the channel `{name}` (status {handle})"))
            );
        }
        Ok(Self { board: board.clone(), handle, get_buffer, ack_buffer, shown: (null_mut(), 0) })
    }

    /// The next contiguous free space, or waiting data. It consumes nothing.
    pub fn get_buffer(&mut self) -> Result<&mut [u8]> {
        let (mut size, mut status) = (0, 0);
        // SAFETY: the channel is open, and `&mut self` keeps other calls out.
        let start = self
            .board
            .call(|_| unsafe { (self.get_buffer)(self.board.handle, self.handle, &mut size, &mut status) });
        self.shown = (start.cast(), if start.is_null() || status < 0 { 0 } else { size });
        self.board.check(status, "show a channel's buffer")?;
        Ok(self.shown())
    }

    /// The same for one of the channel's ports: its data, or a sideband.
    pub fn port_buffer(&mut self, port: u32) -> Result<&mut [u8]> {
        if port == mmd::DATA_PORT {
            return self.get_buffer();
        }
        let get = self.board.mmd.get_sideband_buffer.ok_or_else(|| Board::lacks("sidebands"))?;
        let (mut size, mut status) = (0, 0);
        // SAFETY: as in `get_buffer`.
        let start = self
            .board
            .call(|_| unsafe { get(self.board.handle, self.handle, port as c_int, &mut size, &mut status) });
        self.board.check(status, "show a sideband's buffer")?;
        // SAFETY: those bytes are the host's until it acknowledges them.
        Ok(if start.is_null() {
            &mut []
        } else {
            unsafe { std::slice::from_raw_parts_mut(start.cast(), size) }
        })
    }

    /// The part of the latest buffer that is not yet acknowledged. This saves asking for each item.
    #[inline]
    pub(crate) fn shown(&mut self) -> &mut [u8] {
        // SAFETY: those bytes are the host's until it acknowledges them.
        if self.shown.1 == 0 {
            &mut []
        } else {
            unsafe { std::slice::from_raw_parts_mut(self.shown.0, self.shown.1) }
        }
    }

    /// Commits bytes that [`Self::get_buffer`] has shown.
    #[inline]
    pub fn ack_buffer(&mut self, bytes: usize) -> Result<()> {
        self.acknowledge(bytes, bytes)
    }

    /// Commits one item, given the bytes of all its ports. A library may answer with only the data's.
    pub fn ack_ports(&mut self, bytes: usize) -> Result<()> {
        self.acknowledge(bytes, 1)
    }

    #[inline]
    fn acknowledge(&mut self, bytes: usize, least: usize) -> Result<()> {
        let mut status = 0;
        // SAFETY: as in `get_buffer`.
        let taken = self
            .board
            .call(|_| unsafe { (self.ack_buffer)(self.board.handle, self.handle, bytes, &mut status) });
        self.shown = (self.shown.0.wrapping_add(taken), self.shown.1.saturating_sub(taken));
        self.board
            .check(if taken >= least { status } else { status.min(-1) }, "commit a channel's buffer")
            .map(drop)
    }

    /// Sends what fits in one buffer, and gives the number of bytes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<usize> {
        let room = self.get_buffer()?;
        let count = room.len().min(bytes.len());
        room[..count].copy_from_slice(&bytes[..count]);
        if count == 0 { Ok(0) } else { self.ack_buffer(count).map(|()| count) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if let Some(destroy) = self.board.mmd.destroy_channel {
            // SAFETY: the channel is open.
            self.board.call(|_| unsafe { destroy(self.board.handle, self.handle) });
        }
    }
}
