// The filter: one launch that stores no ranks, like CUB's DeviceSelect.
//
//   tile = atomicAdd(&ticket, 1);
//   for (slot in tile) keep[slot], shared[slot] = body(slot);              // coalesced
//   T items[ITEMS] = shared[thread * ITEMS ...];
//   flags = a bit for each of keep[thread * ITEMS ...];
//   __syncthreads();
//   rank, kept = BlockScan(__popc(flags));
//   for (i < ITEMS) if (flags >> i & 1) shared[rank++] = items[i];
//   first = look_back(tile, kept);
//   __syncthreads();
//   for (i = thread; i < kept; i += THREADS) out[first + i] = shared[i];   // coalesced
//   if (tile is the last && thread == 0) *count = first + kept;
#include "kernels/filter/filter.h"

#include "kernels/common/blocked.h"
#include "kernels/common/collectives.h"

enum {
  // A thread's flags fit one word.
  FLAG_BITS = 32
};

// The thread's flags, a bit for each item. Reading them as words keeps them out of registers.
static Value *load_flags(Kernel *k, Pointer flags, size_t items) {
  bool is_by_words = items % sizeof(uint32_t) == 0;
  size_t per_word = is_by_words ? sizeof(uint32_t) : 1;
  flags.scalar = is_by_words ? SCALAR_U32 : SCALAR_U8;
  Pointers tile = {.at = &flags, .count = 1};
  Values *words = load_blocked(k, tile, items / per_word);
  Value *bits = u32(k, 0);
  for (size_t i = 0; i < items / per_word; i++) {
    // The product has the lowest bit of each byte in its top four.
    Value *four = shr(k, mul(k, u32(k, words[i].at[0]), 0x10204080), 28);
    bits = bit_or(k, bits, shl(k, four, i * per_word));
  }
  return bits;
}

// Stores the items whose flags are set, one after another from `rank`.
static void pack(Kernel *k, Pointers shared, const Values *items, size_t count, Value *flags,
                 Value *rank) {
  Values next = NO_VALUES;
  for (size_t j = 0; j < shared.count; j++) {
    VECTOR_PUSH(k->arena, &next, advance(k, shared.at[j], rank).address);
  }
  for (size_t i = 0; i < count; i++) {
    IF (k, ne(k, bit_and(k, flags, INT64_C(1) << i), 0), VAR(next)) {
      for (size_t j = 0; j < shared.count; j++) {
        Pointer place = {next.at[j], .scalar = shared.at[j].scalar};
        store(k, place, 0, items[i].at[j]);
        next.at[j] = advance(k, place, i32(k, 1)).address;
      }
    }
  }
}

// Copies the tile's kept elements from shared memory to the results, from position `first` on.
// Threads are shifted so that each warp's stores start on a multiple of 32 in the output.
static void write_out(Kernel *k, const HostArray *results, Pointers shared, Value *first,
                      Value *kept) {
  Value *start = sub(k, thread_id(k), bit_and(k, i32(k, first), WARP_SIZE - 1));
  start = choose(k, lt(k, start, 0), add(k, start, k->threads), start);
  FOR (k, i, start, kept, k->threads) {
    Value *position = add(k, first, widen(k, i));
    Values element = load_tuple(k, shared, i);
    for (size_t j = 0; j < element.count; j++) {
      store(k, imported_pointer(k, results[j]), position, element.at[j]);
    }
  }
}

void lower_segfilter(HostCode *host, Op *segfilter) {
  const Region *body = segfilter->regions.at[0];
  size_t packed_count = filter_packed_results(segfilter).count;
  // The flag and the elements to pack go through shared memory. Other yields are stored at once.
  Values staged = values_slice(body->yields, 0, 1 + packed_count);
  // With this weight for each item, a thread gets no more items than it has bits for flags.
  Blocking blocking = choose_blocking(host, staged, staged, MAX_UNROLLED_WEIGHT / FLAG_BITS);
  size_t tile_size = blocking.threads * blocking.items;
  Host length = lowered(host, segfilter->operands.at[0]);
  HostArrays results = result_arrays(host, segfilter); // The count, and then the packed arrays.

  KERNEL (k, host, segfilter, "filter", blocking.threads, divide_up(host, length, tile_size)) {
    Pointers shared = shared_tuples(k, staged, tile_size);
    Pointers packed = pointers_slice(shared, 1, packed_count);
    Sweep sweep = {body,
                   HOSTS(length),
                   blocking.items,
                   .outputs = shared,
                   .neutral = VALUES(boolean(k, false)),
                   .results = values_drop(segfilter->results, staged.count)};
    Value *number = take_ticket(k);
    sweep_tile(k, &sweep, tile_at(k, i64(k, number), tile_size, imported(k, length)), NO_VALUES);
    sync_warp(k);
    Value *flags = load_flags(k, shared.at[0], blocking.items);
    Values *items = load_blocked(k, packed, blocking.items);
    Value *own = i32(k, UNARY(k, OP_POPC, flags));
    // Every thread has its items before any packs over them.
    sync_block(k);
    Scanned ranks = block_scan(combiner_for(k, OP_ADD, SCALAR_I32), VALUES(own));
    pack(k, packed, items, blocking.items, flags, ranks.before.at[0]);
    Value *kept = i64(k, ranks.total.at[0]);
    Value *is_first_tile = eq(k, number, 0);
    LookBackTile self = {number, is_first_tile, .holds_start = is_first_tile};
    Value *first = look_back(combiner_for(k, OP_ADD, SCALAR_I64), VALUES(kept), self).at[0];
    sync_block(k);
    write_out(k, results.at + 1, packed, first, ranks.total.at[0]);
    IF (k, eq(k, number, sub(k, block_count(k), 1))) {
      IF (k, is_first_thread(k)) {
        store(k, imported_pointer(k, results.at[0]), 0, add(k, first, kept));
      }
    }
  }
}
