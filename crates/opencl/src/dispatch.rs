//! The table through which the loader calls us. Every slot is filled, because loaders do not check.

use std::sync::LazyLock;

use crate::absent::{
    self, nothing, refuse_3, refuse_4, refuse_5, refuse_6, refuse_7, refuse_8, refuse_10, refuse_12,
};
use crate::codes::{Code, INVALID_MEM_OBJECT, INVALID_OPERATION, INVALID_SAMPLER};
use crate::foreign::{Address, Bytes, Out, Text, answer};
use crate::handles::{release, retain, set_destructor};
use crate::{context, event, kernel, memory, pipes, platform, program, queue, rectangle, source, transfer};

/// Room for entry points of later versions.
const SLOTS: usize = 256;

const REFUSE: extern "C" fn() -> Code = absent::answer::<INVALID_OPERATION>;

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
        let (entries, spare) = (entry_points(), (REFUSE as *const ()).expose_provenance());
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
        clSetCommandQueueProperty: REFUSE,
        clCreateBuffer: memory::create,
        clCreateImage2D: refuse_8,
        clCreateImage3D: refuse_10,
        clRetainMemObject: retain::<memory::Memory>,
        clReleaseMemObject: release::<memory::Memory>,
        clGetSupportedImageFormats: absent::image_formats,
        clGetMemObjectInfo: query!(memory::info),
        clGetImageInfo: absent::answer::<INVALID_MEM_OBJECT>,
        clCreateSampler: refuse_5,
        clRetainSampler: absent::answer::<INVALID_SAMPLER>,
        clReleaseSampler: absent::answer::<INVALID_SAMPLER>,
        clGetSamplerInfo: absent::answer::<INVALID_SAMPLER>,
        clCreateProgramWithSource: source::create,
        clCreateProgramWithBinary: program::create_with_binary,
        clRetainProgram: program::retain,
        clReleaseProgram: program::release,
        clBuildProgram: program::build,
        clUnloadCompiler: absent::answer::<0>,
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
        clEnqueueReadBuffer: transfer::transfer::<false>,
        clEnqueueWriteBuffer: transfer::transfer::<true>,
        clEnqueueCopyBuffer: transfer::copy,
        clEnqueueReadImage: REFUSE,
        clEnqueueWriteImage: REFUSE,
        clEnqueueCopyImage: REFUSE,
        clEnqueueCopyImageToBuffer: REFUSE,
        clEnqueueCopyBufferToImage: REFUSE,
        clEnqueueMapBuffer: transfer::map,
        clEnqueueMapImage: refuse_12,
        clEnqueueUnmapMemObject: transfer::unmap,
        clEnqueueNDRangeKernel: kernel::enqueue_range,
        clEnqueueTask: kernel::enqueue_task,
        clEnqueueNativeKernel: REFUSE,
        clEnqueueMarker: queue::plain_marker,
        clEnqueueWaitForEvents: queue::wait_for_events,
        clEnqueueBarrier: queue::plain_barrier,
        clGetExtensionFunctionAddress: extension,
        clCreateFromGLBuffer: refuse_4,
        clCreateFromGLTexture2D: refuse_6,
        clCreateFromGLTexture3D: refuse_6,
        clCreateFromGLRenderbuffer: refuse_4,
        clGetGLObjectInfo: REFUSE,
        clGetGLTextureInfo: REFUSE,
        clEnqueueAcquireGLObjects: REFUSE,
        clEnqueueReleaseGLObjects: REFUSE,
        clGetGLContextInfoKHR: REFUSE,
        clGetDeviceIDsFromD3D10KHR: REFUSE,
        clCreateFromD3D10BufferKHR: refuse_4,
        clCreateFromD3D10Texture2DKHR: refuse_5,
        clCreateFromD3D10Texture3DKHR: refuse_5,
        clEnqueueAcquireD3D10ObjectsKHR: REFUSE,
        clEnqueueReleaseD3D10ObjectsKHR: REFUSE,
        clSetEventCallback: event::set_callback,
        clCreateSubBuffer: memory::create_sub_buffer,
        clSetMemObjectDestructorCallback: set_destructor::<memory::Memory>,
        clCreateUserEvent: event::create_user,
        clSetUserEventStatus: event::set_user_status,
        clEnqueueReadBufferRect: rectangle::transfer::<false>,
        clEnqueueWriteBufferRect: rectangle::transfer::<true>,
        clEnqueueCopyBufferRect: rectangle::copy,
        clCreateSubDevicesEXT: REFUSE,
        clRetainDeviceEXT: REFUSE,
        clReleaseDeviceEXT: REFUSE,
        clCreateEventFromGLsyncKHR: refuse_3,
        clCreateSubDevices: absent::create_sub_devices,
        clRetainDevice: platform::keep_device,
        clReleaseDevice: platform::keep_device,
        clCreateImage: refuse_6,
        clCreateProgramWithBuiltInKernels: absent::create_built_in,
        clCompileProgram: program::compile,
        clLinkProgram: absent::link,
        clUnloadPlatformCompiler: platform::unload_compiler,
        clGetKernelArgInfo: query!(kernel::argument_info, position: u32),
        clEnqueueFillBuffer: transfer::fill,
        clEnqueueFillImage: REFUSE,
        clEnqueueMigrateMemObjects: transfer::migrate,
        clEnqueueMarkerWithWaitList: queue::marker::<{ queue::MARKER }>,
        clEnqueueBarrierWithWaitList: queue::marker::<{ queue::BARRIER }>,
        clGetExtensionFunctionAddressForPlatform: extension_of_platform,
        clCreateFromGLTexture: refuse_6,
        clGetDeviceIDsFromD3D11KHR: REFUSE,
        clCreateFromD3D11BufferKHR: refuse_4,
        clCreateFromD3D11Texture2DKHR: refuse_5,
        clCreateFromD3D11Texture3DKHR: refuse_5,
        clCreateFromDX9MediaSurfaceKHR: refuse_6,
        clEnqueueAcquireD3D11ObjectsKHR: REFUSE,
        clEnqueueReleaseD3D11ObjectsKHR: REFUSE,
        clGetDeviceIDsFromDX9MediaAdapterKHR: REFUSE,
        clEnqueueAcquireDX9MediaSurfacesKHR: REFUSE,
        clEnqueueReleaseDX9MediaSurfacesKHR: REFUSE,
        clCreateFromEGLImageKHR: refuse_6,
        clEnqueueAcquireEGLObjectsKHR: REFUSE,
        clEnqueueReleaseEGLObjectsKHR: REFUSE,
        clCreateEventFromEGLSyncKHR: refuse_4,
        clCreateCommandQueueWithProperties: queue::create_with_properties,
        clCreatePipe: pipes::create,
        clGetPipeInfo: query!(pipes::info),
        clSVMAlloc: nothing,
        clSVMFree: nothing,
        clEnqueueSVMFree: REFUSE,
        clEnqueueSVMMemcpy: REFUSE,
        clEnqueueSVMMemFill: REFUSE,
        clEnqueueSVMMap: REFUSE,
        clEnqueueSVMUnmap: REFUSE,
        clCreateSamplerWithProperties: refuse_3,
        clSetKernelArgSVMPointer: REFUSE,
        clSetKernelExecInfo: REFUSE,
        clGetKernelSubGroupInfoKHR: REFUSE,
        clCloneKernel: kernel::clone,
        clCreateProgramWithIL: refuse_4,
        clEnqueueSVMMigrateMem: REFUSE,
        clGetDeviceAndHostTimer: REFUSE,
        clGetHostTimer: REFUSE,
        clGetKernelSubGroupInfo: REFUSE,
        clSetDefaultDeviceCommandQueue: REFUSE,
        clSetProgramReleaseCallback: REFUSE,
        clSetProgramSpecializationConstant: REFUSE,
        clCreateBufferWithProperties: memory::create_with_properties,
        clCreateImageWithProperties: refuse_7,
        clSetContextDestructorCallback: set_destructor::<context::Context>,
        clGetKernelSuggestedLocalWorkSize: REFUSE,
    }
}
