//! `echo PROGRAM`: the Rust half of `benchmarks/suites/pipes.py`. Prints names and nanoseconds an item.
//!
//! Each contender sends a window of items and then takes them back, from one thread, while a second
//! thread echoes them.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use alluvion_runtime::{Patience, Program, Result};

const WINDOW: u32 = 8192;
const BATCH: usize = 1024;
const STOP: u32 = u32::MAX;

/// The usual blocking queue, which signals only when its reader sleeps.
#[derive(Default)]
struct MutexQueue {
    state: Mutex<(VecDeque<u32>, bool)>,
    filled: Condvar,
}

impl MutexQueue {
    fn push(&self, item: u32) {
        let mut state = self.state.lock().unwrap();
        state.0.push_back(item);
        let is_awaited = std::mem::take(&mut state.1);
        drop(state);
        if is_awaited {
            self.filled.notify_one();
        }
    }

    fn pop(&self) -> u32 {
        let mut state = self.state.lock().unwrap();
        loop {
            if let Some(item) = state.0.pop_front() {
                return item;
            }
            state.1 = true;
            state = self.filled.wait(state).unwrap();
        }
    }
}

/// The best of several spells of about 40 ms.
fn report(name: &str, items: u32, mut round: impl FnMut()) {
    let spell = |_| {
        let (started, mut rounds) = (Instant::now(), 0);
        while started.elapsed() < Duration::from_millis(40) {
            round();
            rounds += 1;
        }
        started.elapsed().as_secs_f64() * 1e9 / f64::from(rounds * items)
    };
    println!("{name} {}", (0..12).map(spell).fold(f64::INFINITY, f64::min));
}

/// Times single items, in windows and then in round trips.
fn singly(name: &str, mut send: impl FnMut(u32), mut receive: impl FnMut() -> u32) {
    report(&format!("{name}_singly"), WINDOW, || {
        (0..WINDOW).for_each(&mut send);
        for item in 0..WINDOW {
            assert_eq!(receive(), item);
        }
    });
    report(&format!("{name}_round_trip"), 64, || {
        for item in 0..64 {
            send(item);
            assert_eq!(receive(), item);
        }
    });
}

fn main() -> Result<()> {
    let (there, back) = (MutexQueue::default(), MutexQueue::default());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::iter::repeat_with(|| there.pop())
                .take_while(|item| *item != STOP)
                .for_each(|item| back.push(item))
        });
        singly("mutex", |item| there.push(item), || back.pop());
        there.push(STOP);
    });

    let program = Program::load(std::env::args().nth(1).expect("a saved program"))?;
    let (mut source, mut sink, _run) =
        (program.pipe("source")?, program.pipe("sink")?, program.launch(&mut [])?);
    let receive = || {
        let mut item = [0; 4];
        sink.read(&mut item, &Patience::FOREVER).unwrap();
        u32::from_le_bytes(item)
    };
    singly("pipe", |item| source.write(&item.to_le_bytes(), &Patience::FOREVER).unwrap(), receive);

    let sent: Vec<u8> = (0..WINDOW).flat_map(u32::to_le_bytes).collect();
    let mut received = vec![0; sent.len()];
    report("pipe_batches", WINDOW, || {
        for batch in sent.chunks(4 * BATCH) {
            source.write(batch, &Patience::FOREVER).unwrap();
        }
        for batch in received.chunks_mut(4 * BATCH) {
            sink.read(batch, &Patience::FOREVER).unwrap();
        }
    });
    assert_eq!(received, sent);
    Ok(())
}
