// A board's driver, written from Intel's header alone. It holds a design that adds one to each item
// of `numbers`, has a pair of register pipes that swap case, and moves only when it is given time.
// Like Intel's PCIe driver it keeps one slot of each ring free.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BOARD = 7, KERNEL = 3, MEMORY = 4, LETTER_IN = 0x500, LETTER_OUT = 0x600 };

static const char rom[4096] =
    "23 60 hash mock 0 1 6 DDR 2 1 2 4096 16384 0 0 0 0 0 1 4 10 "
    "numbers ch_in 0 - 1 0 4 8 1 0 successors ch_out 0 - 0 1 4 8 1 0 "
    "letter - 1 1280 1 0 1 1 3 0 swapped - 1 1536 0 1 1 1 3 0 0 "
    "1 23 theirs 0 128 0 0 0 1 1 1 0 0 0 0 0 0 1 1 1 0 0 0 0 0";

static struct ring { uint32_t *slots; size_t count, head, tail; } rings[2];
static unsigned char memory[16384], letter, swapped;
static uint64_t letter_valid, swapped_ready = 1;
static void (*status_handler)(int, void *, void *, int);

static int answer(const void *value, size_t size, size_t room, void *target, size_t *written) {
  memcpy(target, value, size < room ? size : room);
  *written = size;
  return 0;
}

int aocl_mmd_get_offline_info(int query, size_t room, void *target, size_t *written) {
  if (query == 2) return answer("mock0;mock1", 12, room, target, written);
  return query == 5 ? answer(&(int){1}, sizeof(int), room, target, written) : -1;
}

int aocl_mmd_get_info(int board, int query, size_t room, void *target, size_t *written) {
  if (board != BOARD || (query != 2 && query != 7)) return -1;
  return answer(&(int){query == 2 ? KERNEL : MEMORY}, sizeof(int), room, target, written);
}

int aocl_mmd_open(const char *name) { return strcmp(name, "mock0") ? -1 : BOARD; }
int aocl_mmd_close(int board) { return rings[0].slots || rings[1].slots ? abort(), -1 : 0; }
int aocl_mmd_set_interrupt_handler(int board, void *handler, void *data) { return 0; }
int aocl_mmd_set_status_handler(int board, void *handler, void *data) { return status_handler = handler, 0; }
int aocl_mmd_copy(int board, void *operation, size_t size, int interface, size_t from, size_t to) { return -1; }

int aocl_mmd_yield(int board) {
  struct ring *in = &rings[0], *out = &rings[1];
  if (letter_valid && swapped_ready) {
    swapped = letter ^ 32;
    letter_valid = swapped_ready = 0;
    return 1;
  }
  if (!in->slots || !out->slots || in->head == in->tail || (out->tail + 1) % out->count == out->head) return 0;
  out->slots[out->tail] = in->slots[in->head] + 1;
  in->head = (in->head + 1) % in->count;
  out->tail = (out->tail + 1) % out->count;
  return 1;
}

static void *place(int interface, size_t address, size_t size) {
  static uint32_t identity = 0xa0c00001, unmarked;
  if (interface == MEMORY) return address >= 4096 && address + size <= sizeof memory ? memory + address : NULL;
  if (interface != KERNEL) return NULL;
  if (address == 0x2000 && size == sizeof rom) return (void *)rom;
  if (size == 4) return address ? &unmarked : &identity;
  if (size == 1) return address == LETTER_IN ? &letter : address == LETTER_OUT ? &swapped : NULL;
  if (size == 8) return address == LETTER_IN + 8 ? &letter_valid : address == LETTER_OUT + 8 ? &swapped_ready : NULL;
  return NULL;
}

int aocl_mmd_read(int board, void *operation, size_t size, void *target, int interface, size_t address) {
  void *source = place(interface, address, size);
  return source && status_handler ? memcpy(target, source, size), 0 : -1;
}

int aocl_mmd_write(int board, void *operation, size_t size, const void *source, int interface, size_t address) {
  void *target = place(interface, address, size);
  return target ? memcpy(target, source, size), 0 : -1;
}

int aocl_mmd_hostchannel_create(int board, char *name, size_t bytes, int to_device) {
  struct ring *ring = &rings[!to_device];
  if (strcmp(name, to_device ? "ch_in" : "ch_out") || ring->slots) return -5;
  *ring = (struct ring){malloc(bytes), bytes / 4};
  return 1 + !to_device;
}

int aocl_mmd_hostchannel_destroy(int board, int channel) {
  free(rings[channel - 1].slots);
  rings[channel - 1].slots = NULL;
  return 0;
}

void *aocl_mmd_hostchannel_get_buffer(int board, int channel, size_t *size, int *status) {
  struct ring *ring = &rings[channel - 1];
  size_t start = channel == 1 ? ring->tail : ring->head;
  size_t end = channel == 1 ? (ring->head + ring->count - 1) % ring->count : ring->tail;
  *size = 4 * ((end < start ? ring->count : end) - start);
  *status = 0;
  return ring->slots + start;
}

size_t aocl_mmd_hostchannel_ack_buffer(int board, int channel, size_t size, int *status) {
  struct ring *ring = &rings[channel - 1];
  size_t available, *own = channel == 1 ? &ring->tail : &ring->head;
  aocl_mmd_hostchannel_get_buffer(board, channel, &available, status);
  size = size < available ? size : available;
  *own = (*own + size / 4) % ring->count;
  return size;
}
