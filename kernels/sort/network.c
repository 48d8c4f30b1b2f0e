// A bitonic sorting network that does less when only the least of each row are wanted, after
// Shanbhag, Pirk and Madden, "Efficient Top-K Query Processing on Massively Parallel Hardware".
// Neighbouring runs are sorted in opposite directions, so together they are bitonic, and a merge
// sorts them. Once runs are as long as is wanted, the elementwise minimum of two neighbours is a
// bitonic run that holds the lesser half of both, and the other half is dropped.
//
//   run = min(8, kept);
//   sort each run in registers;
//   for (covered = 2 * run; covered <= row; covered *= 2) {
//     if (run < kept) run *= 2;
//     else replace each two runs a and b by min(a[i], b[i]);
//     for (distance = run / 2; distance > 0; distance /= 2)        // a merge, step by step
//       compare_exchange(tile[i], tile[i ^ distance], /* descending: */ i & run);
//   }
//
// A thread loads eight entries whose slots differ in three neighbouring bits. It can then do three
// steps of a merge in registers, with one barrier for all three.
#include "kernels/sort/network.h"

enum {
  POSITION_BITS = 32
};

// Entries.

Values entry_of(Kernel *k, Value *element, Value *position) {
  return entry_with_key(k, emit_key(k->builder, k->op->code, element), position);
}

Values entry_with_key(Kernel *k, Value *key, Value *position) {
  if (key->type.scalar == SCALAR_U64) {
    return values_copy(k->arena, VALUES(key, position));
  }
  Value *packed = bit_or(k, shl(k, u64(k, key), POSITION_BITS), u64(k, u32(k, position)));
  return values_copy(k->arena, VALUES(packed));
}

Values padding_entry(Kernel *k, SortTile tile) {
  Values greatest = values_copy(k->arena, VALUES(u64(k, -1), i32(k, INT32_MAX)));
  return values_slice(greatest, 0, key_type(tile.scalar) == SCALAR_U64 ? 2 : 1);
}

Value *entry_key(Kernel *k, Values entry) {
  return entry.count == 2 ? entry.at[0] : u32(k, shr(k, entry.at[0], POSITION_BITS));
}

Value *entry_position(Kernel *k, Values entry) {
  return i32(k, entry.at[entry.count - 1]);
}

// The tile. A gap after every eight slots keeps the threads' accesses in different banks.

SortTile sort_tile_new(Kernel *k, Scalar scalar) {
  SortTile tile = {.scalar = scalar};
  tile.shared = shared_tuples(k, padding_entry(k, tile), SORT_SLOTS + SORT_SLOTS / SORT_ITEMS);
  return tile;
}

static Value *with_gaps(Kernel *k, Value *slot) {
  return add(k, slot, shr(k, slot, SORT_ITEMS_LOG2));
}

Values load_entry(Kernel *k, SortTile tile, Value *slot) {
  return load_tuple(k, tile.shared, with_gaps(k, slot));
}

void store_entry(Kernel *k, SortTile tile, Value *slot, Values entry) {
  store_tuple(k, tile.shared, with_gaps(k, slot), entry);
}

Value *striped_slot(Kernel *k, Value *round) {
  return add(k, thread_id(k), mul(k, round, SORT_THREADS));
}

Value *striped_rounds(Kernel *k, Value *count) {
  return divide_up(k, sub(k, count, thread_id(k)), SORT_THREADS);
}

// Steps in registers.

// The eight entries of one thread. Item i comes from slot `first + i * stride`.
typedef struct {
  Value *first;
  Value *stride;
  Value *offsets[SORT_ITEMS]; // In shared memory.
  Value *is_descending[SORT_ITEMS];
  Values words; // Of all the entries, one after another.
} SortItems;

// The items' slots differ in this bit and the next two. The thread's id gives the other bits.
static SortItems choose_items(Kernel *k, Value *lowest_bit) {
  Value *stride = power_of_two(k, lowest_bit);
  Value *high_bits = bit_and(k, thread_id(k), UNARY(k, OP_NEG, stride));
  return (SortItems){.first = add(k, thread_id(k), mul(k, high_bits, SORT_ITEMS - 1)),
                     .stride = stride};
}

static Values item_entry(const SortItems *items, size_t i) {
  size_t width = items->words.count / SORT_ITEMS;
  return values_slice(items->words, i * width, width);
}

static void load_items(Kernel *k, SortTile tile, SortItems *items) {
  Value *distance = with_gaps(k, items->stride);
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    items->offsets[i] =
        i == 0 ? with_gaps(k, items->first) : add(k, items->offsets[i - 1], distance);
    values_append(k->arena, &items->words, load_tuple(k, tile.shared, items->offsets[i]));
  }
}

static void store_items(Kernel *k, SortTile tile, const SortItems *items) {
  for (size_t i = 0; i < SORT_ITEMS; i++) {
    store_tuple(k, tile.shared, items->offsets[i], item_entry(items, i));
  }
}

