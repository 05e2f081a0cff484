// Drives `scale` of designs.py through the system's loader, rightly and wrongly.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(found, wanted) expect((long)(found), wanted, __LINE__)
#define OK(call) EXPECT(call, CL_SUCCESS)
#define EXTENSION(name) clGetExtensionFunctionAddressForPlatform(platform, name)
enum { PIPE_FULL = -1111, PIPE_EMPTY = -1112 };

static void expect(long found, long wanted, int line) {
  if (found != wanted) exit(printf("line %d: %ld, not %ld\n", line, found, wanted) > 0);
}

static cl_int code;
static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem source, sink, factors, total;
static char complaint[4096];
static cl_int (*read_packet)(cl_mem, void *), (*write_packet)(cl_mem, void *);
static void *(*map)(cl_mem, cl_map_flags, size_t, size_t *, cl_int *);
static cl_int (*unmap)(cl_mem, void *, size_t, size_t *);
typedef cl_int Named(cl_command_queue, cl_program, const char *, cl_bool, void *, size_t, cl_uint, const cl_event *, cl_event *);
static Named *read_named, *write_named;

static void complain(const char *text, const void *data, size_t size, void *user) {
  snprintf(complaint, sizeof complaint, "%s", text);
}

static cl_int status_of(cl_event event) {
  cl_int status;
  OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
  return status;
}

static int next_result(void) {
  int item;
  while ((code = read_packet(sink, &item)) == PIPE_EMPTY) {}
  OK(code);
  return item;
}

static void load(const char *path) {
  static unsigned char bytes[1 << 20];
  const unsigned char *binary = bytes;
  size_t size = fread(bytes, 1, sizeof bytes, fopen(path, "rb")), cut = size - 1, count;
  char names[64];
  cl_int verdict;
  EXPECT(clCreateProgramWithBinary(context, 1, &device, &cut, &binary, &verdict, &code), 0);
  EXPECT(code == CL_INVALID_BINARY && verdict == code && strstr(complaint, "damaged"), 1);
  program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &code);
  EXPECT(read_named(queue, program, "progress", 1, &code, 4, 0, NULL, NULL), CL_INVALID_PROGRAM_EXECUTABLE);
  OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  OK(clGetProgramInfo(program, 0x4216, sizeof count, &count, NULL));
  OK(clGetProgramInfo(program, 0x4217, sizeof names, names, NULL));
  EXPECT(count == 1 && !strcmp(names, "progress"), 1);
  clCreateKernel(program, "other", &code);
  EXPECT(code, CL_INVALID_KERNEL_NAME);
  kernel = clCreateKernel(program, "scale", &code);
  OK(code);
}

static void set_arguments(void) {
  clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY, 1025, 8, NULL, &code);
  EXPECT(code, CL_INVALID_PIPE_SIZE);
  clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY | CL_MEM_WRITE_ONLY, 4, 8, NULL, &code);
  EXPECT(code, CL_INVALID_VALUE);
  cl_mem wide = clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY, 8, 8, NULL, NULL);
  cl_mem deep = clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY, 4, 9, NULL, NULL);
  source = clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY | CL_MEM_READ_ONLY, 4, 4, NULL, NULL);
  sink = clCreatePipe(context, CL_MEM_HOST_READ_ONLY, 4, 8, NULL, NULL);
  factors = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 16, (int[]){1, 10, 100, 1000}, NULL);
  total = clCreateBuffer(context, CL_MEM_READ_WRITE, 4, NULL, NULL);
  EXPECT(write_packet(source, &code), CL_INVALID_KERNEL);
  EXPECT(clSetKernelArg(kernel, 0, sizeof wide, &wide), CL_INVALID_ARG_SIZE);
  EXPECT(clSetKernelArg(kernel, 0, sizeof deep, &deep), CL_INVALID_ARG_VALUE);
  EXPECT(clSetKernelArg(kernel, 0, sizeof sink, &sink), CL_INVALID_ARG_VALUE);
  EXPECT(clSetKernelArg(kernel, 1, sizeof total, &total), CL_INVALID_ARG_VALUE);
  EXPECT(clSetKernelArg(kernel, 1, sizeof queue, &queue), CL_INVALID_MEM_OBJECT);
  EXPECT(clSetKernelArg(kernel, 3, 2, &code), CL_INVALID_ARG_SIZE);
  EXPECT(clSetKernelArg(kernel, 5, 4, &code), CL_INVALID_ARG_INDEX);
  OK(clSetKernelArg(kernel, 0, sizeof source, &source));
  OK(clSetKernelArg(kernel, 1, sizeof factors, &factors));
  OK(clSetKernelArg(kernel, 2, sizeof sink, &sink));
  OK(clSetKernelArg(kernel, 3, 4, &(int){5}));
  EXPECT(clEnqueueTask(queue, kernel, 0, NULL, NULL), CL_INVALID_KERNEL_ARGS);
  OK(clSetKernelArg(kernel, 4, sizeof total, &total));
  OK(clReleaseMemObject(wide));
  EXPECT(clReleaseMemObject(wide), CL_INVALID_MEM_OBJECT);
}

