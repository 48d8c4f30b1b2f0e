// Which arrays may share storage, and where that storage may be updated. An update is in place only
// if its old array is dead, so a pass that made a read come later than one would cause a copy.
#ifndef HEDDLE_IR_ANALYSIS_ALIASES_H
#define HEDDLE_IR_ANALYSIS_ALIASES_H

#include "ir/builder.h"

// Describes a function of the segop level as it was when aliases_find ran.
typedef struct {
  Arena *arena;
  Map sets;  // From an array to its set of aliases.
  Map spans; // From an op to its OpSpan.
  uint32_t value_count;
} Aliases;

// Ops are numbered in program order. An op's span has its own number and those of all inside it.
typedef struct {
  size_t first;
  size_t last;
} OpSpan;

#define NEVER SIZE_MAX

// Whether it is an update or an `open`.
bool op_has_destination(const Op *op);
// The array under any number of views.
Value *viewed_array(Value *value);
// Whether different elements of the window are provably different elements of its array.
bool window_is_one_to_one(Window window);

Aliases aliases_find(Arena *arena, const Function *function);
// The same for one region of such a function.
Aliases aliases_within(Arena *arena, const Module *module, const Region *region);

// Whether any op updates or opens the array or an alias of it. True for arrays made since.
bool may_be_updated(const Aliases *aliases, const Value *array);
OpSpan op_span(const Aliases *aliases, const Op *op);
// The number of the first op after this one that may update the array, or NEVER.
size_t next_update(const Aliases *aliases, const Value *array, const Op *op);
// The same for all the arrays that the op uses, that `root` makes, and that have at least this
// rank.
size_t next_update_of_own(const Aliases *aliases, const Op *root, const Op *op, size_t rank);

#endif
