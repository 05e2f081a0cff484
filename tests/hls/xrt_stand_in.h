// The part of XRT that a generated host uses. The card is a call to `gemm`, on memory of its own.
#include <stdexcept>
#include <string>

enum { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE, ERT_CMD_STATE_COMPLETED };

namespace xrt {

struct device {
  explicit device(int) {}
  int load_xclbin(const std::string &path) {
    if (access(path.c_str(), R_OK) || !getenv("XCL_EMULATION_MODE")) throw std::runtime_error(path);
    return 0;
  }
};

struct bo {
  std::vector<char> host, card;
  bo(device &, size_t bytes, int) : host(bytes), card(bytes) {}
  void write(const void *from, size_t bytes, size_t) { memcpy(host.data(), from, bytes); }
  void read(void *to, size_t bytes, size_t) { memcpy(to, host.data(), bytes); }
  void sync(int direction) { direction == XCL_BO_SYNC_BO_TO_DEVICE ? card = host : host = card; }
  template <typename Row> operator Row *() { return reinterpret_cast<Row *>(card.data()); }
};

struct run {
  int wait() { return ERT_CMD_STATE_COMPLETED; }
};

struct kernel {
  kernel(device &, int, const char *) {}
  int group_id(int argument) { return argument; }
  template <typename... Arguments> run operator()(Arguments &&...arguments) {
    gemm(arguments...);
    return {};
  }
};

}  // namespace xrt
