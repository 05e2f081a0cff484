// Stands in for XLS's integers in C simulation. They follow `ac_int`.
#pragma once

#include <ac_int.h>

template <int Width, bool Signed> using XlsInt = ac_int<Width, Signed>;
