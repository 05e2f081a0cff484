// Stands in for the vendor's header in C simulation.
#pragma once

#include <array>

namespace hls {

template <typename T, size_t N>
using vector = std::array<T, N>;

}  // namespace hls
