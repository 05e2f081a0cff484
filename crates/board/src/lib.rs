//! Boards, as a runtime sees them: Intel's MMD interface and auto-discovery string, the saved
//! format, and a board that is emulated on the CPU.

pub mod binary;
mod cursor;
pub mod discovery;
mod doorbell;
pub mod emulator;
pub mod mmd;
pub mod registers;
mod ring;
mod sync;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Locks through poison: what these mutexes guard is valid at every step.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tries `ready` for about as long as sleeping and being woken would take.
#[inline]
pub fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > Duration::from_micros(100) {
            return false;
        }
        // The other thread may be waiting for this very core.
        std::thread::yield_now();
    }
}
