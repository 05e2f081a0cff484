#if __has_include(<sycl/ext/intel/ac_types/ac_int.hpp>)
#include <sycl/ext/intel/ac_types/ac_int.hpp>
#include <sycl/ext/intel/ac_types/ac_fixed.hpp>
#else
// Without Intel's FPGA support package. The open headers print their errors, which a kernel cannot.
#define AC_USER_DEFINED_ASSERT(...)
#include <iostream>
#include <ac_int.h>
#include <ac_fixed.h>
#endif
