// Serves calls until standard input ends. A call is one byte, then each port as a byte count and
// its slots. The reply is the slots of each written port, then one byte.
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

static FILE *replies;

static void receive(void *bytes, size_t count) {
  if (fread(bytes, 1, count, stdin) != count) exit(0);
}

// A type that lies in memory as its slot does.
struct Bytes {
  template <typename T> static void read(T &value, const uint8_t *slot) {
    memcpy((void *)&value, slot, sizeof value);
  }
  template <typename T> static void write(T &value, uint8_t *slot) {
    memcpy(slot, (void *)&value, sizeof value);
  }
};

// An ap_int or ap_fixed. The host extends the sign of what it gets back.
struct Bits {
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

template <typename T, typename Codec> class Port {
  size_t slot_bytes;
  std::vector<uint8_t> slots;
  std::unique_ptr<T[]> elements;

public:
  explicit Port(size_t slot_bytes) : slot_bytes(slot_bytes) {
    uint64_t bytes;
    receive(&bytes, sizeof bytes);
    slots.resize(bytes);
    receive(slots.data(), bytes);
    elements.reset(new T[count()]);
    for (size_t n = 0; n < count(); n++) Codec::read(elements[n], &slots[n * slot_bytes]);
  }
  size_t count() const { return slots.size() / slot_bytes; }
  T value() const { return elements[0]; }
  // It becomes a pointer to rows of whatever shape the design declares.
  template <typename Row> operator Row *() { return reinterpret_cast<Row *>(elements.get()); }
  void send() {
    for (size_t n = 0; n < count(); n++) Codec::write(elements[n], &slots[n * slot_bytes]);
    fwrite(slots.data(), 1, slots.size(), replies);
  }
};

void call();

static void *serve_calls(void *) {
  while (getchar() != EOF) {
    call();
    fputc(0, replies);
    fflush(replies);
  }
  return nullptr;
}

// The design's local arrays live on the stack, so it runs on a thread with room for them.
static int serve(size_t stack_bytes) {
  replies = fdopen(dup(STDOUT_FILENO), "wb");
  dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  return pthread_create(&thread, &attributes, serve_calls, nullptr) || pthread_join(thread, nullptr);
}

} // namespace alluvion
