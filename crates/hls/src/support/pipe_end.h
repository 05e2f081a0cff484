
// A pipe as a value, so that kernels with different pipes share one function.
template <typename Pipe, typename T> struct PipeEnd {
  static T read() { return Pipe::read(); }
  static void write(const T &item) { Pipe::write(item); }
  static bool read_nb(T &item) {
    bool done = false;
    item = Pipe::read(done);
    return done;
  }
  static bool write_nb(const T &item) {
    bool done = false;
    Pipe::write(item, done);
    return done;
  }
};
