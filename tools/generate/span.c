#include "tools/generate/span.h"

enum {
  // The dearest step, a scan, takes about 1,000 instructions, and twice that is allowed for wide
  // elements. An irregular nest may need another, to lay out its rows or to find the busy ones.
  STEP_INSTRUCTIONS = 4000,
  // A device-wide sort of 64-bit keys takes over 40,000. Ragged rows may need another, by row.
  SORT_INSTRUCTIONS = 100000,
  // A thread takes some 16 elements of a tile in turn, and an op is about 4 instructions.
  OP_INSTRUCTIONS = 64,
  // What an H100 runs at once: 132 multiprocessors of 2,048 threads.
  DEVICE_THREADS = 132 * 2048,
  // The least that a thread spends on an element: an address, a load and one op.
  ELEMENT_INSTRUCTIONS = 3,
};

// This is Brent's bound, depth + work / processors, and a price for each step. The results may need
// one more, to be made dense.
uint64_t span_bound(IdealCost cost) {
  return (cost.steps + 1) * STEP_INSTRUCTIONS + cost.sorts * SORT_INSTRUCTIONS +
         (cost.depth + cost.work / DEVICE_THREADS) * OP_INSTRUCTIONS;
}

bool span_is_decisive(IdealCost cost) {
  return cost.widest * ELEMENT_INSTRUCTIONS > span_bound(cost);
}
