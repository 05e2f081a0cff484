//! A lock-free ring of bytes. `unsafe` because its two ends share one allocation.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::cursor::{Counters, Cursor, Side};
use crate::lock;

pub struct Ring {
    counters: Counters,
    /// Wide, so that any item is aligned.
    storage: Box<[UnsafeCell<u128>]>,
    /// The cursor of each end that nobody holds.
    parked: Mutex<[Option<Cursor>; 2]>,
}

// SAFETY: each end is held once at most, and reaches only the bytes that its cursor owns.
unsafe impl Sync for Ring {}

impl Ring {
    /// `None` if there is no memory for it.
    pub fn new(bytes: usize) -> Option<Arc<Self>> {
        // Pages that come zeroed cost nothing until an item reaches them.
        let storage = bytemuck::try_zeroed_slice_box(bytes.div_ceil(16)).ok()?;
        let parked = Mutex::new([Side::Producer, Side::Consumer].map(|side| Some(Cursor::new(side))));
        Some(Arc::new(Self { counters: Counters::new(bytes), storage, parked }))
    }

    /// `None` while that end is held.
    pub fn end(self: &Arc<Self>, side: Side) -> Option<End> {
        lock(&self.parked)[side as usize].take().map(|cursor| End { ring: self.clone(), side, cursor })
    }

    pub fn is_ready(&self, side: Side) -> bool {
        self.counters.is_ready(side)
    }
}

/// Aligned so that the two threads' cursors share no cache line.
#[repr(align(128))]
pub struct End {
    ring: Arc<Ring>,
    side: Side,
    cursor: Cursor,
}

impl End {
    #[inline]
    fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        let start = UnsafeCell::raw_get(self.ring.storage.as_ptr()).cast::<u8>();
        // SAFETY: the range comes from the cursor, so it is in bounds and the other end keeps out.
        unsafe { std::slice::from_raw_parts_mut(start.add(range.start), range.len()) }
    }

    pub fn capacity(&self) -> usize {
        self.ring.counters.capacity()
    }

    /// See [`Cursor::has_news`].
    #[inline]
    pub fn has_news(&self) -> bool {
        self.cursor.has_news(&self.ring.counters)
    }

    /// See [`Cursor::window`].
    #[inline]
    pub fn window(&mut self) -> &mut [u8] {
        let range = self.cursor.window(&self.ring.counters);
        self.bytes(range)
    }

    /// See [`Cursor::refresh`].
    #[inline]
    pub fn refresh(&mut self) -> usize {
        self.cursor.refresh(&self.ring.counters)
    }

    /// See [`Cursor::run`].
    #[inline]
    pub fn run(&mut self, skip: usize) -> &mut [u8] {
        self.bytes(self.cursor.run(&self.ring.counters, skip))
    }

    /// See [`Cursor::advance`].
    #[inline]
    pub fn advance(&mut self, bytes: usize) -> usize {
        self.cursor.advance(&self.ring.counters, bytes)
    }
}

impl Drop for End {
    fn drop(&mut self) {
        lock(&self.ring.parked)[self.side as usize] = Some(self.cursor);
    }
}
