// Python's // operator, for a type as wide as the tool allows. A plain quotient has one more bit.
template <typename T> static T floor_divide(T dividend, T divisor) {
  const T rest = dividend % divisor;
  dividend /= divisor;
  if (rest != 0 && (rest < 0) != (divisor < 0)) dividend -= T(1);
  return dividend;
}
