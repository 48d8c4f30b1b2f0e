// Sums within a few long rows. They do the additions that the programs spell out, though algebra
// could save most of them.
#include "chunks.cuh"

VARIANT(suffix_sums) {
  auto xs = call.argument<int>();
  int k = int(call.scalar<int64_t>());
  int *sums = call.allocate<int>(xs.rows);
  call.run([&] {
    clear(sums, xs.rows);
    for (int start = 0; start < k; start++) {
      Chunks{xs.rows, xs.columns - start}.add(sums, [=] __device__(int row, int column) {
        return __ldg(xs.at + row * xs.columns + start + column);
      });
    }
  });
  call.result(sums, {1, {xs.rows}});
}

VARIANT(part_sums) {
  auto xs = call.argument<int>();
  Chunks parts{xs.rows, int(xs.columns / call.scalar<int64_t>())};
  int *inner = call.allocate<int>(2 * xs.rows);
  int *sums = inner + xs.rows;
  auto load = [=] __device__(int row, int column) {
    return __ldg(xs.at + row * xs.columns + column);
  };
  call.run([&] {
    clear(inner, 2 * xs.rows);
    parts.add(inner, load);
    parts.add(sums, [=] __device__(int row, int column) {
      return load(row, column) + __ldg(inner + row);
    });
  });
  call.result(sums, {1, {xs.rows}});
}

VARIANT(some_rows) {
  auto xs = call.argument<int>();
  int *sums = call.allocate<int>(xs.rows);
  call.run([&] {
    clear(sums, xs.rows);
    Chunks{1, xs.columns}.add(sums,
                              [=] __device__(int, int column) { return __ldg(xs.at + column); });
  });
  call.result(sums, {1, {xs.rows}});
}
