//! The records that compiled processes and the scheduler share. Every field is eight bytes long.

use super::Arena;

/// A suspended coroutine.
pub type Handle = *mut u8;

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
}

/// The processes that can go on. There is a slot for each, so it is never full.
#[repr(C)]
pub struct Queue {
    /// What the last process to finish returned.
    pub status: i64,
    pub head: usize,
    pub tail: usize,
    pub mask: usize,
    pub slots: *mut Handle,
    /// Gives a process memory for its frame and its arrays, or null.
    pub allocate: unsafe extern "C" fn(*mut Queue, usize) -> *mut u8,
    pub arena: *mut Arena,
}

#[derive(Clone, Copy)]
pub enum QueueField {
    Status,
    Head,
    Tail,
    Mask,
    Slots,
    Allocate,
}

/// Where a process last gave up its turn, at a call that does not block.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Poll {
    pub channel: *const Channel,
    pub suspension: usize,
}
