//! The one platform, and its one device.

use std::sync::LazyLock;

use crate::codes::*;
use crate::foreign::{Address, Answer, Bytes, Info, List, Out, status, string};
use crate::handles::new_cell;

pub static PLATFORM: LazyLock<Address> = LazyLock::new(new_cell);
pub static DEVICE: LazyLock<Address> = LazyLock::new(new_cell);

pub const LARGEST_BUFFER: usize = 1 << 34;
/// Of a buffer and of a sub-buffer's offset, in bytes: the size of `long16`.
pub const ALIGNMENT: usize = 128;
pub const LARGEST_PACKET: u32 = 1024;
pub const PROFILING: u64 = 2;
const ACCELERATOR: u64 = 8;
const VERSION: &str = concat!("OpenCL 3.0 alluvion ", env!("CARGO_PKG_VERSION"));
const NUMERIC_VERSION: u32 = 3 << 22;
/// The full profile promises a compiler for OpenCL C.
const PROFILE: &str = "EMBEDDED_PROFILE";
const EXTENSIONS: [&str; 5] = [
    "cl_khr_icd",
    "cl_khr_fp64",
    "cles_khr_int64",
    "cl_intel_fpga_host_pipe",
    "cl_intel_program_scope_host_pipe",
];

fn extensions_with_versions() -> Vec<u8> {
    EXTENSIONS.map(|name| [(1u32 << 22).bytes(), format!("{name:\0<64}").into_bytes()].concat()).concat()
}

pub fn check_platform(platform: Address) -> Outcome {
    require(platform == 0 || platform == *PLATFORM, INVALID_PLATFORM)
}

pub fn check_device(device: Address) -> Outcome {
    require(device == *DEVICE, INVALID_DEVICE)
}

/// A list of devices, which may be empty if it is null.
pub fn check_devices(count: u32, devices: List<Address>) -> Outcome {
    require((count == 0) == devices.is_null(), INVALID_VALUE)?;
    devices.take(count).into_iter().try_for_each(check_device)
}

pub fn check_device_type(wanted: u64) -> Outcome {
    const DEFAULT: u64 = 1;
    require(matches!(wanted, 1..32 | 0xFFFF_FFFF | u64::MAX), INVALID_DEVICE_TYPE)?;
    require(wanted & (DEFAULT | ACCELERATOR) != 0, DEVICE_NOT_FOUND)
}

fn list_one(handle: Address, room: u32, list: Bytes, count: Out<u32>) -> Outcome {
    require(if list.is_null() { count.is_wanted() } else { room > 0 }, INVALID_VALUE)?;
    count.set(1);
    if let Ok(slot) = list.write(size_of::<Address>()) {
        slot.copy_from_slice(&handle.bytes());
    }
    Ok(())
}

pub extern "C" fn platform_ids(room: u32, platforms: Bytes, count: Out<u32>) -> Code {
    status(|| list_one(*PLATFORM, room, platforms, count))
}

pub fn platform_info(platform: Address, query: u32) -> Answer {
    check_platform(platform)?;
    Ok(match query {
        0x0900 => string(PROFILE),
        0x0901 => string(VERSION),
        0x0902 | 0x0903 => string("alluvion"), // Name and vendor.
        0x0904 => string(&EXTENSIONS.join(" ")),
        0x0905 => 0u64.bytes(), // The host timer's resolution: there is none.
        0x0906 => NUMERIC_VERSION.bytes(),
        0x0907 => extensions_with_versions(),
        0x0920 => string("ALV"), // The loader's suffix.
        _ => return Err(INVALID_VALUE),
    })
}

pub extern "C" fn device_ids(
    platform: Address,
    wanted: u64,
    room: u32,
    devices: Bytes,
    count: Out<u32>,
) -> Code {
    status(|| {
        count.set(0);
        check_platform(platform).and(check_device_type(wanted))?;
        list_one(*DEVICE, room, devices, count)
    })
}

/// There is no compiler to unload, and that is no error.
pub extern "C" fn unload_compiler(platform: Address) -> Code {
    status(|| require(platform == *PLATFORM, INVALID_PLATFORM))
}

