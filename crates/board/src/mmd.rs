//! Intel's C interface to a board's driver, its "memory-mapped device" library.
//! `unsafe` because it loads and describes foreign code.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use libloading::Library;

/// The version of Intel's `aocl_mmd.h` that this follows. A library may have any since 14.0.
pub const VERSION: &str = "2024.2";
pub const OLDEST_VERSION: Version = (14, 0);
/// From here on a library has `aocl_mmd_program`, and before it `aocl_mmd_reprogram`.
pub const PROGRAM_VERSION: Version = (18, 1);

pub const OFFLINE_VERSION: c_int = 0;
pub const OFFLINE_BOARD_NAMES: c_int = 2;
pub const OFFLINE_USES_YIELD: c_int = 5;
pub const INFO_KERNEL_INTERFACES: c_int = 2;
pub const INFO_MEMORY_INTERFACE: c_int = 4;
pub const HOST_TO_DEVICE: c_int = 1;
pub const DEVICE_TO_HOST: c_int = 0;
/// The port of a channel that is not a sideband.
pub const DATA_PORT: u32 = 0;

/// The year within its century, and the release.
pub type Version = (u32, u32);

/// Reads `18.1`, `2024.2` or `2023.1.0`.
pub fn parse_version(text: &str) -> Option<Version> {
    let mut parts = text.split('.');
    let (year, release) = (parts.next()?, parts.next()?);
    let release = release.split(|character: char| !character.is_ascii_digit()).next()?;
    Some((year.get(year.len().checked_sub(2)?..)?.parse().ok()?, release.parse().ok()?))
}

/// What the extension `alluvion_mmd_explain` says of a pipe that does not move.
pub mod outlook {
    pub const MAY_MOVE: i32 = 0;
    /// Not until the host has served another pipe.
    pub const NEEDS_HOST: i32 = 1;
    /// Its kernel has finished, or waits for one that has.
    pub const ENDED: i32 = 2;
    pub const DEADLOCKED: i32 = 3;
}

pub type Operation = *mut c_void;
/// A write only reads through its pointer.
pub type Transfer = unsafe extern "C" fn(c_int, Operation, usize, *mut c_void, c_int, usize) -> c_int;
pub type InterruptHandler = Option<unsafe extern "C" fn(c_int, *mut c_void)>;
pub type StatusHandler = Option<unsafe extern "C" fn(c_int, *mut c_void, Operation, c_int)>;

macro_rules! interface {
    (required { $($name:ident = $symbol:literal: $function:ty,)* }
     optional { $($(#[$doc:meta])* $extra:ident = $extra_symbol:literal: $extra_function:ty,)* }) => {
        pub struct Mmd {
            $(pub $name: $function,)*
            $($(#[$doc])* pub $extra: Option<$extra_function>,)*
        }

        impl Mmd {
            /// Loading a library runs its code. It stays loaded, as it may have started threads.
            pub fn load(path: &Path) -> Result<Self, String> {
                let describe = |error: libloading::Error| {
                    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                    format!("cannot load the board library {}: {cause}", path.display())
                };
                // SAFETY: the user chose the library, and Intel's header fixes each function's type.
                unsafe {
                    let library = Library::new(path).map_err(describe)?;
                    let interface = Self {
                        $($name: *library.get($symbol).map_err(describe)?,)*
                        $($extra: library.get($extra_symbol).ok().map(|symbol| *symbol),)*
                    };
                    std::mem::forget(library);
                    Ok(interface)
                }
            }
        }
    };
}

interface! {
    required {
        get_offline_info = "aocl_mmd_get_offline_info": unsafe extern "C" fn(c_int, usize, *mut c_void, *mut usize) -> c_int,
        get_info = "aocl_mmd_get_info": unsafe extern "C" fn(c_int, c_int, usize, *mut c_void, *mut usize) -> c_int,
        open = "aocl_mmd_open": unsafe extern "C" fn(*const c_char) -> c_int,
        close = "aocl_mmd_close": unsafe extern "C" fn(c_int) -> c_int,
        set_interrupt_handler = "aocl_mmd_set_interrupt_handler": unsafe extern "C" fn(c_int, InterruptHandler, *mut c_void) -> c_int,
        set_status_handler = "aocl_mmd_set_status_handler": unsafe extern "C" fn(c_int, StatusHandler, *mut c_void) -> c_int,
        give_time = "aocl_mmd_yield": unsafe extern "C" fn(c_int) -> c_int,
        read = "aocl_mmd_read": Transfer,
        write = "aocl_mmd_write": Transfer,
        copy = "aocl_mmd_copy": unsafe extern "C" fn(c_int, Operation, usize, c_int, usize, usize) -> c_int,
    }
    optional {
        program = "aocl_mmd_program": unsafe extern "C" fn(c_int, *mut c_void, usize, c_int) -> c_int,
        reprogram = "aocl_mmd_reprogram": unsafe extern "C" fn(c_int, *mut c_void, usize) -> c_int,
        create_channel = "aocl_mmd_hostchannel_create": unsafe extern "C" fn(c_int, *mut c_char, usize, c_int) -> c_int,
        destroy_channel = "aocl_mmd_hostchannel_destroy": unsafe extern "C" fn(c_int, c_int) -> c_int,
        get_buffer = "aocl_mmd_hostchannel_get_buffer": unsafe extern "C" fn(c_int, c_int, *mut usize, *mut c_int) -> *mut c_void,
        get_sideband_buffer = "aocl_mmd_hostchannel_get_sideband_buffer": unsafe extern "C" fn(c_int, c_int, c_int, *mut usize, *mut c_int) -> *mut c_void,
        ack_buffer = "aocl_mmd_hostchannel_ack_buffer": unsafe extern "C" fn(c_int, c_int, usize, *mut c_int) -> usize,
        /// Ours, as Intel's interface can only be polled. Given a board, a channel's name (or null), a
        /// status and microseconds, it sleeps while the channel cannot move and the status is the same.
        wait = "alluvion_mmd_wait": unsafe extern "C" fn(c_int, *const c_char, u32, u32),
        /// Ours. Given a board, a channel's name and room for text, it gives an [`outlook`] and its
        /// reason. With no name the text is the last failure: a word for its kind, a newline, a message.
        explain = "alluvion_mmd_explain": unsafe extern "C" fn(c_int, *const c_char, *mut c_char, usize) -> c_int,
    }
}
