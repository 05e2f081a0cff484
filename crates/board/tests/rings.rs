//! The ring's and the doorbell's own source, under a model checker that tries every interleaving.

#[expect(dead_code)]
#[path = "../src/cursor.rs"]
mod cursor;
#[path = "../src/doorbell.rs"]
mod doorbell;

mod sync {
    use std::sync::atomic::Ordering::SeqCst;

    pub use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub use loom::sync::{Condvar, Mutex};

    pub fn light_fence() {
        loom::sync::atomic::fence(SeqCst);
    }

    pub fn heavy_fence() {
        loom::sync::atomic::fence(SeqCst);
    }
}

use cursor::{Counters, Cursor, Side};
use doorbell::Doorbell;
use loom::cell::UnsafeCell;
use loom::sync::Arc;

struct Model {
    counters: Counters,
    slots: Vec<UnsafeCell<usize>>,
    /// One for each side to sleep on.
    bells: [Doorbell; 2],
}

impl Model {
    fn new(capacity: usize) -> Arc<Self> {
        let slots = (0..capacity).map(|_| UnsafeCell::new(usize::MAX)).collect();
        Arc::new(Self { counters: Counters::new(capacity), slots, bells: Default::default() })
    }

    /// Moves the numbers below `count`. The checker reports a slot that both sides may touch at
    /// once, and a sleep that nothing ends.
    #[expect(unsafe_code)]
    fn serve(&self, side: Side, count: usize, batch: usize) {
        let (mut cursor, mut next) = (Cursor::new(side), 0);
        while next < count {
            let window = cursor.window(&self.counters).take(batch.min(count - next));
            let moved = window.len();
            for (slot, number) in window.zip(next..) {
                match side {
                    Side::Producer => self.slots[slot].with_mut(|slot| unsafe { *slot = number }),
                    Side::Consumer => assert_eq!(self.slots[slot].with(|slot| unsafe { *slot }), number),
                }
            }
            if moved == 0 {
                self.bells[side as usize].sleep(|| cursor.has_news(&self.counters), || {}, None);
            } else {
                assert_eq!(cursor.advance(&self.counters, moved), moved);
                self.bells[1 - side as usize].ring();
                next += moved;
            }
        }
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(3);
    checker.check(model);
}

#[test]
fn no_item_is_lost_or_torn_and_no_sleeper_is_forgotten() {
    for (capacity, count, batches) in [(1, 2, [1, 1]), (2, 3, [1, 2]), (3, 5, [2, 3])] {
        check(move || {
            let model = Model::new(capacity);
            let other = model.clone();
            let producer = loom::thread::spawn(move || other.serve(Side::Producer, count, batches[0]));
            model.serve(Side::Consumer, count, batches[1]);
            producer.join().unwrap();
        });
    }
}

/// The runtime reports a deadlock on the strength of this.
#[test]
fn a_consumer_that_is_asleep_after_a_ring_has_taken_everything() {
    check(|| {
        let model = Model::new(2);
        let other = model.clone();
        let consumer = loom::thread::spawn(move || other.serve(Side::Consumer, 2, 2));
        let (mut cursor, bell) = (Cursor::new(Side::Producer), &model.bells[Side::Consumer as usize]);
        for number in 0..2 {
            #[expect(unsafe_code)]
            model.slots[number].with_mut(|slot| unsafe { *slot = number });
            cursor.advance(&model.counters, 1);
            bell.ring();
            if bell.is_asleep() {
                assert_eq!(cursor.refresh(&model.counters), 2);
            }
        }
        consumer.join().unwrap();
    });
}
