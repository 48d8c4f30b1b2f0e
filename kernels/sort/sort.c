// A `sort` or a `topk` that is marked #[in_block], which a bitonic network does in shared memory.
// Both put keys in ascending order (see key.h), and keep the first `kept` of each row: a sort keeps
// them all. Rows that fit a block's tile are packed into it, as many as it holds:
//
//   for (slot in tile) tile[slot] = slot is in a row ? (key(keys[row][i]), i) : PADDING;
//   bitonic_select(tile, kept);
//   for (row in tile, i < kept) results[row][i] = element(tile[row][i]);
//
// A topk of longer rows gives each block a *chunk* of a row, which it filters as it reads:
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
#include "kernels/sort/sort.h"

#include "kernels/sort/network.h"
#include "kernels/thread/thread.h"

enum {
  READS_PER_THREAD = SORT_ITEMS / 2,
  READS_PER_STEP = SORT_THREADS * READS_PER_THREAD,
  MIN_CHUNK_LENGTH = 8 * READS_PER_STEP,
  // The positions in entries are i32.
  MAX_CHUNK_LENGTH = 1 << 29,
};

// What one launch reads and writes.
typedef struct {
  const Op *op;
  HostArray keys;
  // If the keys are an earlier launch's results: the position that each had. Otherwise null.
  const HostArray *origins;
  HostArrays results; // Dense. The keys, and then a topk's positions or a sort's values.
  Host rows;          // 0 if there is nothing to do.
  Host kept;          // Of each row.
} SortLaunch;

// The row of the keys that some entries come from.
typedef struct {
  Value *number;
  Values indices;
  Value *start; // The entries' positions count from here.
} SortRow;

static Host row_length(const SortLaunch *sort) {
  return hosts_last(sort->keys.sizes);
}

static SortRow row_at(Kernel *k, const SortLaunch *sort, Value *number, Value *start) {
  return (SortRow){number, indices_at(k, hosts_leading(sort->keys.sizes), number), start};
}

// array[row][row.start + position], for the keys or an array of their shape.
static Value *read_element(Kernel *k, HostArray array, SortRow row, Value *position) {
  Value *last = add(k, row.start, i64(k, position));
  Values indices = values_concat(k->arena, row.indices, VALUES(last));
  Pointer element = array_element(k->builder, imported_array(k, array), indices);
  element.is_read_only = true;
  return load(k, element, 0);
}

// The element that an entry was made from. Zeros share a key, as do NaNs, so those are read again.
static Value *entry_element(Kernel *k, const SortLaunch *sort, SortRow row, Values entry) {
  Value *decoded =
      emit_key_element(k->builder, sort->op->code, entry_key(k, entry), sort->keys.scalar);
  Value *element = NULL;
  IF (k, emit_key_is_unique(k->builder, decoded), VAR(element)) {
    element = decoded;
  } else {
    element = read_element(k, sort->keys, row, entry_position(k, entry));
  }
  return element;
}

// Stores the results that an entry stands for, at a flat index.
static void write_results(Kernel *k, const SortLaunch *sort, SortRow row, Values entry,
                          Value *index) {
  Value *position = entry_position(k, entry);
  Values tuple = values_copy(k->arena, VALUES(entry_element(k, sort, row, entry)));
  if (sort->op->code == OP_TOPK) {
    Value *origin = add(k, row.start, i64(k, position));
    if (sort->origins) {
      Pointer origins = imported_pointer(k, *sort->origins);
      origin = load(k, origins, add(k, mul(k, row.number, row_length(sort)), origin));
    }
    VECTOR_PUSH(k->arena, &tuple, origin);
  }
  for (size_t i = tuple.count; i < sort->results.count; i++) {
    HostArray values = lowered_array(k->host, sort->op->operands.at[i]);
    VECTOR_PUSH(k->arena, &tuple, read_element(k, values, row, position));
  }
  store_tuple(k, imported_pointers(k, sort->results), index, tuple);
}

// In how many rounds this thread's striped_slot is below `count`.
static Value *striped_rounds(Kernel *k, Value *count) {
  return divide_up(k, sub(k, count, thread_id(k)), SORT_THREADS);
}

// Rows that fit the tile.

// How a block's rows lie in its tile, where each is padded to a power of two.
typedef struct {
  Value *first; // The number of the first. The rest are i32.
  Value *count;
  Value *length;
  Value *padded_log2;
} PackedRows;

// What one slot of such a tile is for.
typedef struct {
  SortRow row;
  Value *row_in_tile;
  Value *position;
  Value *in_bounds; // It is not padding.
} PackedSlot;

