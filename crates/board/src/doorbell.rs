//! Lets threads sleep until another has made progress, at almost no cost while none sleeps.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sync::{AtomicBool, Condvar, Mutex, heavy_fence, light_fence};

#[derive(Default)]
#[repr(align(128))]
pub struct Doorbell {
    wanted: AtomicBool,
    asleep: AtomicBool,
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Doorbell {
    /// Call after each change that a sleeper may be waiting for.
    #[inline]
    pub fn ring(&self) {
        light_fence();
        if self.wanted.load(Relaxed) {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        let mut rings = self.rings.lock().unwrap_or_else(PoisonError::into_inner);
        *rings += 1;
        self.wanted.store(false, Relaxed);
        self.asleep.store(false, Release);
        drop(rings);
        self.rung.notify_all();
    }

    /// Whether a thread has found nothing to do, and no ring has come since.
    pub fn is_asleep(&self) -> bool {
        self.asleep.load(Acquire)
    }

    /// Unless `ready`, calls `announce` and sleeps until a ring or the timeout.
    pub fn sleep(&self, ready: impl FnOnce() -> bool, announce: impl FnOnce(), timeout: Option<Duration>) {
        let mut rings = self.rings.lock().unwrap_or_else(PoisonError::into_inner);
        self.wanted.store(true, Relaxed);
        heavy_fence();
        if ready() {
            return;
        }
        self.asleep.store(true, Release);
        announce();
        if let Some(timeout) = timeout {
            return drop(self.rung.wait_timeout(rings, timeout));
        }
        let seen = *rings;
        while *rings == seen {
            rings = self.rung.wait(rings).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
