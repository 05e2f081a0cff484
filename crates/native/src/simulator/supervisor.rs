//! Lets other code, such as the timed simulator, hold the loose ends of a region's streams and decide
//! when its processes go on. `unsafe` because it shares the channels with compiled code.
#![allow(unsafe_code)]

use alluvion_ir::Fault;
use rustc_hash::FxHashMap;

use super::Region;
use super::layout::{Channel, Queue};

pub trait Supervisor {
    fn signal(&mut self, values: &[i64]);
    /// Called whenever no process of a supervised region can go on. If it readies none, the region ends.
    fn serve(&mut self, taps: &mut Taps) -> Result<(), Fault>;
}

/// The channels of a region whose processes are all suspended or finished.
pub struct Taps<'run> {
    region: &'run Region,
    channels: &'run mut [Channel],
    queue: &'run mut Queue,
    /// A hash of all that the processes remember.
    pub fingerprint: &'run dyn Fn() -> u64,
    /// What that hash costs, in pages of memory.
    pub fingerprint_cost: usize,
}

impl<'run> Taps<'run> {
    /// # Safety
    /// The channels and the queue must be the region's, and no process may run while this lives.
    pub(super) unsafe fn new(
        region: &'run Region,
        channels: *mut Channel,
        queue: *mut Queue,
        fingerprint: &'run dyn Fn() -> u64,
        fingerprint_cost: usize,
    ) -> Self {
        // SAFETY: the caller's promise.
        let (channels, queue) =
            unsafe { (std::slice::from_raw_parts_mut(channels, region.network.channels.len()), &mut *queue) };
        Self { region, channels, queue, fingerprint, fingerprint_cost }
    }

    pub fn any_ready(&self) -> bool {
        self.queue.head < self.queue.tail
    }

    fn item_bytes(&self, channel: usize) -> usize {
        self.region.item_bytes[self.region.network.channels[channel].stream]
    }

    fn wake(&mut self, channel: usize) {
        let waiter = std::mem::take(&mut self.channels[channel].waiter);
        if !waiter.is_null() {
            // SAFETY: the queue has a slot for every process.
            unsafe { self.queue.tail.write(waiter) };
            self.queue.tail = self.queue.tail.wrapping_add(1);
        }
    }

    /// Moves all the items of a channel of 64-bit integers to the end of `words`.
    pub fn take(&mut self, channel: usize, words: &mut Vec<i64>) {
        let Channel { head, tail, mask, ring, .. } = self.channels[channel];
        if head == tail {
            return;
        }
        assert_eq!(self.item_bytes(channel), size_of::<i64>());
        let before_wrap = (tail - head).min(mask + 1 - (head & mask));
        for (start, count) in [(head & mask, before_wrap), (0, tail - head - before_wrap)] {
            // SAFETY: those slots were written, and a ring is aligned to a cache line.
            words.extend_from_slice(unsafe {
                std::slice::from_raw_parts(ring.cast::<i64>().add(start), count)
            });
        }
        self.channels[channel].head = tail;
        self.wake(channel);
    }

    /// Puts an item into an empty channel of `bool`.
    pub fn give(&mut self, channel: usize, item: bool) {
        let Channel { head, tail, mask, ring, .. } = self.channels[channel];
        assert!(head == tail && self.item_bytes(channel) == 1);
        // SAFETY: the ring has `mask + 1` slots.
        unsafe { ring.add(tail & mask).write(item.into()) };
        self.channels[channel].tail += 1;
        self.wake(channel);
    }

    pub fn has_items(&self, channel: usize) -> bool {
        self.channels[channel].head != self.channels[channel].tail
    }

    /// Enlarges the full rings that hold up the writers of these channels, or the writers that those wait for.
    /// `sleepers` are processes that wait for the supervisor, each with the channels that it needs an item from.
    pub fn make_room_for(
        &mut self,
        mut channels: Vec<usize>,
        mut sleepers: FxHashMap<usize, &[usize]>,
    ) -> Result<(), Fault> {
        if channels.is_empty() {
            return Ok(());
        }
        let network = &self.region.network;
        let mut waits = vec![None; network.processes.len()];
        for (number, ends) in network.channels.iter().enumerate() {
            let waiter = if self.has_items(number) { ends.writer } else { ends.reader };
            if let Some(waiter) = waiter.filter(|_| !self.channels[number].waiter.is_null()) {
                waits[waiter] = Some(number);
            }
        }
        while let Some(channel) = channels.pop() {
            let Some(writer) = network.channels[channel].writer else { continue };
            channels.extend(sleepers.remove(&writer).unwrap_or_default());
            if let Some(awaited) = waits[writer].take() {
                if self.has_items(awaited) {
                    self.enlarge(awaited)?;
                }
                channels.push(awaited);
            }
        }
        Ok(())
    }

    fn enlarge(&mut self, channel: usize) -> Result<(), Fault> {
        let (bytes, own) =
            ((self.channels[channel].mask + 1) * self.item_bytes(channel), &mut self.channels[channel]);
        // SAFETY: the arena outlives the run. Every item keeps its slot in one half or the other.
        unsafe {
            let ring = (*self.queue.arena)
                .take(2 * bytes)
                .ok_or_else(|| Fault::out_of_memory(2 * bytes, &self.region.span))?;
            for half in [ring, ring.add(bytes)] {
                half.copy_from_nonoverlapping(own.ring, bytes);
            }
            own.ring = ring;
        }
        (own.capacity, own.mask) = (2 * (own.mask + 1), 2 * own.mask + 1);
        self.wake(channel);
        Ok(())
    }
}
