#ifdef __SYNTHESIS__
#include <hls_stream.h>
namespace alluvion { using hls::stream; }
#else
#include "alluvion_turns.h"
#endif
