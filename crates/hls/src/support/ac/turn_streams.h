#ifdef __SYNTHESIS__
namespace alluvion { template <typename T> using stream = ac_channel<T>; }
#else
#include "alluvion_turns.h"
#endif
