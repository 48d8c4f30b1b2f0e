// What code will cost a thread once it is lowered: memory for its arrays, and instructions.
#ifndef HEDDLE_IR_ANALYSIS_COSTS_H
#define HEDDLE_IR_ANALYSIS_COSTS_H

#include "ir/ir.h"

enum {
  HEAVY_WEIGHT = 1 << 20
};

// Whether an array of this type is kept in registers.
bool fits_registers(Type type);
// How many elements such an array has, or -1 if it is not kept there.
int64_t register_count(Type type);
// Whether a thread that runs the op makes arrays.
bool makes_arrays(const Op *op);
// Whether some of those do not fit registers, and so need memory.
bool needs_scratch(const Op *op);
bool region_needs_scratch(const Region *region);
// Whether a loop's body yields this carried array in the storage that it came in.
bool loop_updates_in_place(const Op *loop, size_t position);
// Whether a thread copies this result of a branch to a place of its own. Each arm would otherwise
// give another address, and the array could not stay in registers.
bool branch_gathers_result(const Op *branch, size_t position);
// The array from before the op whose storage this result of it certainly has, or null.
Value *storage_source(const Op *op, size_t position);
// The same, if the result is an array that certainly has its sizes too.
Value *updated_in_place(const Op *op, size_t position);
// Whether every window that is put into the accumulator of this `take` or `put`, in the same
// kernel, is still where it was taken. A take then copies nothing, and a put does nothing.
bool is_lent_in_place(const Op *op);
// Roughly how many instructions the region takes, or HEAVY_WEIGHT if it loops or makes arrays.
size_t region_weight(const Region *region);

#endif
