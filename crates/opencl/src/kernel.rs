//! Kernels, their arguments and their launches.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use alluvion_runtime::{Argument, Buffer, Caller, Error, ErrorKind, Patience, discovery, lock};

use crate::codes::*;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, Text, created, status, string};
use crate::handles::{Kind, Object, Shared, find};
use crate::memory::Memory;
use crate::platform::check_device;
use crate::program::{Program, find_built};
use crate::queue::Command;

#[derive(Clone)]
enum Given {
    Value(Vec<u8>),
    Memory(Shared<Memory>),
}

pub struct Kernel {
    program: Shared<Program>,
    arguments: Mutex<Vec<Option<Given>>>,
}

impl Kind for Kernel {
    const INVALID: Code = INVALID_KERNEL;
}

fn new(program: Shared<Program>) -> Address {
    let arguments = Mutex::new(vec![None; program.kernel().arguments.len()]);
    Object::new(Kernel { program, arguments }).hand_over()
}

pub extern "C" fn create(program: Address, name: Text, code: Out<Code>) -> Address {
    created(code, || {
        let program = find_built(program)?;
        require(name.get()? == program.kernel().name, INVALID_KERNEL_NAME).map(|()| new(program))
    })
}

pub extern "C" fn create_all(program: Address, room: u32, kernels: Out<Address>, count: Out<u32>) -> Code {
    status(|| {
        let program = find_built(program)?;
        require(room > 0 || !kernels.is_wanted(), INVALID_VALUE)?;
        kernels.is_wanted().then(|| kernels.set(new(program)));
        count.set(1);
        Ok(())
    })
}

/// The copy has the arguments that are set so far.
pub extern "C" fn clone(kernel: Address, code: Out<Code>) -> Address {
    created(code, || {
        let kernel = find::<Kernel>(kernel)?;
        let arguments = Mutex::new(lock(&kernel.arguments).clone());
        Ok(Object::new(Kernel { program: kernel.program.clone(), arguments }).hand_over())
    })
}

/// As in Intel's runtime this only notes the pipe's place. Its channel opens at the launch.
fn claim_pipe(memory: &Memory, place: (Address, usize), channel: &discovery::DynamicPipe) -> Outcome {
    let pipe = memory.pipe()?;
    let (direction, _) = pipe.end.as_ref().ok_or(INVALID_ARG_VALUE)?;
    require(pipe.packet_bytes as usize == channel.item_bytes, INVALID_ARG_SIZE)?;
    let suits = (*direction == alluvion_runtime::Direction::ToDevice) == channel.to_device
        && pipe.packets as usize <= channel.depth;
    require(suits && *pipe.argument.get_or_init(|| place) == place, INVALID_ARG_VALUE)
}

pub extern "C" fn set_argument(kernel: Address, position: u32, size: usize, value: Bytes) -> Code {
    status(|| {
        let (kernel, position) = (find::<Kernel>(kernel)?, position as usize);
        let program = &kernel.program;
        let wanted = program.kernel().arguments.get(position).ok_or(INVALID_ARG_INDEX)?;
        let channel = program.loaded.channel_of(wanted);
        let is_object = channel.is_some() || wanted.is_buffer();
        require(size == if is_object { size_of::<Address>() } else { wanted.bytes }, INVALID_ARG_SIZE)?;
        let bytes = value.read(size).map_err(|_| INVALID_ARG_VALUE)?;
        let given = if is_object {
            let memory = find::<Memory>(value.as_list().take(1)[0])?;
            require(memory.context.handle == program.context.handle, INVALID_MEM_OBJECT)?;
            match channel {
                Some(channel) => claim_pipe(&memory, (program.handle, position), channel)?,
                None => memory
                    .part(0, 0)
                    .and(require(memory.size >= wanted.buffer_bytes().unwrap_or(0), INVALID_ARG_VALUE))?,
            }
            Given::Memory(memory)
        } else {
            Given::Value(bytes.to_vec())
        };
        lock(&kernel.arguments)[position] = Some(given);
        Ok(())
    })
}

