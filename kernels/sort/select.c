// A topk of long rows gives each block a *chunk* of a row, which it filters as it reads:
//
//   __shared__ int held = 0;
//   threshold = PADDING;
//   for (each 1,024 elements of the chunk) {
//     for (i in those) if ((key(keys[row][i]), i) < threshold) tile[atomicAdd(&held, 1)] = that;
//     if (the next 1,024 might not fit, or there are none) {
//       bitonic_select(tile, kept);
//       held = kept, threshold = tile[kept - 1];
//     }
//   }
//   for (i < kept) results[block][i] = element(tile[i]);
//
// If a row has several chunks, a second launch of that kernel selects among their results.
#include "kernels/sort/algorithms.h"

enum {
  READS_PER_THREAD = READS_PER_STEP / SORT_THREADS,
  MIN_CHUNK_LENGTH = 8 * READS_PER_STEP,
  // The positions in entries are i32.
  MAX_CHUNK_LENGTH = 1 << 29,
};

// A block's chunk, and the candidates that it has found there.
typedef struct {
  SortRow row;
  Value *length; // An i32, as is the next.
  Value *kept;
  SortTile tile;
  Pointer held; // In shared memory: how many entries the tile has.
} TopkChunk;

static void set_held(Kernel *k, const TopkChunk *chunk, Value *count) {
  IF (k, is_first_thread(k)) {
    store(k, chunk->held, 0, count);
  }
  sync_block(k);
}

// Reads one step's elements, and appends to the tile those that come before the threshold.
static void append_candidates(Kernel *k, const SortLaunch *sort, const TopkChunk *chunk,
                              Value *first, Values threshold) {
  Value *last = sub(k, chunk->length, 1);
  Value *positions[READS_PER_THREAD];
  Value *elements[READS_PER_THREAD];
  for (size_t i = 0; i < READS_PER_THREAD; i++) {
    positions[i] = add(k, first, striped_slot(k, i32(k, i)));
    elements[i] = read_element(k, sort->keys, chunk->row, min(k, positions[i], last));
  }
  for (size_t i = 0; i < READS_PER_THREAD; i++) {
    Values entry = entry_of(k, elements[i], positions[i]);
    IF (k, both(k, le(k, positions[i], last), emit_precedes(k->builder, entry, threshold))) {
      store_entry(k, chunk->tile, atomic(k, chunk->held, "add", i32(k, 1)), entry);
    }
  }
}

// Leaves the first `kept` of the tile's entries, in order, and returns the last of those.
static Values prune_candidates(Kernel *k, const TopkChunk *chunk, Value *held) {
  SortTile tile = chunk->tile;
  REPEAT (k, round, striped_rounds(k, sub(k, SORT_SLOTS, held))) {
    store_entry(k, tile, add(k, held, striped_slot(k, round)), padding_entry(k, tile));
  }
  Value *held_log2 = log2_up(k, held);
  Value *slots = power_of_two(k, held_log2);
  bitonic_select(k, tile, slots, held_log2, log2_up(k, chunk->kept));
  Values last = load_entry(k, tile, sub(k, chunk->kept, 1));
  set_held(k, chunk, chunk->kept);
  return last;
}

// A row's last chunk also takes the remainder, so no chunk has fewer elements than are kept.
static TopkChunk find_chunk(Kernel *k, const SortLaunch *sort, Host chunks) {
  Host share = round_down(k->host, divide(k->host, row_length(sort), chunks), WARP_SIZE);
  Division at = divide_by_uniform(k, block_id(k), chunks);
  SortRow row = row_at(k, sort, at.quotient, mul(k, at.remainder, share));
  Value *is_last = eq(k, add(k, at.remainder, 1), chunks);
  Value *length = choose(k, is_last, sub(k, row_length(sort), row.start), share);
  return (TopkChunk){.row = row,
                     .length = i32(k, length),
                     .kept = i32(k, sort->kept),
                     .tile = sort_tile_new(k, sort->keys.scalar),
                     .held = shared_array(k, SCALAR_I32, 1)};
}

