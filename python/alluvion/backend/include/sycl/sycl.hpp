// Stands in for SYCL in C simulation. Kernels take turns on one thread once the host waits.
#pragma once

#include <hls_stream.h>

#include <cstring>

namespace sycl {

struct handler {
  alluvion::Region &region;
  template <typename Name, typename Kernel> void single_task(Kernel kernel) {
    region.spawn(alluvion::TASK_STACK, kernel);
  }
};

class queue {
 public:
  struct event {
    void wait() {}
  };

  explicit queue(int) {}
  template <typename Group> void submit(Group group) {
    handler commands{*region};
    group(commands);
  }
  event memcpy(void *to, const void *from, size_t bytes) { return std::memcpy(to, from, bytes), event(); }
  void wait_and_throw() {
    region->join();
    region = std::make_unique<alluvion::Region>();
  }

 private:
  std::unique_ptr<alluvion::Region> region = std::make_unique<alluvion::Region>();
};

inline void *malloc_device(size_t bytes, queue &) { return std::malloc(bytes); }
inline void free(void *memory, queue &) { std::free(memory); }

}  // namespace sycl
