//! One channel, with times in place of items.

/// For an item: the cycle from which it can be read, and the one from which its place is free again.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub filled: u64,
    pub freed: u64,
}

pub const NOBODY: u32 = u32::MAX;
/// A ring starts this small, however deep its stream, which keeps the two ends close and the state short.
const FIRST_SIZE: usize = 8;

/// The ring has room for the unread items, and remembers the last `peak` gets: no earlier one can hold up a put.
#[derive(Clone, Copy)]
pub struct Queue {
    pub puts: usize,
    pub gets: usize,
    pub depth: usize,
    /// The most places that were in use at once, counting one that is freed as another is filled.
    pub peak: usize,
    /// Where the ring starts among all slots, and its size less one.
    pub start: usize,
    pub mask: usize,
    /// Items that a jump skipped, which `puts` and `gets` leave out.
    pub skipped: u64,
    /// The instance that waits for the other end.
    pub waiter: u32,
    /// Whether its group lists it as having too small a ring.
    pub is_listed: bool,
}

impl Queue {
    pub fn new(depth: usize, slots: &mut Vec<Slot>) -> Self {
        let (start, size) = (slots.len(), depth.min(FIRST_SIZE).next_power_of_two());
        slots.resize(start + size, Slot::default());
        Self {
            puts: 0,
            gets: 0,
            depth,
            peak: 1,
            start,
            mask: size - 1,
            skipped: 0,
            waiter: NOBODY,
            is_listed: false,
        }
    }

    #[inline(always)]
    pub fn place(&self, item: usize) -> usize {
        self.start + (item & self.mask)
    }

    #[inline]
    pub fn held(&self) -> usize {
        self.puts - self.gets
    }

    /// Whether only the size of the ring holds up a put.
    #[inline]
    pub fn needs_larger_ring(&self) -> bool {
        self.held() > self.mask && self.held() < self.depth
    }

    /// The cycle from which the next get or put can happen, if that is known.
    #[inline(always)]
    pub fn allows(&self, writes: bool, slots: &[Slot]) -> Option<u64> {
        let held = self.held();
        match writes {
            false => (held > 0).then(|| slots[self.place(self.gets)].filled),
            true if held >= self.depth || held > self.mask => None,
            true if held + self.peak < self.depth => Some(0),
            true => Some(slots[self.place(self.puts.wrapping_sub(self.depth))].freed),
        }
    }

    #[inline(always)]
    pub fn call(&mut self, writes: bool, cycle: u64, slots: &mut Vec<Slot>) {
        if writes {
            slots[self.place(self.puts)].filled = cycle + 1;
            self.puts += 1;
        } else {
            if self.peak < self.depth && self.raises_peak(self.gets, self.peak, slots) {
                self.peak += 1;
                if self.peak > self.mask + 1 {
                    self.grow(slots);
                }
            }
            slots[self.place(self.gets)].freed = cycle + 1;
            self.gets += 1;
        }
    }

    /// Whether an item was put before the place of the one `peak` before it was free.
    #[inline(always)]
    fn raises_peak(&self, item: usize, peak: usize, slots: &[Slot]) -> bool {
        slots[self.place(item.wrapping_sub(peak))].freed >= slots[self.place(item)].filled
    }

    /// The peak, with the items that were never read.
    pub fn final_peak(&self, slots: &[Slot]) -> usize {
        let raise = |peak: usize, item| {
            peak + usize::from(item >= self.gets + peak || self.raises_peak(item, peak, slots))
        };
        if self.puts == 0 { 0 } else { (self.gets..self.puts).fold(self.peak, raise) }
    }

    /// Doubles the ring. Every time keeps its slot in one half or the other.
    #[cold]
    pub fn grow(&mut self, slots: &mut Vec<Slot>) {
        let (old, start) = (self.start..=self.start + self.mask, slots.len());
        slots.extend_from_within(old.clone());
        slots.extend_from_within(old);
        (self.start, self.mask) = (start, 2 * self.mask + 1);
    }

    /// Empties it for another run of its region, whose times are all later.
    pub fn clear(&mut self, slots: &mut Vec<Slot>) {
        self.peak = self.final_peak(slots).max(1);
        while self.peak > self.mask + 1 {
            self.grow(slots);
        }
        (self.gets, self.waiter, self.is_listed) = (self.puts, NOBODY, false);
    }
}
