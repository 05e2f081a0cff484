// Python's % operator.
template <typename T> static T floor_modulo(T dividend, T divisor) {
  T rest = dividend % divisor;
  if (rest != 0 && (rest < 0) != (divisor < 0)) rest += divisor;
  return rest;
}
