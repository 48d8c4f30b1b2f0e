// Finds the values that a program may mean to be the same, though it computes them apart. This is
// value numbering in which all loop counters count as one, so `xs[i]` in one loop is like `xs[j]`
// in another, like the row that a map takes from `xs`, and like the greatest element of `xs`.
//
// Values that are alike need not be equal, so this can only be a reason for caution.
#ifndef HEDDLE_IR_ANALYSIS_ALIKE_H
#define HEDDLE_IR_ANALYSIS_ALIKE_H

#include "ir/ir.h"
#include "support/map.h"

// Values that are alike have the same ValueClass.
typedef struct {
  size_t number; // Classes are numbered as they are met.
} ValueClass;

typedef struct {
  Arena *arena;
  size_t count;
  Map classes;            // From a value to its ValueClass.
  Dictionary expressions; // From an opcode and its operands' classes to a ValueClass.
} Likeness;

Likeness likeness_new(Arena *arena);
// Call this for each op in order, before those in its regions.
void likeness_add(Likeness *likeness, const Op *op);
ValueClass *likeness_class(Likeness *likeness, const Value *value);

// A mul of floats, or a pow(x, 2), which is x * x on every device.
bool op_is_float_product(const Op *op);
Value *product_factor(const Op *product, size_t position);

#endif
