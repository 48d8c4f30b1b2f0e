// Reduces segments of up to half a tile, when the operator does not commute, or the elements are
// so costly that no lane should idle. A block packs as many as fit into shared memory, and each is
// then reduced from there by a group of 1 to 32 lanes:
//
//   for (slot in the block's segments) shared[slot] = body(slot);      // coalesced
//   __syncthreads();
//   lane = threadIdx.x % lanes;
//   for (segment = threadIdx.x / lanes; segment < count; segment += blockDim.x / lanes) {
//     T own = neutral;
//     for (i < run) own = own op shared[segment * length + lane * run + i];
//     T total = WarpReduce<lanes>(own);
//     if (lane == 0) totals[first_segment + segment] = total;
//   }
#include "kernels/common/private_bins.h"
#include "kernels/reduce/reduction.h"

enum {
  MAX_BANK_CONFLICTS = 4
};

typedef struct {
  Host segments;   // In a tile.
  Host lanes_log2; // For each segment. This and the next are i32.
  Host run;        // Elements for each lane.
} SegmentPacking;

static SegmentPacking choose_packing(HostCode *host, const Reduction *reduction) {
  Host length = max(host, reduction->length, 1);
  Host tile_size = i64(host, reduction->blocking.threads * reduction->blocking.items);
  // A tile starts on a multiple of 32. Unless the segments fill it exactly, that may be up to 31
  // elements before the first of them.
  Host fills = eq(host, BINARY(host, OP_REM, tile_size, length), 0);
  Host room = choose(host, fills, tile_size, sub(host, tile_size, WARP_SIZE));
  Host segments = divide(host, room, length);
  Host lanes = divide(host, reduction->blocking.threads, segments);
  if (!reduction->commutes) {
    // Segments of an even length start in the same few banks, so a warp takes fewer at once.
    Host evenness = min(host, bit_and(host, length, UNARY(host, OP_NEG, length)), WARP_SIZE);
    lanes = max(host, lanes, divide(host, evenness, MAX_BANK_CONFLICTS));
  }
  Host lanes_log2 = lanes_log2_within(host, lanes);
  // An odd run puts a group's lanes in different banks.
  Host run = bit_or(host, divide_up(host, length, power_of_two(host, lanes_log2)), 1);
  return (SegmentPacking){segments, i32(host, lanes_log2), i32(host, run)};
}

// Combines `count` elements of the tile from `slot`. Runs of even length would collide in the same
// banks, so if the operator commutes, each thread goes through its own in another order.
static Values reduce_run(Kernel *k, const Reduction *reduction, Pointers shared, Value *slot,
                         Value *count) {
  Value *swizzle = i32(k, 0);
  if (reduction->commutes) {
    Value *lowest_bit = bit_and(k, count, UNARY(k, OP_NEG, count));
    swizzle = bit_and(k, thread_id(k), sub(k, lowest_bit, 1));
  }
  Combiner combiner = combiner_of(k, k->op, false);
  Values own = combiner.neutral;
  REPEAT (k, i, count, VAR(own)) {
    own = combine(combiner, own, load_tuple(k, shared, add(k, slot, bit_xor(k, i, swizzle))));
  }
  return own;
}

// Reduces the `count` segments that the tile holds, and stores their totals from `first_segment`.
static void reduce_each_segment(Kernel *k, const Reduction *reduction, SegmentPacking packing,
                                Tile tile, Pointers shared, Value *first_segment, Value *count) {
  Value *length = i32(k, imported(k, reduction->length));
  Value *lanes = power_of_two(k, packing.lanes_log2);
  Value *thread = thread_id(k);
  Value *lane = bit_and(k, thread, sub(k, lanes, 1));
  Value *start = mul(k, lane, packing.run);
  Value *run = min(k, packing.run, sub(k, length, start));
  // All threads go round equally often, since whole warps take part in the reduction.
  REPEAT (k, round, divide_up(k, mul(k, count, lanes), k->threads)) {
    Value *segment = shr(k, add(k, mul(k, round, k->threads), thread), packing.lanes_log2);
    Value *in_bounds = lt(k, segment, count);
    Value *slot = add(k, mul(k, segment, length), start);
    slot = tile.skipped ? add(k, slot, tile.skipped) : slot;
    Values own = reduce_run(k, reduction, shared, slot, choose(k, in_bounds, run, 0));
    Values total = warp_reduce_lanes(combiner_of(k, k->op, false), own, lanes);
    IF (k, both(k, in_bounds, eq(k, lane, 0))) {
      Value *position = add(k, first_segment, i64(k, segment));
      store_tuple(k, imported_pointers(k, reduction->totals), position, total);
    }
  }
}

void reduce_packed_segments(HostCode *host, const Reduction *reduction) {
  SegmentPacking packing = choose_packing(host, reduction);
  Host blocks = divide_up(host, reduction->segments, packing.segments);
  KERNEL (k, host, reduction->op, "reduce_short", reduction->blocking.threads, blocks) {
    privatise_histograms(k);
    Sweep sweep = sweep_into_shared(k, reduction);
    Value *first_segment = mul(k, block_id(k), packing.segments);
    Value *count = min(k, packing.segments, sub(k, reduction->segments, first_segment));
    Value *first = mul(k, first_segment, reduction->length);
    Value *end = add(k, first, mul(k, count, reduction->length));
    Tile tile = tile_within(k, i64(k, 0), k->threads * sweep.items, first, end);
    sweep_tile(k, &sweep, tile, NO_VALUES);
    sync_block(k);
    reduce_each_segment(k, reduction, packing, tile, sweep.outputs, first_segment, i32(k, count));
  }
}
