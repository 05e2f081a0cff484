template <int Width> static ac_int<Width, false> reverse_bits(ac_int<Width, false> value) {
  ac_int<Width, false> reversed = 0;
  #pragma hls_unroll yes
  for (int bit = 0; bit < Width; bit++) reversed[Width - 1 - bit] = (bool)value[bit];
  return reversed;
}