// Writes and a mapping are queued before the launch, which waits for a user event.
static void first_run(void) {
  size_t size;
  int item;
  cl_event gate = clCreateUserEvent(context, NULL), done, tried;
  OK(write_packet(source, &(int){1}));
  int *mapped = map(source, 0, 8, &size, &code);
  EXPECT(size, 8);
  OK(write_packet(source, &(int){4}));
  EXPECT(write_packet(source, &(int){5}), PIPE_FULL);
  EXPECT(read_packet(source, &item), CL_INVALID_MEM_OBJECT);
  EXPECT(map(sink, 0, 0, &size, &code) == NULL && code == CL_OUT_OF_RESOURCES, 1);
  OK(clEnqueueFillBuffer(queue, total, &(int){100}, 4, 0, 4, 0, NULL, NULL));
  OK(clEnqueueTask(queue, kernel, 1, &gate, &done));
  OK(read_named(queue, program, "progress", CL_FALSE, &item, 4, 0, NULL, &tried));
  EXPECT(status_of(tried), -1);
  EXPECT(read_packet(sink, &item), PIPE_EMPTY);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  EXPECT(next_result(), 1);
  mapped[0] = 2, mapped[1] = 3;
  EXPECT(unmap(source, mapped + 1, 4, NULL), CL_INVALID_VALUE);
  OK(unmap(source, mapped, 4, NULL));
  EXPECT(next_result(), 20);
  EXPECT(unmap(source, mapped, 8, NULL), CL_INVALID_VALUE);
  OK(unmap(source, mapped, 4, &size));
  EXPECT(next_result(), 300);
  EXPECT(next_result(), 4000);
  OK(write_packet(source, &(int){5}));
  OK(read_named(queue, program, "progress", CL_TRUE, &item, 4, 0, NULL, NULL));
  EXPECT(item, 5);
  mapped = map(sink, 0, 0, &size, &code);
  EXPECT(size == 4 && *mapped == 5, 1);
  OK(unmap(sink, mapped, 4, NULL));
  OK(clEnqueueReadBuffer(queue, total, CL_TRUE, 0, 4, &item, 0, NULL, NULL));
  EXPECT(item, 115);
  EXPECT(status_of(done), CL_COMPLETE);
}

