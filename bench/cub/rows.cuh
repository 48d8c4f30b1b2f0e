// Ways to share out the rows of a matrix, besides a team for each.
#pragma once

#include "tabulated.cuh"
#include "teams.cuh"

// The row of each element.
inline auto row_numbers(int columns) {
  return tabulated(Divisor(columns));
}

struct StartOf {
  int columns;
  __host__ __device__ int operator()(int row) const {
    return row * columns;
  }
};

inline auto row_starts(int columns) {
  return tabulated(StartOf{columns});
}

// Short rows, which a block has copied to shared memory so that a thread can take each.
template <typename Item> struct RowTile {
  using Owner = Team<256, 16>;

  int first_row, rows;

  // The padding keeps rows of an even length from starting in the same bank.
  __device__ Item &operator[](unsigned index) const {
    __shared__ Item items[Owner::span + Owner::span / warp_size];
    return items[index + index / warp_size];
  }

  template <typename Body> static void for_each(Array<Item> xs, Body body) {
    int height = Owner::span / xs.columns;
    require(height > 0, "the rows are too long for a tile");
    Owner::for_each_job(divide_up(xs.rows, height), [=] __device__(int job) {
      RowTile tile{job * height, min(height, xs.rows - job * height)};
      Owner::visit(0, tile.rows * xs.columns, Read<Item>{xs.at + tile.first_row * xs.columns},
                   [&](int index, Item x) { tile[index] = x; });
      __syncthreads();
      body(tile);
    });
  }
};
