// Stands in for Catapult's channel in C simulation, so that a region's kernels can take turns.
#pragma once

#include <hls_stream.h>

template <typename T>
class ac_channel : public hls::stream<T> {
 public:
  bool nb_read(T &item) { return this->read_nb(item); }
  bool nb_write(T &item) { return this->write_nb(item); }
};