static void later_runs(void) {
  int item;
  cl_event failed;
  EXPECT(read_named(queue, program, "progress", CL_TRUE, &item, 4, 0, NULL, NULL), CL_OUT_OF_RESOURCES);
  EXPECT(!strstr(complaint, "has finished"), 0);
  OK(clSetKernelArg(kernel, 3, 4, &(int){0}));
  OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
  OK(read_named(queue, program, "progress", CL_TRUE, &item, 4, 0, NULL, NULL));
  EXPECT(item, 0);
  OK(clSetKernelArg(kernel, 3, 4, &(int){1}));
  OK(write_packet(source, &(int){-1}));
  OK(clEnqueueTask(queue, kernel, 0, NULL, &failed));
  EXPECT(clWaitForEvents(1, &failed), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  EXPECT(!strstr(complaint, "a negative item"), 0);
  EXPECT(read_named(queue, program, "progress", CL_TRUE, &item, 4, 1, &failed, NULL), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

static char ended[8];
static void note_buffer(cl_mem buffer, void *mark) { strcat(ended, mark); }
static void note_context(cl_context context, void *mark) { strcat(ended, mark); }

static void later_core_calls(void) {
  cl_event marked, gate = clCreateUserEvent(context, NULL), empty;
  OK(clEnqueueWaitForEvents(queue, 1, &gate));
  OK(clEnqueueMigrateMemObjects(queue, 1, &total, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
  OK(clEnqueueBarrier(queue));
  OK(clEnqueueMarker(queue, &marked));
  EXPECT(status_of(marked) > CL_COMPLETE, 1);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
  OK(clWaitForEvents(1, &marked));
  EXPECT(clEnqueueMarker(queue, NULL), CL_INVALID_VALUE);
  EXPECT(clEnqueueWaitForEvents(queue, 1, (cl_event *)&total), CL_INVALID_EVENT);
  EXPECT(clEnqueueMigrateMemObjects(queue, 1, &total, 4, 0, NULL, NULL), CL_INVALID_VALUE);

  // A clone keeps the arguments, and goes its own way from there.
  int item = -1;
  cl_kernel clone = clCloneKernel(kernel, &code);
  OK(clSetKernelArg(clone, 3, 4, &(int){0}));
  OK(clEnqueueNDRangeKernel(queue, clone, 1, &(size_t){9}, &(size_t){1}, NULL, 0, NULL, NULL));
  OK(read_named(queue, program, "progress", CL_TRUE, &item, 4, 0, NULL, NULL));
  EXPECT(item, 0);
  OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){0}, NULL, 0, NULL, &empty));
  OK(clWaitForEvents(1, &empty));

  cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_mem whole = clCreateBufferWithProperties(other, (cl_mem_properties[]){0x4213, 1, 0}, 1 << 16, 256, NULL, NULL);
  cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){128, 4}, NULL);
  OK(clSetContextDestructorCallback(other, note_context, "d"));
  OK(clSetMemObjectDestructorCallback(whole, note_buffer, "c"));
  OK(clSetMemObjectDestructorCallback(whole, note_buffer, "b"));
  OK(clSetMemObjectDestructorCallback(part, note_buffer, "a"));
  OK(clReleaseContext(other) | clReleaseMemObject(whole) | ended[0] | clReleaseMemObject(part));
  EXPECT(strcmp(ended, "abcd"), 0);

  cl_queue_properties given[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}, found[3];
  cl_command_queue listed = clCreateCommandQueueWithProperties(context, device, given, NULL);
  OK(clGetCommandQueueInfo(listed, CL_QUEUE_PROPERTIES_ARRAY, sizeof found, found, NULL));
  EXPECT(memcmp(given, found, sizeof found), 0);
}

// Each gets the answer that the specification names for a device without it.
static void absent_features(void) {
  cl_uint count = 1;
  char text[256];
  cl_program written = clCreateProgramWithSource(context, 2, (const char *[]){"kernel ...", "k"}, (size_t[]){7, 0}, NULL);
  OK(clGetProgramInfo(written, CL_PROGRAM_SOURCE, sizeof text, text, NULL));
  EXPECT(strcmp(text, "kernel k"), 0);
  EXPECT(clBuildProgram(written, 0, NULL, NULL, NULL, NULL), CL_COMPILER_NOT_AVAILABLE);
  OK(clGetProgramBuildInfo(written, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL));
  EXPECT(!strstr(text, "no compiler"), 0);
  EXPECT(clCompileProgram(written, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL), CL_COMPILER_NOT_AVAILABLE);
  EXPECT(clCompileProgram(program, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL), CL_INVALID_OPERATION);
  EXPECT(!clLinkProgram(context, 0, NULL, NULL, 1, &program, NULL, NULL, &code) && code == CL_LINKER_NOT_AVAILABLE, 1);
  EXPECT(!clCreateKernel(written, "k", &code) && code == CL_INVALID_PROGRAM_EXECUTABLE, 1);
  EXPECT(!clCreateProgramWithBuiltInKernels(context, 1, &device, "k", &code) && code == CL_INVALID_VALUE, 1);
  OK(clReleaseProgram(written) | clUnloadCompiler() | clUnloadPlatformCompiler(platform));
  OK(clGetSupportedImageFormats(context, 0, CL_MEM_OBJECT_IMAGE2D, 0, NULL, &count) | count);
  EXPECT(clGetImageInfo(total, CL_IMAGE_WIDTH, 0, NULL, NULL), CL_INVALID_MEM_OBJECT);
  EXPECT(clRetainSampler((cl_sampler)total), CL_INVALID_SAMPLER);
  EXPECT(clCreateSubDevices(device, (cl_device_partition_property[]){CL_DEVICE_PARTITION_EQUALLY, 1, 0}, 0, NULL, &count), CL_INVALID_VALUE);
  EXPECT(clGetCommandQueueInfo(queue, CL_QUEUE_SIZE, 4, &count, NULL), CL_INVALID_COMMAND_QUEUE);
}

