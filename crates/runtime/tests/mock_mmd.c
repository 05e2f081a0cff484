// A board's driver. Its numbers and its rules are those of Intel's runtime (aocl_mmd.h, acl_hal_mmd.h,
// acl_kernel_if.cpp and acl_hostch.cpp), and it aborts where a host breaks one.
//
// It holds a design that adds one to each item of `numbers`, has a pair of register pipes that swap
// case, and a pair of pipes with sidebands that swaps the two flags of a beat. It moves only when it is
// given time. Like Intel's PCIe driver it keeps one slot of each ring free.
#include <assert.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION_STRING
#define VERSION_STRING "2024.2"
#endif
#ifndef INTERFACE_VERSION
#define INTERFACE_VERSION 0xa0c00001
#endif

enum { AOCL_MMD_VERSION = 0, AOCL_MMD_BOARD_NAMES = 2, AOCL_MMD_USES_YIELD = 5 };
enum { AOCL_MMD_KERNEL_INTERFACES = 2, AOCL_MMD_PLL_INTERFACES = 3, AOCL_MMD_MEMORY_INTERFACE = 4, AOCL_MMD_BOARD_NAME = 7 };
enum { PORT_AVALON_SOP = 1, PORT_AVALON_EOP = 2, PORT_AVALON_EMPTY = 3, HOST_TO_DEVICE = 1 };
enum { OFFSET_KERNEL_CRA_SEGMENT = 0x20, OFFSET_SW_RESET = 0x30, OFFSET_KERNEL_CRA = 0x1000, OFFSET_CONFIGURATION_ROM = 0x2000 };
enum { KERNEL_CRA_SEGMENT_SIZE = 0x1000, CONFIGURATION_ROM_BYTES = 4096, CSR_VERSION_ID = 5 };
enum { KERNEL_ROM_VERSION_ID = 0xa0c00002, ROM_LOCATION_MSB = 0x3ffffff8, ROM_LOCATION_LSB = 0x3ffffffc };

// This board's own choices. The kernel is in the second segment, and so are its register pipes.
enum { KERNEL = 3, MEMORY = 9, KERNEL_CSR = 0x1080, LETTER_IN = 0x1500, LETTER_OUT = 0x1600 };
enum { NUMBERS = 1, SUCCESSORS, BEATS_IN, BEATS_OUT };

#define DEVICE \
  "23 117 hash mock 0 2 6 HOST 0 1 2 0 4096 6 DDR 2 1 2 4096 16384 0 0 0 0 0 1 6 10 " \
  "numbers ch_in 0 - 1 0 4 8 1 0 successors ch_out 0 - 0 1 4 8 1 0 " \
  "letter - 1 5376 1 0 1 1 3 0 swapped - 1 5632 0 1 1 1 3 0 " \
  "beats beats_in 0 - 1 0 12 1 1 0 turned beats_out 0 - 0 1 12 1 1 0 " \
  "2 beats 4 3 0 0 32 1 32 8 2 40 8 3 64 32 turned 4 3 0 0 32 1 32 8 2 40 8 3 64 32 "
#define KERNELS "1 23 theirs 4224 128 0 0 0 1 1 1 0 0 0 0 0 0 1 1 1 0 0 0 0 0"

static struct ring { uint32_t *slots; size_t count, head, tail; } rings[2];
static struct beat { uint32_t data, empty; uint8_t start, end, full; } beats[2];
static unsigned char memory[16384], letter, swapped;
// Only the low half of a handshake means anything.
static uint32_t letter_valid[2] = {0, 7}, swapped_ready[2] = {0, 7};
static uint32_t segment = -1, reset_reads;
static int handle = 7, is_reset, has_status_handler;
static atomic_int callers;

// Intel's runtime holds one lock around every call.
static void check(int board) {
  assert(board == handle && callers++ == 0);
  sched_yield();
  callers--;
}

static int answer(const void *value, size_t size, size_t room, void *target, size_t *written) {
  memcpy(target, value, size < room ? size : room);
  if (written) *written = size;
  return 0;
}

#define TEXT(text) answer(text, sizeof text, room, target, written)
#define NUMBER(number) answer(&(int){number}, sizeof(int), room, target, written)