// Finds `slot & run` for each item. That bit is the same for all, unless it is one of their three.
static void find_directions(Kernel *k, SortItems *items, Value *run_log2) {
  Value *run = power_of_two(k, run_log2);
  items->is_descending[0] = ne(k, bit_and(k, items->first, run), 0);
  for (size_t bit = 1; bit < SORT_ITEMS; bit *= 2) {
    Value *is_run_bit = eq(k, mul(k, items->stride, bit), run);
    for (size_t i = 0; i < bit; i++) {
      items->is_descending[bit + i] = either(k, items->is_descending[i], is_run_bit);
    }
  }
}

// One step of the network, if it is due: puts each pair of items that are this far apart in order.
static void compare_exchange(Kernel *k, Value *is_due, SortItems *items, size_t distance) {
  IF (k, is_due, VAR(items->words)) {
    Value *swaps[SORT_ITEMS] = {0};
    Values words = NO_VALUES;
    for (size_t i = 0; i < SORT_ITEMS; i++) {
      Values own = item_entry(items, i);
      Values other = item_entry(items, i ^ distance);
      swaps[i] = i & distance
                     ? swaps[i ^ distance]
                     : bit_xor(k, emit_precedes(k->builder, other, own), items->is_descending[i]);
      values_append(k->arena, &words, emit_selects(k->builder, swaps[i], other, own));
    }
    items->words = words;
  }
}

// The network. Each phase works on the tile's first `slots`, and ends with a barrier.

// Makes sorted runs of up to eight entries, each within one thread.
static void sort_short_runs(Kernel *k, SortTile tile, Value *slots, Value *run_log2) {
  SortItems items = choose_items(k, i32(k, 0));
  IF (k, lt(k, items.first, slots)) {
    load_items(k, tile, &items);
    for (size_t level = 1; level <= SORT_ITEMS_LOG2; level++) {
      Value *is_due = ge(k, run_log2, level);
      find_directions(k, &items, i32(k, level));
      for (size_t distance = (size_t)1 << (level - 1); distance > 0; distance /= 2) {
        compare_exchange(k, is_due, &items, distance);
      }
    }
    store_items(k, tile, &items);
  }
  sync_block(k);
}

// Sorts runs that are bitonic. Each round does the steps at distance 2^lowest and the two before
// it, as far as those are within a run.
static void merge_runs(Kernel *k, SortTile tile, Value *slots, Value *run_log2) {
  Value *rounds = divide_up(k, run_log2, SORT_ITEMS_LOG2);
  REPEAT (k, round, rounds) {
    Value *lowest = mul(k, sub(k, sub(k, rounds, round), 1), SORT_ITEMS_LOG2);
    // The items' three bits must all be bits of a slot.
    Value *lowest_bit = min(k, lowest, SORT_SLOTS_LOG2 - SORT_ITEMS_LOG2);
    SortItems items = choose_items(k, lowest_bit);
    IF (k, lt(k, items.first, slots)) {
      load_items(k, tile, &items);
      find_directions(k, &items, run_log2);
      for (size_t bit = SORT_ITEMS_LOG2; bit-- > 0;) {
        Value *distance_log2 = add(k, lowest_bit, bit);
        Value *is_due = both(k, ge(k, distance_log2, lowest), lt(k, distance_log2, run_log2));
        compare_exchange(k, is_due, &items, (size_t)1 << bit);
      }
      store_items(k, tile, &items);
    }
    sync_block(k);
  }
}

// Replaces each two runs by their elementwise minimum. `slots` is how many that leaves.
static void keep_lesser_halves(Kernel *k, SortTile tile, Value *slots, Value *run_log2) {
  Value *run = power_of_two(k, run_log2);
  Values least[SORT_ITEMS / 2];
  for (size_t i = 0; i < COUNT_OF(least); i++) {
    Value *slot = striped_slot(k, i32(k, i));
    least[i] = padding_entry(k, tile);
    IF (k, lt(k, slot, slots), VAR(least[i])) {
      Value *run_start = bit_and(k, slot, UNARY(k, OP_NEG, run));
      Value *source = add(k, slot, run_start);
      Values a = load_entry(k, tile, source);
      Values b = load_entry(k, tile, add(k, source, run));
      least[i] = emit_selects(k->builder, emit_precedes(k->builder, a, b), a, b);
    }
  }
  sync_block(k);
  for (size_t i = 0; i < COUNT_OF(least); i++) {
    store_entry(k, tile, striped_slot(k, i32(k, i)), least[i]);
  }
  sync_block(k);
}

void bitonic_select(Kernel *k, SortTile tile, Value *slots, Value *row_log2, Value *kept_log2) {
  sync_block(k);
  Value *sorted_log2 = min(k, kept_log2, SORT_ITEMS_LOG2);
  IF (k, gt(k, sorted_log2, 0)) {
    sort_short_runs(k, tile, slots, sorted_log2);
  }
  REPEAT (k, level, sub(k, row_log2, sorted_log2)) {
    // After this level, each run holds the least of 2^covered_log2 entries of its row.
    Value *covered_log2 = add(k, add(k, sorted_log2, level), 1);
    Value *run_log2 = min(k, covered_log2, kept_log2);
    Value *halvings = sub(k, covered_log2, run_log2);
    Value *slots_left = shr(k, slots, halvings);
    IF (k, gt(k, halvings, 0)) {
      keep_lesser_halves(k, tile, slots_left, run_log2);
    }
    merge_runs(k, tile, slots_left, run_log2);
  }
}
