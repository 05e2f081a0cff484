// Python's // operator.
template <typename T> static T floor_divide(T dividend, T divisor) {
  const T quotient = dividend / divisor;
  const T rest = dividend % divisor;
  return rest != 0 && (rest < 0) != (divisor < 0) ? T(quotient - 1) : quotient;
}
