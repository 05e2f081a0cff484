//! The auto-discovery string of a compiled design.

use alluvion_ir::{HostPipe, Port, Signature};

use super::memory;
use crate::discovery::{Argument, Description, DynamicPipe, Kernel, Memory, ProgramPipe};
use crate::registers::{ARGUMENTS, argument_offsets};

pub const BOARD_NAME: &str = "alluvion_emulator";
/// In the kernel interface, past Intel's own registers.
const REGISTER_PIPES: usize = 0x10_0000;
/// In the kernels' space. Saved programs hold both numbers.
pub const KERNEL: usize = 0x20_0000;

pub fn register_address(pipe: usize) -> usize {
    REGISTER_PIPES + 16 * pipe
}

fn type_name(port: &Port) -> String {
    port.array.to_string().replace(' ', "")
}

/// Whether a port is passed by its address.
pub fn is_buffer(port: &Port) -> bool {
    port.written || !port.array.shape.is_empty()
}

fn argument(port: &Port) -> Argument {
    let name = port.name.clone();
    if !is_buffer(port) {
        return Argument {
            name,
            type_name: type_name(port),
            bytes: port.array.bytes(),
            alignment: 1,
            ..Argument::default()
        };
    }
    let size = if port.array.is_dynamic() { String::new() } else { format!(":{}", port.array.bytes()) };
    Argument {
        name,
        type_name: type_name(port) + &size,
        address_space: Argument::GLOBAL_SPACE,
        category: Argument::MEMORY_CATEGORY,
        bytes: 16,
        alignment: 1024,
        qualifier: if port.written { 0 } else { Argument::CONST_QUALIFIER },
        ..Argument::default()
    }
}

fn pipe_argument(pipe: &HostPipe) -> Argument {
    Argument {
        name: pipe.port.name.clone(),
        type_name: type_name(&pipe.port),
        address_space: Argument::GLOBAL_SPACE,
        category: Argument::MEMORY_CATEGORY,
        bytes: 8,
        alignment: 1,
        qualifier: Argument::PIPE_QUALIFIER,
        channel: Some(pipe.port.name.clone()),
        access: if pipe.to_device { 1 } else { 2 },
        ..Argument::default()
    }
}

/// `hash` tells this design from others. Results follow the parameters, as buffers.
pub fn describe(signature: &Signature, pipes: &[HostPipe], hash: u32) -> Description {
    let mut kernel = Kernel {
        name: signature.name.clone(),
        register_address: KERNEL as u64,
        workgroup_invariant: true,
        workitem_invariant: true,
        vector_lanes: 1,
        arguments: signature.ports().map(argument).collect(),
        required_work_group: [1; 3],
        largest_work_group: vec![1; 3],
        ..Kernel::default()
    };
    let memory = Memory {
        name: "DDR".into(),
        kind: Memory::PRIVATE,
        interleaved: true,
        banks: std::iter::once(0..memory::BYTES as u64).collect(),
        id: "-".into(),
        ..Memory::default()
    };
    let mut description = Description {
        hash: format!("{hash:040x}"),
        board: BOARD_NAME.into(),
        memories: vec![memory],
        has_argument_names: true,
        has_register_ring: true,
        ..Description::default()
    };
    for (number, pipe) in pipes.iter().enumerate() {
        let (name, item_bytes) = (pipe.port.name.clone(), pipe.port.array.bytes());
        let HostPipe { to_device, depth, register, .. } = *pipe;
        if let Some(position) = pipe.argument {
            kernel.arguments.insert(position.min(kernel.arguments.len()), pipe_argument(pipe));
            description.dynamic_pipes.push(DynamicPipe {
                name,
                to_device,
                to_host: !to_device,
                item_bytes,
                depth,
            });
            continue;
        }
        // Intel's sidebands are whole bytes with buffers of their own. A packet's flags are bits of its
        // item, here as in the SYCL that we write, so no pipe has any.
        description.program_pipes.push(ProgramPipe {
            channel: name.clone(),
            name,
            in_register: register,
            register_address: if register { register_address(number).to_string() } else { "-".into() },
            to_device,
            to_host: !to_device,
            item_bytes,
            depth,
            protocol: if register { 3 } else { 1 },
            stall_free: 0,
        });
    }
    kernel.register_bytes = (ARGUMENTS + argument_offsets(&kernel)[kernel.arguments.len()]) as u64;
    description.kernels.push(kernel);
    description
}
