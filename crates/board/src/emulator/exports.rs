//! The emulated board's MMD functions. `unsafe` because they take C's pointers, on the terms of
//! Intel's header. As there, calls on one channel must not overlap each other or its destruction.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Refusal;
use super::board::Board;
use super::describe::BOARD_NAME;
use crate::lock;
use crate::mmd::{self, InterruptHandler, Mmd, Operation, StatusHandler};
use crate::ring::End;

const KERNEL_INTERFACE: c_int = 1;
const MEMORY_INTERFACE: c_int = 2;

struct Channel {
    end: End,
    board: Arc<Board>,
    pipe: usize,
}

static BOARDS: Mutex<BTreeMap<c_int, Arc<Board>>> = Mutex::new(BTreeMap::new());
/// By handle, so that moving an item takes no lock.
static CHANNELS: [AtomicPtr<Channel>; 1 << 14] = [const { AtomicPtr::new(null_mut()) }; 1 << 14];
thread_local!(static REFUSAL: Cell<Option<Refusal>> = const { Cell::new(None) });

pub fn interface() -> Mmd {
    Mmd {
        get_offline_info,
        get_info,
        open,
        close,
        set_interrupt_handler,
        set_status_handler,
        give_time,
        read: transfer::<false>,
        write: transfer::<true>,
        copy,
        program: Some(program),
        reprogram: None,
        create_channel: Some(create_channel),
        destroy_channel: Some(destroy_channel),
        get_buffer: Some(get_buffer),
        get_sideband_buffer: None,
        ack_buffer: Some(ack_buffer),
        wait: Some(wait),
        explain: Some(explain),
    }
}

fn refuse(refusal: Refusal) -> c_int {
    REFUSAL.set(Some(refusal));
    -1
}

fn on_board(handle: c_int, action: impl FnOnce(&Arc<Board>) -> Result<c_int, Refusal>) -> c_int {
    let board = lock(&BOARDS).get(&handle).cloned();
    let board = board.ok_or_else(|| ("board", "the board is not open".to_owned()));
    board.and_then(|board| action(&board)).unwrap_or_else(refuse)
}

unsafe fn text<'text>(name: *const c_char) -> Option<&'text str> {
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default())
}

unsafe fn answer(bytes: &[u8], room: usize, target: *mut c_void, size: *mut usize) -> c_int {
    unsafe {
        target.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(room));
        if let Some(size) = size.as_mut() {
            *size = bytes.len();
        }
    }
    0
}

unsafe extern "C" fn get_offline_info(
    query: c_int,
    room: usize,
    target: *mut c_void,
    size: *mut usize,
) -> c_int {
    match query {
        mmd::OFFLINE_VERSION => unsafe {
            answer(format!("{}\0", mmd::VERSION).as_bytes(), room, target, size)
        },
        mmd::OFFLINE_BOARD_NAMES => unsafe {
            answer(format!("{BOARD_NAME}\0").as_bytes(), room, target, size)
        },
        mmd::OFFLINE_USES_YIELD => unsafe { answer(&[0; 4], room, target, size) },
        _ => -1,
    }
}

unsafe extern "C" fn get_info(
    _: c_int,
    query: c_int,
    room: usize,
    target: *mut c_void,
    size: *mut usize,
) -> c_int {
    match query {
        mmd::INFO_KERNEL_INTERFACES => unsafe { answer(&KERNEL_INTERFACE.to_ne_bytes(), room, target, size) },
        mmd::INFO_MEMORY_INTERFACE => unsafe { answer(&MEMORY_INTERFACE.to_ne_bytes(), room, target, size) },
        _ => -1,
    }
}

/// Each call makes a new board.
extern "C" fn open(_: *const c_char) -> c_int {
    static NEXT: AtomicI32 = AtomicI32::new(1);
    Board::new().map_or_else(refuse, |board| {
        let handle = NEXT.fetch_add(1, Relaxed);
        lock(&BOARDS).insert(handle, Arc::new(board));
        handle
    })
}

extern "C" fn close(handle: c_int) -> c_int {
    on_board(handle, |board| {
        board.stop();
        lock(&BOARDS).remove(&handle);
        Ok(0)
    })
}

// The board raises no interrupts, and its transfers are synchronous.
extern "C" fn set_interrupt_handler(_: c_int, _: InterruptHandler, _: *mut c_void) -> c_int {
    0
}

extern "C" fn set_status_handler(_: c_int, _: StatusHandler, _: *mut c_void) -> c_int {
    0
}

extern "C" fn give_time(_: c_int) -> c_int {
    0
}