int aocl_mmd_get_offline_info(int query, size_t room, void *target, size_t *written) {
  switch (query) {
  case AOCL_MMD_VERSION: return TEXT(VERSION_STRING);
  case AOCL_MMD_BOARD_NAMES: return TEXT("mock0;mock1");
  case AOCL_MMD_USES_YIELD: return NUMBER(1);
  default: return -1;
  }
}

int aocl_mmd_get_info(int board, int query, size_t room, void *target, size_t *written) {
  check(board);
  switch (query) {
  case AOCL_MMD_KERNEL_INTERFACES: return NUMBER(KERNEL);
  case AOCL_MMD_PLL_INTERFACES: return NUMBER(-1);
  case AOCL_MMD_MEMORY_INTERFACE: return NUMBER(MEMORY);
  case AOCL_MMD_BOARD_NAME: return TEXT("A mock board");
  default: return -1;
  }
}

int aocl_mmd_open(const char *name) { return strcmp(name, "mock0") ? -1 : handle; }
int aocl_mmd_close(int board) { return check(board), assert(!rings[0].slots && !rings[1].slots), 0; }
int aocl_mmd_set_interrupt_handler(int board, void *handler, void *data) { return check(board), assert(is_reset), 0; }
int aocl_mmd_set_status_handler(int board, void *handler, void *data) { return check(board), has_status_handler = 1, 0; }
int aocl_mmd_copy(int board, void *operation, size_t size, int interface, size_t from, size_t to) { return -1; }

// The board comes back with a new handle, and with nothing set up. An older library has another name for it.
int aocl_mmd_program(int board, void *binary, size_t size) {
  check(board);
  is_reset = has_status_handler = 0, segment = -1;
  return handle = 0;
}

int aocl_mmd_yield(int board) {
  struct ring *in = &rings[0], *out = &rings[1];
  check(board);
  if (letter_valid[0] && swapped_ready[0]) {
    swapped = letter ^ 32;
    letter_valid[0] = swapped_ready[0] = 0;
    return 1;
  }
  if (beats[0].full && !beats[1].full) {
    beats[1] = (struct beat){beats[0].data, beats[0].empty + 1, beats[0].end, beats[0].start, 1};
    beats[0].full = 0;
    return 1;
  }
  if (!in->slots || !out->slots || in->head == in->tail || (out->tail + 1) % out->count == out->head) return 0;
  out->slots[out->tail] = in->slots[in->head] + 1;
  in->head = (in->head + 1) % in->count;
  out->tail = (out->tail + 1) % out->count;
  return 1;
}

// The kernels' own space, which the host sees one segment at a time.
static void *behind_window(size_t address, size_t size) {
  static uint32_t status = CSR_VERSION_ID << 16;
  // With 5,000 bytes and their length, Intel's ROM has 8,192.
  static char rom[8192 + 1];
  if (INTERFACE_VERSION == KERNEL_ROM_VERSION_ID && address >= 0x40000000 - 8192) {
    sprintf(rom, "%-*s%s", 5000 - (int)strlen(KERNELS), DEVICE, KERNELS);
    sprintf(rom + 8184, "%08X", 5000);
    assert(address < ROM_LOCATION_MSB || size == 4);
    return rom + address % 8192;
  }
  if (address == KERNEL_CSR && size == 4) return &status;
  if (size == 1) return address == LETTER_IN ? &letter : address == LETTER_OUT ? &swapped : NULL;
  if (size == 8) return address == LETTER_IN + 8 ? letter_valid : address == LETTER_OUT + 8 ? swapped_ready : NULL;
  abort();
}

static void *place(int interface, size_t address, size_t size) {
  static uint32_t version = INTERFACE_VERSION;
  static char rom[CONFIGURATION_ROM_BYTES] = DEVICE KERNELS;
  assert(has_status_handler);
  if (interface == MEMORY) return address >= 4096 && address + size <= sizeof memory ? memory + address : NULL;
  assert(interface == KERNEL);
  if (address == 0 && size == 4) return &version;
  assert(is_reset);
  if (address == OFFSET_KERNEL_CRA_SEGMENT && size == 4) return &segment;
  if (address == OFFSET_CONFIGURATION_ROM && size == sizeof rom && version != KERNEL_ROM_VERSION_ID) return rom;
  size_t offset = address - OFFSET_KERNEL_CRA;
  assert(offset < KERNEL_CRA_SEGMENT_SIZE && offset + size <= KERNEL_CRA_SEGMENT_SIZE);
  assert(segment % KERNEL_CRA_SEGMENT_SIZE == 0);
  return behind_window(segment + offset, size);
}

