// Checks one call against vectors.txt, which has a line of hexadecimal for each port before it and
// for each written port after it. With --serve, it serves calls until standard input ends. A call
// is one byte, then each port as a byte count and its slots. The reply is the slots of each written
// port, then one byte.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <memory>
#include <pthread.h>
#include <unistd.h>
#include <vector>

namespace alluvion {

static FILE *replies, *vectors;
static size_t mismatches;

__attribute__((noreturn)) static void stop(const char *problem) {
  fprintf(stderr, "%s\n", problem);
  exit(2);
}

inline const char *bitstream() { return getenv("BITSTREAM") ? getenv("BITSTREAM") : ""; }

inline std::vector<uint8_t> receive() {
  std::vector<uint8_t> slots;
  if (vectors) {
    const auto digit = [](int letter) { return letter < 'a' ? letter - '0' : letter - 'a' + 10; };
    for (int high; (high = fgetc(vectors)) != '\n';) {
      if (high == EOF) stop("vectors.txt ends too soon");
      slots.push_back(16 * digit(high) + digit(fgetc(vectors)));
    }
    return slots;
  }
  uint64_t bytes;
  if (fread(&bytes, sizeof bytes, 1, stdin) != 1) exit(0);
  slots.resize(bytes);
  if (bytes && fread(slots.data(), 1, bytes, stdin) != bytes) exit(0);
  return slots;
}

// A type that lies in memory as its slot does.
struct Bytes {
  template <typename T> static bool agree(T found, T wanted) {
    return found == wanted || (found != found && wanted != wanted);
  }
  template <typename T> static void read(T &value, const uint8_t *slot) {
    memcpy((void *)&value, slot, sizeof value);
  }
  template <typename T> static void write(T &value, uint8_t *slot) {
    memcpy(slot, (void *)&value, sizeof value);
  }
};

// An ap_int or ap_fixed. The host extends the sign of what it gets back.
struct Ranges {
  template <typename T> static bool agree(T found, T wanted) { return found == wanted; }
  template <typename T> static void read(T &value, const uint8_t *slot) {
    value = 0;
    for (int low = 0; low < T::width; low += 8)
      value.range(std::min(low + 7, T::width - 1), low) = slot[low / 8];
  }
  template <typename T> static void write(T &value, uint8_t *slot) {
    for (int low = 0; low < T::width; low += 8)
      slot[low / 8] = value.range(std::min(low + 7, T::width - 1), low).to_uint();
  }
};

// An ac_int or ac_fixed.
struct Bits : Ranges {
  template <typename T> static void read(T &value, const uint8_t *slot) {
    value = 0;
    for (int bit = 0; bit < T::width; bit++) value[bit] = (slot[bit / 8] >> bit % 8) & 1;
  }
  template <typename T> static void write(T &value, uint8_t *slot) {
    memset(slot, 0, (T::width + 7) / 8);
    for (int bit = 0; bit < T::width; bit++) slot[bit / 8] |= (value[bit] ? 1 : 0) << bit % 8;
  }
};

template <typename T, typename Codec> class Port {
  size_t slot_bytes;
  std::vector<uint8_t> slots;
  std::unique_ptr<T[]> elements;

public:
  explicit Port(size_t slot_bytes) : slot_bytes(slot_bytes), slots(receive()) {
    elements.reset(new T[count()]);
    for (size_t n = 0; n < count(); n++) Codec::read(elements[n], &slots[n * slot_bytes]);
  }
  // One of the design's own arrays, which the caller does not send.
  Port(size_t slot_bytes, size_t count) : slot_bytes(slot_bytes), slots(count * slot_bytes), elements(new T[count]()) {}
  size_t count() const { return slots.size() / slot_bytes; }
  T value() const { return elements[0]; }
  // It becomes a pointer to rows of whatever shape the design declares.
  template <typename Row> operator Row *() { return reinterpret_cast<Row *>(elements.get()); }
  T *data() { return elements.get(); }
  size_t bytes() const { return count() * sizeof(T); }
  // The elements as a card's memory holds them, `stride` bytes apart. Not every ap_int.h pads them so.
  std::vector<uint8_t> spaced(size_t stride) const {
    std::vector<uint8_t> memory(count() * stride);
    for (size_t n = 0; n < count(); n++) memcpy(&memory[n * stride], (void *)&elements[n], std::min(stride, sizeof(T)));
    return memory;
  }
  // What a card leaves in an element's padding does not count.
  void take_spaced(const std::vector<uint8_t> &memory, size_t stride) {
    for (size_t n = 0; n < count(); n++) Codec::read(elements[n], &memory[n * stride]);
  }
  void send(const char *name) {
    if (vectors) return check(name);
    for (size_t n = 0; n < count(); n++) Codec::write(elements[n], &slots[n * slot_bytes]);
    if (count()) fwrite(slots.data(), 1, slots.size(), replies);
  }
  void check(const char *name) {
    Port wanted(slot_bytes);
    if (wanted.count() != count()) stop("vectors.txt is not for this design");
    for (size_t n = 0; n < count(); n++)
      if (!Codec::agree(elements[n], wanted.elements[n]) && mismatches++ < 10)
        printf("element %zu of %s is wrong\n", n, name);
  }
};

void call();

static void *make_calls(void *) {
  if (vectors) call();
  while (!vectors && getchar() != EOF) {
    call();
    fputc(0, replies);
    fflush(replies);
  }
  return nullptr;
}

// The design's local arrays live on the stack, so it runs on a thread with room for them.
static int start(int count, char **words, size_t stack_bytes) {
  if (count > 1 && !strcmp(words[1], "--serve")) {
    replies = fdopen(dup(STDOUT_FILENO), "wb");
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  } else if (!(vectors = fopen("vectors.txt", "r")) || fscanf(vectors, "#%*[^\n]") || !fgetc(vectors)) {
    stop("there is no vectors.txt to check against");
  }
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  if (pthread_create(&thread, &attributes, make_calls, nullptr) || pthread_join(thread, nullptr))
    stop("there is no memory for the design's arrays");
  if (vectors) puts(mismatches ? "FAILED" : "PASSED");
  return mismatches != 0;
}

} // namespace alluvion
