//! One run of a region. `unsafe` because it shares raw memory with compiled code.
#![allow(unsafe_code)]

use std::cell::LazyCell;
use std::ffi::c_void;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::offset_of;
use std::{ptr, slice};

use alluvion_dataflow::{Repetition, Wait};
use alluvion_ir::Fault;
use rustc_hash::FxHashMap;

use super::layout::{Channel, Handle, Poll, Queue, SMALL_RING_BYTES};
use super::{Arena, Exchange, Operand, Region, Supervisor, Suspension, Taps};
use crate::context::{INTERRUPTED, Slice};

/// Turns between two polls of the environment.
const TURNS: usize = 1 << 12;
/// Roomy rings together stay about this large, so that they stay in the cache.
const RING_BYTES: usize = 1 << 20;
const RING_ITEMS: std::ops::RangeInclusive<usize> = 64..=super::ROOMY_ITEMS;
const LARGEST_RING_BYTES: usize = 1 << 14;

/// Resumes ready processes, up to the queue's last slot or until one fails.
pub type Drain = unsafe extern "C" fn(*mut Queue);
/// Makes a process that is ready to begin, from the context and its arguments.
type Start = unsafe extern "C" fn(*mut c_void, *mut Queue, *mut Poll, *const Slice) -> Handle;

/// What a region needs from the run of the whole program.
pub struct Host<'run> {
    pub context: *mut c_void,
    pub table: *const Slice,
    pub storage: *const *mut u8,
    pub drain: Drain,
    pub suspensions: &'run [Suspension],
    /// The `Stateful` variables.
    pub state: Vec<(*mut u8, usize)>,
    /// The other ends of the region's host pipes. `poll` synchronises it.
    pub exchange: Option<*mut Exchange>,
    pub supervisor: Option<*mut (dyn Supervisor + 'run)>,
    /// Gives a status, as compiled code does.
    pub poll: &'run dyn Fn() -> i32,
}

pub enum Stop {
    /// What compiled code returned.
    Status(i32),
    Fault(Fault),
}

unsafe extern "C" fn allocate(queue: *mut Queue, bytes: usize) -> *mut u8 {
    // SAFETY: a process passes back the queue that it was started with.
    unsafe { (*(*queue).arena).take(bytes).unwrap_or(ptr::null_mut()) }
}

impl Region {
    /// Runs every process to its end, and gives a warning if items are left.
    ///
    /// # Safety
    /// `host` must come from the code that was emitted with this region.
    pub unsafe fn run(&self, host: &Host, arena: &mut Arena) -> Result<Option<String>, Stop> {
        if host.exchange.is_none() {
            self.network.require_no_host().map_err(Stop::Fault)?;
        }
        arena.release((0, 0));
        // SAFETY: the caller's promise; each written array is as large as the table says.
        let counts = unsafe {
            match &self.rings {
                None => self.attempt(host, arena, None)?,
                Some(rings) if rings.proven => self.attempt(host, arena, Some(&rings.roomy))?,
                Some(rings) => {
                    let mut saved = Vec::new();
                    for (start, bytes) in self.written_memory(host) {
                        let copy = arena.take(bytes).ok_or_else(|| self.no_memory(bytes))?;
                        copy.copy_from_nonoverlapping(start, bytes);
                        saved.push((start, copy, bytes));
                    }
                    let mark = arena.mark();
                    let fits = |(channel, count): (usize, &usize)| *count <= self.network.depth(channel);
                    match self.attempt(host, arena, Some(&rings.roomy)) {
                        Ok(counts) if counts.iter().enumerate().all(fits) => counts,
                        Err(Stop::Status(INTERRUPTED)) => {
                            return Err(Stop::Status(INTERRUPTED));
                        }
                        // Only the declared depths can say what went wrong first.
                        _ => {
                            for (start, copy, bytes) in saved {
                                start.copy_from_nonoverlapping(copy, bytes);
                            }
                            arena.release(mark);
                            self.attempt(host, arena, None)?
                        }
                    }
                }
            }
        };
        Ok(self.network.leftovers(counts.into_iter()))
    }