static PackedRows pack_rows(Kernel *k, const SortLaunch *sort, Host per_block, Host length) {
  HostCode *host = k->host;
  Value *first = mul(k, block_id(k), per_block);
  Value *left = sub(k, product(host, hosts_leading(sort->keys.sizes)), first);
  // The mask spares the backend from handling an oversized shift.
  return (PackedRows){first, i32(k, min(k, left, per_block)), i32(k, length),
                      bit_and(k, log2_up(host, i32(host, length)), 31)};
}

static PackedSlot locate_slot(Kernel *k, const SortLaunch *sort, PackedRows rows, Value *slot) {
  Value *row_in_tile = shr(k, slot, rows.padded_log2);
  Value *position = bit_and(k, slot, low_mask(k, rows.padded_log2));
  SortRow row = row_at(k, sort, add(k, rows.first, i64(k, row_in_tile)), i64(k, 0));
  Value *in_bounds = both(k, lt(k, position, rows.length), lt(k, row_in_tile, rows.count));
  return (PackedSlot){row, row_in_tile, position, in_bounds};
}

// All loads come first, so that they are in flight together.
static void fill_tile(Kernel *k, const SortLaunch *sort, SortTile tile, PackedRows rows) {
  PackedSlot at[SORT_ITEMS];
  Value *elements[SORT_ITEMS];
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    at[i] = locate_slot(k, sort, rows, striped_slot(k, i32(k, i)));
    elements[i] = cast(k, 0, tile.scalar);
    IF (k, at[i].in_bounds, VAR(elements[i])) {
      elements[i] = read_element(k, sort->keys, at[i].row, at[i].position);
    }
  }
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    Values entry = padding_entry(k, tile);
    IF (k, at[i].in_bounds, VAR(entry)) {
      entry = entry_of(k, elements[i], at[i].position);
    }
    store_entry(k, tile, striped_slot(k, i32(k, i)), entry);
  }
}

static void sort_packed_rows(HostCode *host, const SortLaunch *sort) {
  Host row_log2 = log2_up(host, i32(host, row_length(sort)));
  Host kept_log2 = log2_up(host, i32(host, sort->kept));
  Host rows_in_tile = shr(host, SORT_SLOTS, row_log2);
  Host kept_slots = shl(host, rows_in_tile, kept_log2);
  Host per_block = i64(host, rows_in_tile);
  Host blocks = divide_up(host, sort->rows, per_block);
  KERNEL (k, host, sort->op, op_name(sort->op), SORT_THREADS, blocks) {
    SortTile tile = sort_tile_new(k, sort->keys.scalar);
    fill_tile(k, sort, tile, pack_rows(k, sort, per_block, row_length(sort)));

    Value *padded_log2 = imported(k, row_log2);
    bitonic_select(k, tile, i32(k, SORT_SLOTS), padded_log2, imported(k, kept_log2));

    PackedRows kept = pack_rows(k, sort, per_block, sort->kept);
    REPEAT (k, round, striped_rounds(k, imported(k, kept_slots))) {
      Value *slot = striped_slot(k, round);
      PackedSlot at = locate_slot(k, sort, kept, slot);
      IF (k, at.in_bounds) {
        // Odd rows are descending, so the bits of their positions are flipped.
        Value *ones_if_odd = UNARY(k, OP_NEG, bit_and(k, at.row_in_tile, 1));
        Value *flip = bit_and(k, ones_if_odd, low_mask(k, kept_log2));
        Value *index = add(k, mul(k, at.row.number, sort->kept), i64(k, at.position));
        write_results(k, sort, at.row, load_entry(k, tile, bit_xor(k, slot, flip)), index);
      }
    }
  }
}

// Longer rows.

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

// With one chunk in each row, the first launch writes the op's results, and the second is empty.
// Equal keys reach the second in their original order, so it breaks ties as the first does.
static void select_from_long_rows(HostCode *host, const SortLaunch *sort) {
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

void lower_ordering(HostCode *host, Op *op) {
  if (!op_has_flag(op, FLAG_IN_BLOCK)) {
    trap_raise(host->arena->trap, STATUS_REJECTED, op->attributes.location,
               "%s has no kernel yet; run expand-sorts before lower", op_name(op));
  }
  SortLaunch sort = {op, lowered_array(host, op->operands.at[0]),
                     .results = result_arrays(host, op)};
  sort.kept = hosts_last(sort.results.at[0].sizes);
  Host rows = product(host, hosts_leading(sort.keys.sizes));
  sort.rows = choose(host, gt(host, sort.kept, 0), rows, 0);
  // A sort is marked #[in_block] only where its rows fit the tile.
  IF (host, op->code == OP_SORT ? boolean(host, true) : le(host, row_length(&sort), SORT_SLOTS)) {
    sort_packed_rows(host, &sort);
  } else {
    select_from_long_rows(host, &sort);
  }
}
