// An OpenCL host for the design in smooth.py:
//   python smooth.py smooth.alv
//   cc smooth.c -o smooth -lOpenCL
//   OCL_ICD_VENDORS=$(alluvion icd) ./smooth smooth.alv
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

typedef cl_int HostPipeCall(cl_command_queue, cl_program, const char *name, cl_bool blocking, void *item,
                            size_t size, cl_uint wait_count, const cl_event *wait_list, cl_event *event);

static void check(cl_int code, const char *step) {
  if (code != CL_SUCCESS) {
    fprintf(stderr, "%s failed with code %d\n", step, code);
    exit(1);
  }
}

static unsigned char *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  check(!file || fseek(file, 0, SEEK_END), "opening the program");
  unsigned char *bytes = malloc(*size = ftell(file));
  rewind(file);
  check(!bytes || fread(bytes, 1, *size, file) != *size || fclose(file), "reading the program");
  return bytes;
}

int main(int count, char **arguments) {
  size_t size;
  const unsigned char *binary = read_file(count > 1 ? arguments[1] : "smooth.alv", &size);
  cl_platform_id platform;
  cl_device_id device;
  cl_int code, gain = 10;
  check(clGetPlatformIDs(1, &platform, NULL), "finding the platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 1, &device, NULL), "finding the device");
  HostPipeCall *write_pipe = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueWriteHostPipeINTEL");
  HostPipeCall *read_pipe = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueReadHostPipeINTEL");
  check(!write_pipe || !read_pipe, "finding the host pipe extension");

  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
  check(code, "creating the context");
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &code);
  check(code, "creating the queue");
  cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &code);
  check(code, "loading the program");
  check(clBuildProgram(program, 0, NULL, "", NULL, NULL), "building the program");
  cl_kernel kernel = clCreateKernel(program, "smooth", &code);
  check(code, "creating the kernel");
  check(clSetKernelArg(kernel, 0, sizeof gain, &gain), "setting the gain");
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL), "launching");

  for (cl_short sample = 1; sample <= 8; sample++) {
    cl_int result;
    check(write_pipe(queue, program, "samples", CL_TRUE, &sample, sizeof sample, 0, NULL, NULL), "writing");
    check(read_pipe(queue, program, "results", CL_TRUE, &result, sizeof result, 0, NULL, NULL), "reading");
    printf(sample < 8 ? "%d " : "%d\n", result);
  }

  // Nothing can serve the kernel once these are released, so it stops.
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  check(clFinish(queue), "finishing");
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  free((void *)binary);
}
