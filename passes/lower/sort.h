// Sorting and selecting in a block's shared memory.
#ifndef HEDDLE_PASSES_LOWER_SORT_H
#define HEDDLE_PASSES_LOWER_SORT_H

#include "passes/lower/sweep.h"
#include "passes/sort/key.h"

enum {
  BOARD_SLOTS = MAX_SORTED_IN_BLOCK,
  BOARD_SLOTS_LOG2 = 11,
  SLOTS_PER_THREAD_LOG2 = 3,
  SLOTS_PER_THREAD = 1 << SLOTS_PER_THREAD_LOG2,
  BOARD_THREADS = BOARD_SLOTS / SLOTS_PER_THREAD,
};

// Slots in shared memory. Each holds an *entry*: an element's key and its i32 position, in one word
// if they fit. No two real entries are equal, so the result does not depend on where they start.
typedef struct {
  Kernel *kernel;
  Builder *builder;
  Scalar scalar; // Of the elements.
  Columns columns;
} Board;

// sort_network.c

Board board_new(Kernel *kernel, Scalar scalar);
Values board_load(const Board *board, Value *slot);
void board_store(const Board *board, Value *slot, Values entry);
// The slot that a thread has in one of SLOTS_PER_THREAD coalesced rounds.
Value *board_striped_slot(const Board *board, size_t round);

Values entry_of(const Board *board, Value *element, Value *position);
// Comes after every real one.
Values entry_of_padding(const Board *board);
Value *entry_key(const Board *board, Values entry);
Value *entry_position(const Board *board, Values entry);

// The first `slots` hold rows of 2^row_log2 entries. Leaves the first 2^kept_log2 of each in order,
// as rows of that length, the odd ones backwards. It starts and ends with a barrier.
void board_select(const Board *board, Value *slots, Value *row_log2, Value *kept_log2);

// sort.c

void lower_ordering(Lowering *host, Op *op);

#endif