/// `aocl_mmd_write`, or else `aocl_mmd_read`.
unsafe extern "C" fn transfer<const WRITES: bool>(
    handle: c_int,
    _: Operation,
    bytes: usize,
    host: *mut c_void,
    interface: c_int,
    address: usize,
) -> c_int {
    on_board(handle, |board| unsafe {
        let host = host.cast();
        match (interface, WRITES) {
            (MEMORY_INTERFACE, true) => board.memory.at(address, bytes)?.copy_from(host, bytes),
            (MEMORY_INTERFACE, false) => board.memory.at(address, bytes)?.copy_to(host, bytes),
            (_, true) => board.write_register(address, slice::from_raw_parts(host, bytes))?,
            (_, false) => board.read_register(address, slice::from_raw_parts_mut(host, bytes))?,
        }
        Ok(0)
    })
}

unsafe extern "C" fn copy(
    handle: c_int,
    _: Operation,
    bytes: usize,
    _: c_int,
    source: usize,
    target: usize,
) -> c_int {
    on_board(handle, |board| {
        unsafe { board.memory.at(target, bytes)?.copy_from(board.memory.at(source, bytes)?, bytes) };
        Ok(0)
    })
}

unsafe extern "C" fn program(handle: c_int, binary: *mut c_void, bytes: usize, _: c_int) -> c_int {
    on_board(handle, |board| {
        board.program(unsafe { slice::from_raw_parts(binary.cast(), bytes) }).map(|()| handle)
    })
}

unsafe extern "C" fn create_channel(
    handle: c_int,
    name: *mut c_char,
    bytes: usize,
    direction: c_int,
) -> c_int {
    on_board(handle, |board| {
        let name = unsafe { text(name) }.unwrap_or_default();
        let (pipe, end) = board.open_channel(name, bytes, direction == mmd::HOST_TO_DEVICE)?;
        let channel = Box::into_raw(Box::new(Channel { end, board: board.clone(), pipe }));
        let claim =
            |slot: &usize| CHANNELS[*slot].compare_exchange(null_mut(), channel, AcqRel, Relaxed).is_ok();
        (1..CHANNELS.len()).find(claim).map(|slot| slot as c_int).ok_or_else(|| {
            drop(unsafe { Box::from_raw(channel) });
            ("board", format!("at most {} pipes can be open at once", CHANNELS.len() - 1))
        })
    })
}

unsafe extern "C" fn destroy_channel(_: c_int, channel: c_int) -> c_int {
    let taken = CHANNELS.get(channel as usize).map(|slot| slot.swap(null_mut(), AcqRel));
    let Some(taken) = taken.filter(|taken| !taken.is_null()) else { return -1 };
    let Channel { end, board, pipe } = *unsafe { Box::from_raw(taken) };
    drop(end);
    board.close_channel(pipe);
    0
}

#[inline]
unsafe fn channel<'call>(handle: c_int, status: *mut c_int) -> Option<&'call mut Channel> {
    let found = CHANNELS.get(handle as usize).and_then(|slot| unsafe { slot.load(Acquire).as_mut() });
    unsafe { status.write(if found.is_some() { 0 } else { -1 }) };
    found
}

unsafe extern "C" fn get_buffer(
    _: c_int,
    handle: c_int,
    size: *mut usize,
    status: *mut c_int,
) -> *mut c_void {
    let Some(channel) = (unsafe { channel(handle, status) }) else { return null_mut() };
    let window = channel.end.window();
    unsafe { size.write(window.len()) };
    window.as_mut_ptr().cast()
}

unsafe extern "C" fn ack_buffer(_: c_int, handle: c_int, bytes: usize, status: *mut c_int) -> usize {
    let Some(channel) = (unsafe { channel(handle, status) }) else { return 0 };
    let taken = channel.end.advance(bytes);
    channel.board.signals.design.ring();
    taken
}

unsafe extern "C" fn wait(handle: c_int, name: *const c_char, status: u32, microseconds: u32) {
    on_board(handle, |board| {
        board.wait(unsafe { text(name) }, status, Duration::from_micros(microseconds.into()));
        Ok(0)
    });
}

unsafe extern "C" fn explain(handle: c_int, name: *const c_char, target: *mut c_char, room: usize) -> c_int {
    on_board(handle, |board| {
        let (outlook, reason) = match (unsafe { text(name) }, REFUSAL.take()) {
            (Some(name), _) => board.outlook(name),
            (None, Some((kind, message))) => (0, format!("{kind}\n{message}")),
            (None, None) => (0, lock(&board.signals.fault).clone()),
        };
        unsafe { answer((reason + "\0").as_bytes(), room, target.cast(), null_mut()) };
        Ok(outlook)
    })
}
