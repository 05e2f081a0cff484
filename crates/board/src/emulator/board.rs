//! One emulated board: its program, its registers, its rings and the thread that runs the design.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use alluvion_ir::{Argument, Executable, FaultKind, HostPipe, Outlook};
use alluvion_numeric::Named;

use super::describe::{KERNEL, describe, is_buffer, register_address};
use super::link::{Link, Signals, Surroundings};
use super::memory::Memory;
use super::{Refusal, saved};
use crate::cursor::Side;
use crate::discovery::Kernel;
use crate::lock;
use crate::mmd::outlook;
use crate::registers::{self, HANDSHAKE, Status};
use crate::ring::{End, Ring};

const STACK_BYTES: usize = 64 << 20;

pub struct Board {
    pub memory: Arc<Memory>,
    pub signals: Arc<Signals>,
    program: Mutex<Option<Program>>,
    /// The start of the part of the kernels' space that the window shows.
    segment: AtomicUsize,
}

struct Program {
    executable: Arc<dyn Executable>,
    autodiscovery: String,
    kernel: Kernel,
    arguments: Vec<u8>,
    /// For each host pipe, from when it is first needed.
    rings: Vec<Option<Arc<Ring>>>,
    thread: Option<JoinHandle<()>>,
}

fn host_side(pipe: &HostPipe) -> Side {
    if pipe.to_device { Side::Producer } else { Side::Consumer }
}

fn no_register(address: usize) -> Refusal {
    ("board", format!("there is no register at {address:#x}"))
}

fn fill(target: &mut [u8], source: &[u8]) {
    let count = target.len().min(source.len());
    target[..count].copy_from_slice(&source[..count]);
    target[count..].fill(0);
}

impl Program {
    fn pipe_named(&self, name: &str) -> Option<usize> {
        self.executable.host_pipes().iter().position(|pipe| pipe.port.name == name)
    }

    /// Makes the ring if there is none, with at most `limit` bytes.
    fn end(&mut self, number: usize, for_host: bool, limit: usize) -> Result<End, Refusal> {
        let pipe = &self.executable.host_pipes()[number];
        let (name, item_bytes) = (&pipe.port.name, pipe.port.array.bytes());
        let bytes = pipe.depth.min(limit / item_bytes).max(1).saturating_mul(item_bytes);
        let ring = self.rings[number].take().or_else(|| Ring::new(bytes));
        let ring = self.rings[number]
            .insert(ring.ok_or_else(|| ("memory", format!("no memory for the pipe `{name}`")))?);
        let side = if pipe.to_device == for_host { Side::Producer } else { Side::Consumer };
        ring.end(side).ok_or_else(|| ("busy", format!("the pipe `{name}` is already open")))
    }

    /// The host's end of the register pipe at an address, and whether that is its handshake.
    fn register_pipe(&mut self, address: usize) -> Result<(End, bool), Refusal> {
        let pipes = self.executable.host_pipes();
        let is_there =
            |number: &usize| pipes[*number].register && register_address(*number) == address & !HANDSHAKE;
        let number = (0..pipes.len()).find(is_there).ok_or_else(|| no_register(address))?;
        Ok((self.end(number, true, usize::MAX)?, address & HANDSHAKE != 0))
    }

    fn read_rom(&self, address: usize, into: &mut [u8]) -> Result<(), Refusal> {
        let (string, length) = (self.autodiscovery.as_bytes(), format!("{:08x}", self.autodiscovery.len()));
        let start = registers::kernel_rom_start(string.len()).filter(|start| *start <= address);
        let rest = match address.checked_sub(registers::KERNEL_ROM_LENGTH) {
            Some(offset) => length.as_bytes().get(offset..),
            None => string.get(address - start.ok_or_else(|| no_register(address))?..),
        };
        fill(into, rest.unwrap_or_default());
        Ok(())
    }

    fn write_arguments(&mut self, address: usize, bytes: &[u8]) -> Result<(), Refusal> {
        let rest = self.arguments.get_mut(address.wrapping_sub(KERNEL + registers::ARGUMENTS)..);
        let target = rest.and_then(|rest| rest.get_mut(..bytes.len())).ok_or_else(|| no_register(address))?;
        target.copy_from_slice(bytes);
        Ok(())
    }
}

impl Board {
    pub fn new() -> Result<Self, Refusal> {
        Ok(Self {
            memory: Arc::new(Memory::new()?),
            signals: Arc::default(),
            program: Mutex::default(),
            segment: 0.into(),
        })
    }

