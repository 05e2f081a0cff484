// Stands in for XLS's fixed point in C simulation. It follows `ac_fixed`.
#pragma once

#include <ac_fixed.h>
#include <xls_int.h>

namespace ac_datatypes {
using ::AC_TRN, ::AC_TRN_ZERO, ::AC_RND, ::AC_RND_ZERO, ::AC_RND_INF, ::AC_RND_MIN_INF, ::AC_RND_CONV;
using ::AC_SAT, ::AC_SAT_ZERO;
}  // namespace ac_datatypes

template <int Width, int Whole, bool Signed, ac_q_mode Rounding = AC_TRN, ac_o_mode Overflow = AC_WRAP>
using XlsFixed = ac_fixed<Width, Whole, Signed, Rounding, Overflow>;
