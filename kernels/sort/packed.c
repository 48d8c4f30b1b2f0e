// Rows that fit a block's tile are packed into it, as many as it holds:
//
//   for (slot in tile) tile[slot] = slot is in a row ? (key(keys[row][i]), i) : PADDING;
//   bitonic_select(tile, kept);
//   for (row in tile, i < kept) results[row][i] = element(tile[row][i]);
#include "kernels/sort/algorithms.h"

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

void sort_packed_rows(HostCode *host, const SortLaunch *sort) {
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
