
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

namespace alluvion {

struct Card {
  xrt::device device;
  xrt::kernel kernel;
  Card() : device(0), kernel(device, device.load_xclbin(std::string(bitstream())), "@TOP@") {}
};

static Card &card() {
  static Card opened;
  return opened;
}

// An array in the memory that its argument is connected to.
struct DeviceCopy {
  void *host;
  size_t bytes;
  xrt::bo buffer;
  DeviceCopy(void *host, size_t bytes, int argument)
      : host(host), bytes(bytes),
        buffer(card().device, std::max<size_t>(bytes, 1), card().kernel.group_id(argument)) {
    buffer.write(host, bytes, 0);
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  void fetch() {
    buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    buffer.read(host, bytes, 0);
  }
};

static void finish(xrt::run run) {
  if (run.wait() != ERT_CMD_STATE_COMPLETED) stop("the kernel did not complete");
}

} // namespace alluvion
