//! An earlier waveform stays as it is until a simulator has written a whole call into a new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use alluvion_ir::Fault;

use crate::driver::failure;

/// Where a simulator that traces its signals writes them.
pub struct Waveform {
    /// The file that it opens. After a call this becomes `path`, to which later calls add. For a device
    /// or a pipe the two are the same.
    pub pending: PathBuf,
    pub path: PathBuf,
    /// Where it runs instead after a fork, so that two simulators do not write one file.
    pub directory_after_fork: PathBuf,
}

/// Icarus Verilog says nothing when the disk is full. If one more byte fits, so did all before it.
fn check_room(path: &Path) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    let length = file.metadata()?.len();
    file.write_all(b"\n")?;
    file.set_len(length)
}

impl Waveform {
    /// Follows each call. What a simulator wrote before it crashed is not whole.
    pub(crate) fn publish(&self, is_whole: bool) -> Result<(), Fault> {
        self.replace_or_discard(is_whole)
            .map_err(|error| failure(format!("cannot write {}: {error}", self.path.display())))
    }

    fn replace_or_discard(&self, is_whole: bool) -> io::Result<()> {
        let Self { pending, path, .. } = self;
        if pending == path {
            return Ok(());
        }
        if !pending.exists() {
            return if path.exists() { check_room(path) } else { Ok(()) };
        }
        let room = check_room(pending);
        if is_whole && room.is_ok() { fs::rename(pending, path) } else { fs::remove_file(pending).and(room) }
    }
}
