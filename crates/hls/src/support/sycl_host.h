
namespace alluvion {

static sycl::queue &device_queue() {
#if defined(FPGA_EMULATOR)
  static sycl::queue queue(sycl::ext::intel::fpga_emulator_selector_v);
#elif defined(FPGA_SIMULATOR)
  static sycl::queue queue(sycl::ext::intel::fpga_simulator_selector_v);
#else
  static sycl::queue queue(sycl::ext::intel::fpga_selector_v);
#endif
  return queue;
}

struct DeviceCopy {
  void *host, *device;
  size_t bytes;
  DeviceCopy(void *host, size_t bytes)
      : host(host), device(sycl::malloc_device(bytes + 1, device_queue())), bytes(bytes) {
    if (!device) stop("the device has no memory for an argument");
    device_queue().memcpy(device, host, bytes).wait();
  }
  DeviceCopy(const DeviceCopy &) = delete;
  ~DeviceCopy() { sycl::free(device, device_queue()); }
  template <typename Row> operator Row *() { return static_cast<Row *>(device); }
  void fetch() { device_queue().memcpy(host, device, bytes).wait(); }
};

} // namespace alluvion
