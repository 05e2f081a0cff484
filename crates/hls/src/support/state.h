// A device global starts as zeros and can have no constructor, so this holds any other state.
template <typename T> struct KeptState {
  alignas(T) unsigned char bytes[sizeof(T)];
  bool started;
  T &value() { return *reinterpret_cast<T *>(bytes); }
  T &value(const T &initial) {
    if (!started) __builtin_memcpy(bytes, &initial, sizeof bytes);
    started = true;
    return value();
  }
};
