// Finds the long stretches of arithmetic in host code that are worth remembering. Those are the
// formulas of costs, which have hundreds of ops, and depend only on a few sizes that seldom change
// from one call to the next. They may also read tuning values, since setting one clears all memos.
// Such a stretch is emitted as
//
//   if (!memo.is_filled || memo.n != n || memo.m != m) {
//     ... the stretch ...
//     memo = {true, n, m, a, b};
//   }
//   a, b = memo.a, memo.b;
#ifndef HEDDLE_BACKEND_MEMOS_H
#define HEDDLE_BACKEND_MEMOS_H

#include "ir/ir.h"

typedef struct {
  const Op *first;
  const Op *last;
  size_t length;
  Values keys;    // What it uses.
  Values results; // What later code uses of it.
  size_t word;    // Where it starts among the module's memos.
} Memo;

typedef struct {
  Map by_first_op;
  size_t word_count;
} Memos;

// Adds those of a function of host code.
void find_memos(Memos *memos, const Function *function);

#endif
