// Stands in for the vendor's header where C++ is compiled without it.
#pragma once
#include <ap_int.h>

template <int DATA, int USER, int ID, int DESTINATION> struct ap_axiu {
  ap_uint<DATA> data;
  ap_uint<(DATA + 7) / 8> keep, strb;
  ap_uint<USER> user;
  ap_uint<1> last;
};
