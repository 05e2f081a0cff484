//! What compiled code is given, and the functions through which it calls back. `unsafe` because it passes
//! raw memory to them.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use alluvion_ir::{Argument, Environment, Fault, FaultKind};
use smallvec::SmallVec;

use crate::image::{Storage, StorageKind};
use crate::native::{CacheLine, Native};
use crate::pool;
use crate::simulator::{Drain, Exchange, Host, Stop, Supervisor};
use crate::wide::word_count;

/// Estimated operations between two polls of the environment.
pub const FUEL: i64 = 1 << 22;
/// The status of a run that its environment stopped.
pub const INTERRUPTED: i32 = -1;
/// The status of a run whose fault is in its context.
pub const FAILED: i32 = -2;

/// The emitter finds the first nine fields by [`ContextField`].
#[repr(C)]
pub struct Context<'run> {
    fuel: i64,
    poll: unsafe extern "C" fn(*mut Context) -> i32,
    print: unsafe extern "C" fn(*mut Context, i32) -> i32,
    pub storage: *const *mut u8,
    pub details: *mut u8,
    region: unsafe extern "C" fn(*mut Context, usize, *const Slice, Drain) -> i32,
    share: unsafe extern "C" fn(*mut Context, RangeFunction, *const u8, u64, u64, usize) -> i32,
    external: unsafe extern "C" fn(*mut Context, usize, *const Slice) -> i32,
    wide: unsafe extern "C" fn(*mut Context, usize, *mut u64, *const u64, *const u64),
    pub fault: Option<Fault>,
    /// Null unless a region with host pipes is running.
    exchange: *mut Exchange,
    pub supervisor: Option<*mut (dyn Supervisor + 'run)>,
    native: &'run Native,
    environment: &'run mut dyn Environment,
}

impl<'run> Context<'run> {
    /// With no storage, no room for details and no supervisor.
    #[inline]
    pub fn new(native: &'run Native, environment: &'run mut dyn Environment) -> Self {
        Self {
            fuel: FUEL,
            poll,
            print,
            storage: std::ptr::null(),
            details: std::ptr::null_mut(),
            region,
            share,
            external,
            wide,
            fault: None,
            exchange: std::ptr::null_mut(),
            supervisor: None,
            native,
            environment,
        }
    }
}

/// Each is eight bytes long.
#[derive(Clone, Copy)]
pub enum ContextField {
    Fuel,
    Poll,
    Print,
    Storage,
    Details,
    Region,
    Share,
    External,
    Wide,
}

/// One port: where its slots are, and its first extent.
#[repr(C)]
pub struct Slice(pub *mut u8, pub usize);

pub type Entry = unsafe extern "C" fn(*const Slice, *mut Context) -> i32;

unsafe extern "C" fn poll(context: *mut Context) -> i32 {
    // SAFETY: compiled code passes back the context that it was given.
    let context = unsafe { &mut *context };
    context.fuel = FUEL;
    // Here, so that pipes move while a kernel computes. SAFETY: `region` keeps it alive.
    if let Some(exchange) = unsafe { context.exchange.as_mut() } {
        exchange.synchronise();
    }
    if context.environment.poll() { 0 } else { INTERRUPTED }
}

unsafe extern "C" fn print(context: *mut Context, site: i32) -> i32 {
    // SAFETY: as in `poll`; `details` has `details_bytes` initialised bytes.
    let (context, details) = unsafe {
        (&mut *context, std::slice::from_raw_parts((*context).details, (*context).native.details_bytes))
    };
    let site = &context.native.image.sites[site as usize - 1];
    if let Some(supervisor) = context.supervisor.filter(|_| site.signals) {
        let values = site.values(details).map(|(_, raw)| i64::try_from(raw).unwrap_or_default());
        // SAFETY: the supervisor outlives the run, and is not serving while compiled code runs.
        unsafe { (*supervisor).signal(&values.collect::<SmallVec<[_; 4]>>()) };
        return 0;
    }
    if context.environment.print(&site.text(details)) { 0 } else { INTERRUPTED }
}

/// Calls a user's C++. Here each slice has its size in bytes.
unsafe extern "C" fn external(context: *mut Context, number: usize, slices: *const Slice) -> i32 {
    /// About as many operations as would take the time of one call.
    const COST: i64 = 1 << 14;
    // SAFETY: as in `poll`. There is a slice for each argument, and a written one overlaps no other.
    unsafe {
        let native = (*context).native;
        let call = &native.image.externals[number];
        let arguments = call.written.iter().enumerate().map(|(position, written)| {
            let Slice(start, bytes) = slices.add(position).read();
            match written {
                true => Argument::Write(std::slice::from_raw_parts_mut(start, bytes)),
                false => Argument::Read(std::slice::from_raw_parts(start, bytes)),
            }
        });
        (*context).fuel -= COST;
        match native.externals.run(call, &mut arguments.collect::<Vec<_>>(), &mut || poll(context) == 0) {
            Ok(()) if (*context).fuel < 0 => poll(context),
            Ok(()) => 0,
            Err(fault) if fault.kind == FaultKind::Interrupted => INTERRUPTED,
            Err(fault) => {
                (*context).fault = Some(fault);
                FAILED
            }
        }
    }
}

