
// The elements that a stream moves as one item.
template <typename T, int Count> struct ItemBlock {
  T elements[Count];
  T &operator[](int position) { return elements[position]; }
};
