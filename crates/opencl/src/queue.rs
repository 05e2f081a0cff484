//! In-order command queues. Host pipe commands keep an order of their own, because they are for
//! talking to a kernel that is still running.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};

use alluvion_runtime::lock;

use crate::codes::*;
use crate::context::Context;
use crate::event::{COMPLETE, Event, RUNNING, wait_for_all, wait_list};
use crate::foreign::{Address, Answer, Info, List, Out, contained, created, status};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::{DEVICE, PROFILING, check_device};

pub const MARKER: u32 = 0x11FE;
pub const BARRIER: u32 = 0x1205;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Lane {
    /// Gone only once it has ended.
    last: Weak<Object<Event>>,
    worker: Option<Sender<Job>>,
}

impl Lane {
    fn send(&mut self, job: Job) -> Outcome {
        if self.worker.is_none() {
            let (sender, jobs) = channel::<Job>();
            let thread = std::thread::Builder::new().name("alluvion-queue".into());
            thread.spawn(move || jobs.into_iter().for_each(|job| job())).map_err(|_| OUT_OF_RESOURCES)?;
            self.worker = Some(sender);
        }
        self.worker.as_ref().and_then(|worker| worker.send(job).ok()).ok_or(OUT_OF_RESOURCES)
    }
}

pub struct Queue {
    pub context: Shared<Context>,
    pub properties: u64,
    /// The list that it was made with, if any.
    listed: Vec<u64>,
    /// For ordinary commands, and for host pipes.
    lanes: [Mutex<Lane>; 2],
}

impl Kind for Queue {
    const INVALID: Code = INVALID_COMMAND_QUEUE;
}

/// What every `clEnqueue...` has in common.
pub struct Command {
    pub queue: Shared<Queue>,
    kind: u32,
    waits: Vec<Shared<Event>>,
    event: Out<Address>,
    pub blocks: bool,
    pub is_for_pipe: bool,
    /// Whether it may take long, and so must never run in the caller's thread.
    pub is_long: bool,
}

impl Command {
    pub fn new(
        queue: Address,
        kind: u32,
        count: u32,
        waits: List<Address>,
        event: Out<Address>,
    ) -> Outcome<Self> {
        let queue = find::<Queue>(queue)?;
        let waits = wait_list(&queue.context, count, waits)?;
        Ok(Self { queue, kind, waits, event, blocks: false, is_for_pipe: false, is_long: false })
    }

    pub fn check_context(&self, context: &Shared<Context>) -> Outcome {
        require(context.handle == self.queue.context.handle, INVALID_CONTEXT)
    }

    pub fn submit(self, work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
        let event = Event::submitted(self.queue.context.clone(), Some(self.queue.clone()), self.kind);
        let event = if self.event.is_wanted() { Object::new(event) } else { Object::unlisted(event) };
        let mut lane = lock(&self.queue.lanes[usize::from(self.is_for_pipe)]);
        let (previous, waits, own) = (lane.last.upgrade(), self.waits, event.clone());
        let is_due = previous.iter().chain(&waits).all(|event| event.has_ended());
        let run = move || {
            previous.inspect(|previous| _ = previous.wait());
            let outcome = wait_for_all(&waits).and_then(|()| {
                own.advance(RUNNING);
                contained(work)
            });
            own.advance(outcome.err().unwrap_or(COMPLETE));
            outcome
        };
        let before = std::mem::replace(&mut lane.last, Arc::downgrade(&event));
        if self.blocks || is_due && !self.is_long {
            drop(lane);
            run().or_else(|code| require(!self.blocks, code))?;
        } else {
            lane.send(Box::new(move || _ = run())).inspect_err(|_| lane.last = before)?;
        }
        if self.event.is_wanted() {
            self.event.set(event.hand_over());
        }
        Ok(())
    }
}

fn new(context: Address, device: Address, properties: u64, listed: Vec<u64>) -> Outcome<Address> {
    let context = find(context)?;
    check_device(device).and(require(properties < 16, INVALID_VALUE))?;
    require(properties & !PROFILING == 0, INVALID_QUEUE_PROPERTIES)?;
    Ok(Object::new(Queue { context, properties, listed, lanes: Default::default() }).hand_over())
}

pub extern "C" fn create(context: Address, device: Address, properties: u64, code: Out<Code>) -> Address {
    created(code, || new(context, device, properties, Vec::new()))
}

pub extern "C" fn create_with_properties(
    context: Address,
    device: Address,
    properties: List<u64>,
    code: Out<Code>,
) -> Address {
    created(code, || match properties.properties()[..] {
        [] => new(context, device, 0, properties.as_given()),
        [[0x1093, flags]] => new(context, device, flags, properties.as_given()),
        // A size is for a queue on the device.
        [[0x1093, 4..16], [0x1094, _]] | [[0x1094, _], [0x1093, 4..16]] => Err(INVALID_QUEUE_PROPERTIES),
        _ => Err(INVALID_VALUE),
    })
}

pub fn info(queue: Address, query: u32) -> Answer {
    let queue = find::<Queue>(queue)?;
    Ok(match query {
        0x1090 => queue.context.handle.bytes(),
        0x1091 => DEVICE.bytes(),
        0x1092 => queue.references().bytes(),
        0x1093 => queue.properties.bytes(),
        0x1094 => return Err(INVALID_COMMAND_QUEUE), // Only a queue on the device has a size.
        0x1098 => queue.listed.bytes(),
        0x1095 => 0usize.bytes(), // The default queue on the device.
        _ => return Err(INVALID_VALUE),
    })
}

/// Commands start as soon as they can, so there is nothing to flush.
pub extern "C" fn flush(queue: Address) -> Code {
    status(|| find::<Queue>(queue).map(drop))
}

pub extern "C" fn finish(queue: Address) -> Code {
    status(|| {
        let latest = find::<Queue>(queue)?.lanes.each_ref().map(|lane| lock(lane).last.upgrade());
        for event in latest.into_iter().flatten() {
            event.wait();
        }
        Ok(())
    })
}

/// A marker or a barrier, which in order are the same. It also waits for the host pipe commands.
pub extern "C" fn marker<const KIND: u32>(
    queue: Address,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let mut command = Command::new(queue, KIND, count, waits, event)?;
        let pipes = lock(&command.queue.lanes[1]).last.upgrade().filter(|event| !event.has_ended());
        command.is_long = pipes.is_some();
        command.submit(move || {
            pipes.inspect(|event| _ = event.wait());
            Ok(())
        })
    })
}

// OpenCL 1.1's forms of those two.
pub extern "C" fn plain_marker(queue: Address, event: Out<Address>) -> Code {
    match find::<Queue>(queue) {
        Ok(_) if !event.is_wanted() => INVALID_VALUE,
        _ => marker::<MARKER>(queue, 0, List::NULL, event),
    }
}

pub extern "C" fn plain_barrier(queue: Address) -> Code {
    marker::<BARRIER>(queue, 0, List::NULL, Out::NULL)
}

pub extern "C" fn wait_for_events(queue: Address, count: u32, waits: List<Address>) -> Code {
    status(|| {
        find::<Queue>(queue).and(require(count > 0 && !waits.is_null(), INVALID_VALUE))?;
        waits.take(count).into_iter().try_for_each(|event| find::<Event>(event).map(drop))?;
        Command::new(queue, BARRIER, count, waits, Out::NULL)?.submit(|| Ok(()))
    })
}
