//! Runs compiled code. `unsafe` because that code is reached by address and works on raw memory.
#![allow(unsafe_code)]

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::MutexGuard;

use alluvion_child::PerProcess;
use alluvion_ir::{Argument, Environment, Executable, Fault, FaultKind, Port, Signature};
use smallvec::SmallVec;

use crate::context::{Context, Entry, FAILED, INTERRUPTED, Slice};
use crate::external::Externals;
use crate::image::{Image, Storage, StorageKind};
use crate::simulator::{Arena, Supervisor};

#[repr(align(64))]
pub struct CacheLine(#[expect(dead_code, reason = "only compiled code reads it")] [u8; 64]);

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
enum Aftermath {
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
    pub(crate) image: Image,
    entry: Entry,
    host_pipes: Vec<alluvion_ir::HostPipe>,
    pub(crate) details_bytes: usize,
    /// One for each storage that is a global.
    globals: Vec<Buffer>,
    pub(crate) externals: Externals,
    /// Held during a run, if the program has `Stateful` variables or calls C++.
    state: Option<PerProcess<Aftermath>>,
    idle_workspaces: PerProcess<Vec<Workspace>>,
    pub(crate) idle_arenas: PerProcess<Vec<Arena>>,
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
            state: has_state.then(|| PerProcess::new(Aftermath::Whole)),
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
            *state.lock() = Aftermath::Spoiled;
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
    fn lock_state(&self) -> Option<MutexGuard<'_, Aftermath>> {
        let mut state = self.state.as_ref()?.lock();
        if *state == Aftermath::Spoiled {
            for (_, storage, buffer) in self.variables() {
                // SAFETY: the lock is held.
                unsafe { buffer.fill(storage) };
            }
            self.externals.reset_state();
            *state = Aftermath::Whole;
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
        let mut context = Context::new(self, environment);
        context.storage = storage;
        context.details = details.as_mut_ptr();
        context.supervisor = supervisor.map(|supervisor| &raw mut *supervisor as _);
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
            *state = Aftermath::Spoiled;
        }
        Err(fault)
    }
}
