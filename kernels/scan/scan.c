// The scan: one launch that reads and writes each element once, after Merrill and Garland,
// "Single-pass Parallel Prefix Scan with Decoupled Look-back". It is CUB's DeviceScan, with the
// op's body in place of the load and its last region in place of the store.
//
//   tile = atomicAdd(&ticket, 1);                         // in the order in which blocks start
//   for (slot in tile) shared[slot] = body(slot);         // BlockLoad: coalesced reads,
//   __syncwarp();                                         // within the warp's own share,
//   T items[ITEMS] = shared[thread * ITEMS ...];          // then each thread takes neighbours
//   T own = items[0] op ... op items[ITEMS - 1];
//   T before, total = BlockScan(own);
//   T prefix = look_back(tile, total);                    // publishes total, and waits
//   T running = prefix op before;
//   for (i < ITEMS) items[i] = running = running op items[i];
//   shared[thread * ITEMS ...] = items;                   // BlockStore: back through shared,
//   __syncwarp();
//   for (slot in tile) last_region(slot, shared[slot]);   // then coalesced writes
//
// An op with several segments is one of three kernels, which the host chooses by their length. Very
// short ones get a thread each. Long ones get tiles of their own. The rest are scanned as one flat
// sequence, in which each element carries a flag that says whether it starts a segment. Segments
// that lie side by side in memory have a kernel of their own (columns.c).
//
// The two-pass scan, at the end of this file, uses the same tiles, and finds their prefixes with
// two more launches in place of the look-back.
#include "kernels/scan/scan.h"

#include "ir/analysis/segops.h"
#include "kernels/common/blocked.h"
#include "kernels/common/collectives.h"
#include "kernels/common/private_bins.h"
#include "kernels/common/small_rows.h"
#include "kernels/scan/columns.h"
#include "kernels/short_rows/short_rows.h"

enum {
  // With fewer, the segment's partial tile would cost more than flags do.
  MIN_TILES_IN_SEGMENT = 3
};

// How a segscan is cut into tiles.
typedef struct {
  HostCode *host;
  Op *op;
  Hosts sizes;
  Host length;    // Of a segment.
  Host total;     // Of all segments.
  bool has_flags; // A tile may hold several segments.
  uint32_t threads;
  size_t items; // For each thread.
  size_t tile_size;
  Host tiles; // That cover `total`.
} Scan;

// A kernel's shared memory.
typedef struct {
  Pointers tuples; // For all that the body yields for a tile.
  Pointer stage;
} SharedTile;

// A tile between the two halves of its scan, as one thread sees it.
typedef struct {
  const Scan *scan;
  Combiner combiner;
  Tile tile;
  SharedTile shared;
  Pointers operands; // The part of its tuples that is scanned. The rest pass to the last region.
  Values *items;     // The thread's neighbouring elements.
  Scanned block;     // The scan of the threads' totals.
} TileScan;

// Values with the types of what the operator works on, flag included.
static Values tuple_like(HostCode *host, const Op *op, bool has_flags) {
  Values operands = op_group(op, LABEL_INIT);
  return has_flags ? values_concat(host->arena, VALUES(boolean(host->builder, false)), operands)
                   : operands;
}

// A heavy body or last region is swept in a loop, so only the operator limits the unrolling. It
// runs twice for each item, once in each half of the tile's scan.
static Scan plan_scan(HostCode *host, Op *op, bool has_flags) {
  Hosts sizes = lowered_all(host, op_inputs(op));
  Values held = tuple_like(host, op, has_flags);
  Blocking blocking =
      choose_blocking(host, held, op->regions.at[0]->yields, 2 * region_weight(op_operator(op)));
  Scan scan = {.host = host,
               .op = op,
               .sizes = sizes,
               .length = hosts_last(sizes),
               .total = product(host, sizes),
               .has_flags = has_flags,
               .threads = blocking.threads,
               .items = blocking.items,
               .tile_size = blocking.threads * blocking.items};
  scan.tiles = divide_up(host, scan.total, scan.tile_size);
  return scan;
}

