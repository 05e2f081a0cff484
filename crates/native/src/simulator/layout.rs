//! The records that compiled processes and the scheduler share. Fields start every eight bytes.

use super::Arena;

/// A suspended coroutine.
pub type Handle = *mut u8;

pub const SMALL_RING_BYTES: usize = 64;

#[repr(C, align(64))]
pub struct Channel {
    /// Items ever taken and ever put.
    pub head: usize,
    pub tail: usize,
    pub capacity: usize,
    /// One less than the ring's slots, which are a power of two.
    pub mask: usize,
    pub ring: *mut u8,
    /// The process that is blocked on it, and where.
    pub waiter: Handle,
    pub suspension: usize,
    pub roomy: usize,
    /// The ring itself, if it has the declared depth and fits.
    pub small_ring: [u8; SMALL_RING_BYTES],
}

#[derive(Clone, Copy)]
pub enum ChannelField {
    Head,
    Tail,
    Capacity,
    Mask,
    Ring,
    Waiter,
    Suspension,
    Roomy,
    SmallRing,
}

/// The processes that can go on. The scheduler moves them back before the slots run out.
#[repr(C)]
pub struct Queue {
    /// What a process that failed returned. It also empties the queue.
    pub status: i64,
    pub head: *mut Handle,
    pub tail: *mut Handle,
    /// Where the head must stop, for the scheduler to poll.
    pub last: *mut Handle,
    /// Gives a process memory for its frame and its arrays, or null.
    pub allocate: unsafe extern "C" fn(*mut Queue, usize) -> *mut u8,
    pub arena: *mut Arena,
}

#[derive(Clone, Copy)]
pub enum QueueField {
    Status,
    Head,
    Tail,
    Last,
    Allocate,
}

/// Where a process last gave up its turn, at a call that does not block.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Poll {
    pub channel: *const Channel,
    pub suspension: usize,
}
