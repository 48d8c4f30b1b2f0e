// The reference interpreter, for the source and segop levels: the oracle for everything else.
#ifndef HEDDLE_IR_INTERPRET_H
#define HEDDLE_IR_INTERPRET_H

#include "ir/ir.h"

// A scalar (rank 0) or a dense row-major array in host memory.
typedef struct {
  Scalar scalar;
  size_t rank;
  int64_t *sizes;
  void *data;
} HostValue;

// Calls a function of a verified module on arguments of the right scalar types and ranks, which it
// does not change. Results are allocated in `arena`. A failed check raises STATUS_FAILED on the
// arena's trap, and nothing leaks.
void interpret(Arena *arena, const Function *function, const HostValue *arguments,
               HostValue *results);

// What a run of a source program costs on a machine with any number of threads. A map is as deep as
// its deepest element, an operator is applied in a balanced tree, and loops and sequences add up.
// What an attribute makes sequential is as deep as its work.
typedef struct {
  uint64_t work;  // Ops that ran, and elements that array ops handled.
  uint64_t depth; // The longest chain of those that wait for each other.
  // The parallel ops that ran. All elements that reach one in the same iteration count once.
  uint64_t steps;
  uint64_t sorts; // The same for `sort` and `topk`, which are not among the steps.
  // The most work of one parallel op, without that of its regions. It leaves out the ops before an
  // `opaque` in their region, which are taken to make the data that the program works on.
  uint64_t widest;
} IdealCost;

// The same as `interpret`, but slower.
IdealCost interpret_and_count(Arena *arena, const Function *function, const HostValue *arguments,
                              HostValue *results);

#endif
