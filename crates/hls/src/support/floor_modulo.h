// Python's % operator.
template <typename T> static T floor_modulo(T dividend, T divisor) {
  const T rest = dividend % divisor;
  return rest != 0 && (rest < 0) != (divisor < 0) ? T(rest + divisor) : rest;
}
