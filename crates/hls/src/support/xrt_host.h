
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
  size_t bytes;
  xrt::bo buffer;
  DeviceCopy(const std::vector<uint8_t> &contents, int argument)
      : bytes(contents.size()),
        buffer(card().device, std::max<size_t>(bytes, 1), card().kernel.group_id(argument)) {
    buffer.write(contents.data(), bytes, 0);
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  std::vector<uint8_t> fetch() {
    std::vector<uint8_t> contents(bytes);
    buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    buffer.read(contents.data(), bytes, 0);
    return contents;
  }
};

static void finish(xrt::run run) {
  if (run.wait() != ERT_CMD_STATE_COMPLETED) stop("the kernel did not complete");
}

} // namespace alluvion