/// Retains or releases the device, which always exists.
pub extern "C" fn keep_device(device: Address) -> Code {
    status(|| check_device(device))
}

pub fn device_info(device: Address, query: u32) -> Answer {
    check_device(device)?;
    Ok(match query {
        0x1000 => ACCELERATOR.bytes(),
        0x1003 => 3u32.bytes(), // Dimensions of work, in each of which a kernel has one item.
        0x1004 | 0x1025 | 0x1067 => 1usize.bytes(), // Work-group size, timer resolution, size multiple.
        0x1005 => [1usize; 3].bytes(),
        0x100D => 64u32.bytes(),                            // Address bits.
        0x1010 | 0x1020 => (LARGEST_BUFFER as u64).bytes(), // Largest buffer, and constant buffer.
        0x1017 => (1usize << 20).bytes(),                   // Bytes of arguments.
        0x1019 => (8 * ALIGNMENT as u32).bytes(),
        0x101A => (ALIGNMENT as u32).bytes(),
        // Floats have subnormals and NaNs, round to nearest, and have a fused multiply-add.
        0x101B | 0x1032 => 0b10_0111u64.bytes(),
        0x101F => (2 * LARGEST_BUFFER as u64).bytes(), // Global memory.
        0x1021 | 0x1055 => 1024u32.bytes(),            // Constant and pipe arguments.
        0x1022 => 2u32.bytes(),                        // Local memory is part of global memory.
        0x1023 => (32u64 << 10).bytes(),               // Its size.
        0x1029 => 1u64.bytes(),                        // It runs kernels, and no native functions.
        0x1049 => (1usize << 20).bytes(),              // What a kernel can print.
        // The least that is allowed: relaxed atomics in a work-group, and fences that acquire and release too.
        0x1063 => 0b1_0001u64.bytes(),
        0x1064 => 0b1_0011u64.bytes(),
        0x102A => PROFILING.bytes(),
        0x102B => string("alluvion emulated board"),
        0x102C => string("alluvion"),
        0x102D => string(env!("CARGO_PKG_VERSION")),
        0x102E => string(PROFILE),
        0x102F => string(VERSION),
        0x1030 => string(&EXTENSIONS.join(" ")),
        0x1031 => PLATFORM.bytes(),
        0x103D => string("OpenCL C 1.2 "),
        0x1057 => LARGEST_PACKET.bytes(),
        0x105E => NUMERIC_VERSION.bytes(),
        0x1060 => extensions_with_versions(),
        0x1072 => string("v0000-01-01-00"), // It has passed no version of the conformance tests.
        // One compute unit, scalar widths, little-endian, available, one reference.
        0x1002 | 0x1006..=0x100B | 0x1026 | 0x1027 | 0x1036..=0x103B | 0x1047 | 0x1048 => 1u32.bytes(),
        // Pipes, with one reservation each, and the generic address space that they require.
        0x1071 | 0x1056 | 0x1069 => 1u32.bytes(),
        // What the device lacks (images, caches, a compiler, sub-devices and so on), by the answer's type.
        0x1001 | 0x100C | 0x100E | 0x100F | 0x1016 | 0x1018 | 0x101C | 0x101D | 0x1024 | 0x1028 => {
            0u32.bytes()
        }
        0x1034 | 0x1035 | 0x103C | 0x103E | 0x1043 | 0x104A..=0x104C | 0x104F..=0x1052 => 0u32.bytes(),
        0x1058..=0x105A | 0x105C | 0x105D | 0x1065 | 0x1068 => 0u32.bytes(),
        0x1011..=0x1015 | 0x1040..=0x1042 | 0x1044 | 0x104D | 0x1054 => 0usize.bytes(),
        0x101E | 0x1045 | 0x104E | 0x1053 | 0x1070 => 0u64.bytes(),
        0x103F | 0x105B => string(""),
        0x1046 | 0x1061 | 0x1062 | 0x1066 | 0x106F => Vec::new(),
        _ => return Err(INVALID_VALUE),
    })
}
