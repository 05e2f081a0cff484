//! The hardware abstraction layer: safe calls over an MMD library, the only way to any board.
//! `unsafe` because each is a call through a C function pointer, with the types of Intel's header.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use alluvion_board::emulator;
use alluvion_board::mmd::{self, Mmd};

use crate::{Error, ErrorKind, Result};

const TEXT_BYTES: usize = 1 << 16;
/// How often a library that cannot wake us is asked again.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

#[derive(Clone, Copy)]
pub(crate) enum Interface {
    Kernel,
    Memory,
}

pub struct Board {
    mmd: Mmd,
    handle: c_int,
    interfaces: [c_int; 2],
    needs_time: bool,
}

fn c_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| ErrorKind::Name.with(format!("the name {name:?} holds a zero byte")))
}

pub(crate) fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

// Libraries call these without checking for null. We poll, and our transfers are synchronous.
unsafe extern "C" fn ignore_interrupt(_: c_int, _: *mut c_void) {}
unsafe extern "C" fn ignore_status(_: c_int, _: *mut c_void, _: mmd::Operation, _: c_int) {}

impl Board {
    /// A new board, emulated on this processor.
    pub fn emulator() -> Result<Self> {
        Self::through(emulator::interface(), None)
    }

    /// A board of a vendor's MMD library, by default its first. This runs the library's code.
    pub fn open(library: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        Self::through(Mmd::load(library.as_ref()).map_err(|problem| ErrorKind::Board.with(problem))?, name)
    }

    fn through(mmd: Mmd, name: Option<&str>) -> Result<Self> {
        let (mut names, mut needs_time, mut size) = (vec![0u8; TEXT_BYTES], 0 as c_int, 0);
        // SAFETY: each query is given room of the stated size.
        unsafe {
            (mmd.get_offline_info)(
                mmd::OFFLINE_BOARD_NAMES,
                names.len(),
                names.as_mut_ptr().cast(),
                &mut size,
            );
            (mmd.get_offline_info)(mmd::OFFLINE_USES_YIELD, 4, (&raw mut needs_time).cast(), &mut size);
        }
        let names = text_of(&names);
        let name = name.or(names.split(';').next()).unwrap_or_default();
        // SAFETY: the name ends in a zero.
        let handle = unsafe { (mmd.open)(c_name(name)?.as_ptr()) };
        if handle < 0 {
            return Err(
                ErrorKind::Board.with(format!("cannot open the board `{name}`; the library lists `{names}`"))
            );
        }
        let mut board = Self { mmd, handle, interfaces: [0; 2], needs_time: needs_time != 0 };
        board.prepare().map(|()| board)
    }

    fn prepare(&mut self) -> Result<()> {
        for (position, query) in
            [mmd::INFO_KERNEL_INTERFACES, mmd::INFO_MEMORY_INTERFACE].into_iter().enumerate()
        {
            let answer = (&raw mut self.interfaces[position]).cast();
            // SAFETY: the answer is one integer.
            let status = unsafe { (self.mmd.get_info)(self.handle, query, 4, answer, &mut 0) };
            self.check(status, "name its interfaces")?;
        }
        // SAFETY: the handlers do nothing.
        unsafe {
            (self.mmd.set_interrupt_handler)(self.handle, Some(ignore_interrupt), null_mut());
            (self.mmd.set_status_handler)(self.handle, Some(ignore_status), null_mut());
        }
        Ok(())
    }

    #[inline]
    fn check(&self, status: c_int, action: &str) -> Result<c_int> {
        if status >= 0 {
            Ok(status)
        } else {
            Err(self.failure(&format!("the board could not {action} (status {status})")))
        }
    }

    fn lacks(what: &str) -> Error {
        ErrorKind::Board.with(format!("this board's library has no {what}"))
    }

    /// What the board says of its last failure, or else `fallback`.
    #[cold]
    pub(crate) fn failure(&self, fallback: &str) -> Error {
        match self.explain(None).1.split_once('\n') {
            Some(("binary", message)) => ErrorKind::Binary.with(message),
            Some(("busy", message)) => ErrorKind::Busy.with(message),
            Some(("size", message)) => ErrorKind::Size.with(message),
            Some(("deadlock", message)) => ErrorKind::Deadlock.with(message),
            Some(("board", message)) => ErrorKind::Board.with(message),
            Some((kind, message)) => ErrorKind::Fault(kind.into()).with(message),
            None => ErrorKind::Board.with(fallback),
        }
    }

