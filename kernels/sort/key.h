// `sort` and `topk` both put elements in ascending order of an unsigned key, and then of position.
// A topk inverts its keys. Zeros of either sign have one key, and so have all NaNs.
#ifndef HEDDLE_KERNELS_SORT_KEY_H
#define HEDDLE_KERNELS_SORT_KEY_H

#include "ir/builder.h"

enum {
  // The longest row that a block sorts in shared memory.
  MAX_SORTED_IN_BLOCK = 2048,
  // The most elements that blocks select from a longer row.
  MAX_SELECTED_IN_BLOCK = 512,
  // The longest row that is merged. Positions in it are i32.
  MAX_MERGED = 1 << 30,
};

// How many of a key's low bits can differ. Keys are u32, or u64 if that is too few.
size_t key_bits(Scalar scalar);
Scalar key_type(Scalar scalar);
// The code is OP_SORT or OP_TOPK.
Value *emit_key(Builder *builder, Opcode code, Value *element);
// An element that has this key, and whether it is the only one.
Value *emit_key_element(Builder *builder, Opcode code, Value *key, Scalar scalar);
Value *emit_key_is_unique(Builder *builder, Value *element);
// Whether one (key, position) comes before another. Each may also be packed into one word.
Value *emit_precedes(Builder *builder, Values first, Values second);

#endif