    fn no_memory(&self, bytes: usize) -> Stop {
        Stop::Fault(Fault::out_of_memory(bytes, &self.span))
    }

    unsafe fn written_memory(&self, host: &Host) -> Vec<(*mut u8, usize)> {
        // SAFETY: the region's code filled these entries.
        let entry = |position: usize| unsafe { &*host.table.add(position) };
        self.written
            .iter()
            .map(|(position, bytes)| (entry(*position).0, entry(*position).1 * bytes))
            .collect()
    }

    fn channels(&self, arena: &mut Arena, roomy: Option<&[bool]>) -> Result<*mut Channel, Stop> {
        let network = &self.network;
        let is_roomy = |number: usize| network.supervised || roomy.is_some_and(|roomy| roomy[number]);
        let item_bytes = |number: usize| self.item_bytes[network.channels[number].stream];
        let row: usize = (0..network.channels.len()).filter(|number| is_roomy(*number)).map(item_bytes).sum();
        let items = (RING_BYTES / row.max(1)).clamp(*RING_ITEMS.start(), *RING_ITEMS.end());
        let mut take = |bytes: usize| arena.take(bytes).ok_or_else(|| self.no_memory(bytes));
        let channels: *mut Channel = take(network.channels.len() * size_of::<Channel>())?.cast();
        for (number, ends) in network.channels.iter().enumerate() {
            let (depth, roomy) = (network.depth(number), is_roomy(number));
            let wanted =
                if roomy { items.min(LARGEST_RING_BYTES / item_bytes(number)).max(depth + 1) } else { depth };
            let slots = wanted.next_power_of_two();
            // An odd line keeps the rings of one loop from falling into the same sets of the cache.
            let bytes = slots.saturating_mul(item_bytes(number)).saturating_add(if roomy { 64 } else { 0 });
            let small =
                channels.wrapping_add(number).cast::<u8>().wrapping_add(offset_of!(Channel, small_ring));
            let ring = if bytes > SMALL_RING_BYTES && ends.writer.or(ends.reader).is_some() {
                take(bytes)?
            } else {
                small
            };
            let capacity = if roomy { slots } else { depth };
            let channel = Channel {
                head: 0,
                tail: 0,
                capacity,
                mask: slots - 1,
                ring,
                waiter: ptr::null_mut(),
                suspension: 0,
                roomy: (roomy && !network.supervised).into(),
                small_ring: [0; _],
            };
            // SAFETY: room for every channel was just taken.
            unsafe { channels.add(number).write(channel) };
        }
        Ok(channels)
    }