unsafe extern "C" fn wide(
    context: *mut Context,
    number: usize,
    result: *mut u64,
    left: *const u64,
    right: *const u64,
) {
    // SAFETY: as in `poll`. Each slot has the words of its type, and the result's is neither operand's.
    unsafe {
        let native = (*context).native;
        let operation = &native.image.wide_operations[number];
        let operand = |words| std::slice::from_raw_parts(words, word_count(operation.operand));
        let result = std::slice::from_raw_parts_mut(result, word_count(operation.result));
        operation.run(result, operand(left), operand(right));
    }
}

/// Runs the iterations from a first to an end, with a context, scratch memory and the loop's captures.
type RangeFunction = unsafe extern "C" fn(*mut Context, *mut u8, u64, u64, *const u8) -> i32;

/// The environment of the threads that help: they stop when the caller has.
struct Helper<'run>(&'run AtomicBool);

impl Environment for Helper<'_> {
    fn poll(&mut self) -> bool {
        !self.0.load(Relaxed)
    }

    fn print(&mut self, _: &str) -> bool {
        unreachable!("a shared loop does not print")
    }
}

/// A shared loop cannot fault, and finds all its memory in its captures and its scratch.
unsafe extern "C" fn share(
    context: *mut Context,
    function: RangeFunction,
    captures: *const u8,
    iterations: u64,
    grain: u64,
    scratch_bytes: usize,
) -> i32 {
    thread_local!(static SCRATCH: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) });
    // SAFETY: as in `poll`.
    let native = unsafe { (*context).native };
    let (own, captures) = (AtomicPtr::new(context), AtomicPtr::new(captures.cast_mut()));
    let stopped = AtomicBool::new(false);
    pool::share(iterations, grain, native.image.threads, &|range, thread| {
        // Taken, because a signal handler may run another kernel during a poll.
        let mut scratch = SCRATCH.take();
        scratch.reserve_exact(scratch_bytes.div_ceil(size_of::<CacheLine>()));
        let mut environment = Helper(&stopped);
        let mut helper = Context::new(native, &mut environment);
        let context = if thread == 0 { own.load(Relaxed).cast() } else { &raw mut helper };
        // SAFETY: only the caller's thread uses its context, and the iterations are proven independent.
        let status = unsafe {
            function(context, scratch.as_mut_ptr().cast(), range.start, range.end, captures.load(Relaxed))
        };
        SCRATCH.set(scratch);
        if status != 0 {
            stopped.store(true, Relaxed);
        }
        status == 0
    });
    if stopped.into_inner() { INTERRUPTED } else { 0 }
}

unsafe extern "C" fn region(context: *mut Context, number: usize, table: *const Slice, drain: Drain) -> i32 {
    // SAFETY: as in `poll`. No reference to the context lasts while the region's processes use it.
    unsafe {
        let native = (*context).native;
        let is_state = |(_, storage): &(usize, &Storage)| {
            matches!(storage.kind, StorageKind::Global { constant: false, .. })
        };
        let state = native.image.storage.iter().enumerate().filter(is_state);
        let state =
            state.map(|(position, storage)| (*(*context).storage.add(position), storage.bytes)).collect();
        let suspensions = &native.image.suspensions;
        let mut link = None;
        if !native.image.regions[number].network.host_pipes.is_empty() {
            link = (*context).environment.take_host_link().map(Exchange::new);
        }
        let exchange = link.as_mut().map(std::ptr::from_mut);
        if let Some(exchange) = exchange {
            (*context).exchange = exchange;
        }
        let host = Host {
            context: context.cast(),
            table,
            storage: (*context).storage,
            drain,
            suspensions,
            state,
            exchange,
            supervisor: (*context).supervisor.map(|supervisor| supervisor as _),
            poll: &|| poll(context),
        };
        let idle = || native.idle_arenas.lock();
        let mut arena = idle().pop().unwrap_or_default();
        let outcome = native.image.regions[number].run(&host, &mut arena);
        if let Some(exchange) = exchange {
            (*exchange).publish();
            (*context).exchange = std::ptr::null_mut();
        }
        idle().push(arena);
        match outcome {
            Ok(Some(warning)) if !(*context).environment.warn(&warning) => INTERRUPTED,
            Ok(_) => 0,
            Err(Stop::Status(status)) => status,
            Err(Stop::Fault(fault)) => {
                (*context).fault = Some(fault);
                FAILED
            }
        }
    }
}

/// The functions that LLVM calls for 128-bit division, which a process need not have.
pub fn library_symbols() -> Vec<(&'static str, usize)> {
    macro_rules! symbol {
        ($name:literal, $integer:ty, $method:ident) => {{
            extern "C" fn function(left: $integer, right: $integer) -> $integer {
                left.$method(right).unwrap_or(0)
            }
            ($name, function as *const () as usize)
        }};
    }
    vec![
        symbol!("__divti3", i128, checked_div),
        symbol!("__modti3", i128, checked_rem),
        symbol!("__udivti3", u128, checked_div),
        symbol!("__umodti3", u128, checked_rem),
    ]
}
