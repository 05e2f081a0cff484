// `host PROGRAM JOB SIZE`: the jobs of hosts.py, through OpenCL.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW 1024
#define REQUIRE(condition) ((condition) || (fprintf(stderr, "line %d failed\n", __LINE__), exit(1), 0))
#define CHECK(code) REQUIRE((code) == CL_SUCCESS)
#define EXTENSION(name) clGetExtensionFunctionAddressForPlatform(platform, name)

typedef cl_int HostPipeCall(cl_command_queue, cl_program, const char *, cl_bool, void *, size_t, cl_uint,
                            const cl_event *, cl_event *);
typedef void *MapCall(cl_mem, cl_map_flags, size_t, size_t *, cl_int *);
typedef cl_int UnmapCall(cl_mem, void *, size_t, size_t *);

static cl_platform_id platform;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;

static void load(const char *path) {
  FILE *file = fopen(path, "rb");
  REQUIRE(file && !fseek(file, 0, SEEK_END));
  size_t size = ftell(file);
  unsigned char *binary = malloc(size);
  rewind(file);
  REQUIRE(fread(binary, 1, size, file) == size && !fclose(file));
  cl_device_id device;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  program = clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)&binary, NULL, NULL);
  CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
  CHECK(clCreateKernelsInProgram(program, 1, &kernel, NULL));
  free(binary);
}

static void launch(void) {
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
}

static cl_mem argument(cl_uint position, cl_mem memory) {
  CHECK(clSetKernelArg(kernel, position, sizeof memory, &memory));
  return memory;
}

static void increment(size_t length, size_t launches) {
  size_t bytes = length * sizeof(cl_int);
  cl_int *values = calloc(length, sizeof *values);
  cl_mem input = argument(0, clCreateBuffer(context, CL_MEM_READ_ONLY, bytes, NULL, NULL));
  cl_mem output = argument(1, clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL));
  for (size_t done = 0; done < launches; done++) {
    CHECK(clEnqueueWriteBuffer(queue, input, CL_TRUE, 0, bytes, values, 0, NULL, NULL));
    launch();
    CHECK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, bytes, values, 0, NULL, NULL));
  }
  REQUIRE((size_t)values[length - 1] == launches);
  free(values);
}

static void singly(size_t windows) {
  HostPipeCall *write_pipe = EXTENSION("clEnqueueWriteHostPipeINTEL");
  HostPipeCall *read_pipe = EXTENSION("clEnqueueReadHostPipeINTEL");
  launch();
  while (windows--) {
    for (cl_uint item = 0; item < WINDOW; item++)
      CHECK(write_pipe(queue, program, "source", CL_TRUE, &item, sizeof item, 0, NULL, NULL));
    for (cl_uint item = 0, echoed; item < WINDOW; item++) {
      CHECK(read_pipe(queue, program, "sink", CL_TRUE, &echoed, sizeof echoed, 0, NULL, NULL));
      REQUIRE(echoed == item);
    }
  }
}

// Mapping does not block, so it is tried until the whole window has moved.
static void move_window(cl_mem pipe, cl_uint *items, int writes) {
  static MapCall *map;
  static UnmapCall *unmap;
  if (!map) map = EXTENSION("clMapHostPipeIntelFPGA"), unmap = EXTENSION("clUnmapHostPipeIntelFPGA");
  for (size_t moved = 0, bytes; moved < WINDOW;) {
    void *mapped = map(pipe, 0, (WINDOW - moved) * sizeof *items, &bytes, NULL);
    if (!mapped) {
      sched_yield();
      continue;
    }
    memcpy(writes ? mapped : items + moved, writes ? items + moved : mapped, bytes);
    CHECK(unmap(pipe, mapped, bytes, NULL));
    moved += bytes / sizeof *items;
  }
}

static void batches(size_t windows) {
  cl_mem source = argument(0, clCreatePipe(context, CL_MEM_HOST_WRITE_ONLY, 4, WINDOW, NULL, NULL));
  cl_mem sink = argument(1, clCreatePipe(context, CL_MEM_HOST_READ_ONLY, 4, WINDOW, NULL, NULL));
  cl_uint sent[WINDOW], received[WINDOW];
  for (cl_uint item = 0; item < WINDOW; item++) sent[item] = item;
  launch();
  while (windows--) {
    move_window(source, sent, 1);
    move_window(sink, received, 0);
  }
  REQUIRE(!memcmp(sent, received, sizeof sent));
  clReleaseMemObject(source);
  clReleaseMemObject(sink);
}

int main(int count, char **arguments) {
  REQUIRE(count == 4);
  const char *job = arguments[2];
  size_t size = strtoul(arguments[3], NULL, 10);
  load(arguments[1]);
  if (!strcmp(job, "launches")) increment(1, size);
  else if (!strcmp(job, "buffers")) increment(size, 1);
  else if (!strcmp(job, "singly")) singly(size);
  else if (!strcmp(job, "batches")) batches(size);
  else REQUIRE(!strcmp(job, "load"));
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  CHECK(clFinish(queue));
}
