//! The hardware abstraction layer: safe calls over an MMD library, the only way to any board.
//! `unsafe` because each is a call through a C function pointer, with the types of Intel's header.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use alluvion_board::emulator;
use alluvion_board::mmd::{self, Mmd, Version};

use crate::{Error, ErrorKind, Result, lock};

mod channel;

pub use channel::Channel;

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
    version: Version,
    is_vendors: bool,
    /// The segment of the kernels' space that the window shows, if that is known.
    pub(crate) segment: Mutex<Option<usize>>,
}

/// Intel's runtime makes one call at a time, and a vendor's library may rely on that. Ours does not.
#[inline]
fn take_turn(is_vendors: bool) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    is_vendors.then(|| lock(&TURN))
}

/// What the library answers before a board is open.
fn offline_text(mmd: &Mmd, query: c_int) -> String {
    let mut text = vec![0u8; TEXT_BYTES];
    // SAFETY: the text has the stated room.
    unsafe { (mmd.get_offline_info)(query, text.len(), text.as_mut_ptr().cast(), &mut 0) };
    text_of(&text)
}

/// Intel's runtime takes no library that is newer than itself.
fn supported_version(mmd: &Mmd) -> Result<Version> {
    let text = offline_text(mmd, mmd::OFFLINE_VERSION);
    let is_known = |version: &Version| {
        *version >= mmd::OLDEST_VERSION && Some(*version) <= mmd::parse_version(mmd::VERSION)
    };
    mmd::parse_version(&text).filter(is_known).ok_or_else(|| {
        let ((year, release), newest) = (mmd::OLDEST_VERSION, mmd::VERSION);
        ErrorKind::Board.with(format!(
            "the library has version `{text}` of the MMD interface; alluvion knows {year}.{release} to {newest}"
        ))
    })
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
        Self::through(emulator::interface(), None, false)
    }

    /// A board of a vendor's MMD library, by default its first. This runs the library's code.
    pub fn open(library: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        Self::through(
            Mmd::load(library.as_ref()).map_err(|problem| ErrorKind::Board.with(problem))?,
            name,
            true,
        )
    }

    fn through(mmd: Mmd, name: Option<&str>, is_vendors: bool) -> Result<Self> {
        let turn = take_turn(is_vendors);
        let (version, names) = (supported_version(&mmd)?, offline_text(&mmd, mmd::OFFLINE_BOARD_NAMES));
        let mut uses_yield: c_int = 0;
        // SAFETY: the answer is one integer.
        unsafe { (mmd.get_offline_info)(mmd::OFFLINE_USES_YIELD, 4, (&raw mut uses_yield).cast(), &mut 0) };
        let name = name.or(names.split(';').next()).unwrap_or_default();
        // SAFETY: the name ends in a zero.
        let handle = unsafe { (mmd.open)(c_name(name)?.as_ptr()) };
        drop(turn);
        if handle < 0 {
            return Err(
                ErrorKind::Board.with(format!("cannot open the board `{name}`; the library lists `{names}`"))
            );
        }
        let (needs_time, segment) = (uses_yield != 0, Mutex::default());
        let mut board = Self { mmd, handle, interfaces: [-1; 2], needs_time, version, is_vendors, segment };
        for (position, query) in
            [mmd::INFO_KERNEL_INTERFACES, mmd::INFO_MEMORY_INTERFACE].into_iter().enumerate()
        {
            let mut interface: c_int = -1;
            // SAFETY: the answer is one integer.
            let status = board
                .call(|mmd| unsafe { (mmd.get_info)(handle, query, 4, (&raw mut interface).cast(), &mut 0) });
            board.interfaces[position] =
                board.check(if status < 0 { status } else { interface }, "name its interfaces")?;
        }
        board.prepare().map(|()| board)
    }

    #[inline]
    fn call<T>(&self, function: impl FnOnce(&Mmd) -> T) -> T {
        let _turn = take_turn(self.is_vendors);
        function(&self.mmd)
    }

    /// What Intel's runtime does, in its order, once it has opened or programmed a board.
    fn prepare(&mut self) -> Result<()> {
        // SAFETY: the handlers do nothing.
        self.call(|mmd| unsafe { (mmd.set_status_handler)(self.handle, Some(ignore_status), null_mut()) });
        self.reset_kernels()?;
        self.call(|mmd| unsafe {
            (mmd.set_interrupt_handler)(self.handle, Some(ignore_interrupt), null_mut())
        });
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
            None if self.needs_time && self.call(|mmd| unsafe { (mmd.give_time)(self.handle) }) != 0 => {}
            None => std::thread::sleep(limit.min(POLL_INTERVAL)),
        }
    }

    pub(crate) fn program(&mut self, binary: &[u8]) -> Result<()> {
        let (start, bytes) = (binary.as_ptr().cast_mut().cast(), binary.len());
        // SAFETY: the library only reads the bytes. The mode 0 lets it lose what its memory holds.
        let handle = self.call(|mmd| unsafe {
            if self.version >= mmd::PROGRAM_VERSION {
                mmd.program.map(|program| program(self.handle, start, bytes, 0))
            } else {
                mmd.reprogram.map(|reprogram| reprogram(self.handle, start, bytes))
            }
        });
        // The board may have a new handle now, and that may be zero.
        self.handle = self.check(handle.ok_or_else(|| Self::lacks("way to program it"))?, "be programmed")?;
        self.prepare()
    }

    pub(crate) fn read(&self, interface: Interface, address: usize, into: &mut [u8]) -> Result<()> {
        let (interface, start) = (self.interfaces[interface as usize], into.as_mut_ptr().cast());
        // SAFETY: with no operation given, the library is done with the slice when it returns.
        let status = self.call(|mmd| unsafe {
            (mmd.read)(self.handle, null_mut(), into.len(), start, interface, address)
        });
        self.check(status, "be read").map(drop)
    }

    pub(crate) fn write(&self, interface: Interface, address: usize, bytes: &[u8]) -> Result<()> {
        let (interface, start) = (self.interfaces[interface as usize], bytes.as_ptr().cast_mut().cast());
        // SAFETY: as in `read`, and the library only reads the slice.
        let status = self.call(|mmd| unsafe {
            (mmd.write)(self.handle, null_mut(), bytes.len(), start, interface, address)
        });
        self.check(status, "be written").map(drop)
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and each channel keeps its board alive.
        self.call(|mmd| unsafe { (mmd.close)(self.handle) });
    }
}
