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
mod spin;
mod sync;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use spin::spin_until;

/// Locks through poison: what these mutexes guard is valid at every step.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
