// Stands in for Intel's pipes and device globals in C simulation.
#pragma once

#include <sycl/sycl.hpp>

namespace sycl::ext::intel {

inline constexpr int fpga_selector_v = 0;

template <typename Name, typename T, size_t Depth>
class pipe {
  struct Channel : hls::stream<T> {
    Channel() { this->set_depth(Depth); }
  };
  static inline Channel channel;

 public:
  static T read() { return channel.read(); }
  static void write(const T &item) { channel.write(item); }
  static void write(const T &item, bool &done) { done = channel.write_nb(item); }
  static T read(bool &done) {
    T item{};
    done = channel.read_nb(item);
    return item;
  }
};

}  // namespace sycl::ext::intel

namespace sycl::ext::oneapi::experimental {

template <typename T>
struct device_global {
  T value;
  T &get() { return value; }
};

}  // namespace sycl::ext::oneapi::experimental
