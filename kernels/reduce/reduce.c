// The reduction. An op with one segment, or with long ones, gives each segment to several blocks,
// and the last of them to finish combines their parts:
//
//   segment, sharer = blockIdx.x / sharers, blockIdx.x % sharers;
//   T own = neutral;
//   for (i in the block's share of the segment) own = own op body(i);     // coalesced
//   T part = BlockReduce(own);
//   if (sharers == 1) {
//     totals[segment] = part;
//   } else {
//     parts[blockIdx.x] = part;
//     __threadfence();
//     if (atomicInc(&arrived[segment], sharers - 1) == sharers - 1)
//       totals[segment] = BlockReduce(the segment's parts);
//   }
//
// If the operator does not commute, the elements go through shared memory a tile at a time, so that
// each thread can combine neighbours.
//
// The host gives a segment fewer threads wherever the device is still kept busy. It may get one
// (windows.c and kernels/short_rows/), or a group of lanes. That reads its segment directly
// (below), or from shared memory if the operator does not commute or the elements are costly
// (packed.c). Segments that lie side by side in memory have a kernel of their own (columns.c).
#include "kernels/reduce/reduce.h"

#include "ir/analysis/digits.h"
#include "ir/analysis/estimate.h"
#include "kernels/common/private_bins.h"
#include "kernels/common/small_rows.h"
#include "kernels/reduce/reduction.h"
#include "kernels/short_rows/short_rows.h"

enum {
  // Four 128-bit loads in flight for each thread.
  COMMUTATIVE_ROUNDS = 4,
  // Scalar loads need more in flight.
  MIN_SCALAR_ITEMS = 8,
  TILES_PER_BLOCK = 4,
  // About what a thread spends on finishing its block.
  FINISHING_WEIGHT = 256,
  // The most elements that a Stretch can have.
  MAX_SHARE = 1 << 30,
  // What it takes to share a segment more widely, and to combine the parts.
  SHARING_CYCLES = 5 * DRAM_LATENCY,
  // This many keep a multiprocessor busy, with their loads or with their instructions.
  BUSY_THREADS = 512,
  // How many elements share a wait for memory, where a thread has a segment that lies in one
  // piece, and where it has a window.
  OWN_SEGMENT_ITEMS = 32,
  WINDOW_ITEMS = 4,
};

// How many elements a thread has in flight when it combines them as they arrive.
static size_t commutative_items(HostCode *host, const Reduction *reduction) {
  size_t chosen = host->settings->items_per_thread;
  size_t items = sweep_width(host->arena, &reduction->sweep) * COMMUTATIVE_ROUNDS;
  items = chosen ? chosen : (items < MIN_SCALAR_ITEMS ? MIN_SCALAR_ITEMS : items);
  while (items > 1 && items * reduction->weight > MAX_UNROLLED_WEIGHT) {
    items /= 2;
  }
  return items;
}

size_t patient_elements(const Reduction *reduction, size_t in_flight) {
  size_t cycles = INSTRUCTION_LATENCY * reduction->weight + DRAM_LATENCY / in_flight;
  return cycles < SHARING_CYCLES ? SHARING_CYCLES / cycles : 1;
}

// The same for a lane of a group, which has fewer in flight if it cannot read vectors.
static Host patient_in_group(HostCode *host, const Reduction *reduction) {
  Sweep sweep = reduction->sweep;
  sweep.items = commutative_items(host, reduction);
  size_t singles = sweep.items < SINGLE_ROUNDS ? sweep.items : SINGLE_ROUNDS;
  Host has_vectors =
      sweep_width(host->arena, &sweep) > 1 ? sweep_takes_runs(host, &sweep) : boolean(host, false);
  return choose(host, has_vectors, i64(host, patient_elements(reduction, sweep.items)),
                patient_elements(reduction, singles));
}

// Whether an element costs more than passing it through shared memory does.
static bool is_costly(const Reduction *reduction) {
  return reduction->weight * MIN_SCALAR_ITEMS > MAX_UNROLLED_WEIGHT;
}

// The combination of the elements of a stretch that fall to this thread, for an operator that
// commutes.
static Values reduce_stretch(Kernel *k, const Reduction *reduction, Stretch stretch) {
  Sweep sweep = reduction->sweep;
  sweep.items = commutative_items(k->host, reduction);
  sweep.neutral = combiner_of(k, k->op, false).neutral;
  sweep.operator = op_operator(k->op);
  return sweep_stretch(k, &sweep, stretch, sweep.neutral);
}

Sweep sweep_into_shared(Kernel *k, const Reduction *reduction) {
  Sweep sweep = reduction->sweep;
  sweep.items = reduction->blocking.items;
  sweep.neutral = combiner_of(k, k->op, false).neutral;
  sweep.outputs = shared_tuples(k, sweep.neutral, k->threads * sweep.items);
  sweep.stage = small_row_stage(k);
  return sweep;
}

