//! Keeps each host pipe's channel a mirror of the ring that the host sees, so that the pipe holds
//! exactly its depth and compiled code needs no atomics. `unsafe` because it shares the channels
//! with that code.
#![allow(unsafe_code)]

use std::ptr;

use alluvion_dataflow::Network;
use alluvion_ir::{HostLink, Outlook};

use super::layout::{Channel, Queue};

struct Mirror {
    channel: *mut Channel,
    item_bytes: usize,
    to_device: bool,
    /// The kernel's count of items, as the host knows it.
    published: usize,
}

impl Mirror {
    /// Copies between the host's bytes and the slots from item `first` on.
    unsafe fn copy(&self, first: usize, host: &mut [u8]) {
        // SAFETY: the ring has `mask + 1` slots, and the host's run is no longer than the capacity.
        unsafe {
            let Channel { ring, mask, .. } = *self.channel;
            let start = (first & mask) * self.item_bytes;
            let (before, after) = host.split_at_mut(host.len().min((mask + 1) * self.item_bytes - start));
            for (own, host) in
                [(ring.add(start), before), (ring, after)].into_iter().filter(|part| !part.1.is_empty())
            {
                let (source, target) =
                    if self.to_device { (host.as_mut_ptr(), own) } else { (own, host.as_mut_ptr()) };
                ptr::copy_nonoverlapping(source, target, host.len());
            }
        }
    }
}

pub struct Exchange {
    link: Box<dyn HostLink>,
    mirrors: Vec<Mirror>,
    queue: *mut Queue,
    watched: Vec<usize>,
}

impl Exchange {
    pub fn new(link: Box<dyn HostLink>) -> Self {
        Self { link, mirrors: Vec::new(), queue: ptr::null_mut(), watched: Vec::new() }
    }

    /// # Safety
    /// The channels must be new, and outlive every later call; so must the queue, `publish` apart.
    pub(super) unsafe fn attach(&mut self, network: &Network, channels: *mut Channel, queue: *mut Queue) {
        self.queue = queue;
        for (number, (channel, pipe)) in network.host_pipes.iter().enumerate() {
            let item_bytes = pipe.port.array.bytes();
            let capacity = pipe.depth.min(self.link.capacity(number) / item_bytes);
            // SAFETY: the caller's promise.
            let channel = unsafe { &mut *channels.add(*channel) };
            // Not from zero, because the host's ring may still hold an earlier run's items.
            (channel.capacity, channel.head, channel.tail) = (capacity, capacity, capacity);
            self.mirrors.push(Mirror { channel, item_bytes, to_device: pipe.to_device, published: capacity });
        }
        self.synchronise();
    }

    /// Shows the host what the kernels have done. Room comes first: a host that has an item's
    /// answer may count on that item's slot being free.
    pub fn publish(&mut self) {
        for to_device in [true, false] {
            for (number, mirror) in
                self.mirrors.iter_mut().enumerate().filter(|(_, mirror)| mirror.to_device == to_device)
            {
                // SAFETY: see `attach`. No process is in the middle of a stream call.
                let count =
                    unsafe { if to_device { (*mirror.channel).head } else { (*mirror.channel).tail } };
                let bytes = (count - mirror.published) * mirror.item_bytes;
                let mut copied = 0;
                while !to_device && copied < bytes {
                    let room = self.link.run(number, copied);
                    let length = room.len().min(bytes - copied);
                    let first = mirror.published + if copied == 0 { 0 } else { copied / mirror.item_bytes };
                    // SAFETY: as above.
                    unsafe { mirror.copy(first, &mut room[..length]) };
                    copied += length;
                }
                if bytes > 0 {
                    self.link.advance(number, bytes);
                }
                mirror.published = count;
            }
        }
    }

    /// Publishes, takes in what the host has done, and readies the processes that waited for it.
    pub fn synchronise(&mut self) {
        self.publish();
        for (number, mirror) in self.mirrors.iter().enumerate() {
            let owned = self.link.refresh(number) / mirror.item_bytes;
            // SAFETY: as in `publish`. The queue has a slot for every process.
            unsafe {
                let channel = mirror.channel;
                while mirror.to_device && (*channel).tail - (*channel).head < owned {
                    let arrived =
                        self.link.run(number, ((*channel).tail - (*channel).head) * mirror.item_bytes);
                    mirror.copy((*channel).tail, arrived);
                    (*channel).tail += arrived.len() / mirror.item_bytes;
                }
                if !mirror.to_device {
                    (*channel).head = (*channel).tail + owned - (*channel).capacity;
                }
                if owned > 0 && !(*channel).waiter.is_null() {
                    let queue = &mut *self.queue;
                    queue.tail.write(std::mem::take(&mut (*channel).waiter));
                    queue.tail = queue.tail.add(1);
                }
            }
        }
    }

    /// Whether a process is blocked on a host pipe.
    pub fn is_awaited(&self) -> bool {
        // SAFETY: see `attach`.
        self.mirrors.iter().any(|mirror| unsafe { !(*mirror.channel).waiter.is_null() })
    }

    /// Waits for the host to move a pipe that a process is blocked on, or any if processes poll.
    pub fn wait(&mut self, polls: bool, explain: &dyn Fn() -> Vec<Outlook>) {
        // SAFETY: see `attach`.
        let matters = |number: &usize| polls || unsafe { !(*self.mirrors[*number].channel).waiter.is_null() };
        self.watched.clear();
        self.watched.extend((0..self.mirrors.len()).filter(matters));
        self.link.wait(&self.watched, explain);
    }
}