/// One launch, counted by its program from when it is queued.
struct Launch {
    program: Shared<Program>,
    arguments: Vec<Given>,
    has_started: bool,
}

impl Caller for Launch {
    /// Once the application has let go of the program and its pipes, nothing can serve the kernel.
    fn is_alone(&self) -> bool {
        let is_held = |given: &Given| matches!(given, Given::Memory(memory) if memory.pipe().is_ok() && memory.references() > 0);
        Arc::strong_count(&self.program) <= self.program.unfinished.load(SeqCst)
            && !self.arguments.iter().any(is_held)
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        self.program.unfinished.fetch_sub(1, SeqCst);
        self.program.waiting.fetch_sub(usize::from(!self.has_started), SeqCst);
    }
}

impl Launch {
    fn run(&mut self) -> alluvion_runtime::Result<()> {
        let _board = lock(&self.program.board);
        let (loaded, wanted) = (&self.program.loaded, &self.program.kernel().arguments);
        let (mut buffers, mut pipes) = (HashMap::<Address, DeviceCopy>::new(), Vec::new());
        for (given, wanted) in self.arguments.iter().zip(wanted) {
            let Given::Memory(memory) = given else { continue };
            pipes.extend(memory.pipe().ok().and_then(|pipe| pipe.end.as_ref()).map(|(_, end)| lock(end)));
            if let Ok(bytes) = memory.part(0, memory.size).and_then(|start| start.read(memory.size))
                && !buffers.contains_key(&memory.handle)
            {
                let buffer = loaded.buffer(bytes.len())?;
                buffer.write(0, bytes)?;
                let is_written = wanted.qualifier != discovery::Argument::CONST_QUALIFIER;
                let copy = DeviceCopy { buffer, memory, place: bytes.as_ptr_range(), is_written };
                if buffers.values().any(|other| copy.conflicts_with(other)) {
                    let message = "a buffer that the kernel writes overlaps another argument".into();
                    return Err(Error { kind: ErrorKind::Argument, message, moved: 0 });
                }
                buffers.insert(memory.handle, copy);
            }
        }
        let mut ends = pipes.iter_mut();
        let arguments = self.arguments.iter().filter_map(|given| match given {
            Given::Value(bytes) => Some(Argument::Value(bytes)),
            Given::Memory(memory) => match buffers.get(&memory.handle) {
                Some(copy) => Some(Argument::Buffer(&copy.buffer)),
                None => ends.next().map(|end| Argument::Pipe(end)),
            },
        });
        let run = loaded.launch(&mut arguments.collect::<Vec<_>>())?;
        drop(pipes);
        self.has_started = true;
        self.program.waiting.fetch_sub(1, SeqCst);
        run.wait(&Patience { timeout: None, caller: self })?;
        for DeviceCopy { buffer, memory, .. } in buffers.values().filter(|copy| copy.is_written) {
            let bytes = memory.part(0, memory.size).and_then(|start| start.write(memory.size));
            buffer.read(0, bytes.expect("it was read before the launch"))?;
        }
        Ok(())
    }
}

/// A buffer's bytes on the board, for one launch.
struct DeviceCopy<'launch> {
    buffer: Buffer,
    memory: &'launch Memory,
    /// Where they are on the host.
    place: Range<*const u8>,
    is_written: bool,
}

impl DeviceCopy<'_> {
    /// Sub-buffers may share their bytes on the host, but their copies would not.
    fn conflicts_with(&self, other: &Self) -> bool {
        let overlaps = self.place.start < other.place.end && other.place.start < self.place.end;
        overlaps && (self.is_written || other.is_written)
    }
}

