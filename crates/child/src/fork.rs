//! What changes when this process forks. `unsafe` because only the C library can tell us of that.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// How many forks lie between the process that loaded this code and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// Null, or a leaked box.
static LIFELINE: AtomicPtr<(PipeReader, PipeWriter)> = AtomicPtr::new(null_mut());

extern "C" fn in_the_forked_process() {
    GENERATION.fetch_add(1, Relaxed);
    // SAFETY: the box is leaked, and no other thread exists that could still use its descriptors.
    unsafe {
        if let Some((reader, writer)) = LIFELINE.swap(null_mut(), SeqCst).as_ref() {
            libc::close(reader.as_raw_fd());
            libc::close(writer.as_raw_fd());
        }
    }
}

fn watch_for_forks() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler makes only calls that are allowed after a fork.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_the_forked_process)) });
}

/// The process in which something was made. Unlike a process ID, it takes no system call to check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner(u32);

impl Owner {
    pub fn this_process() -> Self {
        watch_for_forks();
        Self(GENERATION.load(Relaxed))
    }

    #[inline]
    pub fn is_this_process(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }
}

/// A pipe that carries nothing, and ends when this process does, however that comes about.
pub fn lifeline() -> io::Result<PipeReader> {
    watch_for_forks();
    if LIFELINE.load(SeqCst).is_null() {
        let ends = Box::into_raw(Box::new(io::pipe()?));
        if LIFELINE.compare_exchange(null_mut(), ends, SeqCst, SeqCst).is_err() {
            // SAFETY: another thread came first, so nothing else has seen this box.
            drop(unsafe { Box::from_raw(ends) });
        }
    }
    // SAFETY: it is a leaked box by now.
    unsafe { &*LIFELINE.load(SeqCst) }.0.try_clone()
}

/// Kills every process in a group. The caller must be sure that the number is still that group's.
pub fn kill_group(group: i32) {
    // SAFETY: it touches no memory.
    unsafe { libc::killpg(group, libc::SIGKILL) };
}
