// Stands in for TAPA's library in C simulation. Tasks take turns on one thread.
#pragma once

#include <hls_stream.h>

#include <tuple>

namespace tapa {

template <typename T>
class mmap {
 public:
  explicit mmap(T *elements, size_t = 0) : elements(elements) {}
  operator T *() { return elements; }

 private:
  T *elements;
};

template <typename T> using read_only_mmap = mmap<T>;
template <typename T> using read_write_mmap = mmap<T>;

template <typename T>
struct istream : protected virtual hls::stream<T> {
  using hls::stream<T>::empty;
  using hls::stream<T>::read;
  bool try_read(T &item) { return this->read_nb(item); }
};

template <typename T>
struct ostream : protected virtual hls::stream<T> {
  using hls::stream<T>::full;
  using hls::stream<T>::write;
  bool try_write(const T &item) { return this->write_nb(item); }
};

template <typename T, size_t Depth>
struct stream : istream<T>, ostream<T> {
  explicit stream(const char *) { this->set_depth(Depth); }
};

// The tasks run at the end of the statement that names them.
class task {
 public:
  template <typename... Parameters, typename... Arguments>
  task &invoke(void (&function)(Parameters...), Arguments &&...arguments) {
    region.spawn(alluvion::TASK_STACK,
                 [function, bound = std::tuple<Parameters...>(arguments...)] { std::apply(function, bound); });
    return *this;
  }
  ~task() { region.join(); }

 private:
  alluvion::Region region;
};

template <typename Function, typename... Arguments>
void invoke(Function &function, const char *, Arguments... arguments) {
  function(arguments...);
}

}  // namespace tapa