// A word with a bit at every multiple of the segments' length, as far as a thread's items reach.
static Host start_pattern(const Scan *scan) {
  HostCode *host = scan->host;
  Host distance = u64(host, min(host, scan->length, 64));
  Host pattern = u64(host, 1);
  for (size_t covered = 1; covered < scan->items; covered *= 2) {
    pattern = bit_or(host, pattern, shl(host, pattern, distance));
    distance = add(host, distance, distance);
  }
  return pattern;
}

// Puts before each item the flag `position % length == 0`, and returns whether any is set. A thread
// divides once, to find the first start among its items, and shifts the pattern there.
static Value *flag_segment_starts(Kernel *k, const Scan *scan, Tile tile, Values *items) {
  Value *first = add(k, tile.start, i64(k, mul(k, thread_id(k), scan->items)));
  Value *place = divide_by_uniform(k, first, scan->length).remainder;
  Value *first_start = choose(k, eq(k, place, 0), place, sub(k, scan->length, place));
  Value *starts = shl(k, start_pattern(scan), u64(k, first_start));
  starts = scan->items <= 32 ? u32(k, starts) : starts;
  for (size_t i = 0; i < scan->items; i++) {
    Value *flag = ne(k, bit_and(k, starts, INT64_C(1) << i), 0);
    items[i] = values_concat(k->arena, VALUES(flag), items[i]);
  }
  return ne(k, bit_and(k, starts, (INT64_C(1) << scan->items) - 1), 0);
}

static SharedTile shared_tile(Kernel *k, const Scan *scan) {
  Pointers tuples = shared_tuples(k, scan->op->regions.at[0]->yields, scan->tile_size);
  return (SharedTile){tuples, small_row_stage(k)};
}

// The first half: runs the body on the tile, and finds the tile's total.
static TileScan reduce_tile(Kernel *k, const Scan *scan, SharedTile shared, Tile tile) {
  Combiner combiner = combiner_of(k, scan->op, scan->has_flags);
  Values neutral = unsegmented(combiner).neutral;
  Pointers operands = pointers_slice(shared.tuples, 0, neutral.count);

  Sweep in = {scan->op->regions.at[0],  scan->sizes,        scan->items,
              .outputs = shared.tuples, .neutral = neutral, .stage = shared.stage};
  sweep_tile(k, &in, tile, NO_VALUES);
  // A warp's threads take just the elements that the warp has swept.
  sync_warp(k);
  Values *items = load_blocked(k, operands, scan->items);
  Value *holds_start = scan->has_flags ? flag_segment_starts(k, scan, tile, items) : NULL;
  Values own = combine_all(combiner, items, scan->items);
  // That has folded the flags too, but `holds_start` has the same value for less.
  own = with_flag(combiner, holds_start, without_flag(combiner, own));
  return (TileScan){scan, combiner, tile, shared, operands, items, block_scan(combiner, own)};
}

// The second half: scans each thread's items, and runs the last region on them. `prefix` is the
// combination of everything before the tile.
static void finish_tile(Kernel *k, const TileScan *state, Values prefix) {
  const Scan *scan = state->scan;
  Values running = combine(state->combiner, prefix, state->block.before);
  for (size_t i = 0; i < scan->items; i++) {
    running = combine(state->combiner, running, state->items[i]);
    state->items[i] = without_flag(state->combiner, running);
  }
  store_blocked(k, state->operands, scan->items, state->items);
  sync_warp(k);

  Sweep out = {scan_last_region(scan->op),
               scan->sizes,
               scan->items,
               .inputs = state->shared.tuples,
               .results = scan->op->results,
               .stage = state->shared.stage};
  // This is simply true unless threads make arrays on the heap, which takes two passes. A thread
  // that is refused memory there leaves a wrong prefix, and the host runs the launch again with
  // more. Until then the last region, which may contribute to accumulators, must not see that
  // prefix.
  IF (k, heap_has_sufficed(k)) {
    sweep_tile(k, &out, state->tile, NO_VALUES);
  }
}