    /// Gives the number of items left in each channel.
    unsafe fn attempt(
        &self,
        host: &Host,
        arena: &mut Arena,
        roomy: Option<&[bool]>,
    ) -> Result<Vec<usize>, Stop> {
        let first_channel = self.channels(arena, roomy)?;
        arena.taken.clear();
        let count = self.launches.len();
        // At most `count` wait at once, so a drain cannot pass the end if it starts in the first `count`.
        let mut slots = vec![ptr::null_mut(); 2 * count + TURNS + 1];
        let slots = slots.as_mut_ptr();
        let mut polls = vec![Poll { channel: ptr::null(), suspension: 0 }; count];
        let mut queue =
            Queue { status: 0, head: slots, tail: slots.wrapping_add(count), last: slots, allocate, arena };
        let (queue, polls) = (&raw mut queue, polls.as_mut_ptr());
        let (mut handles, mut arguments) = (Vec::with_capacity(count), Vec::new());
        // SAFETY: the launches were recorded while the code was emitted, so each lists a process's
        // function and the arguments that it reads. The shared records are reached only through raw
        // pointers while that code runs, and outlive every process.
        unsafe {
            for (number, launch) in self.launches.iter().enumerate() {
                arguments.clear();
                arguments.extend(launch.iter().map(|operand| match operand {
                    Operand::Table(position) => host.table.add(*position).read(),
                    Operand::Storage(position) => Slice(host.storage.add(*position).read(), 1),
                    Operand::Constant(raw) => Slice(ptr::from_ref(raw).cast_mut().cast(), 1),
                    Operand::Channel(number) => Slice(first_channel.add(*number).cast(), 1),
                }));
                let start = std::mem::transmute::<*mut u8, Start>(arguments[0].0);
                let handle = start(host.context, queue, polls.add(number), arguments.as_ptr().add(1));
                if handle.is_null() {
                    return Err(self.no_memory((*(*queue).arena).refused));
                }
                slots.add(number).write(handle);
                handles.push(handle);
            }
            let channels = || slice::from_raw_parts(first_channel, self.network.channels.len());
            let ready = move || {
                slice::from_raw_parts((*queue).head, (*queue).tail.offset_from_unsigned((*queue).head)).iter()
            };
            let mut memory = Vec::new();
            if self.network.polls || self.network.supervised {
                memory =
                    [(*(*queue).arena).taken.clone(), self.written_memory(host), host.state.clone()].concat();
            }
            let interval = 1 + memory.iter().map(|(_, bytes)| bytes).sum::<usize>() / TURNS;
            let numbers = LazyCell::new(|| handles.into_iter().zip(0..).collect::<FxHashMap<_, _>>());
            let blocked = || channels().iter().filter(|channel| !channel.waiter.is_null());
            let waits = || {
                let blocked = blocked().map(|channel| {
                    (numbers[&channel.waiter], Poll { channel, suspension: channel.suspension })
                });
                let polling = ready().map(|handle| (numbers[handle], polls.add(numbers[handle]).read()));
                let mut waits = vec![None; count];
                for (number, poll) in blocked.chain(polling) {
                    let Suspension { writes, polls, span } = host.suspensions[poll.suspension].clone();
                    let channel = poll.channel.offset_from_unsigned(first_channel);
                    waits[number] = Some(Wait { channel, writes, polls, span });
                }
                waits
            };
            let fingerprint = || {
                let mut hasher = DefaultHasher::new();
                ready().as_slice().hash(&mut hasher);
                for (start, bytes) in memory.iter() {
                    hasher.write(slice::from_raw_parts(*start, *bytes));
                }
                hasher.finish()
            };
            let supervisor = host.supervisor.filter(|_| self.network.supervised);
            if let Some(pipes) = host.exchange {
                (*pipes).attach(&self.network, first_channel, queue);
            }
            loop {
                let (mut rounds, mut repetition, mut last_moves) =
                    (0usize, Repetition::default(), usize::MAX);
                while ready().next().is_some() {
                    if (*queue).head > slots.add(count) {
                        let waiting = ready().len();
                        slots.copy_from((*queue).head, waiting);
                        ((*queue).head, (*queue).tail) = (slots, slots.add(waiting));
                    }
                    (*queue).last = (*queue).head.add(TURNS);
                    (host.drain)(queue);
                    match if (*queue).status == 0 { (host.poll)() } else { (*queue).status as i32 } {
                        0 => rounds += 1,
                        status => return Err(Stop::Status(status)),
                    }
                    if self.network.polls && rounds.is_multiple_of(interval) {
                        let moves = channels().iter().map(|channel| channel.head + channel.tail).sum();
                        if std::mem::replace(&mut last_moves, moves) == moves
                            && repetition.repeats(fingerprint() ^ moves as u64)
                        {
                            break;
                        }
                    }
                }
                if let Some(supervisor) = supervisor {
                    let mut taps = Taps::new(self, first_channel, queue, &fingerprint, interval);
                    (*supervisor).serve(&mut taps).map_err(Stop::Fault)?;
                    if taps.any_ready() {
                        continue;
                    }
                }

                let is_polling = ready().next().is_some();
                if !is_polling && blocked().next().is_none() {
                    return Ok(channels().iter().map(|channel| channel.tail - channel.head).collect());
                }
                let Some(pipes) = host.exchange else {
                    return Err(Stop::Fault(self.network.deadlock(&waits())));
                };
                if !(*pipes).is_awaited()
                    && let Some(deadlock) = self.network.deadlock_despite_host(&waits())
                {
                    return Err(Stop::Fault(deadlock));
                }
                (*pipes).wait(is_polling, &|| self.network.outlooks(&waits()));
                match (host.poll)() {
                    0 => {}
                    status => return Err(Stop::Status(status)),
                }
            }
        }
    }
}
