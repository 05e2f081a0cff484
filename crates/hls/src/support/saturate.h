// Converts a float toward zero. A value out of range saturates and NaN gives 0.
#include <limits>
template <typename Integer, typename Float> static Integer saturate(Float value) {
  const Integer low = std::numeric_limits<Integer>::min();
  const Integer high = std::numeric_limits<Integer>::max();
  if (value != value) return 0;
  return value <= (Float)low ? low : value >= (Float)high ? high : (Integer)value;
}
