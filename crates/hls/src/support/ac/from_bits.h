// The fixed-point number with these bits.
template <typename Fixed> static Fixed from_bits(ac_int<Fixed::width, false> bits) {
  Fixed value = 0;
  value.set_slc(0, bits);
  return value;
}
