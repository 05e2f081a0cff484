// Gives a user's function one calling convention, and describes its types in alluvion's words.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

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

template <typename Result, typename... Parameters> void call(Result (*function)(Parameters...), void **addresses) {
  call(function, addresses, std::index_sequence_for<Parameters...>());
}

}  // namespace alluvion

#define ALLUVION_ADAPT(function, symbol)                                                   \
  extern "C" __attribute__((visibility("default"))) void symbol(void **addresses) {        \
    alluvion::call(&::function, addresses);                                                \
  }                                                                                        \
  extern "C" __attribute__((visibility("default"))) const char *symbol##_types() {         \
    static const std::string types = alluvion::signature(&::function);                     \
    return types.c_str();                                                                  \
  }
