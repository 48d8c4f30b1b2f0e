// Long rows are cut into chunks, and a block takes each.
#pragma once

#include "teams.cuh"

struct Chunks {
  using Owner = Team<256, 16>;

  int rows, columns;

  __host__ __device__ int in_row() const {
    return divide_up(columns, Owner::span);
  }

  // Calls `body(row, start, stop)`, with the chunk's columns.
  template <typename Body> void for_each(Body body) const {
    int length = columns;
    launch<Owner::threads>(dim3(in_row(), rows), [=] __device__ {
      int start = blockIdx.x * Owner::span;
      body(blockIdx.y, start, min(start + Owner::span, length));
    });
  }

  // Adds `load(row, column)` of every element to its row's sum.
  template <typename Item, typename Load> void add(Item *sums, Load load) const {
    for_each([=] __device__(int row, int start, int stop) {
      Item total = Owner::sum(start, stop, [&](int column) { return load(row, column); });
      if (Owner::is_leader()) {
        atomicAdd(&sums[row], total);
      }
    });
  }
};