static void select_in_chunks(HostCode *host, const SortLaunch *sort, Host chunks) {
  KERNEL (k, host, sort->op, "select", SORT_THREADS, mul(host, sort->rows, chunks)) {
    TopkChunk chunk = find_chunk(k, sort, chunks);
    set_held(k, &chunk, i32(k, 0));

    Values threshold = padding_entry(k, chunk.tile);
    Value *steps = divide_up(k, chunk.length, READS_PER_STEP);
    REPEAT (k, step, steps, VAR(threshold)) {
      append_candidates(k, sort, &chunk, mul(k, step, READS_PER_STEP), threshold);
      sync_block(k);
      Value *held = load(k, chunk.held, 0);
      sync_block(k);
      Value *is_last = eq(k, add(k, step, 1), steps);
      IF (k, either(k, is_last, ge(k, held, SORT_SLOTS - READS_PER_STEP)), VAR(threshold)) {
        threshold = prune_candidates(k, &chunk, held);
      }
    }

    Value *first = mul(k, block_id(k), sort->kept);
    REPEAT (k, round, striped_rounds(k, chunk.kept)) {
      Value *slot = striped_slot(k, round);
      Value *index = add(k, first, i64(k, slot));
      write_results(k, sort, chunk.row, load_entry(k, chunk.tile, slot), index);
    }
  }
}

// How many chunks a row is cut into: enough to fill the device, unless a block of the second launch
// would then have more to read than one of the first.
static Host count_chunks(HostCode *host, const SortLaunch *sort) {
  Host length = row_length(sort);
  Host resident = resident_blocks(host, SORT_THREADS, "select.blocks");
  Host filling = divide_up(host, resident, max(host, sort->rows, 1));
  Host ratio = cast(host, divide(host, length, max(host, sort->kept, 1)), SCALAR_F64);
  Host balanced = i64(host, UNARY(host, OP_SQRT, ratio));
  Host chunks = min(host, min(host, filling, divide(host, length, MIN_CHUNK_LENGTH)), balanced);
  return max(host, chunks, divide_up(host, length, MAX_CHUNK_LENGTH));
}

Cost cost_of_selecting(HostCode *host, Estimator *estimator, const SortLaunch *sort) {
  Host chunks = count_chunks(host, sort);
  SortSizes first = sizes_of_sort(sort);
  SortSizes second = first;
  first.rows = mul(host, sort->rows, chunks).value;
  first.length = divide(host, row_length(sort), chunks).value;
  second.length = mul(host, chunks, sort->kept).value;
  Cost cost = selection_cost(estimator, first);
  Cost of_both = cost_then(estimator, cost, selection_cost(estimator, second));
  return cost_select(estimator, gt(host, chunks, 1).value, of_both, cost);
}

// With one chunk in each row, the first launch writes the op's results, and the second is empty.
// Equal keys reach the second in their original order, so it breaks ties as the first does.
void select_from_long_rows(HostCode *host, const SortLaunch *sort) {
  Host chunks = count_chunks(host, sort);
  Host needs_second = gt(host, chunks, 1);
  SortLaunch second = *sort;
  second.rows = choose(host, needs_second, sort->rows, 0);
  Hosts sizes = HOSTS(second.rows, mul(host, chunks, sort->kept));
  second.keys = host_allocate(host, sort->keys.scalar, sizes);
  HostArray origins = host_allocate(host, SCALAR_I64, sizes);
  second.origins = &origins;

  SortLaunch first = *sort;
  first.results = (HostArrays){.at = (HostArray[]){second.keys, origins}, .count = 2};
  for (size_t i = 0; i < sort->results.count; i++) {
    Host *address = &first.results.at[i].address;
    *address = choose(host, needs_second, *address, sort->results.at[i].address);
  }
  select_in_chunks(host, &first, chunks);
  select_in_chunks(host, &second, i64(host, 1));
  host_release(host, second.keys);
  host_release(host, origins);
}
