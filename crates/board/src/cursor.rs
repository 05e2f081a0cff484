//! Which bytes of a lock-free ring belong to its one producer, and which to its one consumer.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::AtomicUsize;

/// Processors fetch cache lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Alone(AtomicUsize);

/// How many bytes each end has passed, wrapping.
pub struct Counters {
    passed: [Alone; 2],
    capacity: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Producer,
    Consumer,
}

impl Counters {
    pub fn new(capacity: usize) -> Self {
        Self { passed: Default::default(), capacity }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The count that `side` may advance to.
    fn limit(&self, side: Side) -> usize {
        match side {
            Side::Producer => {
                self.passed[Side::Consumer as usize].0.load(Acquire).wrapping_add(self.capacity)
            }
            Side::Consumer => self.passed[Side::Producer as usize].0.load(Acquire),
        }
    }

    /// Whether `side` has room or data. Any thread may ask.
    pub fn is_ready(&self, side: Side) -> bool {
        self.passed[side as usize].0.load(Acquire) != self.limit(side)
    }
}

/// One end's private view. It reads the other end's counter only when it runs out.
#[derive(Clone, Copy)]
pub struct Cursor {
    side: Side,
    passed: usize,
    offset: usize,
    known: usize,
    moved: bool,
}

impl Cursor {
    pub fn new(side: Side) -> Self {
        Self { side, passed: 0, offset: 0, known: 0, moved: false }
    }

    /// All the bytes that this end owns now.
    #[inline]
    pub fn refresh(&mut self, counters: &Counters) -> usize {
        self.known = counters.limit(self.side).wrapping_sub(self.passed);
        self.known
    }

    /// Whether the other end has moved since the last refresh.
    #[inline]
    pub fn has_news(&self, counters: &Counters) -> bool {
        counters.limit(self.side).wrapping_sub(self.passed) != self.known
    }

    /// The owned bytes after the first `skip`, as far as they are known and contiguous.
    #[inline]
    pub fn run(&self, counters: &Counters, skip: usize) -> Range<usize> {
        let skip = skip.min(self.known);
        let start = self.offset + skip;
        let start = if start >= counters.capacity { start - counters.capacity } else { start };
        start..counters.capacity.min(start + self.known - skip)
    }

    /// The next owned bytes. Asking twice in a row gives all that there are.
    #[inline]
    pub fn window(&mut self, counters: &Counters) -> Range<usize> {
        if !std::mem::take(&mut self.moved) || self.known == 0 {
            self.refresh(counters);
        }
        self.run(counters, 0)
    }

    /// Hands over as many of `bytes` as this end owns, and gives that number.
    #[inline]
    pub fn advance(&mut self, counters: &Counters, bytes: usize) -> usize {
        let bytes = if bytes > self.known { bytes.min(self.refresh(counters)) } else { bytes };
        self.offset = self.run(counters, bytes).start;
        (self.passed, self.known, self.moved) = (self.passed.wrapping_add(bytes), self.known - bytes, true);
        counters.passed[self.side as usize].0.store(self.passed, Release);
        bytes
    }
}
