//! Stops a long stage of the compiler from outside, as Ctrl-C must.
//!
//! The stage runs on a thread of its own while its caller watches for a reason to stop. Loops that may
//! run long call [`checkpoint`], which then unwinds the stage, so no pass needs an error for it.

use std::cell::OnceCell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::limits::DEEP_STACK_BYTES;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

thread_local!(static MUST_STOP: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() });

/// Unwinds the current stage if its caller has given up on it. Every walk over a block calls this.
pub fn checkpoint() {
    if MUST_STOP.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed))) {
        // Unlike `panic!`, this prints nothing.
        resume_unwind(Box::new("interrupted"));
    }
}

/// Runs `stage` on a deep stack, and stops it if `poll` fails. The stage must change nothing that
/// outlives it, since it may be left at any checkpoint.
pub fn interruptible<T: Send, Error>(
    stage: impl FnOnce() -> T + Send,
    mut poll: impl FnMut() -> Result<(), Error>,
) -> Result<T, Error> {
    let must_stop = Arc::new(AtomicBool::new(false));
    let (running, finished) = mpsc::channel::<()>();
    let work = || {
        // The channel closes when the stage returns or unwinds.
        let _running = running;
        MUST_STOP.with(|flag| _ = flag.set(must_stop.clone()));
        stage()
    };
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(DEEP_STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).expect("cannot start a thread");
        while finished.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if let Err(error) = poll() {
                must_stop.store(true, Relaxed);
                _ = worker.join();
                return Err(error);
            }
        }
        Ok(worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_stage_stops_and_the_next_one_runs() {
        let endless = || loop {
            crate::walk(&[], &mut |_| {});
        };
        assert_eq!(interruptible::<(), _>(endless, || Err("stop")), Err("stop"));
        let brief = || {
            checkpoint();
            7
        };
        assert_eq!(interruptible::<_, ()>(brief, || Ok(())), Ok(7));
    }
}
