// Stands in for Catapult's channel in C simulation, so that a region's kernels can take turns.
#pragma once

#include "alluvion_turns.h"

template <typename T>
class ac_channel : public alluvion::stream<T> {};
