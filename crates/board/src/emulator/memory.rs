//! The board's memory: address space whose pages exist once they are touched. `unsafe` because it
//! is mapped by hand, and shared with a running kernel as a real board's is.
#![allow(unsafe_code)]

use alluvion_ir::Argument;

use super::Refusal;

pub const BYTES: usize = 1 << 35;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 1 << 21;

pub struct Memory(*mut u8);

// SAFETY: it is plain bytes. A host that touches a running kernel's buffer gets some mix of values.
unsafe impl Send for Memory {}
unsafe impl Sync for Memory {}

impl Memory {
    pub fn new() -> Result<Self, Refusal> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, at an address of the system's choice.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        if start == libc::MAP_FAILED {
            return Err((
                "board",
                format!("cannot reserve the board's memory: {}", std::io::Error::last_os_error()),
            ));
        }
        Ok(Self(start.cast()))
    }

    pub fn at(&self, address: usize, bytes: usize) -> Result<*mut u8, Refusal> {
        if address > BYTES || bytes > BYTES - address {
            return Err(("board", format!("{bytes} bytes at {address:#x} are outside the board's memory")));
        }
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            // Otherwise a large buffer's time goes to page faults. Small ones must not pay for a huge page.
            let (start, end) =
                (address.next_multiple_of(HUGE_PAGE), (address + bytes) / HUGE_PAGE * HUGE_PAGE);
            // SAFETY: the range is in the mapping, and the advice changes no contents.
            unsafe { libc::madvise(self.0.add(start).cast(), end - start, libc::MADV_HUGEPAGE) };
        }
        Ok(self.0.wrapping_add(address))
    }

    /// Arguments for a kernel, from each one's range and whether it is written.
    pub fn arguments(
        &self,
        buffers: &[(std::ops::Range<usize>, bool)],
    ) -> Result<Vec<Argument<'_>>, Refusal> {
        let argument = |(position, (own, written)): (usize, &(std::ops::Range<usize>, bool))| {
            let start = self.at(own.start, own.len())?;
            let overlaps = |other: usize| {
                other != position && buffers[other].0.start < own.end && own.start < buffers[other].0.end
            };
            if *written && (0..buffers.len()).any(overlaps) {
                return Err(("board", "a buffer that the kernel writes is given for two arguments".into()));
            }
            // SAFETY: it is in the mapping, and no other argument overlaps one that is written.
            Ok(unsafe {
                match written {
                    true => Argument::Write(std::slice::from_raw_parts_mut(start, own.len())),
                    false => Argument::Read(std::slice::from_raw_parts(start, own.len())),
                }
            })
        };
        buffers.iter().enumerate().map(argument).collect()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it.
        unsafe { libc::munmap(self.0.cast(), BYTES) };
    }
}
