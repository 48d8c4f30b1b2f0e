// Each block turns a tile in shared memory, so that its loads and its stores both coalesce.
#include "teams.cuh"

constexpr int threads = 256;

VARIANT(transposed_by_square) {
  constexpr int side = 64;
  constexpr int rows_at_once = threads / side;
  auto xs = call.argument<float>();
  float *results = call.allocate<float>(xs.count);
  int across = divide_up(xs.columns, side);
  Divisor band_of(across);
  call.run([&] {
    launch<threads>(across * divide_up(xs.rows, side), [=] __device__ {
      __shared__ float tile[side][side + 1];
      int band = band_of(blockIdx.x);
      int top = band * side;
      int left = (blockIdx.x - band * across) * side;
      int x = threadIdx.x % side;
      int y = threadIdx.x / side;
      const float *from = xs.at + min(left + x, xs.columns - 1);
      float items[side / rows_at_once];
#pragma unroll
      for (int i = 0; i < side; i += rows_at_once) {
        items[i / rows_at_once] = __ldg(from + min(top + y + i, xs.rows - 1) * xs.columns);
      }
#pragma unroll
      for (int i = 0; i < side; i += rows_at_once) {
        tile[y + i][x] = items[i / rows_at_once];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < side; i += rows_at_once) {
        if (top + x < xs.rows && left + y + i < xs.columns) {
          results[(left + y + i) * xs.rows + top + x] = tile[x][y + i];
        }
      }
    });
  });
  call.result(results, {2, {xs.columns, xs.rows}});
}

// With a short axis, a tile is a strip of the long one. On one side it is consecutive elements, and
// on the other a run of each plane.
template <bool IsTall> void transpose_strips(Call &call, Array<float> xs, float *results) {
  using Owner = Team<threads, 8>;
  int planes = IsTall ? xs.columns : xs.rows;
  int length = IsTall ? xs.rows : xs.columns;
  int run = Owner::span / planes / warp_size * warp_size;
  require(run > 0, "neither axis is short");
  Divisor plane_of(run);
  call.run([&] {
    Owner::for_each_job(divide_up(length, run), [=] __device__(int job) {
      __shared__ float strip[Owner::span];
      int start = job * run;
      int packed = start * planes;
      int count = min(run, length - start) * planes;
      // Past the end of a plane, its last element is moved again.
      auto place_of = [&](int i) { return min(i - plane_of(i) * run, length - start - 1); };
      auto in_strip = [&](int i) { return place_of(i) * planes + plane_of(i); };
      auto in_planes = [&](int i) { return plane_of(i) * length + start + place_of(i); };
      if (IsTall) {
        Owner::visit(0, count, Read<float>{xs.at + packed}, [&](int i, float x) { strip[i] = x; });
        __syncthreads();
        Owner::visit(
            0, run * planes, [&](int i) { return strip[in_strip(i)]; },
            [&](int i, float x) { results[in_planes(i)] = x; });
      } else {
        Owner::visit(
            0, run * planes, [&](int i) { return __ldg(xs.at + in_planes(i)); },
            [&](int i, float x) { strip[(i - plane_of(i) * run) * planes + plane_of(i)] = x; });
        __syncthreads();
        Owner::visit(
            0, count, [&](int i) { return strip[i]; },
            [&](int i, float x) { results[packed + i] = x; });
      }
    });
  });
}

VARIANT(transposed_by_strip) {
  auto xs = call.argument<float>();
  float *results = call.allocate<float>(xs.count);
  (xs.rows > xs.columns ? transpose_strips<true> : transpose_strips<false>)(call, xs, results);
  call.result(results, {2, {xs.columns, xs.rows}});
}

// Pixels of three bytes, of which global memory sees only whole words.
VARIANT(turned) {
  constexpr int side = 64;
  constexpr int channels = 3;
  constexpr int row_words = side * channels / 4;
  using Owner = Team<threads, side * row_words / threads>;
  auto pixels = call.argument<uint8_t>();
  require(pixels.rows % side == 0 && pixels.columns % side == 0 &&
              pixels.shape.sizes[2] == channels,
          "the image must be whole tiles of three channels");
  uint8_t *results = call.allocate<uint8_t>(pixels.count);
  call.run([&] {
    launch<threads>(dim3(pixels.columns / side, pixels.rows / side), [=] __device__ {
      __shared__ uint32_t tile[side][row_words + 1];
      // The place in an image of a tile's ith word.
      auto word_at = [](unsigned i, int band, int across, int tiles_across) {
        return ((band * side + i / row_words) * tiles_across + across) * row_words + i % row_words;
      };
      auto load = [&](int i) {
        return __ldg(reinterpret_cast<const uint32_t *>(pixels.at) +
                     word_at(i, blockIdx.y, blockIdx.x, gridDim.x));
      };
      Owner::visit(0, Owner::span, load,
                   [&](unsigned i, uint32_t word) { tile[i / row_words][i % row_words] = word; });
      __syncthreads();
      auto gather = [&](unsigned i) {
        uint32_t word = 0;
#pragma unroll
        for (unsigned byte = 0; byte < 4; byte++) {
          unsigned place = i % row_words * 4 + byte;
          auto *row = reinterpret_cast<const uint8_t *>(tile[place / channels]);
          word |= uint32_t(row[i / row_words * channels + place % channels]) << 8 * byte;
        }
        return word;
      };
      Owner::visit(0, Owner::span, gather, [&](int i, uint32_t word) {
        reinterpret_cast<uint32_t *>(results)[word_at(i, blockIdx.x, blockIdx.y, gridDim.y)] = word;
      });
    });
  });
  call.result(results, {3, {pixels.columns, pixels.rows, channels}});
}
