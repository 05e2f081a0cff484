//! An OpenCL driver (an ICD) over the runtime. Each program gets an emulated board of its own.
//! `unsafe` here only to export the symbols that the system's loader looks for.

mod absent;
mod codes;
mod context;
mod dispatch;
mod event;
mod foreign;
mod handles;
mod kernel;
mod memory;
mod pipes;
mod platform;
mod program;
mod queue;
mod rectangle;
mod source;
mod transfer;

#[allow(unsafe_code, non_snake_case)]
mod exports {
    use crate::codes::Code;
    use crate::foreign::{Address, Bytes, Out, Text};
    use crate::{dispatch, platform};

    #[unsafe(no_mangle)]
    extern "C" fn clIcdGetPlatformIDsKHR(room: u32, platforms: Bytes, count: Out<u32>) -> Code {
        platform::platform_ids(room, platforms, count)
    }

    #[unsafe(no_mangle)]
    extern "C" fn clGetExtensionFunctionAddress(name: Text) -> Address {
        dispatch::extension(name)
    }
}