    fn with_program<T>(&self, action: impl FnOnce(&mut Program) -> Result<T, Refusal>) -> Result<T, Refusal> {
        action(
            lock(&self.program).as_mut().ok_or_else(|| ("board", "the board holds no program".to_owned()))?,
        )
    }

    pub fn program(&self, binary: &[u8]) -> Result<(), Refusal> {
        let (executable, autodiscovery) = saved::load(binary).map_err(|problem| ("binary", problem))?;
        let kernel = describe(executable.signature(), executable.host_pipes(), 0).kernels.remove(0);
        let arguments = vec![0; kernel.register_bytes as usize - registers::ARGUMENTS];
        let rings = vec![None; executable.host_pipes().len()];
        self.stop();
        *lock(&self.program) =
            Some(Program { executable, autodiscovery, kernel, arguments, rings, thread: None });
        self.signals.set_status(Status::Idle);
        Ok(())
    }

    /// The address in the kernels' space, if the access is within the window.
    fn behind_window(&self, address: usize, bytes: usize) -> Option<usize> {
        let offset = address.checked_sub(registers::WINDOW)?;
        (offset.saturating_add(bytes) <= registers::SEGMENT_BYTES)
            .then(|| self.segment.load(Relaxed) + offset)
    }

    pub fn read_register(&self, address: usize, into: &mut [u8]) -> Result<(), Refusal> {
        let word = match (address, self.behind_window(address, into.len())) {
            (registers::VERSION, _) => registers::KERNEL_ROM_VERSION,
            (registers::RESET, _) => 1,
            (_, Some(inner)) if inner == KERNEL + registers::STATUS => self.signals.status() as u32,
            (_, Some(inner)) if inner == KERNEL + registers::CONTROL => registers::SIGNATURE,
            (_, Some(inner)) => return self.with_program(|program| program.read_rom(inner, into)),
            (_, None) => {
                return self.with_program(|program| {
                    let (mut end, is_handshake) = program.register_pipe(address)?;
                    let is_busy = [u8::from(end.refresh() == 0)];
                    fill(into, if is_handshake { &is_busy } else { end.run(0) });
                    Ok(())
                });
            }
        };
        fill(into, &word.to_le_bytes());
        Ok(())
    }

    pub fn write_register(&self, address: usize, bytes: &[u8]) -> Result<(), Refusal> {
        let word = bytes.try_into().ok().map(u32::from_le_bytes);
        let inner = self.behind_window(address, bytes.len());
        let is_command = inner == Some(KERNEL + registers::CONTROL);
        match (address, inner, word) {
            (registers::SEGMENT, _, Some(segment)) => self.segment.store(segment as usize, Relaxed),
            (registers::RESET, ..) => self.stop(),
            (.., Some(registers::STOP)) if is_command => self.stop(),
            (.., Some(registers::START)) if is_command => self.with_program(|program| self.start(program))?,
            (_, Some(inner), _) => self.with_program(|program| program.write_arguments(inner, bytes))?,
            (_, None, _) => self.with_program(|program| {
                let (mut end, is_handshake) = program.register_pipe(address)?;
                let room = end.refresh();
                if is_handshake {
                    end.advance(room);
                    self.signals.design.ring();
                } else {
                    fill(end.run(0), bytes);
                }
                Ok(())
            })?,
        }
        Ok(())
    }

