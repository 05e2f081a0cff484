//! The answers that the specification names for what the device reports that it lacks.

use crate::codes::*;
use crate::context::Context;
use crate::foreign::{Address, List, Out, created, status};
use crate::handles::find;
use crate::platform::{check_device, check_devices};

/// In C's calling convention, a function may ignore its arguments.
pub extern "C" fn answer<const CODE: Code>() -> Code {
    CODE
}

pub extern "C" fn nothing() -> Address {
    0
}

/// Refuses to make an object. The name ends in the number of arguments, of which the last takes the code.
macro_rules! refusal {
    ($name:ident: $($ignored:tt)*) => {
        pub extern "C" fn $name($($ignored: usize,)* code: Out<Code>) -> Address {
            code.set(INVALID_OPERATION);
            0
        }
    };
}
refusal!(refuse_3: _ _);
refusal!(refuse_4: _ _ _);
refusal!(refuse_5: _ _ _ _);
refusal!(refuse_6: _ _ _ _ _);
refusal!(refuse_7: _ _ _ _ _ _);
refusal!(refuse_8: _ _ _ _ _ _ _);
refusal!(refuse_10: _ _ _ _ _ _ _ _ _);
refusal!(refuse_12: _ _ _ _ _ _ _ _ _ _ _);

/// The list is empty.
pub extern "C" fn image_formats(
    context: Address,
    _flags: u64,
    kind: u32,
    room: u32,
    formats: Address,
    count: Out<u32>,
) -> Code {
    status(|| {
        find::<Context>(context)?;
        let is_image = (0x10F1..=0x10F6).contains(&kind);
        require(is_image && (room > 0 || formats == 0), INVALID_VALUE).map(|()| count.set(0))
    })
}

/// No way to partition the device is supported.
pub extern "C" fn create_sub_devices(device: Address) -> Code {
    status(|| check_device(device).and(Err(INVALID_VALUE)))
}

/// No name is that of a built-in kernel.
pub extern "C" fn create_built_in(
    context: Address,
    count: u32,
    devices: List<Address>,
    _names: Address,
    code: Out<Code>,
) -> Address {
    created(code, || find::<Context>(context).and(check_devices(count, devices)).and(Err(INVALID_VALUE)))
}

pub extern "C" fn link(
    context: Address,
    count: u32,
    devices: List<Address>,
    _options: Address,
    _program_count: u32,
    _programs: Address,
    _notify: Address,
    _user_data: Address,
    code: Out<Code>,
) -> Address {
    created(code, || {
        find::<Context>(context).and(check_devices(count, devices)).and(Err(LINKER_NOT_AVAILABLE))
    })
}
