//! What `cursor` and `doorbell` are built from. The model checker's tests put its versions here.
//! `unsafe` for one system call.
#![allow(unsafe_code)]

use std::sync::LazyLock;
pub use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::atomic::{Ordering, compiler_fence, fence};
pub use std::sync::{Condvar, Mutex};

/// Whether the kernel will fence every thread of this process on request.
static FENCES_OTHERS: LazyLock<bool> = LazyLock::new(|| membarrier(REGISTER) && membarrier(FENCE_ALL));
const FENCE_ALL: i32 = 1 << 3;
const REGISTER: i32 = 1 << 4;

#[cfg(target_os = "linux")]
fn membarrier(command: i32) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

#[cfg(not(target_os = "linux"))]
fn membarrier(_: i32) -> bool {
    false
}

/// Paired with [`heavy_fence`], a full fence. A real one for each item would stall the sender until
/// the receiver's cache gave up the line.
#[inline]
pub fn light_fence() {
    if *FENCES_OTHERS { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
}

pub fn heavy_fence() {
    fence(Ordering::SeqCst);
    if *FENCES_OTHERS {
        membarrier(FENCE_ALL);
    }
}