    fn start(&self, program: &mut Program) -> Result<(), Refusal> {
        if self.signals.status().is_active() {
            return Err(("busy", "the kernel is already running".into()));
        }
        let executable = program.executable.clone();
        let slots = program.kernel.arguments.iter().zip(registers::argument_offsets(&program.kernel));
        let slots = slots.filter(|(argument, _)| argument.channel.is_none());
        let (mut buffers, mut values) = (Vec::new(), Vec::new());
        for (port, (argument, offset)) in executable.signature().ports().zip(slots) {
            let slot = &program.arguments[offset..][..argument.bytes];
            if !is_buffer(port) {
                values.push(slot.to_vec());
                continue;
            }
            let [address, bytes] = [0, 1].map(|word| u64::from_le_bytes(slot.as_chunks().0[word]) as usize);
            let needed = port.array.bytes();
            if if port.array.is_dynamic() { bytes % needed != 0 } else { bytes < needed } {
                let unit = if port.array.is_dynamic() { "a multiple of " } else { "" };
                return Err((
                    "size",
                    format!(
                        "`{}: {}` needs {unit}{needed} bytes, but its buffer has {bytes}",
                        port.name, port.array
                    ),
                ));
            }
            buffers.push((
                address..address.saturating_add(if port.array.is_dynamic() { bytes } else { needed }),
                port.written,
            ));
        }
        self.memory.arguments(&buffers)?;
        let ends = (0..program.rings.len())
            .map(|number| program.end(number, false, usize::MAX))
            .collect::<Result<_, _>>()?;
        let (signals, memory) = (self.signals.clone(), self.memory.clone());
        let run = move || {
            let link = Some(Link::new(signals.clone(), ends));
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let mut buffers = memory.arguments(&buffers).expect("they were checked").into_iter();
                let mut values = values.iter().map(|value| Argument::Read(value));
                let next = |port| if is_buffer(port) { buffers.next() } else { values.next() };
                let mut arguments: Vec<_> = executable.signature().ports().filter_map(next).collect();
                executable.run(&mut arguments, &mut Surroundings { signals: signals.clone(), link })
            }));
            let (status, fault) = match outcome {
                Ok(Ok(())) => (Status::Finished, String::new()),
                Ok(Err(fault)) if fault.kind == FaultKind::Interrupted => (Status::Stopped, String::new()),
                Ok(Err(fault)) => (Status::Failed, format!("{}\n{}", fault.kind.name(), fault.diagnostic)),
                Err(_) => (Status::Failed, "board\nthe emulator failed; this is a fault in alluvion".into()),
            };
            *lock(&signals.fault) = fault;
            signals.set_status(status);
        };
        _ = program.thread.take().map(JoinHandle::join);
        self.signals.stop.store(false, Release);
        self.signals.set_status(Status::Running);
        let thread = thread::Builder::new().name("alluvion-board".into()).stack_size(STACK_BYTES).spawn(run);
        program.thread = Some(thread.map_err(|error| {
            self.signals.set_status(Status::Idle);
            ("board", format!("cannot start the board's thread: {error}"))
        })?);
        Ok(())
    }

    /// Returns once the design's thread has ended.
    pub fn stop(&self) {
        let mut program = lock(&self.program);
        if let Some(thread) = program.as_mut().and_then(|program| program.thread.take()) {
            self.signals.stop.store(true, Release);
            self.signals.design.ring();
            _ = thread.join();
        }
    }

    /// The pipe's position, and the host's end of it.
    pub fn open_channel(&self, name: &str, bytes: usize, to_device: bool) -> Result<(usize, End), Refusal> {
        self.with_program(|program| {
            let suits = |number: &usize| program.executable.host_pipes()[*number].to_device == to_device;
            let number = program.pipe_named(name).filter(suits);
            let number = number
                .ok_or_else(|| ("board", format!("the board has no channel `{name}` that goes that way")))?;
            Ok((number, program.end(number, true, bytes)?))
        })
    }

    /// Empties a pipe that was just closed, unless the design still has its end.
    pub fn close_channel(&self, number: usize) {
        if let Some(ring) = lock(&self.program).as_mut().and_then(|program| program.rings.get_mut(number)) {
            ring.take_if(|ring| Arc::strong_count(ring) == 1);
        }
    }

    pub fn wait(&self, name: Option<&str>, status: u32, limit: Duration) {
        let watched = lock(&self.program).as_ref().and_then(|program| {
            let number = program.pipe_named(name?)?;
            Some((program.rings[number].clone()?, host_side(&program.executable.host_pipes()[number])))
        });
        let is_ready = || {
            self.signals.status() as u32 != status
                || watched.as_ref().is_some_and(|(ring, side)| ring.is_ready(*side))
        };
        self.signals.host.sleep(is_ready, || {}, Some(limit));
    }

    /// For a name that is no pipe's, the outlook for the end of the run.
    pub fn outlook(&self, name: &str) -> (i32, String) {
        let number = lock(&self.program).as_ref().and_then(|program| program.pipe_named(name));
        let outlooks = lock(&self.signals.outlooks);
        match number.map_or(outlooks.last(), |number| outlooks.get(number)).cloned() {
            Some(Outlook::NeedsHost(reason)) => (outlook::NEEDS_HOST, reason),
            Some(Outlook::Ended(reason)) => (outlook::ENDED, reason),
            Some(Outlook::Deadlocked(reason)) => (outlook::DEADLOCKED, reason),
            None => (outlook::MAY_MOVE, String::new()),
        }
    }
}
