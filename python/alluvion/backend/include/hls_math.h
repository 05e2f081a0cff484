// Stands in for the vendor's math library in C simulation, with the system's.
#pragma once
#include <cmath>

namespace hls {
using namespace std;
}
