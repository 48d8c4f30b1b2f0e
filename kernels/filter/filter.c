// The filter: one launch that stores no ranks, like CUB's DeviceSelect.
//
//   tile = atomicAdd(&ticket, 1);
//   for (slot in tile) keep[slot], shared[slot] = body(slot);     // coalesced
//   T items[ITEMS] = shared[thread * ITEMS ...];
//   flags = a bit for each of keep[thread * ITEMS ...];
//   rank, survivors = BlockScan(__popc(flags));
//   for (i < ITEMS) if (flags >> i & 1) shared[rank++] = items[i];
//   first = look_back(tile, survivors);
//   __syncthreads();
//   for (i = thread; i < survivors; i += THREADS) out[first + i] = shared[i];     // coalesced
//   if (tile is the last && thread == 0) *count = first + survivors;
#include "kernels/filter/filter.h"

#include "kernels/common/blocked.h"
#include "kernels/common/collectives.h"
#include "kernels/thread/accumulate.h"

enum {
  // A thread's flags fit one word.
  FLAG_BITS = 32
};

// The thread's flags, a bit for each item. Reading them as words keeps them out of registers.
static Value *load_flags(Kernel *k, Pointer flags, size_t items) {
  bool is_by_words = items % sizeof(uint32_t) == 0;
  size_t per_word = is_by_words ? sizeof(uint32_t) : 1;
  flags.scalar = is_by_words ? SCALAR_U32 : SCALAR_U8;
  Values *words = load_blocked(k, (Pointers){&flags, 1, 0}, items / per_word);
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

// Threads are shifted so that each warp's stores start on a multiple of 32 in the output.
static void write_out(Kernel *k, Accumulator *output, Pointers shared, Value *first, Value *count) {
  Value *start = sub(k, thread_id(k), bit_and(k, i32(k, first), WARP_SIZE - 1));
  start = choose(k, lt(k, start, 0), add(k, start, k->threads), start);
  FOR (k, i, start, count, k->threads) {
    Value *position = add(k, first, widen(k, i));
    contribute_at(k, output, VALUES(position), load_tuple(k, shared, i));
  }
}

void lower_compaction(HostCode *host, Op *segscan, const Op *survivors, const Op *count) {
  // The body less its first yield, which only repeats the second as a number.
  Region *body = segscan->regions.at[0];
  Values all_yields = body->yields;
  body->yields = values_drop(all_yields, 1);
  Blocking blocking =
      choose_blocking(host, body->yields, body->yields, MAX_UNROLLED_WEIGHT / FLAG_BITS);
  size_t tile_size = blocking.threads * blocking.items;
  Host length = lowered(host, segscan->operands.at[0]);

  KERNEL (k, host, segscan, "filter", blocking.threads, divide_up(host, length, tile_size)) {
    Pointers shared = shared_tuples(k, body->yields, tile_size);
    Pointers packed = pointers_slice(shared, 1, shared.count - 1);
    Sweep sweep = {body, HOSTS(length), blocking.items, .outputs = shared,
                   .neutral = VALUES(boolean(k, false))};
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
    Value *total = i64(k, ranks.total.at[0]);
    Value *is_first_tile = eq(k, number, 0);
    LookBackTile self = {number, is_first_tile, .holds_start = is_first_tile};
    Value *first = look_back(combiner_for(k, OP_ADD, SCALAR_I64), VALUES(total), self).at[0];
    sync_block(k);
    write_out(k, accumulator_of(k->lowering, survivors->operands.at[0]), packed, first,
              ranks.total.at[0]);
    IF (k, eq(k, number, sub(k, block_count(k), 1))) {
      IF (k, is_first_thread(k)) {
        contribute_at(k, accumulator_of(k->lowering, count->operands.at[0]), VALUES(i64(k, 0)),
                      VALUES(add(k, first, total)));
      }
    }
  }
  body->yields = all_yields;
}
