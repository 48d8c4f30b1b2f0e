#include "rows.cuh"

#include <algorithm>
#include <cub/device/device_scan.cuh>
#include <functional>
#include <thrust/iterator/permutation_iterator.h>
#include <vector>

template <typename Owner> void row_scans(Call &call) {
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  call.run([&] {
    Owner::for_each_job(xs.rows, [=] __device__(int row) {
      Owner::running_sums(row * xs.columns, (row + 1) * xs.columns, xs.at, totals);
    });
  });
  call.result(totals, xs.shape);
}

VARIANT(row_scans_by_thread) {
  row_scans<Thread>(call);
}

VARIANT(row_scans_by_warp) {
  row_scans<Warp>(call);
}

VARIANT(row_scans_by_block) {
  row_scans<Team<512, 16>>(call);
}

VARIANT(row_scans_by_tile) {
  using Tile = RowTile<int>;
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  call.run([&] {
    Tile::for_each(xs, [=] __device__(Tile tile) {
      for (int row = threadIdx.x; row < tile.rows; row += Tile::Owner::threads) {
        int total = 0;
        for (int column = 0; column < xs.columns; column++) {
          int &item = tile[row * xs.columns + column];
          total += item;
          item = total;
        }
      }
      __syncthreads();
      int *results = totals + tile.first_row * xs.columns;
      Tile::Owner::visit(
          0, tile.rows * xs.columns, [&](int index) { return tile[index]; },
          [&](int index, int total) { results[index] = total; });
    });
  });
  call.result(totals, xs.shape);
}

// Returns a function that scans the rows of `from` into `to`, which may be the same.
template <typename From, typename To>
auto prepare_row_scans(Call &call, From from, To to, int rows, int columns) {
  return call.prepare([=](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, row_numbers(columns), from, to,
                                              rows * columns);
  });
}

VARIANT(row_scans_by_key) {
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  call.run(prepare_row_scans(call, xs.at, totals, xs.rows, xs.columns));
  call.result(totals, xs.shape);
}

// One scan for each row.
VARIANT(row_scans_by_call) {
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  call.run([&](void *scratch, size_t &bytes) {
    for (int at = 0; at < xs.count; at += xs.columns) {
      check(cub::DeviceScan::InclusiveSum(scratch, bytes, xs.at + at, totals + at, xs.columns));
    }
    return cudaSuccess;
  });
  call.result(totals, xs.shape);
}

struct Transposed {
  Divisor column_of;
  int rows, columns;
  __host__ __device__ int operator()(int index) const {
    return (index - column_of(index) * rows) * columns + column_of(index);
  }
};

VARIANT(column_scans) {
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  auto places = tabulated(Transposed{Divisor(xs.rows), xs.rows, xs.columns});
  call.run(prepare_row_scans(call, thrust::make_permutation_iterator(xs.at, places),
                             thrust::make_permutation_iterator(totals, places), xs.columns,
                             xs.rows));
  call.result(totals, xs.shape);
}

// Row r is scanned r + 2 times. Each step takes all the rows that are not yet done.
VARIANT(own_count) {
  auto xs = call.argument<int>();
  int *totals = call.allocate<int>(xs.count);
  std::vector<std::function<void()>> steps;
  for (int step = 0; step <= xs.rows; step++) {
    int done = std::max(step - 1, 0);
    int *rest = totals + done * xs.columns;
    steps.push_back(prepare_row_scans(call, step ? rest : xs.at, rest, xs.rows - done, xs.columns));
  }
  call.run([&] {
    for (auto &step : steps) {
      step();
    }
  });
  call.result(totals, xs.shape);
}

// A row's sum, which is logged if it is positive, is the last element of its scan.
VARIANT(logged) {
  auto xs = call.argument<int>();
  int steps = int(call.scalar<int64_t>());
  int *totals = call.allocate<int>(xs.count);
  int *log = call.allocate<int>(xs.rows * steps);
  auto scan_first = prepare_row_scans(call, xs.at, totals, xs.rows, xs.columns);
  auto scan_again = prepare_row_scans(call, totals, totals, xs.rows, xs.columns);
  call.run([&] {
    for (int step = 0; step < steps; step++) {
      (step ? scan_again : scan_first)();
      for_each_index(xs.rows, [=] __device__(int row) {
        log[row * steps + step] = max(totals[(row + 1) * xs.columns - 1], 0);
      });
    }
  });
  call.result(steps ? totals : xs.at, xs.shape);
  call.result(log, {2, {xs.rows, steps}});
}
