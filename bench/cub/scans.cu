#include "call.cuh"

#include <cub/device/device_scan.cuh>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>
#include <thrust/iterator/zip_iterator.h>

template <typename Item> void running_totals(Call &call) {
  auto xs = call.argument<Item>();
  Item *totals = call.allocate<Item>(xs.count);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, xs.at, totals, xs.count);
  });
  call.result(totals, xs.shape);
}

VARIANT(scan_i8) {
  running_totals<int8_t>(call);
}

VARIANT(scan_i32) {
  running_totals<int32_t>(call);
}

VARIANT(scan_f32) {
  running_totals<float>(call);
}

VARIANT(scan_i64) {
  running_totals<int64_t>(call);
}

struct Square {
  __host__ __device__ int operator()(int x) const {
    return x * x;
  }
};

struct Clip {
  __host__ __device__ int operator()(int total) const {
    return total > 0 ? total : 0;
  }
};

VARIANT(map_scan_map) {
  auto xs = call.argument<int>();
  int *results = call.allocate<int>(xs.count);
  auto from = thrust::make_transform_iterator(xs.at, Square{});
  auto to = thrust::make_transform_output_iterator(results, Clip{});
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, from, to, xs.count);
  });
  call.result(results, {1, {xs.count}});
}

using Line = thrust::tuple<int, int>;

struct Compose {
  __device__ Line operator()(Line first, Line second) const {
    auto [f1, t1] = first;
    auto [f2, t2] = second;
    return {f1 * f2, t1 * f2 + t2};
  }
};

VARIANT(scan_pair) {
  auto factors = call.argument<int>();
  auto terms = call.argument<int>();
  int count = factors.count;
  int *results[] = {call.allocate<int>(count), call.allocate<int>(count)};
  auto from = thrust::make_zip_iterator(factors.at, terms.at);
  auto to = thrust::make_zip_iterator(results[0], results[1]);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, from, to, Compose{}, count);
  });
  for (int *result : results) {
    call.result(result, {1, {count}});
  }
}

using Matrix = thrust::tuple<int, int, int, int>;

struct Multiply {
  __device__ Matrix operator()(Matrix left, Matrix right) const {
    auto [a1, b1, c1, d1] = left;
    auto [a2, b2, c2, d2] = right;
    return {a1 * a2 + b1 * c2, a1 * b2 + b1 * d2, c1 * a2 + d1 * c2, c1 * b2 + d1 * d2};
  }
};

VARIANT(scan_matrix) {
  Array<int> entries[4];
  int *results[4];
  for (int i = 0; i < 4; i++) {
    entries[i] = call.argument<int>();
    results[i] = call.allocate<int>(entries[i].count);
  }
  int count = entries[0].count;
  auto from = thrust::make_zip_iterator(entries[0].at, entries[1].at, entries[2].at, entries[3].at);
  auto to = thrust::make_zip_iterator(results[0], results[1], results[2], results[3]);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, from, to, Multiply{}, count);
  });
  for (int *result : results) {
    call.result(result, {1, {count}});
  }
}

// Each 2 x 2 matrix is one vector.
struct MultiplyPacked {
  __device__ int4 operator()(int4 a, int4 b) const {
    auto [x, y, z, w] = Multiply{}({a.x, a.y, a.z, a.w}, {b.x, b.y, b.z, b.w});
    return {x, y, z, w};
  }
};

VARIANT(matrix_products) {
  auto xs = call.argument<int>();
  require(xs.columns == 2, "the matrices must be 2 x 2");
  int4 *products = call.allocate<int4>(xs.rows);
  call.run([&](void *scratch, size_t &bytes) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, reinterpret_cast<const int4 *>(xs.at),
                                          products, MultiplyPacked{}, xs.rows);
  });
  call.result(&products->x, xs.shape);
}
