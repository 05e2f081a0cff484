//! Programs, which come only from saved binaries.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use alluvion_runtime::{Board, Direction, Pipe};

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, Text, answer, created, status, string};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::{DEVICE, check_device};

pub struct Program {
    pub context: Shared<Context>,
    pub loaded: alluvion_runtime::Program,
    pub pipes: Vec<NamedPipe>,
    /// Held by the launch that has the board.
    pub board: Mutex<()>,
    /// The launches that are queued, and those that are queued or running.
    pub waiting: AtomicUsize,
    pub unfinished: AtomicUsize,
    binary: Vec<u8>,
    built: AtomicBool,
}

/// What can be checked while another thread is blocked on `end`.
pub struct NamedPipe {
    pub name: String,
    pub direction: Direction,
    pub item_bytes: usize,
    pub end: Mutex<Pipe>,
}

impl Kind for Program {
    const INVALID: Code = INVALID_PROGRAM;
}

impl Program {
    fn load(context: Shared<Context>, binary: Vec<u8>) -> alluvion_runtime::Result<Self> {
        let loaded = alluvion_runtime::Program::new(Board::emulator()?, &binary)?;
        loaded.kernel()?;
        let named = |end: Pipe| NamedPipe {
            name: end.name().into(),
            direction: end.direction(),
            item_bytes: end.item_bytes(),
            end: end.into(),
        };
        let pipes = loaded.description().program_pipes.iter().map(|pipe| loaded.pipe(&pipe.name).map(named));
        let (pipes, (board, waiting, unfinished, built)) =
            (pipes.collect::<Result<_, _>>()?, Default::default());
        Ok(Self { context, loaded, pipes, board, waiting, unfinished, binary, built })
    }

    pub fn check_built(&self) -> Outcome {
        require(self.built.load(SeqCst), INVALID_PROGRAM_EXECUTABLE)
    }

    pub fn kernel(&self) -> &alluvion_runtime::discovery::Kernel {
        &self.loaded.description().kernels[0]
    }
}

/// The device has no compiler for OpenCL C.
pub extern "C" fn create_with_source(
    context: Address,
    _: u32,
    _: Address,
    _: Address,
    code: Out<Code>,
) -> Address {
    created(code, || find::<Context>(context).and(Err(COMPILER_NOT_AVAILABLE)))
}

pub extern "C" fn create_with_binary(
    context: Address,
    count: u32,
    devices: List<Address>,
    lengths: List<usize>,
    binaries: List<Bytes>,
    verdict: Out<Code>,
    code: Out<Code>,
) -> Address {
    created(code, || {
        let context = find::<Context>(context)?;
        require(count > 0 && !devices.is_null(), INVALID_VALUE)?;
        devices
            .take(count)
            .into_iter()
            .try_for_each(check_device)
            .and(require(count == 1, INVALID_DEVICE))?;
        let program = match (&lengths.take(1)[..], &binaries.take(1)[..]) {
            (&[length @ (1..)], &[binary]) => binary.read(length).and_then(|binary| {
                Program::load(context.clone(), binary.to_vec())
                    .map_err(|error| context.explain(INVALID_BINARY, &error))
            }),
            _ => Err(INVALID_VALUE),
        };
        verdict.set(program.as_ref().err().copied().unwrap_or(0));
        Ok(Object::new(program?).hand_over())
    })
}

pub extern "C" fn build(
    handle: Address,
    count: u32,
    devices: List<Address>,
    _options: Text,
    notify: Option<extern "C" fn(Address, Address)>,
    user_data: Address,
) -> Code {
    status(|| {
        let program = find::<Program>(handle)?;
        require((count == 0) == devices.is_null() && (notify.is_some() || user_data == 0), INVALID_VALUE)?;
        devices.take(count).into_iter().try_for_each(check_device)?;
        program.built.store(true, SeqCst);
        notify.inspect(|notify| notify(handle, user_data));
        Ok(())
    })
}

pub extern "C" fn info(program: Address, query: u32, room: usize, target: Bytes, size: Out<usize>) -> Code {
    answer(room, target, size, || {
        let program = find::<Program>(program)?;
        if matches!(query, 0x1167 | 0x1168 | 0x4216 | 0x4217) {
            program.check_built()?;
        }
        Ok(match query {
            0x1160 => program.references().bytes(),
            0x1161 => program.context.handle.bytes(),
            0x1162 => 1u32.bytes(), // The number of devices.
            0x1163 => DEVICE.bytes(),
            0x1164 => string(""), // The source.
            0x1165 => program.binary.len().bytes(),
            // The answer is the application's own pointer, and the binary goes where that points.
            0x1166 if room >= size_of::<Bytes>() && !target.is_null() => {
                let place = target.as_list::<Bytes>().take(1)[0];
                place
                    .write(program.binary.len())
                    .into_iter()
                    .for_each(|place| place.copy_from_slice(&program.binary));
                place.address().bytes()
            }
            0x1166 => 0usize.bytes(),
            0x1167 => 1usize.bytes(), // The number of kernels.
            0x1168 => string(&program.kernel().name),
            0x1169 => Vec::new(),            // The intermediate language.
            0x116A | 0x116B => 0u32.bytes(), // It has no global constructors or destructors.
            0x4216 => program.pipes.len().bytes(),
            0x4217 => string(&program.pipes.iter().map(|pipe| &*pipe.name).collect::<Vec<_>>().join(";")),
            _ => return Err(INVALID_VALUE),
        })
    })
}

pub fn build_info(program: Address, device: Address, query: u32) -> Answer {
    let program = find::<Program>(program)?;
    check_device(device)?;
    Ok(match query {
        0x1181 => program.check_built().map_or(-1i32, |()| 0).bytes(), // Not built, or built.
        0x1182 | 0x1183 => string(""),                                 // The options and the log.
        0x1184 => 4u32.bytes(),                                        // It is an executable.
        0x1185 => 0usize.bytes(),                                      // Bytes of global variables.
        _ => return Err(INVALID_VALUE),
    })
}