int aocl_mmd_read(int board, void *operation, size_t size, void *target, int interface, size_t address) {
  check(board);
  if (interface == KERNEL && address == OFFSET_SW_RESET) {
    is_reset = reset_reads && --reset_reads == 0;
    return memcpy(target, &is_reset, 4), 0;
  }
  void *source = place(interface, address, size);
  return source ? memcpy(target, source, size), 0 : -1;
}

int aocl_mmd_write(int board, void *operation, size_t size, const void *source, int interface, size_t address) {
  check(board);
  if (interface == KERNEL && address == OFFSET_SW_RESET) return reset_reads = 3, swapped_ready[0] = 1, 0;
  void *target = place(interface, address, size);
  return target ? memcpy(target, source, size), 0 : -1;
}

int aocl_mmd_hostchannel_create(int board, char *name, size_t bytes, int direction) {
  int is_out = direction != HOST_TO_DEVICE;
  struct ring *ring = &rings[is_out];
  check(board);
  if (!strcmp(name, is_out ? "beats_out" : "beats_in")) return BEATS_IN + is_out;
  if (strcmp(name, is_out ? "ch_out" : "ch_in") || ring->slots) return -5;
  *ring = (struct ring){malloc(bytes), bytes / 4};
  return NUMBERS + is_out;
}

int aocl_mmd_hostchannel_destroy(int board, int channel) {
  check(board);
  if (channel >= BEATS_IN) return 0;
  free(rings[channel - NUMBERS].slots);
  rings[channel - NUMBERS].slots = NULL;
  return 0;
}

static void *beat_port(int channel, void *field, size_t bytes, size_t *size, int *status) {
  *size = beats[channel - BEATS_IN].full == (channel == BEATS_OUT) ? bytes : 0;
  *status = 0;
  return field;
}

void *aocl_mmd_hostchannel_get_buffer(int board, int channel, size_t *size, int *status) {
  check(board);
  if (channel >= BEATS_IN) return beat_port(channel, &beats[channel - BEATS_IN].data, 4, size, status);
  struct ring *ring = &rings[channel - NUMBERS];
  size_t start = channel == NUMBERS ? ring->tail : ring->head;
  size_t end = channel == NUMBERS ? (ring->head + ring->count - 1) % ring->count : ring->tail;
  *size = 4 * ((end < start ? ring->count : end) - start);
  *status = 0;
  return ring->slots + start;
}

void *aocl_mmd_hostchannel_get_sideband_buffer(int board, int channel, int port, size_t *size, int *status) {
  check(board);
  assert(channel >= BEATS_IN);
  struct beat *beat = &beats[channel - BEATS_IN];
  switch (port) {
  case PORT_AVALON_SOP: return beat_port(channel, &beat->start, 1, size, status);
  case PORT_AVALON_EOP: return beat_port(channel, &beat->end, 1, size, status);
  case PORT_AVALON_EMPTY: return beat_port(channel, &beat->empty, 4, size, status);
  default: abort();
  }
}

size_t aocl_mmd_hostchannel_ack_buffer(int board, int channel, size_t size, int *status) {
  size_t available;
  aocl_mmd_hostchannel_get_buffer(board, channel, &available, status);
  if (channel >= BEATS_IN) {
    // One acknowledgement, of the bytes of all four ports.
    assert(size == 10 && available);
    beats[channel - BEATS_IN].full ^= 1;
    return available;
  }
  struct ring *ring = &rings[channel - NUMBERS];
  size_t *own = channel == NUMBERS ? &ring->tail : &ring->head;
  size = size < available ? size : available;
  *own = (*own + size / 4) % ring->count;
  return size;
}
