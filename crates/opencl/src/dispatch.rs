//! The table through which the loader calls us. Every slot is filled, because loaders do not check.

use std::sync::LazyLock;

use crate::codes::{Code, INVALID_OPERATION};
use crate::foreign::{Address, Bytes, Out, Text, answer};
use crate::handles::{release, retain};
use crate::{context, event, kernel, memory, pipes, platform, program, queue};

/// Room for entry points of later versions.
const SLOTS: usize = 256;

/// In C's calling convention, a function may ignore its arguments.
extern "C" fn refuse() -> Code {
    INVALID_OPERATION
}

extern "C" fn nothing() -> Address {
    0
}

/// Refuses to make an object. The name ends in the number of arguments, of which the last takes the code.
macro_rules! refusal {
    ($name:ident: $($ignored:tt)*) => {
        extern "C" fn $name($($ignored: usize,)* code: Out<Code>) -> Address {
            code.set(INVALID_OPERATION);
            0
        }
    };
}
refusal!(refuse_2: _);
refusal!(refuse_3: _ _);
refusal!(refuse_4: _ _ _);
refusal!(refuse_5: _ _ _ _);
refusal!(refuse_6: _ _ _ _ _);
refusal!(refuse_7: _ _ _ _ _ _);
refusal!(refuse_8: _ _ _ _ _ _ _);
refusal!(refuse_9: _ _ _ _ _ _ _ _);
refusal!(refuse_10: _ _ _ _ _ _ _ _ _);
refusal!(refuse_12: _ _ _ _ _ _ _ _ _ _ _);

/// The `clGet...Info` for a function of a handle, any other arguments that are listed, and the query.
macro_rules! query {
    ($function:path $(, $name:ident: $argument:ty)*) => {{
        extern "C" fn entry(
            handle: Address,
            $($name: $argument,)*
            query: u32,
            room: usize,
            target: Bytes,
            size: Out<usize>,
        ) -> Code {
            answer(room, target, size, || $function(handle, $($name,)* query))
        }
        entry
    }};
}

macro_rules! addresses {
    ($($name:ident: $function:expr,)*) => {
        [$((stringify!($name), ($function as *const ()).expose_provenance())),*]
    };
}

pub extern "C" fn extension(name: Text) -> Address {
    let extensions = addresses! {
        clIcdGetPlatformIDsKHR: platform::platform_ids,
        clGetPlatformInfo: query!(platform::platform_info),
        clEnqueueReadHostPipeINTEL: pipes::enqueue::<false>,
        clEnqueueWriteHostPipeINTEL: pipes::enqueue::<true>,
        clReadPipeIntelFPGA: pipes::read_packet,
        clWritePipeIntelFPGA: pipes::write_packet,
        clMapHostPipeIntelFPGA: pipes::map,
        clUnmapHostPipeIntelFPGA: pipes::unmap,
    };
    extensions.into_iter().find(|(known, _)| name.get() == Ok(known)).map_or(0, |(_, address)| address)
}

extern "C" fn extension_of_platform(_: Address, name: Text) -> Address {
    extension(name)
}

pub fn table() -> &'static [Address; SLOTS] {
    static TABLE: LazyLock<[Address; SLOTS]> = LazyLock::new(|| {
        let (entries, spare) = (entry_points(), (refuse as *const ()).expose_provenance());
        std::array::from_fn(|slot| entries.get(slot).map_or(spare, |(_, address)| *address))
    });
    &TABLE
}

