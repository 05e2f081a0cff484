//! Programs from OpenCL C. The device has no compiler, so one can be made and asked about, but not built.

use std::sync::Mutex;

use alluvion_runtime::lock;

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, Answer, Info, List, Out, Text, created, string};
use crate::handles::{Kind, Object, Shared, find};
use crate::platform::DEVICE;

const NO_COMPILER: &str = "the device has no compiler for OpenCL C; pass a program that alluvion saved to `clCreateProgramWithBinary`";

pub struct Source {
    context: Shared<Context>,
    text: Vec<u8>,
    /// Those of the latest attempt to build it.
    options: Mutex<Option<String>>,
}

impl Kind for Source {
    const INVALID: Code = INVALID_PROGRAM;
}

pub extern "C" fn create(
    context: Address,
    count: u32,
    pieces: List<Text>,
    lengths: List<usize>,
    code: Out<Code>,
) -> Address {
    created(code, || {
        let (context, lengths, mut text) = (find(context)?, lengths.take(count), Vec::new());
        require(count > 0 && !pieces.is_null(), INVALID_VALUE)?;
        for (position, piece) in pieces.take(count).iter().enumerate() {
            text.extend(piece.bytes(lengths.get(position).copied().unwrap_or(0))?);
        }
        text.push(0);
        Ok(Object::new(Source { context, text, options: Mutex::default() }).hand_over())
    })
}

impl Object<Source> {
    pub fn refuse_to_build(&self, options: Text) -> Code {
        *lock(&self.options) = Some(options.get().unwrap_or_default().into());
        self.context.explain(COMPILER_NOT_AVAILABLE, NO_COMPILER)
    }

    pub fn info(&self, query: u32) -> Answer {
        Ok(match query {
            0x1160 => self.references().bytes(),
            0x1161 => self.context.handle.bytes(),
            0x1162 => 1u32.bytes(), // The number of devices.
            0x1163 => DEVICE.bytes(),
            0x1164 => self.text.clone(),
            0x1165 | 0x1166 => 0usize.bytes(), // There is no binary.
            0x1169 => Vec::new(),              // The intermediate language.
            0x1167 | 0x1168 | 0x116A | 0x116B | 0x4216 | 0x4217 => return Err(INVALID_PROGRAM_EXECUTABLE),
            _ => return Err(INVALID_VALUE),
        })
    }

    pub fn build_info(&self, query: u32) -> Answer {
        let options = lock(&self.options);
        Ok(match query {
            0x1181 => if options.is_some() { -2i32 } else { -1 }.bytes(), // Failed, or not tried.
            0x1182 => string(options.as_deref().unwrap_or_default()),
            0x1183 => string(if options.is_some() { NO_COMPILER } else { "" }), // The log.
            0x1184 => 0u32.bytes(),                                             // It is no kind of binary.
            0x1185 => 0usize.bytes(),                                           // Bytes of global variables.
            _ => return Err(INVALID_VALUE),
        })
    }
}
