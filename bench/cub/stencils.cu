#include "launch.cuh"

#include <cmath>

// A thread takes part of a column, so that the cells above and below are in its registers. Those to
// the left and right come from the L1.
VARIANT(stencil) {
  constexpr int threads = 128;
  constexpr int height = 8;
  int64_t steps = call.scalar<int64_t>();
  auto first = call.argument<float>();
  float *grids[] = {call.allocate<float>(first.count), call.allocate<float>(first.count)};
  int rows = first.rows;
  int columns = first.columns;
  dim3 blocks(divide_up(columns, threads), divide_up(rows, height));
  const float *from = nullptr;
  call.run([&] {
    from = first.at;
    for (int64_t step = 0; step < steps; step++) {
      float *to = grids[step % 2];
      launch<threads>(blocks, [=] __device__ {
        int x = blockIdx.x * threads + threadIdx.x;
        int top = blockIdx.y * height;
        if (x >= columns) {
          return;
        }
        auto row = [&](int i) { return from + min(max(top + i, 0), rows - 1) * columns; };
        float middle[height + 2], sums[height];
#pragma unroll
        for (int i = 0; i < height + 2; i++) {
          middle[i] = __ldg(row(i - 1) + x);
        }
#pragma unroll
        for (int i = 0; i < height; i++) {
          float left = __ldg(row(i) + max(x - 1, 0));
          float right = __ldg(row(i) + min(x + 1, columns - 1));
          sums[i] = middle[i + 1] + middle[i] + middle[i + 2] + left + right;
        }
#pragma unroll
        for (int i = 0; i < height; i++) {
          if (top + i < rows) {
            to[(top + i) * columns + x] = 0.2f * sums[i];
          }
        }
      });
      from = to;
    }
  });
  call.result(from, first.shape);
}

// The greatest of each 3 x 3 window, at a stride of 2. Clamping at the edges does not change it.
VARIANT(pool_flat) {
  auto xs = call.argument<float>();
  int height = int(xs.shape.sizes[2]);
  int width = int(xs.shape.sizes[3]);
  int rows = divide_up(height, 2);
  int columns = divide_up(width, 2);
  int count = xs.rows * xs.columns * rows * columns;
  float *tops = call.allocate<float>(count);
  Divisor line_of(columns), plane_of(rows);
  call.run([&] {
    for_each_index(count, [=] __device__(int index) {
      int line = line_of(index);
      int plane = plane_of(line);
      int y = 2 * (line - plane * rows);
      int x = 2 * (index - line * columns);
      float top = -INFINITY;
#pragma unroll
      for (int i = 0; i < 9; i++) {
        int row = plane * height + min(max(y + i / 3 - 1, 0), height - 1);
        top = fmaxf(top, __ldg(xs.at + row * width + min(max(x + i % 3 - 1, 0), width - 1)));
      }
      tops[index] = top;
    });
  });
  call.result(tops, {4, {xs.rows, xs.columns, rows, columns}});
}
