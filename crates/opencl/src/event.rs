//! Events: a command's status, its times and who waits for it.

use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::time::Instant;

use alluvion_runtime::lock;

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Info, List, Out, created, status};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::PROFILING;
use crate::queue::Queue;

/// A status only falls. Below zero it is the command's error.
pub const COMPLETE: i32 = 0;
pub const RUNNING: i32 = 1;
const SUBMITTED: i32 = 2;
const USER_COMMAND: u32 = 0x1204;

type Callback = extern "C" fn(Address, i32, Address);

struct Progress {
    status: i32,
    /// Nanoseconds at which it was queued, submitted, started and ended, if its queue profiles.
    times: Option<[u64; 4]>,
    /// Waking costs a system call even if nobody sleeps.
    is_awaited: bool,
    callbacks: Vec<(i32, Callback, Address)>,
}

pub struct Event {
    context: Shared<Context>,
    queue: Option<Shared<Queue>>,
    command: u32,
    progress: Mutex<Progress>,
    ended: Condvar,
}

impl Kind for Event {
    const INVALID: Code = INVALID_EVENT;
}

fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

impl Event {
    pub fn submitted(context: Shared<Context>, queue: Option<Shared<Queue>>, command: u32) -> Self {
        let times = queue.as_ref().filter(|queue| queue.properties & PROFILING != 0).map(|_| [now(); 4]);
        let progress =
            Mutex::new(Progress { status: SUBMITTED, times, is_awaited: false, callbacks: Vec::new() });
        Self { context, queue, command, progress, ended: Condvar::new() }
    }

    pub fn has_ended(&self) -> bool {
        lock(&self.progress).status <= COMPLETE
    }

    /// Whether it ended well.
    pub fn wait(&self) -> bool {
        let progress = self.ended.wait_while(lock(&self.progress), |progress| {
            progress.is_awaited = progress.status > COMPLETE;
            progress.is_awaited
        });
        progress.unwrap_or_else(PoisonError::into_inner).status == COMPLETE
    }
}

impl Object<Event> {
    /// Also calls each callback whose status has come.
    pub fn advance(&self, status: i32) {
        let mut progress = lock(&self.progress);
        if status < progress.status && progress.status > COMPLETE {
            progress.status = status;
            if let Some(times) = &mut progress.times {
                times[if status == RUNNING { 2 } else { 3 }..].fill(now());
            }
        }
        let (status, is_awaited) = (progress.status, progress.is_awaited);
        let due: Vec<_> = progress.callbacks.extract_if(.., |(wanted, ..)| status <= *wanted).collect();
        drop(progress);
        if is_awaited && status <= COMPLETE {
            self.ended.notify_all();
        }
        for (wanted, callback, user_data) in due {
            callback(self.handle, if status < COMPLETE { status } else { wanted }, user_data);
        }
    }
}

pub fn wait_list(context: &Shared<Context>, count: u32, list: List<Address>) -> Outcome<Vec<Shared<Event>>> {
    require((count == 0) == list.is_null(), INVALID_EVENT_WAIT_LIST)?;
    let event = |handle| {
        let event = find::<Event>(handle).map_err(|_| INVALID_EVENT_WAIT_LIST)?;
        require(event.context.handle == context.handle, INVALID_CONTEXT).map(|()| event)
    };
    list.take(count).into_iter().map(event).collect()
}

pub fn wait_for_all(events: &[Shared<Event>]) -> Outcome {
    require(
        events.iter().filter(|event| !event.wait()).count() == 0,
        EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    )
}

pub extern "C" fn wait(count: u32, list: List<Address>) -> Code {
    status(|| {
        require(count > 0 && !list.is_null(), INVALID_VALUE)?;
        let events = list.take(count).into_iter().map(find::<Event>).collect::<Outcome<Vec<_>>>()?;
        require(
            events.iter().all(|event| event.context.handle == events[0].context.handle),
            INVALID_CONTEXT,
        )?;
        wait_for_all(&events)
    })
}

pub extern "C" fn create_user(context: Address, code: Out<Code>) -> Address {
    created(code, || Ok(Object::new(Event::submitted(find(context)?, None, USER_COMMAND)).hand_over()))
}

pub extern "C" fn set_user_status(event: Address, outcome: i32) -> Code {
    status(|| {
        let event = find::<Event>(event)?;
        require(event.command == USER_COMMAND, INVALID_EVENT)?;
        require(outcome <= COMPLETE, INVALID_VALUE).and(require(!event.has_ended(), INVALID_OPERATION))?;
        event.advance(outcome);
        Ok(())
    })
}

pub extern "C" fn set_callback(
    event: Address,
    wanted: i32,
    callback: Option<Callback>,
    user_data: Address,
) -> Code {
    status(|| {
        let event = find::<Event>(event)?;
        let callback = callback.filter(|_| (COMPLETE..=SUBMITTED).contains(&wanted)).ok_or(INVALID_VALUE)?;
        lock(&event.progress).callbacks.push((wanted, callback, user_data));
        event.advance(SUBMITTED);
        Ok(())
    })
}

pub fn info(event: Address, query: u32) -> Answer {
    let event = find::<Event>(event)?;
    Ok(match query {
        0x11D0 => event.queue.as_ref().map_or(0, |queue| queue.handle).bytes(),
        0x11D1 => event.command.bytes(),
        0x11D2 => event.references().bytes(),
        0x11D3 => lock(&event.progress).status.bytes(),
        0x11D4 => event.context.handle.bytes(),
        _ => return Err(INVALID_VALUE),
    })
}

pub fn profiling_info(event: Address, query: u32) -> Answer {
    let event = find::<Event>(event)?;
    let progress = lock(&event.progress);
    let times = progress.times.filter(|_| progress.status == COMPLETE).ok_or(PROFILING_INFO_NOT_AVAILABLE)?;
    require((0x1280..=0x1284).contains(&query), INVALID_VALUE)?;
    Ok(times[(query as usize - 0x1280).min(3)].bytes())
}
