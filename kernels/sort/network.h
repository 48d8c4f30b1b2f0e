// Sorts a tile of shared memory, or finds the least of it, with all the threads of a block.
#ifndef HEDDLE_KERNELS_SORT_NETWORK_H
#define HEDDLE_KERNELS_SORT_NETWORK_H

#include "kernels/sort/key.h"
#include "kernels/vocabulary/vocabulary.h"

enum {
  SORT_SLOTS_LOG2 = 11,
  SORT_SLOTS = 1 << SORT_SLOTS_LOG2, // In a tile.
  SORT_ITEMS_LOG2 = 3,
  SORT_ITEMS = 1 << SORT_ITEMS_LOG2, // For each thread.
  SORT_THREADS = SORT_SLOTS / SORT_ITEMS,
};

_Static_assert((int)SORT_SLOTS == MAX_SORTED_IN_BLOCK, "the longest row fills the tile");

// Each slot of the tile holds an *entry*: an element's key and its i32 position, packed into one
// u64 if they fit. Positions break ties, so the result does not depend on where entries are put.
typedef struct {
  Scalar scalar; // Of the elements.
  Pointers shared;
} SortTile;

SortTile sort_tile_new(Kernel *k, Scalar scalar);
Values load_entry(Kernel *k, SortTile tile, Value *slot);
void store_entry(Kernel *k, SortTile tile, Value *slot, Values entry);
// threadIdx.x + round * blockDim.x, as an i32.
Value *striped_slot(Kernel *k, Value *round);
// In how many rounds that is below `count`.
Value *striped_rounds(Kernel *k, Value *count);

// The key is that of the kernel's op, a `sort` or a `topk`.
Values entry_of(Kernel *k, Value *element, Value *position);
Values entry_with_key(Kernel *k, Value *key, Value *position);
// Fills unused slots, and sorts after every real entry.
Values padding_entry(Kernel *k, SortTile tile);
Value *entry_key(Kernel *k, Values entry);
Value *entry_position(Kernel *k, Values entry);

// The tile's first `slots` hold rows of 2^row_log2 entries. Afterwards it holds the least
// 2^kept_log2 of each, as rows of that length: the even ones ascending, the odd ones descending. It
// starts and ends with a barrier.
void bitonic_select(Kernel *k, SortTile tile, Value *slots, Value *row_log2, Value *kept_log2);

#endif
