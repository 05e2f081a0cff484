// Makes a user's function a program, which describes its types in alluvion's words or serves calls.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

template <int Width> struct ap_int;
template <int Width> struct ap_uint;

namespace alluvion {

inline std::string integer(bool is_signed, int width) {
  return (is_signed ? "Int(" : "UInt(") + std::to_string(width) + ")";
}

// An ap_int lies in memory as a kernel's integer does. One of C's own widths would be C's type.
inline std::string odd_integer(bool is_signed, int width, size_t bytes) {
  const size_t slot = width <= 8 ? 1 : width <= 16 ? 2 : width <= 32 ? 4 : 8;
  return width > 1 && width < 64 && size_t(width) != 8 * slot && bytes == slot ? integer(is_signed, width) : "?";
}

template <int Width> std::string element(ap_int<Width> *, bool) {
  return odd_integer(true, Width, sizeof(ap_int<Width>));
}

template <int Width> std::string element(ap_uint<Width> *, bool) {
  return odd_integer(false, Width, sizeof(ap_uint<Width>));
}

template <typename T, typename... Choices> constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

// A number converts as it is passed, but an array must have the very type that a kernel's has.
template <typename T> std::string element(T *, bool converts) {
  if constexpr (std::is_void_v<T>) return converts ? "void" : "?";
  else if (std::is_same_v<T, bool>) return "bool";
  else if (is_one_of<T, float, double>) return "float" + std::to_string(8 * sizeof(T));
  else if (is_one_of<T, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t> ||
           (converts && std::is_integral_v<T>))
    return integer(std::is_signed_v<T>, 8 * sizeof(T));
  else return "?";
}

template <typename T> std::string extents() {
  if constexpr (std::is_array_v<T>)
    return " " + std::to_string(std::extent_v<T>) + extents<std::remove_extent_t<T>>();
  else return "";
}

// How it is passed, its element, and its sizes after the first.
template <typename T> std::string describe() {
  using Row = std::remove_pointer_t<std::remove_reference_t<T>>;
  using Element = std::remove_all_extents_t<Row>;
  if (std::is_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>) return "value ?\n";
  const char *passing = !std::is_pointer_v<T> ? "value " : std::is_const_v<Element> ? "read " : "written ";
  return passing + element((std::remove_cv_t<Element> *)nullptr, !std::is_pointer_v<T>) + extents<Row>() + "\n";
}

template <typename Result, typename... Parameters> std::string signature(Result (*)(Parameters...)) {
  return (describe<Result>() + ... + describe<Parameters>());
}

template <typename T> decltype(auto) argument(void *address) {
  if constexpr (std::is_pointer_v<T>) return static_cast<T>(address);
  else return *static_cast<std::remove_reference_t<T> *>(address);
}

// `addresses` has one for each parameter, and then one for the result.
template <typename Result, typename... Parameters, size_t... Positions>
void call(Result (*function)(Parameters...), void **addresses, std::index_sequence<Positions...>) {
  if constexpr (std::is_void_v<Result>) function(argument<Parameters>(addresses[Positions])...);
  else *static_cast<std::decay_t<Result> *>(addresses[sizeof...(Positions)]) =
        function(argument<Parameters>(addresses[Positions])...);
}

// An argument's memory. It ends at a page that cannot be touched, so that an overrun is a crash.
struct Slot {
  char *end = nullptr;
  size_t room = 0;
  uint64_t bytes = 0;
  bool written = false;

  void *place() {
    if (end && bytes <= room) return end - bytes;
    const size_t page = sysconf(_SC_PAGESIZE);
    if (end) munmap(end - room - page, room + 2 * page);
    room = (bytes / page + 1) * page;
    char *start = (char *)mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, room, PROT_READ | PROT_WRITE)) std::abort();
    end = start + page + room;
    return end - bytes;
  }
};

// After a fork, a new process repeats the earlier calls to get their state. They have printed once already.
class Silence {
  uint64_t calls_left;
  int output, errors;

public:
  Silence() : calls_left(std::strtoull(std::getenv("ALLUVION_REPLAYED_REQUESTS"), nullptr, 10)) {
    if (!calls_left) return;
    output = dup(STDOUT_FILENO);
    errors = dup(STDERR_FILENO);
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
  }

  void after_call() {
    if (!calls_left || --calls_left) return;
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
  }
};

// crates/native/src/external.rs describes the requests and replies.
template <typename Result, typename... Parameters> int serve(Result (*function)(Parameters...), bool describes) {
  if (describes) return std::printf("\n#types\n%s#end\n", signature(function).c_str()) < 0;
  FILE *requests = fdopen(dup(STDIN_FILENO), "rb"), *replies = fdopen(dup(STDIN_FILENO), "wb");
  if (!requests || !replies || !std::freopen("/dev/null", "r", stdin)) return 1;
  const auto receive = [&](void *place, size_t bytes) { return std::fread(place, 1, bytes, requests) == bytes; };
  Silence silence;
  std::vector<Slot> slots;
  std::vector<void *> addresses;
  for (uint64_t count; receive(&count, sizeof count);) {
    slots.resize(count);
    addresses.clear();
    for (Slot &slot : slots) {
      if (!receive(&slot.bytes, sizeof slot.bytes) || !receive(&slot.written, 1)) return 1;
      addresses.push_back(slot.place());
      if (!receive(addresses.back(), slot.bytes)) return 1;
    }
    call(function, addresses.data(), std::index_sequence_for<Parameters...>());
    std::fflush(stdout);
    silence.after_call();
    for (Slot &slot : slots)
      if (slot.written) std::fwrite(slot.place(), 1, slot.bytes, replies);
    std::fputc(0, replies);
    std::fflush(replies);
  }
  return 0;
}

}  // namespace alluvion
