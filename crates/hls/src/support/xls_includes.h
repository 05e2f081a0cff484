#ifdef __SYNTHESIS__
// xlscc's own header gives these two other types.
#undef INT32_MIN
#undef INT64_MIN
#define INT32_MIN (-0x7FFFFFFF - 1)
#define INT64_MIN (-0x7FFFFFFFFFFFFFFFLL - 1)
#else
#include <xls_builtin.h>
#endif
