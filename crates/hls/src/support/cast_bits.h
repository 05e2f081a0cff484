// Reads the bits of one type as another.
template <typename To, typename From> static To cast_bits(From value) {
  union {
    From from;
    To to;
  } converter = {value};
  return converter.to;
}
