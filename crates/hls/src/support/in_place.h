// Arithmetic that wraps at the width of its type. The plain operators would widen past the tool's limit.
namespace alluvion {
template <typename T> static T add(T left, T right) { return left += right; }
template <typename T> static T subtract(T left, T right) { return left -= right; }
template <typename T> static T multiply(T left, T right) { return left *= right; }
template <typename T> static T divide(T left, T right) { return left /= right; }
} // namespace alluvion
