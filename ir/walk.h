// Traversals, and the questions about code that need nothing more than one.
#ifndef HEDDLE_IR_WALK_H
#define HEDDLE_IR_WALK_H

#include "ir/ir.h"

// Returns true to stop the walk.
typedef bool (*OpVisitor)(Op *op, void *state);

// Visit ops in program order, each before those inside it, and return whether a visit stopped them.
bool walk_op(Op *op, OpVisitor visit, void *state);
bool walk_region(const Region *region, OpVisitor visit, void *state);

typedef bool (*OpTest)(const Op *op);

// Whether the op, or any op inside it or the region, passes the test.
bool op_holds(const Op *op, OpTest test);
bool region_holds(const Region *region, OpTest test);
// The same for having one of the traits, or the code.
bool op_contains_trait(Op *op, Traits traits);
bool region_contains_trait(const Region *region, Traits traits);
bool region_contains(const Region *region, Opcode code);
// Whether it holds an assert, a check or a call.
bool region_can_fail(const Region *region);
// Ops at any depth.
size_t region_op_count(const Region *region);
// How deep the regions inside it go; 0 if there are none.
size_t region_nesting(const Region *region);

// Whether an op, regions and all, can run where its guards have not: it cannot fail, hang, read out
// of bounds or have an effect.
bool op_is_speculatable(const Op *op);
bool region_is_speculatable(const Region *region);
// Whether the op or any inside it passes op_is_kernel.
bool op_contains_kernel(Op *op);

// The values that are used in the op (its operands and guards too) or the region, and defined
// outside it, once each and in order of first use. Constants are left out. Sizes that only types
// mention are not uses: they are sizes of something that is used.
Values op_free_values(Arena *arena, const Op *op);
Values region_free_values(Arena *arena, const Region *region);

#endif
