//! Runs compiled code. `unsafe` because that code is reached by address and works on raw memory.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use alluvion_child::PerProcess;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Port, Signature};
use smallvec::SmallVec;

use crate::external::Externals;
use crate::image::{Image, Storage, StorageKind};
use crate::pool;
use crate::simulator::{Arena, Drain, Exchange, Host, Stop, Supervisor};
use crate::wide::word_count;

/// Estimated operations between two polls of the environment.
pub const FUEL: i64 = 1 << 22;
/// The status of a run that its environment stopped.
pub const INTERRUPTED: i32 = -1;
/// The status of a run whose fault is in its context.
const FAILED: i32 = -2;

/// The emitter finds the first nine fields by [`ContextField`].
#[repr(C)]
struct Context<'run> {
    fuel: i64,
    poll: unsafe extern "C" fn(*mut Context) -> i32,
    print: unsafe extern "C" fn(*mut Context, i32) -> i32,
    storage: *const *mut u8,
    details: *mut u8,
    region: unsafe extern "C" fn(*mut Context, usize, *const Slice, Drain) -> i32,
    share: unsafe extern "C" fn(*mut Context, RangeFunction, *const u8, u64, u64, usize) -> i32,
    external: unsafe extern "C" fn(*mut Context, usize, *const Slice) -> i32,
    wide: unsafe extern "C" fn(*mut Context, usize, *mut u64, *const u64, *const u64),
    fault: Option<Fault>,
    /// Null unless a region with host pipes is running.
    exchange: *mut Exchange,
    supervisor: Option<*mut (dyn Supervisor + 'run)>,
    native: &'run Native,
    environment: &'run mut dyn Environment,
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

type Entry = unsafe extern "C" fn(*const Slice, *mut Context) -> i32;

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
        let (storage, details, environment) = (std::ptr::null(), std::ptr::null_mut(), &mut Helper(&stopped));
        let mut helper = Context {
            fuel: FUEL,
            poll,
            print,
            storage,
            details,
            region,
            share,
            external,
            wide,
            fault: None,
            exchange: std::ptr::null_mut(),
            supervisor: None,
            native,
            environment,
        };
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
        exchange.into_iter().for_each(|exchange| (*context).exchange = exchange);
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

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "only compiled code reads it")] [u8; 64]);

/// Memory that only compiled code touches.
struct Buffer {
    start: *mut u8,
    _owner: Vec<MaybeUninit<CacheLine>>,
}

// SAFETY: a buffer is constant, or behind the state's lock, or in a workspace that one run holds.
unsafe impl Send for Buffer {}
unsafe impl Sync for Buffer {}

impl Buffer {
    fn new(storage: &Storage) -> Result<Self, Fault> {
        let mut owner = Vec::<MaybeUninit<CacheLine>>::new();
        owner
            .try_reserve_exact(storage.bytes.div_ceil(size_of::<CacheLine>()))
            .map_err(|_| Fault::out_of_memory(storage.bytes, &storage.span))?;
        let buffer = Self { start: owner.as_mut_ptr().cast(), _owner: owner };
        // SAFETY: the bytes were just reserved.
        unsafe { buffer.fill(storage) };
        Ok(buffer)
    }

    /// Gives a global its first values.
    ///
    /// # Safety
    /// The buffer must have been made for this storage, and nothing else may be using it.
    unsafe fn fill(&self, storage: &Storage) {
        // SAFETY: the caller's promise; a global's data is verified to be `bytes` long.
        match &storage.kind {
            StorageKind::Global { initial: Some(initial), .. } => unsafe {
                self.start.copy_from_nonoverlapping(initial.as_ptr(), storage.bytes)
            },
            StorageKind::Global { initial: None, .. } => unsafe { self.start.write_bytes(0, storage.bytes) },
            StorageKind::Scratch => {}
        }
    }
}

/// Whether the last run left the state fit for the next. A fork during a run finds the default.
#[derive(Default, PartialEq)]
enum State {
    Whole,
    #[default]
    Spoiled,
}

