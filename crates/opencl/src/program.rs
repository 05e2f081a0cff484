//! Programs from saved binaries, which are the only ones that can run.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use alluvion_runtime::{Board, Direction, Pipe, lock};

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, Text, answer, created, status, string};
use crate::handles::{self, Kind, Object, Shared, find};
use crate::platform::{DEVICE, check_device, check_devices};
use crate::source::Source;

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
    /// The options, once it is built.
    built: Mutex<Option<String>>,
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

    fn check_built(&self) -> Outcome {
        require(lock(&self.built).is_some(), INVALID_PROGRAM_EXECUTABLE)
    }

    pub fn kernel(&self) -> &alluvion_runtime::discovery::Kernel {
        &self.loaded.description().kernels[0]
    }
}

pub fn find_built(handle: Address) -> Outcome<Shared<Program>> {
    match find::<Program>(handle) {
        Ok(program) => program.check_built().map(|()| program),
        Err(_) => find::<Source>(handle).and(Err(INVALID_PROGRAM_EXECUTABLE)),
    }
}

pub extern "C" fn retain(handle: Address) -> Code {
    if find::<Source>(handle).is_ok() {
        handles::retain::<Source>(handle)
    } else {
        handles::retain::<Program>(handle)
    }
}

pub extern "C" fn release(handle: Address) -> Code {
    if find::<Source>(handle).is_ok() {
        handles::release::<Source>(handle)
    } else {
        handles::release::<Program>(handle)
    }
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
        require(count > 0, INVALID_VALUE)
            .and(check_devices(count, devices))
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
    options: Text,
    notify: Option<extern "C" fn(Address, Address)>,
    user_data: Address,
) -> Code {
    status(|| {
        let valid =
            check_devices(count, devices).and(require(notify.is_some() || user_data == 0, INVALID_VALUE));
        if let Ok(source) = find::<Source>(handle) {
            return valid.and_then(|()| Err(source.refuse_to_build(options)));
        }
        let program = find::<Program>(handle)?;
        valid?;
        *lock(&program.built) = Some(options.get().unwrap_or_default().into());
        notify.inspect(|notify| notify(handle, user_data));
        Ok(())
    })
}

/// Only source can be compiled, and there is no compiler for it.
pub extern "C" fn compile(handle: Address, count: u32, devices: List<Address>, options: Text) -> Code {
    status(|| match find::<Source>(handle) {
        Ok(source) => check_devices(count, devices).and_then(|()| Err(source.refuse_to_build(options))),
        Err(_) => find::<Program>(handle).and(Err(INVALID_OPERATION)),
    })
}

pub extern "C" fn info(program: Address, query: u32, room: usize, target: Bytes, size: Out<usize>) -> Code {
    answer(room, target, size, || {
        if let Ok(source) = find::<Source>(program) {
            return source.info(query);
        }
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
    if let Ok(source) = find::<Source>(program) {
        return check_device(device).and_then(|()| source.build_info(query));
    }
    let program = find::<Program>(program)?;
    check_device(device)?;
    Ok(match query {
        0x1181 => program.check_built().map_or(-1i32, |()| 0).bytes(), // Not built, or built.
        0x1182 => string(lock(&program.built).as_deref().unwrap_or_default()),
        0x1183 => string(""),     // The log.
        0x1184 => 4u32.bytes(),   // It is an executable.
        0x1185 => 0usize.bytes(), // Bytes of global variables.
        _ => return Err(INVALID_VALUE),
    })
}
