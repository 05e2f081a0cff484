//! The threads that share a loop's iterations.
//!
//! Each thread starts on its own stretch of the loop, which keeps its part of the data in its
//! cache from one sweep to the next, and then steals from the ends of the others'. The caller
//! works too and never waits for a thread to arrive, so the worst case is the serial speed.
//! Rayon does not fit: a loop here may last five microseconds, and its pool hangs after `fork`.

// A job borrows from its caller's stack, and the threads outlive it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{env, hint, process};

use alluvion_ir::statics::Lazy;
use alluvion_ir::{Diagnostic, Span};

pub const MAX_THREADS: usize = 256;
const PIECES_PER_THREAD: u64 = 16;
/// How long an idle thread stays awake for the next loop.
const LINGER: Duration = Duration::from_micros(500);
/// Once sharing has been useless for this long, the machine is taken to be busy.
const PATIENCE: Duration = Duration::from_millis(2);
const STACK_BYTES: usize = 16 << 20;

/// Runs some iterations on the thread with this number, the caller's being zero. False stops the loop.
pub type Work<'job> = dyn Fn(Range<u64>, usize) -> bool + Sync + 'job;

struct Job<'job> {
    work: &'job Work<'job>,
    iterations: u64,
    pieces: u64,
    stopped: AtomicBool,
}

/// A cache line or two of its own keeps a value from slowing its neighbours.
#[repr(align(128))]
#[derive(Default)]
struct Apart<T>(T);

#[derive(Default)]
struct Seat {
    /// The pieces left in this thread's stretch: the first in the low half, the end in the high.
    pieces: AtomicU64,
    asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

#[derive(Default)]
struct History {
    wasted: Duration,
    serial_until: Option<Instant>,
}

#[derive(Default)]
struct Pool {
    process: u32,
    seats: Vec<Apart<Seat>>,
    /// The current job, and a count of jobs for idle threads to watch.
    offer: Apart<(AtomicPtr<()>, AtomicU64)>,
    /// How many threads may be looking at the job.
    visitors: Apart<AtomicUsize>,
    /// Held by the one caller whose job is on offer.
    history: Apart<Mutex<History>>,
}

/// `ALLUVION_NUM_THREADS`, or else the number of cores that this process may use.
pub fn thread_count() -> Result<usize, Diagnostic> {
    match env::var("ALLUVION_NUM_THREADS").ok().filter(|text| !text.trim().is_empty()) {
        None => {
            static CORES: Lazy<usize> =
                Lazy::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
            Ok(*CORES)
        }
        Some(text) => {
            text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count)).ok_or_else(|| {
                let message = format!(
                    "ALLUVION_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {text:?}"
                );
                Diagnostic::new("environment", message, &Span::default())
            })
        }
    }
}

/// Runs `0..iterations` on up to `threads` threads, at least `grain` at a time. False if it was stopped.
pub fn share(iterations: u64, grain: u64, threads: usize, work: &Work) -> bool {
    if threads < 2 || iterations <= grain {
        return work(0..iterations, 0);
    }
    let pool = Pool::with_seats(threads);
    let Ok(mut history) = pool.history.0.try_lock() else { return work(0..iterations, 0) };
    let start = Instant::now();
    if history.serial_until.is_some_and(|until| start < until) {
        drop(history);
        return work(0..iterations, 0);
    }
    let takers = iterations.div_ceil(grain).min(threads as u64);
    let pieces = iterations.min(takers * iterations.div_ceil(grain).div_ceil(takers).min(PIECES_PER_THREAD));
    for (number, seat) in (0..).zip(&pool.seats) {
        let edge = |number: u64| number.min(takers) * pieces / takers;
        seat.0.pieces.store(edge(number) | edge(number + 1) << 32, Relaxed);
    }
    let job = Job { work, iterations, pieces, stopped: AtomicBool::new(false) };
    let (offered, count) = &pool.offer.0;
    offered.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    count.fetch_add(1, SeqCst);
    for seat in &pool.seats[1..takers as usize] {
        if seat.0.asleep.load(SeqCst) && seat.0.asleep.swap(false, SeqCst) {
            seat.0.thread.get().inspect(|thread| thread.unpark());
        }
    }
    let done = pool.take_part(&job, 0);
    offered.store(ptr::null_mut(), SeqCst);
    let finished = Instant::now();
    wait_while(|| pool.visitors.0.load(SeqCst) > 0);

    // Sharing failed if the caller did everything or nothing, or waited for a thread that lost its core.
    let (worked, whole) = (finished - start, start.elapsed());
    let alone = worked.mul_f64(pieces as f64 / done.max(1) as f64);
    if done == 0 || done == pieces || whole > alone {
        history.wasted += match done {
            0 => whole.min(LINGER),
            _ if done == pieces => whole.min(PATIENCE / 50).max(whole - worked),
            _ => whole - alone,
        };
        if history.wasted > PATIENCE {
            history.serial_until =
                Some(Instant::now() + (history.wasted * 10).min(Duration::from_millis(200)));
            history.wasted = Duration::ZERO;
        }
    } else {
        history.wasted = history.wasted.saturating_sub(alone - whole);
    }
    !job.stopped.load(Relaxed)
}

