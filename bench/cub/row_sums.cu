#include "chunks.cuh"
#include "rows.cuh"

#include <cub/device/device_segmented_reduce.cuh>

template <typename Owner> void row_sums(Call &call) {
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(xs.rows);
  call.run([&] {
    Owner::for_each_job(xs.rows, [=] __device__(int row) {
      float total = Owner::sum(row * xs.columns, (row + 1) * xs.columns, Read<float>{xs.at});
      if (Owner::is_leader()) {
        sums[row] = total;
      }
    });
  });
  call.result(sums, {1, {xs.rows}});
}

VARIANT(row_sums_by_thread) {
  row_sums<Thread>(call);
}

VARIANT(row_sums_by_warp) {
  row_sums<Warp>(call);
}

VARIANT(row_sums_by_tile) {
  using Tile = RowTile<float>;
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(xs.rows);
  call.run([&] {
    Tile::for_each(xs, [=] __device__(Tile tile) {
      for (int row = threadIdx.x; row < tile.rows; row += Tile::Owner::threads) {
        float total = 0;
        for (int column = 0; column < xs.columns; column++) {
          total += tile[row * xs.columns + column];
        }
        sums[tile.first_row + row] = total;
      }
    });
  });
  call.result(sums, {1, {xs.rows}});
}

// This gives each row a block.
VARIANT(row_sums_by_segmented_reduce) {
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(xs.rows);
  auto starts = row_starts(xs.columns);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceSegmentedReduce::Sum(scratch, bytes, xs.at, sums, xs.rows, starts,
                                           starts + 1);
  });
  call.result(sums, {1, {xs.rows}});
}

VARIANT(row_sums_by_chunk) {
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(xs.rows);
  auto load = [=] __device__(int row, int column) {
    return __ldg(xs.at + row * xs.columns + column);
  };
  call.run([&] {
    clear(sums, xs.rows);
    Chunks{xs.rows, xs.columns}.add(sums, load);
  });
  call.result(sums, {1, {xs.rows}});
}