/// The scratch memory of one run, and the table that the code finds all storage by.
struct Workspace {
    table: Vec<*mut u8>,
    _scratch: Vec<Buffer>,
}

// SAFETY: the table points into the scratch buffers, and into globals that outlive it.
unsafe impl Send for Workspace {}

/// What each call checks about a port, worked out once.
struct PortSize {
    bytes: usize,
    alignment: usize,
    dynamic: bool,
    written: bool,
}

impl PortSize {
    fn of(port: &Port) -> Self {
        let alignment = port.array.element.storage_bytes().min(8);
        Self { bytes: port.array.bytes(), alignment, dynamic: port.array.is_dynamic(), written: port.written }
    }
}

pub struct Native {
    ports: Vec<PortSize>,
    image: Image,
    entry: Entry,
    host_pipes: Vec<alluvion_ir::HostPipe>,
    details_bytes: usize,
    /// One for each storage that is a global.
    globals: Vec<Buffer>,
    externals: Externals,
    /// Held during a run, if the program has `Stateful` variables or calls C++.
    state: Option<PerProcess<State>>,
    idle_workspaces: PerProcess<Vec<Workspace>>,
    idle_arenas: PerProcess<Vec<Arena>>,
    _code: Box<dyn Any + Send + Sync>,
}

impl Native {
    /// `code` keeps the machine code in memory.
    ///
    /// # Safety
    /// `entry` must be the address of [`crate::ENTRY`], compiled from the text that came with `image`.
    pub unsafe fn new(image: Image, entry: usize, code: Box<dyn Any + Send + Sync>) -> Result<Self, Fault> {
        let globals = image.storage.iter().filter(|storage| !matches!(storage.kind, StorageKind::Scratch));
        let is_state =
            |storage: &Storage| matches!(storage.kind, StorageKind::Global { constant: false, .. });
        let has_state = image.storage.iter().any(is_state) || !image.externals.is_empty();
        Ok(Self {
            // SAFETY: the caller's promise.
            entry: unsafe { std::mem::transmute::<usize, Entry>(entry) },
            ports: image.signature.ports().map(PortSize::of).collect(),
            host_pipes: image.host_pipes(),
            details_bytes: image.sites.iter().filter_map(|site| site.offsets().pop()).max().unwrap_or(0),
            externals: Externals::new(&image.externals),
            state: has_state.then(|| PerProcess::new(State::Whole)),
            globals: globals.map(Buffer::new).collect::<Result<_, _>>()?,
            idle_workspaces: PerProcess::default(),
            idle_arenas: PerProcess::default(),
            image,
            _code: code,
        })
    }

    fn take_workspace(&self) -> Result<Workspace, Fault> {
        if let Some(idle) = self.idle_workspaces.lock().pop() {
            return Ok(idle);
        }
        let (mut globals, mut scratch, mut table) = (self.globals.iter(), Vec::new(), Vec::new());
        for storage in &self.image.storage {
            if matches!(storage.kind, StorageKind::Scratch) {
                scratch.push(Buffer::new(storage)?);
                table.extend(scratch.last().map(|buffer| buffer.start));
            } else {
                table.extend(globals.next().map(|buffer| buffer.start));
            }
        }
        Ok(Workspace { table, _scratch: scratch })
    }

    /// The ports' memory, once each is known to be of the size and kind that the code assumes.
    fn gather(&self, arguments: &mut [Argument], slices: &mut SmallVec<[Slice; 8]>) -> Option<()> {
        for (port, argument) in self.ports.iter().zip(arguments) {
            let (start, bytes) = match argument {
                Argument::Write(bytes) => (bytes.as_mut_ptr(), bytes.len()),
                Argument::Read(bytes) if !port.written => (bytes.as_ptr().cast_mut(), bytes.len()),
                Argument::Read(_) => return None,
            };
            let aligned = start.addr() & (port.alignment - 1) == 0 || bytes == 0;
            let length = if port.dynamic { bytes / port.bytes } else { 1 };
            slices.push((aligned && bytes == length * port.bytes).then_some(Slice(start, length))?);
        }
        (slices.len() == self.ports.len()).then_some(())
    }
}