/// Spins briefly, and then offers the core to whoever else wants it.
fn wait_while(mut condition: impl FnMut() -> bool) {
    let mut turns = 0u32;
    while condition() {
        turns = turns.saturating_add(1);
        if turns < 200 { hint::spin_loop() } else { thread::yield_now() }
    }
}

impl Pool {
    /// The pool of this size. A forked child has none of its parent's threads, and starts its own.
    fn with_seats(threads: usize) -> &'static Self {
        static POOLS: [AtomicPtr<Pool>; MAX_THREADS + 1] = [const { AtomicPtr::new(ptr::null_mut()) }; _];
        let known = POOLS[threads].load(SeqCst);
        // SAFETY: every pointer in `POOLS` comes from a leaked box.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.process == process::id()) {
            return pool;
        }
        let seats = (0..threads).map(|_| Apart::default()).collect();
        let pool: &Self = Box::leak(Box::new(Self { process: process::id(), seats, ..Self::default() }));
        if POOLS[threads].compare_exchange(known, ptr::from_ref(pool).cast_mut(), SeqCst, SeqCst).is_ok() {
            for number in 1..threads {
                // The others steal the stretch of a thread that could not start.
                let builder = thread::Builder::new().name("alluvion".into()).stack_size(STACK_BYTES);
                _ = builder.spawn(move || pool.serve(number));
            }
        }
        pool
    }

    fn serve(&self, number: usize) {
        let (seat, (offered, count)) = (&self.seats[number].0, &self.offer.0);
        seat.thread.get_or_init(thread::current);
        loop {
            let seen = count.load(SeqCst);
            self.visitors.0.fetch_add(1, SeqCst);
            // SAFETY: the caller withdraws its job, and then keeps it alive until no visitor is left.
            if let Some(job) = unsafe { offered.load(SeqCst).cast::<Job>().as_ref() } {
                self.take_part(job, number);
            }
            self.visitors.0.fetch_sub(1, SeqCst);
            let idle_since = Instant::now();
            wait_while(|| count.load(Relaxed) == seen && idle_since.elapsed() < LINGER);
            while count.load(SeqCst) == seen {
                seat.asleep.store(true, SeqCst);
                if count.load(SeqCst) == seen {
                    thread::park();
                }
                seat.asleep.store(false, SeqCst);
            }
        }
    }

    /// Runs pieces until none is left, and gives how many.
    fn take_part(&self, job: &Job, number: usize) -> u64 {
        let mut done = 0;
        for owner in (number..self.seats.len()).chain(0..number) {
            let take = |left: u64| {
                let shorter = if owner == number { left + 1 } else { left.wrapping_sub(1 << 32) };
                (left & 0xFFFF_FFFF < left >> 32 && !job.stopped.load(Relaxed)).then_some(shorter)
            };
            while let Ok(left) = self.seats[owner].0.pieces.fetch_update(Relaxed, Relaxed, take) {
                let piece = if owner == number { left & 0xFFFF_FFFF } else { (left >> 32) - 1 };
                let start = |piece: u64| {
                    (u128::from(job.iterations) * u128::from(piece) / u128::from(job.pieces)) as u64
                };
                if !(job.work)(start(piece)..start(piece + 1), number) {
                    job.stopped.store(true, Relaxed);
                }
                done += 1;
            }
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_each_iteration_once_for_callers_side_by_side() {
        thread::scope(|scope| {
            for threads in [1, 2, 3, 3, 7] {
                scope.spawn(move || {
                    for iterations in 0..300 {
                        let runs: Vec<_> = (0..iterations).map(|_| AtomicUsize::new(0)).collect();
                        assert!(share(iterations, 1 + iterations % 3, threads, &|range, number| {
                            for at in range {
                                runs[at as usize].fetch_add(1, Relaxed);
                            }
                            number < threads
                        }));
                        assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn stops_when_told() {
        assert!(!share(1000, 1, 4, &|range, _| !range.contains(&3)));
    }
}
