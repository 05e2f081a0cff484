//! The addresses of a board's kernel interface.

use crate::discovery::Kernel;

// Intel's, from `acl_hal_mmd.h`.
/// Reads as one of two versions, which differ in where the auto-discovery string is.
pub const VERSION: usize = 0;
pub const FIXED_ROM_VERSION: u32 = 0xa0c0_0001;
pub const KERNEL_ROM_VERSION: u32 = 0xa0c0_0002;
/// The kernels' registers are a space of their own. This chooses the segment of it that `WINDOW` shows.
pub const SEGMENT: usize = 0x20;
/// A write resets the kernels. It reads as zero until that is done.
pub const RESET: usize = 0x30;
pub const WINDOW: usize = 0x1000;
pub const SEGMENT_BYTES: usize = 0x1000;
pub const FIXED_ROM: usize = 0x2000;
pub const FIXED_ROM_BYTES: usize = 4096;
/// The other ROM ends the kernels' space. Its last eight bytes are the string's length, in hexadecimal.
pub const KERNEL_SPACE_BYTES: usize = 0x4000_0000;
pub const KERNEL_ROM_LENGTH: usize = KERNEL_SPACE_BYTES - 8;
/// The distance from a register pipe's data to its handshake. Neither is behind the window.
pub const HANDSHAKE: usize = 8;

/// Where a string of this length starts in the kernels' space, if it fits there.
pub fn kernel_rom_start(length: usize) -> Option<usize> {
    KERNEL_SPACE_BYTES.checked_sub(2usize.checked_shl(length.checked_add(8)?.ilog2())?)
}

/// Our own kernels' block of registers, each of four bytes. The first takes [`START`] or [`STOP`].
/// It reads as [`SIGNATURE`], where a kernel from Intel's compiler has its layout's version.
pub const CONTROL: usize = 0;
pub const STATUS: usize = 8;
pub const ARGUMENTS: usize = 64;
pub const SIGNATURE: u32 = u32::from_le_bytes(*b"ALV1");
pub const START: u32 = 1;
pub const STOP: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Idle,
    Running,
    /// Nothing can move until the host serves a pipe.
    Stalled,
    Finished,
    Failed,
    Stopped,
}

impl Status {
    pub fn from_register(word: u32) -> Self {
        let all = [Self::Idle, Self::Running, Self::Stalled, Self::Finished, Self::Failed, Self::Stopped];
        all.get(word as usize).copied().unwrap_or(Self::Failed)
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Stalled)
    }
}

/// Where each argument starts, from [`ARGUMENTS`]; the last offset is the end of them all.
/// A buffer is its address, then its length.
pub fn argument_offsets(kernel: &Kernel) -> Vec<usize> {
    let ends = kernel.arguments.iter().scan(0usize, |end, argument| {
        *end = end.saturating_add(argument.bytes.saturating_add(15) & !15);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
