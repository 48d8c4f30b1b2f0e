// What the timed programs share: arrays on the device, a stopwatch, and a check of the answer.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void require(bool holds, const char *problem) {
  if (!holds) {
    std::fprintf(stderr, "%s\n", problem);
    std::exit(EXIT_FAILURE);
  }
}

inline void require(cudaError_t error) {
  require(error == cudaSuccess, cudaGetErrorString(error));
}

// Repeatable bits with no pattern.
inline uint64_t noise(uint64_t index) {
  uint64_t bits = (index + 1) * 0xD6E8FEB86659FD93ULL;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93ULL;
  return bits ^ bits >> 32;
}

// The memory lasts until the process ends.
template <class T> T *allocate(size_t count) {
  T *array = nullptr;
  require(cudaMalloc(&array, count * sizeof(T)));
  return array;
}

template <class T, class Element> T *generate(size_t count, Element element_at) {
  T *array = allocate<T>(count);
  std::vector<T> part(std::min<size_t>(count, 1 << 20));
  for (size_t start = 0; start < count; start += part.size()) {
    size_t length = std::min(part.size(), count - start);
    for (size_t i = 0; i < length; i++) {
      part[i] = element_at(start + i);
    }
    require(cudaMemcpy(array + start, part.data(), length * sizeof(T), cudaMemcpyHostToDevice));
  }
  return array;
}

template <class T> T read(const T *element) {
  T value;
  require(cudaMemcpy(&value, element, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

// Calls a function of CUB's once to learn how much scratch memory it needs, and returns the real
// call.
template <class Call> auto with_scratch(Call call) {
  size_t bytes = 0;
  require(call(nullptr, bytes));
  void *scratch = allocate<char>(bytes);
  return [=]() mutable { require(call(scratch, bytes)); };
}

// How often the work is timed. The simulator gives the same time on every run, and a GPU does not.
inline int repetitions = 1;

// The median time of the work, in microseconds.
template <class Work> double microseconds(Work work) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  require(cudaEventCreate(&start));
  require(cudaEventCreate(&stop));
  std::vector<float> times(repetitions);
  for (float &milliseconds : times) {
    require(cudaEventRecord(start));
    work();
    require(cudaEventRecord(stop));
    require(cudaEventSynchronize(stop));
    require(cudaGetLastError());
    require(cudaEventElapsedTime(&milliseconds, start, stop));
  }
  std::sort(times.begin(), times.end());
  return 1e3 * times[times.size() / 2];
}
