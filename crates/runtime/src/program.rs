//! A programmed device, and its launches. All that is known of it comes from its auto-discovery string.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use alluvion_board::registers::{self, Status};
use alluvion_board::spin_until;

use crate::buffer::Allocator;
use crate::discovery::{self, Description, Kernel};
use crate::hal::{Board, Channel, Direction};
use crate::transport::{Ports, Register, Transport};
use crate::waiting::Wait;
use crate::{Buffer, ErrorKind, Patience, Pipe, Result};

const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub(crate) struct Device {
    pub board: Arc<Board>,
    pub allocator: Mutex<Allocator>,
    autodiscovery: String,
    description: Description,
    /// Where the kernel's registers are, if our compiler made it.
    control: Option<usize>,
    /// Whether a [`Run`] exists.
    claimed: AtomicBool,
}

impl Device {
    pub fn status(&self) -> Result<Status> {
        // A design that we cannot ask may always move.
        let Some(control) = self.control else { return Ok(Status::Running) };
        self.board.kernel_register(control + registers::STATUS).map(Status::from_register)
    }
}

pub enum Argument<'value> {
    /// A scalar's little-endian bytes.
    Value(&'value [u8]),
    Buffer(&'value Buffer),
    Pipe(&'value mut Pipe),
}

#[derive(Clone)]
pub struct Program(Arc<Device>);

fn unknown<'name>(what: &str, name: &str, known: impl Iterator<Item = &'name String>) -> crate::Error {
    let known: Vec<_> = known.map(|name| format!("`{name}`")).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    ErrorKind::Name.with(format!("the program has no {what} `{name}`; it has {known}"))
}

impl Program {
    /// Loads a saved program on a new emulated board. It holds native code: load only what you trust.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path)
            .map_err(|error| ErrorKind::Binary.with(format!("cannot read {}: {error}", path.display())))?;
        Self::new(Board::emulator()?, &bytes)
    }

    /// Programs a board. The emulated board takes the bytes of a saved program.
    pub fn new(mut board: Board, binary: &[u8]) -> Result<Self> {
        board.program(binary)?;
        Self::resident(board)
    }

    /// The program that a board already holds.
    pub fn resident(board: Board) -> Result<Self> {
        let autodiscovery = board.read_rom()?;
        let description = autodiscovery
            .parse::<Description>()
            .map_err(|error| ErrorKind::Binary.with(error.to_string()))?;
        // Like Intel's runtime this leaves the first kernel in the window, where register pipes may be.
        let first = description.kernels.first().filter(|_| description.has_register_ring);
        let control = first.map(|kernel| kernel.register_address as u32 as usize).filter(|control| {
            board.kernel_register(control + registers::CONTROL).is_ok_and(|word| word == registers::SIGNATURE)
        });
        let allocator =
            Mutex::new(Allocator::new(description.default_memory().map_or(0..0, discovery::Memory::range)));
        Ok(Self(Arc::new(Device {
            board: Arc::new(board),
            allocator,
            autodiscovery,
            description,
            control,
            claimed: false.into(),
        })))
    }

    pub fn autodiscovery(&self) -> &str {
        &self.0.autodiscovery
    }

    pub fn description(&self) -> &Description {
        &self.0.description
    }

    /// The top function. A region is one kernel to the host, however many it has inside.
    pub fn kernel(&self) -> Result<&Kernel> {
        self.description().kernels.first().ok_or_else(|| ErrorKind::Name.with("the program has no kernel"))
    }

    /// The channel of an argument that is a dynamic pipe.
    pub fn channel_of(&self, argument: &discovery::Argument) -> Option<&discovery::DynamicPipe> {
        self.description().dynamic_pipes.iter().find(|pipe| Some(&pipe.name) == argument.channel.as_ref())
    }

    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        Buffer::new(&self.0, bytes)
    }

    /// A buffer of the size that an array argument has on the device.
    pub fn buffer_for(&self, name: &str) -> Result<Buffer> {
        let arrays = self.kernel()?.arguments.iter().filter(|argument| argument.is_buffer());
        let argument = arrays.clone().find(|argument| argument.name == name);
        let argument =
            argument.ok_or_else(|| unknown("array argument", name, arrays.map(|argument| &argument.name)))?;
        self.buffer(
            argument
                .buffer_bytes()
                .ok_or_else(|| ErrorKind::Size.with(format!("the size of `{name}` is left to the host")))?,
        )
    }

    /// Opens a program-scope pipe. It outlasts launches; dropping it between them empties it.
    pub fn pipe(&self, name: &str) -> Result<Pipe> {
        let pipes = self.description().program_pipes.iter().filter(|pipe| pipe.name != "-");
        let pipe = pipes.clone().find(|pipe| pipe.name == name);
        let pipe = pipe.ok_or_else(|| unknown("pipe", name, pipes.map(|pipe| &pipe.name)))?;
        let malformed = || {
            ErrorKind::Binary.with(format!("the auto-discovery string's record of `{name}` makes no sense"))
        };
        let capacity =
            pipe.item_bytes.checked_mul(pipe.depth.max(1)).filter(|bytes| (1..1 << 40).contains(bytes));
        if pipe.to_device == pipe.to_host
            || capacity.is_none()
            || pipe.in_register && pipe.item_bytes > MAX_ARGUMENT_BYTES
        {
            return Err(malformed());
        }
        let direction = if pipe.to_device { Direction::ToDevice } else { Direction::ToHost };
        let (board, depth) = (&self.0.board, pipe.depth.max(1));
        let mut item_bytes = pipe.item_bytes;
        let transport = if pipe.in_register {
            let address = pipe.register_address.parse().map_err(|_| malformed())?;
            Transport::Register(Register::new(
                board,
                address,
                pipe.stall_free == 0,
                direction,
                pipe.item_bytes,
            ))
        } else {
            let channel = Channel::create(board, &pipe.channel, depth, pipe.item_bytes, direction)?;
            let groups = self.description().sidebands.iter().filter(|group| group.pipe == name);
            let signals: Vec<_> = groups.flat_map(|group| &group.signals).collect();
            if Ports::are_needed(&signals) {
                let ports = Ports::new(channel, direction, &signals, item_bytes, MAX_ARGUMENT_BYTES)
                    .ok_or_else(malformed)?;
                item_bytes = ports.item_bytes();
                Transport::Ports(ports)
            } else {
                Transport::Channel(channel)
            }
        };
        let mut opened = Pipe::over(transport, name, direction, item_bytes, depth);
        opened.attach(&self.0, &pipe.channel);
        Ok(opened)
    }

    /// Starts the kernel, binding each dynamic pipe first. A program has one run at a time.
    pub fn launch(&self, arguments: &mut [Argument]) -> Result<Run> {
        let (device, kernel) = (&self.0, self.kernel()?);
        let offsets = registers::argument_offsets(kernel);
        let control = device.control.filter(|_| offsets[offsets.len() - 1] <= MAX_ARGUMENT_BYTES);
        let control = control.ok_or_else(|| {
            ErrorKind::Board
                .with(format!("`{}` was not compiled by alluvion, so it cannot be launched", kernel.name))
        })?;
        if arguments.len() != kernel.arguments.len() {
            let problem = format!(
                "`{}` takes {} arguments, but {} were given",
                kernel.name,
                kernel.arguments.len(),
                arguments.len()
            );
            return Err(ErrorKind::Argument.with(problem));
        }
        if device.claimed.swap(true, Ordering::Acquire) {
            return Err(
                ErrorKind::Busy.with(format!("`{}` is already launched; close that run first", kernel.name))
            );
        }
        let mut run = Run { device: device.clone(), control, buffers: Vec::new() };
        let mut block = vec![0; offsets[offsets.len() - 1]];
        for ((given, wanted), offset) in arguments.iter_mut().zip(&kernel.arguments).zip(offsets) {
            let (slot, name) = (&mut block[offset..][..wanted.bytes], &wanted.name);
            match (given, self.channel_of(wanted)) {
                (Argument::Pipe(pipe), Some(channel)) => pipe.bind(device, channel)?,
                (Argument::Buffer(buffer), None) if wanted.is_buffer() => {
                    let address = buffer.address_on(device);
                    let address = address.ok_or_else(|| {
                        ErrorKind::Argument
                            .with(format!("the buffer for `{name}` belongs to another program"))
                    })?;
                    let words =
                        [address, buffer.bytes()].into_iter().flat_map(|word| (word as u64).to_le_bytes());
                    for (slot, byte) in slot.iter_mut().zip(words) {
                        *slot = byte;
                    }
                    run.buffers.push(buffer.clone());
                }
                (Argument::Value(bytes), None) if !wanted.is_buffer() && bytes.len() == slot.len() => {
                    slot.copy_from_slice(bytes)
                }
                (_, Some(_)) => return Err(ErrorKind::Argument.with(format!("`{name}` needs a pipe"))),
                _ if wanted.is_buffer() => {
                    return Err(ErrorKind::Argument.with(format!("`{name}` needs a buffer")));
                }
                _ => {
                    return Err(
                        ErrorKind::Size.with(format!("`{name}` needs a value of {} bytes", wanted.bytes))
                    );
                }
            }
        }
        device.board.write_kernel_space(control + registers::ARGUMENTS, &block)?;
        run.command(registers::START).map(|()| run)
    }
}

