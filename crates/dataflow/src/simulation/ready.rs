//! The processes that can go on.

/// A set that gives out its members in *sweeps*, from the least to the greatest. Processes are numbered
/// mostly along the flow of data, so such sweeps soon repeat, and a steady state can be noticed.
#[derive(Default)]
pub struct ReadySet {
    /// A bit for each process.
    words: Vec<u64>,
    /// Where the present sweep goes on.
    next: usize,
}

impl ReadySet {
    /// All of `count` processes.
    pub fn full(count: usize) -> Self {
        let mut set = Self { words: vec![0; count.div_ceil(64)], next: 0 };
        for process in 0..count {
            set.insert(process);
        }
        set
    }

    #[inline(always)]
    pub fn insert(&mut self, process: usize) {
        self.words[process / 64] |= 1 << (process % 64);
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|word| *word == 0)
    }

    /// Takes out the next member of this sweep. After `None`, a new sweep begins.
    #[inline(always)]
    pub fn take_next(&mut self) -> Option<usize> {
        let (mut position, mut ahead) = (self.next / 64, u64::MAX << (self.next % 64));
        while let Some(word) = self.words.get_mut(position) {
            if *word & ahead != 0 {
                let bit = (*word & ahead).trailing_zeros() as usize;
                *word &= !(1 << bit);
                self.next = position * 64 + bit + 1;
                return Some(self.next - 1);
            }
            (position, ahead) = (position + 1, u64::MAX);
        }
        self.next = 0;
        None
    }
}
