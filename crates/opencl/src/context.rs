//! Contexts, which also carry the reason for an error to the application.

use std::fmt::Display;
use std::io::Write;

use crate::codes::*;
use crate::foreign::{Address, Answer, Info, List, Out, created, string};
use crate::handles::{Kind, Object, find};
use crate::platform::{DEVICE, check_device_type, check_devices, check_platform};

type Notify = Option<extern "C" fn(*const u8, Address, usize, Address)>;

pub struct Context {
    properties: Vec<usize>,
    notify: Notify,
    user_data: Address,
}

impl Kind for Context {
    const INVALID: Code = INVALID_CONTEXT;
}

impl Context {
    /// Gives `code`, after telling the context's callback why; without one, standard error.
    pub fn explain(&self, code: Code, reason: impl Display) -> Code {
        match self.notify {
            Some(notify) => notify(string(&reason.to_string()).as_ptr(), 0, 0, self.user_data),
            None => _ = writeln!(std::io::stderr(), "alluvion: {reason}"),
        }
        code
    }
}

fn new(properties: List<usize>, notify: Notify, user_data: Address) -> Outcome<Address> {
    require(notify.is_some() || user_data == 0, INVALID_VALUE)?;
    let pairs = properties.properties();
    pairs.iter().try_for_each(|[name, value]| match name {
        0x1084 => check_platform(*value),
        _ => require(*name == 0x1085, INVALID_PROPERTY), // Synchronisation with other interfaces.
    })?;
    require(pairs.len() < 2 || pairs.len() == 2 && pairs[0][0] != pairs[1][0], INVALID_PROPERTY)?;
    Ok(Object::new(Context { properties: properties.as_given(), notify, user_data }).hand_over())
}

pub extern "C" fn create(
    properties: List<usize>,
    count: u32,
    devices: List<Address>,
    notify: Notify,
    user_data: Address,
    code: Out<Code>,
) -> Address {
    created(code, || {
        require(count > 0, INVALID_VALUE).and(check_devices(count, devices))?;
        new(properties, notify, user_data)
    })
}

pub extern "C" fn create_from_type(
    properties: List<usize>,
    wanted: u64,
    notify: Notify,
    user_data: Address,
    code: Out<Code>,
) -> Address {
    created(code, || check_device_type(wanted).and_then(|()| new(properties, notify, user_data)))
}

pub fn info(context: Address, query: u32) -> Answer {
    let context = find::<Context>(context)?;
    Ok(match query {
        0x1080 => context.references().bytes(),
        0x1081 => DEVICE.bytes(),
        0x1082 => context.properties.bytes(),
        0x1083 => 1u32.bytes(), // The number of devices.
        _ => return Err(INVALID_VALUE),
    })
}
