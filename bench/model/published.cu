// The programs whose times on an H100 others have published, as published.yaml lists them.
//
//     published NAME ELEMENTS REPETITIONS
//
// prints the time of one in microseconds. ELEMENTS is a power of two, of at least 2^14.
#include "copies.cuh"
#include "histograms.cuh"
#include "scans.cuh"

#include <cub/cub.cuh>
#include <cuda_fp16.h>

#include <cfloat>
#include <map>
#include <string>

static double time_cub_sum(size_t length) {
  int *values = generate<int>(length, [](size_t) { return 1; });
  int *sum = allocate<int>(1);
  double time = microseconds(with_scratch([=](void *scratch, size_t &bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, values, sum, static_cast<int>(length));
  }));
  require(read(sum) == static_cast<int>(length), "the sum is wrong");
  return time;
}

// The CUB that f16 was timed with has no tuning for that type, and this one has. It has none for an
// operator that it does not know, and so gives this one the same tiles and delays.
struct UntunedSum {
  __device__ __half operator()(__half a, __half b) const {
    return a + b;
  }
};

// The sums have the type of the elements, and of f16 only the first are exact.
template <class T, class Sum = cuda::std::plus<T>> static double time_cub_scan(size_t length) {
  size_t checked = std::is_integral_v<T> ? length - 1 : 1000;
  return time_summing<T>(length, checked, [=](T *from, T *to) {
    return with_scratch([=](void *scratch, size_t &bytes) {
      return cub::DeviceScan::InclusiveScan(scratch, bytes, from, to, Sum{},
                                            static_cast<int>(length));
    });
  });
}

static double time_cub_histogram(size_t length) {
  return time_counting(length, [=](uint8_t *keys, int *counts) {
    return with_scratch([=](void *scratch, size_t &bytes) {
      return cub::DeviceHistogram::HistogramEven(scratch, bytes, keys, counts, BINS + 1, 0, BINS,
                                                 static_cast<int>(length));
    });
  });
}

// The keys are spread evenly between the least and the greatest f32.
static double time_cub_sort(size_t length) {
  float *keys = generate<float>(length, [](size_t index) {
    return static_cast<float>(static_cast<int64_t>(noise(index)) * 0x1p-63 * FLT_MAX);
  });
  float *sorted = allocate<float>(length);
  double time = microseconds(with_scratch([=](void *scratch, size_t &bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, sorted, static_cast<int>(length));
  }));
  require(read(&sorted[length / 4]) < 0 && read(&sorted[length - 1]) > 0.99F * FLT_MAX,
          "the sort is wrong");
  return time;
}

int main(int count, char **arguments) {
  const std::map<std::string, double (*)(size_t)> programs = {
      {"copy-1", time_copy<uint8_t>},
      {"copy-2", time_copy<uint16_t>},
      {"copy-4", time_copy<uint32_t>},
      {"copy-8", time_copy<uint2>},
      {"copy-16", time_copy<uint4>},
      {"cub-sum", time_cub_sum},
      {"scan-thread", time_look_back<scan_scalars<1>, 1>},
      {"scan-warp", time_look_back<scan_scalars<32>, 1>},
      {"scan-4", time_look_back<scan_vectors<1>, 4>},
      {"scan-8", time_look_back<scan_vectors<2>, 8>},
      {"scan-12", time_look_back<scan_vectors<3>, 12>},
      {"scan-levels", time_scan_in_levels},
      {"cub-scan", time_cub_scan<int>},
      {"cub-scan-i32", time_cub_scan<int>},
      {"cub-scan-i8", time_cub_scan<int8_t>},
      {"cub-scan-f16", time_cub_scan<__half, UntunedSum>},
      {"histogram-global", time_histogram<count_in_global>},
      {"histogram-shared", time_histogram<count_in_shared<uint8_t>>},
      {"histogram-vectors", time_histogram<count_in_shared<uint4>>},
      {"cub-histogram", time_cub_histogram},
      {"cub-sort", time_cub_sort},
  };
  require(count == 4 && programs.count(arguments[1]) != 0,
          "usage: published NAME ELEMENTS REPETITIONS");
  repetitions = std::max(std::atoi(arguments[3]), 1);
  std::printf("%.3f\n", programs.at(arguments[1])(std::strtoull(arguments[2], nullptr, 10)));
}