void finish_in_last_block(Kernel *k, const Reduction *reduction, const Sharer *self, Values own) {
  HostCode *host = k->host;
  // A block that has its segments to itself needs no memory.
  Host is_shared = i64(host, gt(host, self->sharers, 1));
  Host part_count = mul(host, mul(host, reduction->segments, self->sharers), is_shared);
  Pointers parts = temporary_tuples(k, op_group(k->op, LABEL_INIT), part_count);
  Pointer arrived = zeroed_counters(k, mul(host, self->groups, is_shared));
  Pointers totals = imported_pointers(k, reduction->totals);

  Value *sharers = imported(k, self->sharers);
  IF (k, eq(k, sharers, 1)) {
    self->store_result(k, self, totals, self->total_position, own);
  } else {
    self->store_result(k, self, parts, self->part_position, own);
    Pointer counter = advance(k, arrived, self->group);
    IF (k, arrives_last(k, counter, i32(k, sharers))) {
      self->store_result(k, self, totals, self->total_position, self->reduce_parts(k, self, parts));
    }
  }
}

// Long segments.

// Gives thread 0 the combination of the positions from `first` up to `end`, in their order.
static Values reduce_in_order(Kernel *k, const Reduction *reduction, Value *first, Value *end) {
  Combiner combiner = combiner_of(k, k->op, false);
  Sweep sweep = sweep_into_shared(k, reduction);
  size_t tile_size = k->threads * sweep.items;
  Value *tiles = divide_up(k, sub(k, end, round_down(k, first, WARP_SIZE)), tile_size);
  Values total = combiner.neutral;
  REPEAT (k, number, tiles, VAR(total)) {
    sweep_tile(k, &sweep, tile_within(k, number, tile_size, first, end), NO_VALUES);
    // A warp's threads take just the elements that the warp has swept.
    sync_warp(k);
    Values own = combine_all(combiner, load_blocked(k, sweep.outputs, sweep.items), sweep.items);
    sync_warp(k);
    Values tile_total = block_reduce(combiner, own);
    IF (k, is_first_thread(k), VAR(total)) {
      total = combine(combiner, total, tile_total);
    }
  }
  return total;
}

// The same for an operator that commutes.
static Values reduce_in_any_order(Kernel *k, const Reduction *reduction, Value *segment,
                                  Value *first, Value *end) {
  Stretch share = {first,
                   i32(k, sub(k, end, first)),
                   thread_id(k),
                   i32(k, k->threads),
                   .starts_aligned = reduction->sweep.sizes.count == 1,
                   .segment = segment};
  return block_reduce(combiner_of(k, k->op, false), reduce_stretch(k, reduction, share));
}

static void store_from_first_thread(Kernel *k, const Sharer *self, Pointers to, Value *position,
                                    Values own) {
  (void)self;
  IF (k, is_first_thread(k)) {
    store_tuple(k, to, position, own);
  }
}

// Gives thread 0 the total of a segment's parts. Each thread takes a run of them, to keep the
// order.
static Values reduce_segment_parts(Kernel *k, const Sharer *self, Pointers parts) {
  Combiner combiner = combiner_of(k, k->op, false);
  Value *first = mul(k, self->group, self->sharers);
  Value *run = divide_up(k, self->sharers, k->threads);
  Value *start = mul(k, i64(k, thread_id(k)), run);
  Values own = combiner.neutral;
  REPEAT (k, i, min(k, run, sub(k, self->sharers, start)), VAR(own)) {
    own = combine(combiner, own, load_tuple(k, parts, add(k, add(k, first, start), i)));
  }
  return block_reduce(combiner, own);
}

// How many blocks the device should have before any takes a second tile. One for each
// multiprocessor will do for light tiles, and for segments that then need not be shared.
static Host count_busy_blocks(HostCode *host, const Reduction *reduction, Blocking blocking) {
  Host each = multiprocessors(host);
  Host busy = mul(host, each, (BUSY_THREADS + blocking.threads - 1) / blocking.threads);
  if (is_costly(reduction)) {
    return mul(host, each, 2 * BUSY_THREADS / blocking.threads);
  }
  if (blocking.items * reduction->weight <= FINISHING_WEIGHT) {
    return each;
  }
  return choose(host, le(host, reduction->segments, divide(host, each, 2)), busy, each);
}

