#include "kernels/common/blocked.h"

enum {
  // What a thread holds of a tile: enough to hide a collective's cost, which grows with the tuple,
  // and little enough not to spill.
  BYTES_PER_THREAD = 128,
  BYTES_PER_OPERAND_BYTE = 4,
  MAX_HELD_BYTES = 192,
  MAX_ITEMS = 48,
  MIN_THREADS = 128,
};

// The most threads, in whole warps, whose items fit in shared memory.
static uint32_t fitting_threads(const HostCode *host, size_t thread_bytes) {
  size_t fitting = MAX_TILE_BYTES / thread_bytes / WARP_SIZE * WARP_SIZE;
  return fitting < block_size(host) ? (uint32_t)fitting : block_size(host);
}

// Items are an odd number of vectors, so that threads' accesses fall in different banks.
static size_t odd_vectors(size_t width, size_t most) {
  while (width > most && width > 1) {
    width /= 2;
  }
  size_t vectors = most / width;
  return vectors == 0 ? 1 : width * (vectors - 1 + vectors % 2);
}

// Items matter more than threads, since they share the cost of the collectives.
Blocking choose_blocking(const HostCode *host, Values operands, Values stored, size_t weight) {
  size_t stored_bytes = tuple_bytes(stored);
  size_t operand_bytes = tuple_bytes(operands);
  size_t chosen = host->settings->items_per_thread;
  size_t budget = BYTES_PER_THREAD + BYTES_PER_OPERAND_BYTE * operand_bytes;
  const size_t limits[] = {chosen ? chosen : budget / operand_bytes,
                           MAX_TILE_BYTES / (MIN_THREADS * stored_bytes),
                           MAX_HELD_BYTES / operand_bytes, MAX_UNROLLED_WEIGHT / weight};
  size_t most = MAX_ITEMS;
  for (size_t i = 0; i < COUNT_OF(limits); i++) {
    most = limits[i] < most ? limits[i] : most;
  }
  Blocking blocking = {.items = odd_vectors(vector_width(operands), most)};
  blocking.threads = fitting_threads(host, blocking.items * stored_bytes);
  INVARIANT(host->arena->trap, blocking.threads > 0);
  return blocking;
}

Values *load_blocked(Kernel *k, Pointers tile, size_t items) {
  return load_tuples(k, tile, mul(k, thread_id(k), items), items);
}

void store_blocked(Kernel *k, Pointers tile, size_t items, const Values *tuples) {
  store_tuples(k, tile, mul(k, thread_id(k), items), tuples, items);
}
