//! The addresses of a board's kernel interface.

use crate::discovery::Kernel;

/// Intel's: what is read at address zero, and where the auto-discovery string is.
pub const IDENTITY: u32 = 0xa0c0_0001;
pub const ROM: usize = 0x2000;
pub const ROM_PAGE: usize = 4096;
/// Intel's: a kernel's address counts from here, and a register pipe's from zero.
pub const KERNELS: usize = 0x1000;
/// Intel's: the distance from a register pipe's data to its handshake.
pub const HANDSHAKE: usize = 8;

/// Our own kernels' block of registers, each of four bytes.
pub const CONTROL: usize = 0;
pub const STATUS: usize = 8;
/// Reads as [`SIGNATURE`]. Intel's compiler lays its kernels out otherwise.
pub const MARK: usize = 16;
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