// How many elements of a segment each block takes: whole tiles, or if they are costly, even parts.
// Finishing costs a block as much as several light tiles do. So blocks take one tile each only
// until every multiprocessor has one, or enough heavy ones to keep it busy, then up to four, and
// only then is the rest of the device filled. A segment is not shared at all if one block is
// through with it in the time that sharing takes.
static Host choose_share(HostCode *host, const Reduction *reduction, Blocking blocking) {
  size_t tile_size = blocking.threads * blocking.items;
  Host tiles = divide_up(host, max(host, reduction->length, 1), tile_size);
  Host segments = max(host, reduction->segments, 1);
  Host resident = resident_blocks(host, blocking.threads, "reduce.blocks");
  Host fewest = count_busy_blocks(host, reduction, blocking);
  Host worthwhile = divide(host, mul(host, segments, tiles), TILES_PER_BLOCK);
  Host blocks = min(host, resident, max(host, fewest, worthwhile));
  Host sharers = max(host, divide(host, blocks, segments), 1);
  size_t patient_tiles = patient_elements(reduction, blocking.items) / blocking.items;
  sharers = choose(host, le(host, tiles, patient_tiles), 1, sharers);
  Host share = min(host, divide_up(host, tiles, sharers), MAX_SHARE / tile_size);
  if (!is_costly(reduction)) {
    return mul(host, share, tile_size);
  }
  Host even = divide_up(host, max(host, reduction->length, 1), divide_up(host, tiles, share));
  return round_up(host, even, WARP_SIZE);
}

static void reduce_long_segments(HostCode *host, const Reduction *reduction) {
  Blocking blocking = reduction->commutes
                          ? (Blocking){block_size(host), commutative_items(host, reduction)}
                          : reduction->blocking;
  Host segments = reduction->segments;
  Host share = choose_share(host, reduction, blocking);
  Host sharers = max(host, divide_up(host, reduction->length, share), 1);
  KERNEL (k, host, reduction->op, "reduce", blocking.threads, mul(host, segments, sharers)) {
    privatise_histograms(k);
    Value *block = block_id(k);
    Values at = reduction->sweep.sizes.count == 1 ? VALUES(i64(k, 0), block)
                                                  : indices_at(k, HOSTS(segments, sharers), block);
    Value *segment = at.at[0];
    Value *skipped = mul(k, at.at[1], share);
    Value *first = add(k, mul(k, segment, reduction->length), skipped);
    Value *end = add(k, first, min(k, share, sub(k, reduction->length, skipped)));
    Values part = reduction->commutes ? reduce_in_any_order(k, reduction, segment, first, end)
                                      : reduce_in_order(k, reduction, first, end);
    Sharer self = {.sharers = sharers,
                   .groups = segments,
                   .group = segment,
                   .total_position = segment,
                   .part_position = block,
                   .store_result = store_from_first_thread,
                   .reduce_parts = reduce_segment_parts};
    finish_in_last_block(k, reduction, &self, part);
  }
}

// A lane takes as many elements as it can have in flight. While the device is idle it takes fewer,
// if they are slow to get through.
static Host count_busy_lanes(HostCode *host, const Reduction *reduction) {
  size_t items = commutative_items(host, reduction);
  Host fewer = divide_up(host, patient_in_group(host, reduction), 2);
  Host lanes = divide(host, reduction->length, items);
  Host threads = mul(host, multiprocessors(host), BUSY_THREADS);
  Host spare = divide(host, threads, max(host, reduction->segments, 1));
  return max(host, lanes, min(host, divide(host, reduction->length, fewer), spare));
}

// Middling segments, for an operator that commutes. Each gets a group of 2 to 32 lanes, which
// between them read whole sectors:
//
//   segment, lane = global_thread / lanes, global_thread % lanes;
//   for (i = lane; i < length; i += lanes) own = own op body(segment, i);
//   T total = WarpReduce<lanes>(own);
//   if (lane == 0) totals[segment] = total;
static void reduce_by_groups(HostCode *host, const Reduction *reduction) {
  Host busy_lanes = count_busy_lanes(host, reduction);
  Host lanes_log2 = lanes_log2_within(host, max(host, busy_lanes, 2));
  Host group_size = power_of_two(host, lanes_log2);
  uint32_t threads = block_size(host);
  Host blocks = divide_up(host, mul(host, reduction->segments, group_size), threads);
  KERNEL (k, host, reduction->op, "reduce_by_group", threads, blocks) {
    privatise_histograms(k);
    // The mask spares the backend from handling an oversized shift.
    Value *segment = shr(k, global_thread_id(k), bit_and(k, lanes_log2, WARP_SIZE - 1));
    Value *in_bounds = lt(k, segment, reduction->segments);
    Value *lanes = i32(k, group_size);
    Value *lane = bit_and(k, thread_id(k), sub(k, lanes, 1));
    Stretch elements = {.start = mul(k, segment, reduction->length),
                        .count = choose(k, in_bounds, i32(k, reduction->length), 0),
                        .lane = lane,
                        .lanes = lanes,
                        .segment = segment};
    Values own = reduce_stretch(k, reduction, elements);
    Values total = warp_reduce_lanes(combiner_of(k, k->op, false), own, lanes);
    IF (k, both(k, in_bounds, eq(k, lane, 0))) {
      store_tuple(k, imported_pointers(k, reduction->totals), segment, total);
    }
  }
}