static void wrong_calls(void) {
  int item;
  EXPECT(read_named(queue, program, "other", 1, &item, 4, 0, NULL, NULL), CL_INVALID_VALUE);
  EXPECT(read_named(queue, program, NULL, 1, &item, 4, 0, NULL, NULL), CL_INVALID_VALUE);
  EXPECT(read_named(queue, program, "progress", 1, NULL, 4, 0, NULL, NULL), CL_INVALID_VALUE);
  EXPECT(read_named(queue, program, "progress", 1, &item, 2, 0, NULL, NULL), CL_INVALID_VALUE);
  EXPECT(read_named(queue, program, "progress", 1, &item, 4, 1, NULL, NULL), CL_INVALID_EVENT_WAIT_LIST);
  EXPECT(read_named(NULL, program, "progress", 1, &item, 4, 0, NULL, NULL), CL_INVALID_COMMAND_QUEUE);
  EXPECT(read_named(queue, NULL, "progress", 1, &item, 4, 0, NULL, NULL), CL_INVALID_PROGRAM);
  EXPECT(write_named(queue, program, "progress", 1, &item, 4, 0, NULL, NULL), CL_INVALID_OPERATION);
  EXPECT(clEnqueueReadBuffer(queue, total, 1, 2, 4, &item, 0, NULL, NULL), CL_INVALID_VALUE);
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){2}, NULL, 0, NULL, NULL), CL_INVALID_GLOBAL_WORK_SIZE);

  EXPECT(clCreateSampler(context, 0, 0, 0, &code) == NULL && code == CL_INVALID_OPERATION, 1);
  EXPECT(clCreateImage2D(context, 0, NULL, 1, 1, 0, NULL, &code) == NULL && code == CL_INVALID_OPERATION, 1);
  EXPECT(clEnqueueMapImage(queue, total, 1, 0, 0, 0, 0, 0, 0, 0, 0, &code) == NULL && code == CL_INVALID_OPERATION, 1);
  EXPECT(clSetContextDestructorCallback(context, NULL, NULL) < 0, 1);
  EXPECT(clSVMAlloc(context, 0, 4, 0), 0);
  // Every entry point of the header's table, with nothing but zeros.
  typedef long AnyCall(long, long, long, long, long, long, long, long, long, long, long, long, long, long);
  AnyCall **table = *(AnyCall ***)platform;
  for (size_t slot = 0; slot < sizeof(cl_icd_dispatch) / sizeof *table; slot++)
    EXPECT((cl_int)table[slot](0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0) <= 0, 1);
}

int main(int count, char **arguments) {
  OK(clGetPlatformIDs(1, &platform, NULL));
  EXPECT(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL), CL_DEVICE_NOT_FOUND);
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  read_packet = EXTENSION("clReadPipeIntelFPGA"), write_packet = EXTENSION("clWritePipeIntelFPGA");
  map = EXTENSION("clMapHostPipeIntelFPGA"), unmap = EXTENSION("clUnmapHostPipeIntelFPGA");
  read_named = EXTENSION("clEnqueueReadHostPipeINTEL"), write_named = EXTENSION("clEnqueueWriteHostPipeINTEL");
  context = clCreateContext(NULL, 1, &device, complain, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  load(arguments[1]);
  set_arguments();
  first_run();
  later_runs();
  later_core_calls();
  absent_features();
  wrong_calls();
  puts("passed");
}
