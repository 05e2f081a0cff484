// The fixed-point number with these bits.
template <typename Fixed> static Fixed from_bits(ap_uint<Fixed::width> bits) {
  Fixed value = 0;
  value.range() = bits;
  return value;
}