/// A launch. Dropping it stops the kernels.
pub struct Run {
    device: Arc<Device>,
    control: usize,
    /// The kernel may use these until it stops.
    buffers: Vec<Buffer>,
}

impl Run {
    fn command(&self, command: u32) -> Result<()> {
        self.device.board.write_kernel_space(self.control + registers::CONTROL, &command.to_le_bytes())
    }

    pub fn status(&self) -> Result<Status> {
        self.device.status()
    }

    /// Waits until every kernel has returned.
    pub fn wait(&self, patience: &Patience) -> Result<()> {
        let mut wait = Wait::new(patience);
        spin_until(|| !matches!(self.status(), Ok(Status::Running)));
        loop {
            let prospects = wait.prospects(&self.device, None);
            if self.status()? == Status::Finished {
                return Ok(());
            }
            self.device.board.wait(None, prospects? as u32, wait.allowance()?);
        }
    }

    /// Waits until the design has done all that it can without the host, and gives its status.
    pub fn drain(&self, patience: &Patience) -> Result<Status> {
        let mut wait = Wait::new(patience);
        loop {
            match self.status()? {
                Status::Running => self.device.board.wait(None, Status::Running as u32, wait.allowance()?),
                status => return Ok(status),
            }
        }
    }

    /// Stops the kernels where they are. It is an error if one had failed.
    pub fn stop(&self) -> Result<()> {
        self.command(registers::STOP)?;
        if self.status()? == Status::Failed {
            Err(self.device.board.failure("the kernel failed"))
        } else {
            Ok(())
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        _ = self.command(registers::STOP);
        self.device.claimed.store(false, Ordering::Release);
    }
}