// Between the halves of a single-pass scan: publishes the tile's total, and gives its prefix.
// `starts` is whether its first element starts a segment.
static Values find_prefix(Kernel *k, const TileScan *state, Value *number, Value *starts) {
  Combiner combiner = state->combiner;
  Values total = state->block.total;
  // The look-back knows of segments itself, so the flag comes off the total and a false one goes
  // back on the prefix.
  LookBackTile self = {number, starts, .holds_start = combiner.is_segmented ? total.at[0] : starts};
  Values prefix = look_back(unsegmented(combiner), without_flag(combiner, total), self);
  return with_flag(combiner, boolean(k, false), prefix);
}

// Tiles cover all the elements, end to end.
static void scan_flat_sequence(const Scan *scan) {
  KERNEL (k, scan->host, scan->op, "scan", scan->threads, scan->tiles) {
    SharedTile shared = shared_tile(k, scan);
    privatise_histograms(k); // For any that are fused into the scan.
    Value *number = take_ticket(k);
    Tile tile = tile_at(k, widen(k, number), scan->tile_size, imported(k, scan->total));
    TileScan state = reduce_tile(k, scan, shared, tile);
    Value *starts = scan->has_flags
                        ? eq(k, divide_by_uniform(k, tile.start, scan->length).remainder, 0)
                        : eq(k, number, 0);
    finish_tile(k, &state, find_prefix(k, &state, number, starts));
  }
}

// No tile crosses from one segment to the next, so there are no flags.
static void scan_long_segments(HostCode *host, Op *op) {
  Scan scan = plan_scan(host, op, false);
  Host segments = product(host, hosts_leading(scan.sizes));
  // A segment's first tile may start up to 31 elements early, where accesses are aligned.
  Host tiles = divide_up(host, add(host, scan.length, WARP_SIZE - 1), scan.tile_size);
  KERNEL (k, host, op, "scan_long", scan.threads, mul(host, segments, tiles)) {
    SharedTile shared = shared_tile(k, &scan);
    privatise_histograms(k);
    Value *number = take_ticket(k);
    Values at = indices_at(k, HOSTS(segments, tiles), number);
    Value *segment = at.at[0];
    Value *number_in_segment = at.at[1];
    Value *first = mul(k, segment, scan.length);
    Tile tile =
        tile_within(k, number_in_segment, scan.tile_size, first, add(k, first, scan.length));
    TileScan state = reduce_tile(k, &scan, shared, tile);
    finish_tile(k, &state, find_prefix(k, &state, number, eq(k, number_in_segment, 0)));
  }
}

// The two-pass scan reads its input twice, but no block waits for another, its order of operations
// is fixed, and its grid is bounded. Each block has a *chunk* of consecutive tiles:
//
//   scan_reduce:  totals[block] = the reduction of the block's chunk;
//   scan_totals:  prefixes = the exclusive scan of totals, by one block;
//   scan_apply:   scan the block's chunk, starting from prefixes[block];

// Goes through the block's chunk of `share` tiles, and returns `prefix` combined with all of it.
static Values scan_chunk(Kernel *k, const Scan *scan, Host share, Values prefix, bool is_final) {
  SharedTile shared = shared_tile(k, scan);
  Value *first = mul(k, block_id(k), share);
  REPEAT (k, i, min(k, share, sub(k, scan->tiles, first)), VAR(prefix)) {
    Tile tile = tile_at(k, add(k, first, i), scan->tile_size, imported(k, scan->total));
    TileScan state = reduce_tile(k, scan, shared, tile);
    if (is_final) {
      finish_tile(k, &state, prefix);
    }
    sync_warp(k);
    prefix = combine(state.combiner, prefix, state.block.total);
  }
  return prefix;
}

