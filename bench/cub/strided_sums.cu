// Sums along other axes than the last. A segmented reduction through a transposing iterator would
// fetch a sector for each element, so these are kernels.
#include "teams.cuh"

#include <algorithm>

// A block takes up to a warp's width of columns, and a share of the rows. It adds one sum for each
// column to the result, and there are only as many blocks as can be resident.
VARIANT(column_sums) {
  constexpr int threads = 512;
  constexpr int batch = 16;
  auto xs = call.argument<float>();
  float *sums = call.allocate<float>(xs.columns);
  int width = std::min(xs.columns, warp_size);
  int height = threads / width;
  int across = divide_up(xs.columns, width);
  int down =
      std::min(divide_up(xs.rows, height * batch), divide_up(3 * count_multiprocessors(), across));
  call.run([&] {
    clear(sums, xs.columns);
    launch<threads>(dim3(across, down), [=] __device__ {
      __shared__ float totals[threads];
      int y = threadIdx.x / width;
      int column = blockIdx.x * width + threadIdx.x % width;
      bool is_inside = y < height && column < xs.columns;
      auto load = [&](int i) {
        return __ldg(xs.at + ((i * down + blockIdx.y) * height + y) * xs.columns + column);
      };
      int count =
          is_inside ? divide_up(max(xs.rows - int(blockIdx.y) * height - y, 0), down * height) : 0;
      totals[threadIdx.x] = Team<1, batch>::sum(0, count, load);
      __syncthreads();
      if (is_inside && y == 0) {
        auto of_line = [&](int line) { return totals[line * width + threadIdx.x]; };
        atomicAdd(&sums[column], Team<1, batch>::sum(0, height, of_line));
      }
    });
  });
  call.result(sums, {1, {xs.columns}});
}

// A block for each channel of a batch of images.
VARIANT(channel_sums) {
  using Owner = Team<1024, 16>;
  auto xs = call.argument<float>();
  int plane = int(xs.shape.sizes[2] * xs.shape.sizes[3]);
  float *sums = call.allocate<float>(xs.columns);
  Divisor image_of(plane);
  call.run([&] {
    Owner::for_each_job(xs.columns, [=] __device__(int channel) {
      float total = Owner::sum(0, xs.rows * plane, [&](int i) {
        return __ldg(xs.at + (image_of(i) * (xs.columns - 1) + channel) * plane + i);
      });
      if (Owner::is_leader()) {
        sums[channel] = total;
      }
    });
  });
  call.result(sums, {1, {xs.columns}});
}

// A block for each group of channels of each image.
VARIANT(group_moments) {
  using Owner = Team<1024, 8>;
  auto xs = call.argument<float>();
  int groups = int(call.scalar<int64_t>());
  int channels = int(xs.shape.sizes[2]);
  int width = channels / groups;
  int count = xs.columns * width;
  float *means = call.allocate<float>(xs.rows * groups);
  float *variances = call.allocate<float>(xs.rows * groups);
  Divisor pixel_of(width);
  call.run([&] {
    Owner::for_each_job(xs.rows * groups, [=] __device__(int job) {
      const float *first = xs.at + job / groups * xs.columns * channels + job % groups * width;
      auto group = hold<Owner>(
          0, count, [&](int i) { return __ldg(first + pixel_of(i) * (channels - width) + i); });
      float mean = group.sum() / count;
      float variance = group.map([=](float x) { return (x - mean) * (x - mean); }).sum() / count;
      if (Owner::is_leader()) {
        means[job] = mean;
        variances[job] = variance;
      }
    });
  });
  call.result(means, {2, {xs.rows, groups}});
  call.result(variances, {2, {xs.rows, groups}});
}

VARIANT(sums_and_count) {
  auto xs = call.argument<int>();
  int *sums = call.allocate<int>(xs.columns);
  int *count = call.allocate<int>(1);
  call.run([&] {
    for_each_index(xs.columns, [=] __device__(int column) {
      sums[column] = Thread::sum(0, xs.rows,
                                 [&](int row) { return __ldg(xs.at + row * xs.columns + column); });
    });
  });
  check(cudaMemcpy(count, &xs.rows, sizeof *count, cudaMemcpyHostToDevice));
  call.result(sums, {1, {xs.columns}});
  call.result(count, {});
}

VARIANT(cluster_totals) {
  constexpr int clusters = 10;
  auto xs = call.argument<int>();
  const int64_t *owners = call.argument<int64_t>().at;
  int *sums = call.allocate<int>(clusters * (xs.columns + 1));
  int *counts = sums + clusters * xs.columns;
  Divisor row_of(xs.columns);
  call.run([&] {
    clear(sums, clusters * (xs.columns + 1));
    for_each_index(xs.count, [=] __device__(int index) {
      int x = xs.at[index];
      int column = index - row_of(index) * xs.columns;
      uint64_t cluster = owners[row_of(index)];
      if (cluster < clusters) {
        atomicAdd(&sums[cluster * xs.columns + column], x);
        if (column == 0) {
          atomicAdd(&counts[cluster], 1);
        }
      }
    });
  });
  call.result(sums, {2, {clusters, xs.columns}});
  call.result(counts, {1, {clusters}});
}
