// A port with sidebands, as a stream of words: the data, then a start bit (TUSER) and an end bit (TLAST).
template <typename Word, int WIDTH> struct Packets {
  typedef ap_axiu<WIDTH, 1, 0, 0> Beat;
  hls::stream<Beat> &port;

  static Word word(const Beat &beat) {
    ap_uint<WIDTH + 2> bits = beat.data;
    bits[WIDTH] = beat.user != 0;
    bits[WIDTH + 1] = beat.last != 0;
    return bits;
  }
  static Beat beat(ap_uint<WIDTH + 2> bits) {
    Beat beat;
    beat.data = bits;
    beat.keep = beat.strb = -1;
    beat.user = bits[WIDTH];
    beat.last = bits[WIDTH + 1];
    return beat;
  }

  Word read() { return word(port.read()); }
  void write(Word item) { port.write(beat(item)); }
  bool read_nb(Word &item) {
    Beat next;
    if (!port.read_nb(next)) return false;
    item = word(next);
    return true;
  }
  bool write_nb(Word item) { return port.write_nb(beat(item)); }
  bool empty() { return port.empty(); }
  bool full() { return port.full(); }
};
