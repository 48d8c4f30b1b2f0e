// The *blocked* arrangement of a tile, as in CUB: each thread has `items` neighbouring elements in
// registers, and so can go through them in order. A sweep brings them to shared memory first.
#ifndef HEDDLE_KERNELS_COMMON_BLOCKED_H
#define HEDDLE_KERNELS_COMMON_BLOCKED_H

#include "kernels/common/sweep.h"

typedef struct {
  uint32_t threads;
  size_t items;
} Blocking;

// For an operator on `operands`, with `stored` in shared memory, and code of this weight for each
// element.
Blocking choose_blocking(const HostCode *host, Values operands, Values stored, size_t weight);
// The thread's own neighbours in a tile of shared memory, as one tuple for each.
Values *load_blocked(Kernel *k, Pointers tile, size_t items);
void store_blocked(Kernel *k, Pointers tile, size_t items, const Values *tuples);

#endif
