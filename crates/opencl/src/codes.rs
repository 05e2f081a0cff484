//! OpenCL's error codes, without their `CL_`.

pub type Code = i32;
pub type Outcome<T = ()> = Result<T, Code>;

pub const DEVICE_NOT_FOUND: Code = -1;
pub const COMPILER_NOT_AVAILABLE: Code = -3;
pub const OUT_OF_RESOURCES: Code = -5;
pub const OUT_OF_HOST_MEMORY: Code = -6;
pub const PROFILING_INFO_NOT_AVAILABLE: Code = -7;
pub const MEM_COPY_OVERLAP: Code = -8;
pub const MISALIGNED_SUB_BUFFER_OFFSET: Code = -13;
pub const EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: Code = -14;
pub const LINKER_NOT_AVAILABLE: Code = -16;
pub const INVALID_VALUE: Code = -30;
pub const INVALID_DEVICE_TYPE: Code = -31;
pub const INVALID_PLATFORM: Code = -32;
pub const INVALID_DEVICE: Code = -33;
pub const INVALID_CONTEXT: Code = -34;
pub const INVALID_QUEUE_PROPERTIES: Code = -35;
pub const INVALID_COMMAND_QUEUE: Code = -36;
pub const INVALID_HOST_PTR: Code = -37;
pub const INVALID_MEM_OBJECT: Code = -38;
pub const INVALID_SAMPLER: Code = -41;
pub const INVALID_BINARY: Code = -42;
pub const INVALID_PROGRAM: Code = -44;
pub const INVALID_PROGRAM_EXECUTABLE: Code = -45;
pub const INVALID_KERNEL_NAME: Code = -46;
pub const INVALID_KERNEL: Code = -48;
pub const INVALID_ARG_INDEX: Code = -49;
pub const INVALID_ARG_VALUE: Code = -50;
pub const INVALID_ARG_SIZE: Code = -51;
pub const INVALID_KERNEL_ARGS: Code = -52;
pub const INVALID_WORK_DIMENSION: Code = -53;
pub const INVALID_WORK_GROUP_SIZE: Code = -54;
pub const INVALID_GLOBAL_OFFSET: Code = -56;
pub const INVALID_EVENT_WAIT_LIST: Code = -57;
pub const INVALID_EVENT: Code = -58;
pub const INVALID_OPERATION: Code = -59;
pub const INVALID_BUFFER_SIZE: Code = -61;
pub const INVALID_GLOBAL_WORK_SIZE: Code = -63;
pub const INVALID_PROPERTY: Code = -64;
pub const INVALID_PIPE_SIZE: Code = -69;
/// Intel's.
pub const PIPE_FULL: Code = -1111;
pub const PIPE_EMPTY: Code = -1112;

pub fn require(holds: bool, otherwise: Code) -> Outcome {
    if holds { Ok(()) } else { Err(otherwise) }
}