    pub(crate) fn explain(&self, channel: Option<&CStr>) -> (c_int, String) {
        let Some(explain) = self.mmd.explain else { return (mmd::outlook::MAY_MOVE, String::new()) };
        let mut text = vec![0u8; TEXT_BYTES];
        // SAFETY: the text has the stated room.
        let outlook = unsafe {
            explain(self.handle, channel.map_or(null(), CStr::as_ptr), text.as_mut_ptr().cast(), text.len())
        };
        (outlook, text_of(&text))
    }

    /// Sleeps for at most `limit`, while the channel cannot move and the status register is `status`.
    pub(crate) fn wait(&self, channel: Option<&CStr>, status: u32, limit: Duration) {
        let microseconds = limit.as_micros().try_into().unwrap_or(u32::MAX);
        // SAFETY: the handle is open, and a name ends in a zero.
        match self.mmd.wait {
            Some(wait) => unsafe {
                wait(self.handle, channel.map_or(null(), CStr::as_ptr), status, microseconds)
            },
            None if self.needs_time && unsafe { (self.mmd.give_time)(self.handle) } != 0 => {}
            None => std::thread::sleep(limit.min(POLL_INTERVAL)),
        }
    }

    pub(crate) fn program(&mut self, binary: &[u8]) -> Result<()> {
        let program = self.mmd.program.ok_or_else(|| Self::lacks("`aocl_mmd_program`"))?;
        // SAFETY: the library only reads the bytes.
        let handle = unsafe { program(self.handle, binary.as_ptr().cast_mut().cast(), binary.len(), 0) };
        // A library may reopen the board. Zero means only that it succeeded.
        if self.check(handle, "be programmed")? > 0 {
            self.handle = handle;
        }
        self.prepare()
    }

    pub(crate) fn read(&self, interface: Interface, address: usize, into: &mut [u8]) -> Result<()> {
        let (interface, start) = (self.interfaces[interface as usize], into.as_mut_ptr().cast());
        // SAFETY: with no operation given, the library is done with the slice when it returns.
        let status =
            unsafe { (self.mmd.read)(self.handle, null_mut(), into.len(), start, interface, address) };
        self.check(status, "be read").map(drop)
    }

    pub(crate) fn write(&self, interface: Interface, address: usize, bytes: &[u8]) -> Result<()> {
        let (interface, start) = (self.interfaces[interface as usize], bytes.as_ptr().cast_mut().cast());
        // SAFETY: as in `read`, and the library only reads the slice.
        let status =
            unsafe { (self.mmd.write)(self.handle, null_mut(), bytes.len(), start, interface, address) };
        self.check(status, "be written").map(drop)
    }

    pub(crate) fn register(&self, address: usize) -> Result<u32> {
        let mut word = [0; 4];
        self.read(Interface::Kernel, address, &mut word).map(|()| u32::from_le_bytes(word))
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and each channel keeps its board alive.
        unsafe { (self.mmd.close)(self.handle) };
    }
}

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
        let direction = if direction == Direction::ToDevice { mmd::HOST_TO_DEVICE } else { 0 };
        // SAFETY: the name ends in a zero.
        let handle = unsafe {
            create(board.handle, text.as_mut_ptr().cast(), depth.saturating_mul(item_bytes), direction)
        };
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
        let start = unsafe { (self.get_buffer)(self.board.handle, self.handle, &mut size, &mut status) };
        self.shown = (start.cast(), if start.is_null() || status < 0 { 0 } else { size });
        self.board.check(status, "show a channel's buffer")?;
        Ok(self.shown())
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
        let mut status = 0;
        // SAFETY: as in `get_buffer`.
        let taken = unsafe { (self.ack_buffer)(self.board.handle, self.handle, bytes, &mut status) };
        self.shown = (self.shown.0.wrapping_add(taken), self.shown.1.saturating_sub(taken));
        self.board
            .check(if taken == bytes { status } else { status.min(-1) }, "commit a channel's buffer")
            .map(drop)
    }

    /// Sends what fits in one buffer, and gives the number of bytes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<usize> {
        let room = self.get_buffer()?;
        let count = room.len().min(bytes.len());
        room[..count].copy_from_slice(&bytes[..count]);
        if count == 0 { Ok(0) } else { self.ack_buffer(count).map(|()| count) }
    }

    /// Takes what waits in one buffer, and gives the number of bytes.
    pub fn pull(&mut self, into: &mut [u8]) -> Result<usize> {
        let waiting = self.get_buffer()?;
        let count = waiting.len().min(into.len());
        into[..count].copy_from_slice(&waiting[..count]);
        if count == 0 { Ok(0) } else { self.ack_buffer(count).map(|()| count) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if let Some(destroy) = self.board.mmd.destroy_channel {
            // SAFETY: the channel is open.
            unsafe { destroy(self.board.handle, self.handle) };
        }
    }
}