// Choosing the kernel.

// Whether so many lanes for each segment are enough. They are if their depth, the time that they
// take for their elements, is no more than the device needs for all segments and for sharing each
// more widely. A segment's part in the former is that of its lanes among those that keep it busy.
static Host lanes_suffice(HostCode *host, const Reduction *reduction, size_t lanes, Host patient) {
  Host busy = mul(host, multiprocessors(host), BUSY_THREADS / lanes);
  Host idle = sub(host, busy, min(host, reduction->segments, busy));
  Host waiting = mul(host, min(host, reduction->length, MAX_SHARE), idle);
  return le(host, waiting, mul(host, busy, mul(host, patient, lanes)));
}

static void reduce_by_groups_or_blocks(HostCode *host, const Reduction *reduction) {
  Host suffice = lanes_suffice(host, reduction, WARP_SIZE, patient_in_group(host, reduction));
  IF (host, both(host, suffice, le(host, reduction->length, MAX_SHARE))) {
    reduce_by_groups(host, reduction);
  } else {
    reduce_long_segments(host, reduction);
  }
}

// Segments are packed if two fit a tile, less what aligning the tile's start may cost.
static void reduce_packed_or_by_blocks(HostCode *host, const Reduction *reduction) {
  size_t longest = (reduction->blocking.threads * reduction->blocking.items - WARP_SIZE) / 2;
  IF (host, longest > 0 ? le(host, reduction->length, longest) : boolean(host, false)) {
    reduce_packed_segments(host, reduction);
  } else {
    reduce_long_segments(host, reduction);
  }
}

// What patient_elements gives for a thread that has a segment to itself. It has few elements in
// flight unless the segment lies in one piece, and allows the vectors that the sweep would like.
static Host patient_alone(HostCode *host, const Reduction *reduction) {
  const Sweep *sweep = &reduction->sweep;
  Host has_many =
      boolean(host, find_digits_of_multiple(host->arena, reduction->op).list.count == 1);
  if (sweep_width(host->arena, sweep) > 1) {
    has_many = both(host, has_many, sweep_takes_runs(host, sweep));
  }
  return choose(host, has_many, i64(host, patient_elements(reduction, OWN_SEGMENT_ITEMS)),
                patient_elements(reduction, SINGLE_ROUNDS));
}

static void reduce_light_rows(HostCode *host, const Reduction *reduction) {
  Host one_suffices = lanes_suffice(host, reduction, 1, patient_alone(host, reduction));
  Host suits_windows =
      lanes_suffice(host, reduction, 1, i64(host, patient_elements(reduction, WINDOW_ITEMS)));
  IF (host, both(host, suits_windows, segments_are_windows(host, reduction))) {
    reduce_windows(host, reduction);
  } else IF (host, both(host, one_suffices, rows_are_short(host, reduction->op))) {
    reduce_short_rows(host, reduction->op, reduction->totals);
  } else if (reduction->commutes) {
    reduce_by_groups_or_blocks(host, reduction);
  } else {
    reduce_packed_or_by_blocks(host, reduction);
  }
}

// Allocates the results too.
static Reduction plan_reduction(HostCode *host, Op *op) {
  const Region *body = op->regions.at[0];
  Values neutral = op_group(op, LABEL_INIT);
  Hosts sizes = lowered_all(host, op_inputs(op));
  size_t weight = region_weight(body) + region_weight(op_operator(op));
  Reduction reduction = {.op = op,
                         .commutes = op_has_flag(op, FLAG_COMMUTATIVE),
                         .weight = weight,
                         .segments = product(host, hosts_leading(sizes)),
                         .length = hosts_last(sizes),
                         .totals = result_arrays(host, op),
                         .sweep = {body, sizes, .results = values_drop(op->results, neutral.count),
                                   .follows_splits = true},
                         .blocking = choose_blocking(host, neutral, neutral, weight)};
  // The other results have a value for each element.
  reduction.totals.count = neutral.count;
  return reduction;
}

void lower_segreduce(HostCode *host, Op *segreduce) {
  Reduction reduction = plan_reduction(host, segreduce);
  AffineReads column_reads =
      find_column_reads(host->arena, reduction.sweep.body, reduction.sweep.sizes.count);
  if (reduction.sweep.sizes.count == 1) {
    reduce_long_segments(host, &reduction);
  } else if ((column_reads.count > 0 || segments_lie_side_by_side(host, &reduction)) &&
             !needs_scratch(segreduce)) {
    reduce_columns(host, &reduction, column_reads);
  } else if (is_costly(&reduction) || needs_scratch(segreduce)) {
    reduce_packed_or_by_blocks(host, &reduction);
  } else {
    reduce_light_rows(host, &reduction);
  }
}
