template <int Width> static ap_uint<Width> reverse_bits(ap_uint<Width> value) {
  ap_uint<Width> reversed = 0;
  for (int bit = 0; bit < Width; bit++) {
#pragma HLS unroll
    reversed[Width - 1 - bit] = value[bit];
  }
  return reversed;
}
