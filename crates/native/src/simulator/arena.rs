//! Memory for one run of a region. The next run uses it again, which saves the page faults.

use std::mem::MaybeUninit;

const LINE: usize = 64;
const CHUNK_LINES: usize = 1 << 12;

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only reached through pointers")] [u8; LINE]);

#[derive(Default)]
pub struct Arena {
    chunks: Vec<Vec<MaybeUninit<Line>>>,
    /// The chunk in use, and the lines of it that are taken.
    next: (usize, usize),
    /// The start and size of what [`Self::take`] has given since this was last cleared.
    pub taken: Vec<(*mut u8, usize)>,
    /// The size of the last request that failed.
    pub refused: usize,
}

// SAFETY: `taken` only points into the chunks, which move with it.
#[expect(unsafe_code)]
unsafe impl Send for Arena {}

impl Arena {
    pub fn mark(&self) -> (usize, usize) {
        self.next
    }

    /// Frees all that was taken after the mark.
    pub fn release(&mut self, mark: (usize, usize)) {
        self.next = mark;
        self.taken.clear();
    }

    /// Memory that is aligned to a cache line, and holds anything.
    pub fn take(&mut self, bytes: usize) -> Option<*mut u8> {
        let lines = bytes.div_ceil(LINE);
        self.refused = bytes;
        while self.chunks.get(self.next.0).is_some_and(|chunk| chunk.capacity() - self.next.1 < lines) {
            self.next = (self.next.0 + 1, 0);
        }
        if self.next.0 == self.chunks.len() {
            let mut chunk = Vec::new();
            chunk.try_reserve_exact(lines.max(CHUNK_LINES)).ok()?;
            self.chunks.push(chunk);
        }
        let start = self.chunks[self.next.0].as_mut_ptr().wrapping_add(self.next.1).cast();
        self.next.1 += lines;
        self.taken.push((start, bytes));
        Some(start)
    }
}