/// With no work-item, the command only takes its place in the queue.
fn enqueue(mut command: Command, kernel: Address, has_work: bool) -> Outcome {
    let kernel = find::<Kernel>(kernel)?;
    command.check_context(&kernel.program.context)?;
    let arguments =
        lock(&kernel.arguments).iter().cloned().collect::<Option<_>>().ok_or(INVALID_KERNEL_ARGS)?;
    if !has_work {
        return command.submit(|| Ok(()));
    }
    let mut launch = Launch { program: kernel.program.clone(), arguments, has_started: false };
    launch.program.waiting.fetch_add(1, SeqCst);
    launch.program.unfinished.fetch_add(1, SeqCst);
    command.is_long = true;
    command.submit(move || match launch.run() {
        // That is how an application stops a kernel that would run for ever.
        Err(error) if error.kind == ErrorKind::Deadlock && launch.is_alone() => Err(OUT_OF_RESOURCES),
        outcome => outcome.map_err(|error| launch.program.context.explain(OUT_OF_RESOURCES, &error)),
    })
}

pub extern "C" fn enqueue_task(
    queue: Address,
    kernel: Address,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| enqueue(Command::new(queue, 0x11F1, count, waits, event)?, kernel, true))
}

/// A kernel is a single work-item.
pub extern "C" fn enqueue_range(
    queue: Address,
    kernel: Address,
    dimensions: u32,
    offsets: List<usize>,
    global: List<usize>,
    local: List<usize>,
    count: u32,
    waits: List<Address>,
    event: Out<Address>,
) -> Code {
    status(|| {
        let command = Command::new(queue, 0x11F0, count, waits, event)?;
        require((1..=3).contains(&dimensions), INVALID_WORK_DIMENSION)?;
        let (global, local) = (global.take(dimensions), local.take(dimensions));
        let has_work = !global.is_empty() && !global.contains(&0);
        // A kernel cannot ask for its position, so an offset changes nothing.
        require(!has_work || !offsets.take(dimensions).contains(&usize::MAX), INVALID_GLOBAL_OFFSET)?;
        require(!has_work || global.iter().all(|size| *size == 1), INVALID_GLOBAL_WORK_SIZE)?;
        require(local.iter().all(|size| *size == 1), INVALID_WORK_GROUP_SIZE)?;
        enqueue(command, kernel, has_work)
    })
}

pub fn info(kernel: Address, query: u32) -> Answer {
    let kernel = find::<Kernel>(kernel)?;
    Ok(match query {
        0x1190 => string(&kernel.program.kernel().name),
        0x1191 => (kernel.program.kernel().arguments.len() as u32).bytes(),
        0x1192 => kernel.references().bytes(),
        0x1193 => kernel.program.context.handle.bytes(),
        0x1194 => kernel.program.handle.bytes(),
        0x1195 => string(""), // Its attributes.
        _ => return Err(INVALID_VALUE),
    })
}

pub fn argument_info(kernel: Address, position: u32, query: u32) -> Answer {
    let kernel = find::<Kernel>(kernel)?;
    let argument = kernel.program.kernel().arguments.get(position as usize).ok_or(INVALID_ARG_INDEX)?;
    Ok(match query {
        0x1196 => if argument.address_space == 0 { 0x119Eu32 } else { 0x119B }.bytes(), // Private or global.
        0x1197 => (0x11A0 + (argument.access + 3) % 4).bytes(), // Read, write, both or none.
        0x1198 => string(argument.type_name.split(':').next().unwrap_or_default()),
        0x1199 => u64::from(argument.qualifier).bytes(),
        0x119A => string(&argument.name),
        _ => return Err(INVALID_VALUE),
    })
}

pub fn work_group_info(kernel: Address, device: Address, query: u32) -> Answer {
    find::<Kernel>(kernel)?;
    check_device(device).or_else(|code| require(device == 0, code))?;
    Ok(match query {
        0x11B0 | 0x11B3 => 1usize.bytes(), // The largest size, and the preferred multiple.
        0x11B1 => [1usize; 3].bytes(),
        0x11B2 | 0x11B4 => 0u64.bytes(), // Local and private memory.
        _ => return Err(INVALID_VALUE),
    })
}