/// In the order of `cl_icd_dispatch`.
fn entry_points() -> [(&'static str, Address); 150] {
    addresses! {
        clGetPlatformIDs: platform::platform_ids,
        clGetPlatformInfo: query!(platform::platform_info),
        clGetDeviceIDs: platform::device_ids,
        clGetDeviceInfo: query!(platform::device_info),
        clCreateContext: context::create,
        clCreateContextFromType: context::create_from_type,
        clRetainContext: retain::<context::Context>,
        clReleaseContext: release::<context::Context>,
        clGetContextInfo: query!(context::info),
        clCreateCommandQueue: queue::create,
        clRetainCommandQueue: retain::<queue::Queue>,
        clReleaseCommandQueue: release::<queue::Queue>,
        clGetCommandQueueInfo: query!(queue::info),
        clSetCommandQueueProperty: refuse,
        clCreateBuffer: memory::create,
        clCreateImage2D: refuse_8,
        clCreateImage3D: refuse_10,
        clRetainMemObject: retain::<memory::Memory>,
        clReleaseMemObject: release::<memory::Memory>,
        clGetSupportedImageFormats: refuse,
        clGetMemObjectInfo: query!(memory::info),
        clGetImageInfo: refuse,
        clCreateSampler: refuse_5,
        clRetainSampler: refuse,
        clReleaseSampler: refuse,
        clGetSamplerInfo: refuse,
        clCreateProgramWithSource: program::create_with_source,
        clCreateProgramWithBinary: program::create_with_binary,
        clRetainProgram: retain::<program::Program>,
        clReleaseProgram: release::<program::Program>,
        clBuildProgram: program::build,
        clUnloadCompiler: refuse,
        clGetProgramInfo: program::info,
        clGetProgramBuildInfo: query!(program::build_info, device: Address),
        clCreateKernel: kernel::create,
        clCreateKernelsInProgram: kernel::create_all,
        clRetainKernel: retain::<kernel::Kernel>,
        clReleaseKernel: release::<kernel::Kernel>,
        clSetKernelArg: kernel::set_argument,
        clGetKernelInfo: query!(kernel::info),
        clGetKernelWorkGroupInfo: query!(kernel::work_group_info, device: Address),
        clWaitForEvents: event::wait,
        clGetEventInfo: query!(event::info),
        clRetainEvent: retain::<event::Event>,
        clReleaseEvent: release::<event::Event>,
        clGetEventProfilingInfo: query!(event::profiling_info),
        clFlush: queue::flush,
        clFinish: queue::finish,
        clEnqueueReadBuffer: memory::transfer::<false>,
        clEnqueueWriteBuffer: memory::transfer::<true>,
        clEnqueueCopyBuffer: memory::copy,
        clEnqueueReadImage: refuse,
        clEnqueueWriteImage: refuse,
        clEnqueueCopyImage: refuse,
        clEnqueueCopyImageToBuffer: refuse,
        clEnqueueCopyBufferToImage: refuse,
        clEnqueueMapBuffer: memory::map,
        clEnqueueMapImage: refuse_12,
        clEnqueueUnmapMemObject: memory::unmap,
        clEnqueueNDRangeKernel: kernel::enqueue_range,
        clEnqueueTask: kernel::enqueue_task,
        clEnqueueNativeKernel: refuse,
        clEnqueueMarker: refuse,
        clEnqueueWaitForEvents: refuse,
        clEnqueueBarrier: refuse,
        clGetExtensionFunctionAddress: extension,
        clCreateFromGLBuffer: refuse_4,
        clCreateFromGLTexture2D: refuse_6,
        clCreateFromGLTexture3D: refuse_6,
        clCreateFromGLRenderbuffer: refuse_4,
        clGetGLObjectInfo: refuse,
        clGetGLTextureInfo: refuse,
        clEnqueueAcquireGLObjects: refuse,
        clEnqueueReleaseGLObjects: refuse,
        clGetGLContextInfoKHR: refuse,
        clGetDeviceIDsFromD3D10KHR: refuse,
        clCreateFromD3D10BufferKHR: refuse_4,
        clCreateFromD3D10Texture2DKHR: refuse_5,
        clCreateFromD3D10Texture3DKHR: refuse_5,
        clEnqueueAcquireD3D10ObjectsKHR: refuse,
        clEnqueueReleaseD3D10ObjectsKHR: refuse,
        clSetEventCallback: event::set_callback,
        clCreateSubBuffer: refuse_5,
        clSetMemObjectDestructorCallback: refuse,
        clCreateUserEvent: event::create_user,
        clSetUserEventStatus: event::set_user_status,
        clEnqueueReadBufferRect: refuse,
        clEnqueueWriteBufferRect: refuse,
        clEnqueueCopyBufferRect: refuse,
        clCreateSubDevicesEXT: refuse,
        clRetainDeviceEXT: refuse,
        clReleaseDeviceEXT: refuse,
        clCreateEventFromGLsyncKHR: refuse_3,
        clCreateSubDevices: refuse,
        clRetainDevice: platform::keep_device,
        clReleaseDevice: platform::keep_device,
        clCreateImage: refuse_6,
        clCreateProgramWithBuiltInKernels: refuse_5,
        clCompileProgram: refuse,
        clLinkProgram: refuse_9,
        clUnloadPlatformCompiler: refuse,
        clGetKernelArgInfo: query!(kernel::argument_info, position: u32),
        clEnqueueFillBuffer: memory::fill,
        clEnqueueFillImage: refuse,
        clEnqueueMigrateMemObjects: refuse,
        clEnqueueMarkerWithWaitList: queue::marker::<0x11FE>,
        clEnqueueBarrierWithWaitList: queue::marker::<0x1205>,
        clGetExtensionFunctionAddressForPlatform: extension_of_platform,
        clCreateFromGLTexture: refuse_6,
        clGetDeviceIDsFromD3D11KHR: refuse,
        clCreateFromD3D11BufferKHR: refuse_4,
        clCreateFromD3D11Texture2DKHR: refuse_5,
        clCreateFromD3D11Texture3DKHR: refuse_5,
        clCreateFromDX9MediaSurfaceKHR: refuse_6,
        clEnqueueAcquireD3D11ObjectsKHR: refuse,
        clEnqueueReleaseD3D11ObjectsKHR: refuse,
        clGetDeviceIDsFromDX9MediaAdapterKHR: refuse,
        clEnqueueAcquireDX9MediaSurfacesKHR: refuse,
        clEnqueueReleaseDX9MediaSurfacesKHR: refuse,
        clCreateFromEGLImageKHR: refuse_6,
        clEnqueueAcquireEGLObjectsKHR: refuse,
        clEnqueueReleaseEGLObjectsKHR: refuse,
        clCreateEventFromEGLSyncKHR: refuse_4,
        clCreateCommandQueueWithProperties: queue::create_with_properties,
        clCreatePipe: pipes::create,
        clGetPipeInfo: query!(pipes::info),
        clSVMAlloc: nothing,
        clSVMFree: nothing,
        clEnqueueSVMFree: refuse,
        clEnqueueSVMMemcpy: refuse,
        clEnqueueSVMMemFill: refuse,
        clEnqueueSVMMap: refuse,
        clEnqueueSVMUnmap: refuse,
        clCreateSamplerWithProperties: refuse_3,
        clSetKernelArgSVMPointer: refuse,
        clSetKernelExecInfo: refuse,
        clGetKernelSubGroupInfoKHR: refuse,
        clCloneKernel: refuse_2,
        clCreateProgramWithIL: refuse_4,
        clEnqueueSVMMigrateMem: refuse,
        clGetDeviceAndHostTimer: refuse,
        clGetHostTimer: refuse,
        clGetKernelSubGroupInfo: refuse,
        clSetDefaultDeviceCommandQueue: refuse,
        clSetProgramReleaseCallback: refuse,
        clSetProgramSpecializationConstant: refuse,
        clCreateBufferWithProperties: memory::create_with_properties,
        clCreateImageWithProperties: refuse_7,
        clSetContextDestructorCallback: refuse,
        clGetKernelSuggestedLocalWorkSize: refuse,
    }
}