// It does not scan in place, since a launch that runs out of heap is run again.
static void scan_totals(const Scan *scan, HostArrays totals, HostArrays prefixes, Host chunks) {
  uint32_t chosen = scan->host->settings->totals_block_size;
  uint32_t threads = chosen ? chosen : scan->threads;
  KERNEL (k, scan->host, scan->op, "scan_totals", threads, min(scan->host, chunks, 1)) {
    Combiner combiner = combiner_of(k, scan->op, scan->has_flags);
    Values prefix = combiner.neutral;
    REPEAT (k, round, divide_up(k, chunks, k->threads), VAR(prefix)) {
      Value *chunk = add(k, mul(k, round, k->threads), i64(k, thread_id(k)));
      Value *in_bounds = lt(k, chunk, chunks);
      Values own = combiner.neutral;
      IF (k, in_bounds, VAR(own)) {
        own = load_tuple(k, imported_pointers(k, totals), chunk);
      }
      Scanned scanned = block_scan(combiner, own);
      IF (k, in_bounds) {
        Values before = combine(combiner, prefix, scanned.before);
        store_tuple(k, imported_pointers(k, prefixes), chunk, before);
      }
      prefix = combine(combiner, prefix, scanned.total);
    }
  }
}

static void scan_in_two_passes(const Scan *scan) {
  HostCode *host = scan->host;
  Host share = divide_up(host, scan->tiles, resident_blocks(host, scan->threads, "scan.blocks"));
  Host chunks = divide_up(host, scan->tiles, max(host, share, 1));
  Values tuple = tuple_like(host, scan->op, scan->has_flags);

  HostArrays totals = host_allocate_tuples(host, tuple, chunks);
  KERNEL (k, host, scan->op, "scan_reduce", scan->threads, chunks) {
    k->lowering->skips_contributions = true;
    Values neutral = combiner_of(k, scan->op, scan->has_flags).neutral;
    Values total = scan_chunk(k, scan, share, neutral, false);
    IF (k, is_first_thread(k)) {
      store_tuple(k, imported_pointers(k, totals), block_id(k), total);
    }
  }
  HostArrays prefixes = host_allocate_tuples(host, tuple, chunks);
  scan_totals(scan, totals, prefixes, chunks);
  KERNEL (k, host, scan->op, "scan_apply", scan->threads, chunks) {
    privatise_histograms(k);
    scan_chunk(k, scan, share, load_tuple(k, imported_pointers(k, prefixes), block_id(k)), true);
  }
  host_release_tuples(host, totals);
  host_release_tuples(host, prefixes);
}

// Whether it may run in one launch, in which tiles wait for earlier ones. A thread that waits for
// its turn at the heap must not hold up the tiles after its own, and a look-back groups the tiles'
// totals as they happen to arrive.
static bool may_look_back(const Settings *settings, const Op *segscan) {
  bool needs_fixed_order = settings->deterministic && !operator_is_exact(op_operator(segscan));
  return settings->scan == SCAN_SINGLE_PASS && !needs_scratch(segscan) &&
         !scan_must_fail_early(segscan) && !needs_fixed_order;
}

bool scan_can_be_interleaved(const Settings *settings, const Op *segscan) {
  for (size_t i = 0; i < segscan->regions.count; i++) {
    if (region_weight(segscan->regions.at[i]) >= HEAVY_WEIGHT) {
      return false;
    }
  }
  return may_look_back(settings, segscan) &&
         tuple_bytes(segscan->regions.at[0]->yields) <= MAX_COLUMN_TUPLE_BYTES;
}

void lower_segscan(HostCode *host, Op *segscan) {
  Scan scan = plan_scan(host, segscan, op_inputs(segscan).count > 1);
  if (!may_look_back(host->settings, segscan)) {
    scan_in_two_passes(&scan);
  } else if (op_has_flag(segscan, FLAG_INTERLEAVED) && segscan->results.count == 0) {
    scan_columns(host, segscan);
  } else if (!scan.has_flags) {
    scan_flat_sequence(&scan);
  } else IF (host, rows_are_short(host, segscan)) {
    scan_short_rows(host, segscan);
  } else IF (host, ge(host, scan.length, MIN_TILES_IN_SEGMENT * scan.tile_size)) {
    scan_long_segments(host, segscan);
  } else {
    scan_flat_sequence(&scan);
  }
}
