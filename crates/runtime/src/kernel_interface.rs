//! Intel's kernel interface: its reset, its window on the kernels' registers, and the two places
//! where it may keep the auto-discovery string. It follows Intel's `acl_kernel_if.cpp`.

use std::ops::Range;
use std::time::{Duration, Instant};

use alluvion_board::registers::{self, SEGMENT_BYTES};

use crate::hal::{Board, Interface, text_of};
use crate::{ErrorKind, Result, lock};

const RESET_TIMEOUT: Duration = Duration::from_secs(2);
/// A board that does not answer reads as all ones.
const LONGEST_STRING: usize = 1 << 24;

impl Board {
    fn own_register(&self, address: usize) -> Result<u32> {
        let mut word = [0; 4];
        self.read(Interface::Kernel, address, &mut word).map(|()| u32::from_le_bytes(word))
    }

    /// Nothing is written to an interface whose version is not known.
    fn interface_version(&self) -> Result<u32> {
        match self.own_register(registers::VERSION)? {
            known @ (registers::FIXED_ROM_VERSION | registers::KERNEL_ROM_VERSION) => Ok(known),
            other => Err(ErrorKind::Board
                .with(format!("the board's kernel interface is of the unknown version {other:#x}"))),
        }
    }

    pub(crate) fn reset_kernels(&self) -> Result<()> {
        self.interface_version()?;
        *lock(&self.segment) = None;
        self.write(Interface::Kernel, registers::RESET, &[0; 4])?;
        let started = Instant::now();
        while self.own_register(registers::RESET)? == 0 {
            if started.elapsed() > RESET_TIMEOUT {
                return Err(ErrorKind::Board.with("the board's kernels did not come out of reset"));
            }
        }
        Ok(())
    }

    /// Shows each segment of a stretch of the kernels' space in turn. `access` is given the address in
    /// the window, and which of the stretch's bytes are there.
    fn through_window(
        &self,
        address: usize,
        bytes: usize,
        mut access: impl FnMut(usize, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let (mut shown, mut done) = (lock(&self.segment), 0);
        while done < bytes {
            let offset = (address + done) % SEGMENT_BYTES;
            let (segment, count) = (address + done - offset, (bytes - done).min(SEGMENT_BYTES - offset));
            if shown.take() != Some(segment) {
                self.write(Interface::Kernel, registers::SEGMENT, &(segment as u32).to_le_bytes())?;
            }
            *shown = Some(segment);
            access(registers::WINDOW + offset, done..done + count)?;
            done += count;
        }
        Ok(())
    }

    fn read_kernel_space(&self, address: usize, into: &mut [u8]) -> Result<()> {
        self.through_window(address, into.len(), |place, part| {
            self.read(Interface::Kernel, place, &mut into[part])
        })
    }

    pub(crate) fn write_kernel_space(&self, address: usize, bytes: &[u8]) -> Result<()> {
        self.through_window(address, bytes.len(), |place, part| {
            self.write(Interface::Kernel, place, &bytes[part])
        })
    }

    pub(crate) fn kernel_register(&self, address: usize) -> Result<u32> {
        let mut word = [0; 4];
        self.read_kernel_space(address, &mut word).map(|()| u32::from_le_bytes(word))
    }

    /// The auto-discovery string of the program that the board holds.
    pub(crate) fn read_rom(&self) -> Result<String> {
        if self.interface_version()? == registers::FIXED_ROM_VERSION {
            let mut rom = [0; registers::FIXED_ROM_BYTES];
            return self.read(Interface::Kernel, registers::FIXED_ROM, &mut rom).map(|()| text_of(&rom));
        }
        let mut digits = Vec::new();
        for half in [0, 4] {
            digits.extend(self.kernel_register(registers::KERNEL_ROM_LENGTH + half)?.to_le_bytes());
        }
        let length = usize::from_str_radix(&text_of(&digits), 16)
            .ok()
            .filter(|length| (1..=LONGEST_STRING).contains(length));
        let Some((length, start)) = length.zip(length.and_then(registers::kernel_rom_start)) else {
            return Err(ErrorKind::Binary.with("the board's program has no auto-discovery string"));
        };
        let mut rom = vec![0; length];
        self.read_kernel_space(start, &mut rom).map(|()| text_of(&rom))
    }
}
