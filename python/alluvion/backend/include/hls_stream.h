// Stands in for the vendor's header in C simulation, so that a region's kernels can take turns.
#pragma once

#include "alluvion_turns.h"

namespace hls {

using alluvion::stream;

}  // namespace hls
