//! Waiting without sleeping, for as long as that pays.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Longer than a sleeping thread takes to wake, so that two threads that have slept find each other again.
const LONG: Duration = Duration::from_micros(100);
const SHORT: Duration = Duration::from_micros(2);
const RETRY_INTERVAL: u32 = 16;

/// Whether `ready` came true soon. On a busy machine the other thread is often not running, so
/// after a failure most spins are short. Yielding instead would lose a whole time slice there.
#[inline]
pub fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    thread_local!(static FAILURES: Cell<u32> = const { Cell::new(0) });
    let failures = FAILURES.get();
    let (limit, mut started) = (if failures.is_multiple_of(RETRY_INTERVAL) { LONG } else { SHORT }, None);
    loop {
        for _ in 0..32 {
            if ready() {
                // Being ready at once says nothing about whether spinning pays.
                FAILURES.set(if started.is_some() { 0 } else { failures });
                return true;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > limit {
            FAILURES.set(failures.wrapping_add(1));
            return false;
        }
    }
}