impl Executable for Native {
    fn signature(&self) -> &Signature {
        &self.image.signature
    }

    fn host_pipes(&self) -> &[alluvion_ir::HostPipe] {
        &self.host_pipes
    }

    fn is_brief(&self) -> bool {
        self.image.brief
    }

    fn has_state(&self) -> bool {
        self.state.is_some()
    }

    fn reset_state(&self) {
        if let Some(state) = &self.state {
            *state.lock() = State::Spoiled;
        }
    }

    fn run(&self, arguments: &mut [Argument], environment: &mut dyn Environment) -> Result<(), Fault> {
        self.run_under(None, arguments, environment)
    }
}

impl Native {
    /// The name, storage and memory of each `Stateful` variable.
    fn variables(&self) -> impl Iterator<Item = (&str, &Storage, &Buffer)> {
        let globals =
            self.image.storage.iter().filter(|storage| !matches!(storage.kind, StorageKind::Scratch));
        globals.zip(&self.globals).filter_map(|(storage, buffer)| match &storage.kind {
            StorageKind::Global { name, constant: false, .. } => Some((name.as_str(), storage, buffer)),
            _ => None,
        })
    }

    /// Keeps other runs from the state, which starts afresh if it was spoiled.
    #[inline]
    fn lock_state(&self) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state.as_ref()?.lock();
        if *state == State::Spoiled {
            for (_, storage, buffer) in self.variables() {
                // SAFETY: the lock is held.
                unsafe { buffer.fill(storage) };
            }
            self.externals.reset_state();
            *state = State::Whole;
        }
        Some(state)
    }

    /// The name and memory of each `Stateful` variable, which no run uses while `visit` does.
    pub fn visit_state(&self, mut visit: impl FnMut(&str, &mut [u8])) {
        let _state = self.lock_state();
        for (name, storage, buffer) in self.variables() {
            // SAFETY: the buffer was filled when it was made, and the lock is held.
            visit(name, unsafe { std::slice::from_raw_parts_mut(buffer.start, storage.bytes) });
        }
    }

    /// [`Executable::run`], for a program whose regions may be supervised.
    #[inline]
    pub fn run_under(
        &self,
        supervisor: Option<&mut dyn Supervisor>,
        arguments: &mut [Argument],
        environment: &mut dyn Environment,
    ) -> Result<(), Fault> {
        let mut slices = SmallVec::new();
        self.gather(arguments, &mut slices).ok_or_else(|| {
            Fault::new(FaultKind::Value, "the arguments do not match the signature", &Default::default())
        })?;
        let state = self.lock_state();
        let workspace = if self.image.storage.is_empty() { None } else { Some(self.take_workspace()?) };
        let mut details = SmallVec::<[u8; 32]>::from_elem(0, self.details_bytes);
        let storage = workspace.as_ref().map_or(std::ptr::null(), |workspace| workspace.table.as_ptr());
        let mut context = Context {
            fuel: FUEL,
            poll,
            print,
            storage,
            details: details.as_mut_ptr(),
            share,
            region,
            external,
            wide,
            fault: None,
            exchange: std::ptr::null_mut(),
            supervisor: supervisor.map(|supervisor| &raw mut *supervisor as _),
            native: self,
            environment,
        };
        // SAFETY: the code was compiled for this image, whose storage and ports are all in place.
        let status = unsafe { (self.entry)(slices.as_ptr(), &mut context) };
        if let Some(workspace) = workspace {
            self.idle_workspaces.lock().push(workspace);
        }
        let fault = match status {
            0 => return Ok(()),
            INTERRUPTED => Fault::interrupted(),
            FAILED => context.fault.expect("a failure leaves its fault"),
            site => {
                let site = &self.image.sites[site as usize - 1];
                Fault::new(site.fault.unwrap_or(FaultKind::Value), site.text(&details), &site.span)
            }
        };
        if let Some(mut state) = state
            && fault.spoils_state(!self.host_pipes.is_empty())
        {
            *state = State::Spoiled;
        }
        Err(fault)
    }
}
