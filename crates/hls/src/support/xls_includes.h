#ifdef __SYNTHESIS__
// xlscc has no standard library.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#define INT32_MIN (-0x7FFFFFFF - 1)
#define INT64_MIN (-0x7FFFFFFFFFFFFFFFLL - 1)
namespace std {
template <typename T> T min(T left, T right) { return right < left ? right : left; }
template <typename T> T max(T left, T right) { return left < right ? right : left; }
} // namespace std
#else
#include <algorithm>
#include <cstdint>
#include <xls_builtin.h>
#endif
