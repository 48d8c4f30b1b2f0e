// The softmax of elements that one team holds, and of those that several share. Each of those sums
// up its part, the summaries are joined, and the whole one is applied to every element.
#pragma once

#include "teams.cuh"

#include <cfloat>

struct Max {
  __device__ float operator()(float a, float b) const {
    return fmaxf(a, b);
  }
};

struct alignas(8) Softmax {
  float top;
  float total; // Of exp(x - top).

  __device__ static Softmax of_nothing() {
    return {-FLT_MAX, 0};
  }

  template <typename Row> __device__ static void normalise(Row row, float *results) {
    float top = row.reduce(-FLT_MAX, Max{});
    auto weights = row.map([=](float x) { return expf(x - top); });
    float scale = 1 / weights.sum();
    weights.map([=](float weight) { return weight * scale; }).store(results);
  }

  template <typename Row> __device__ static Softmax of(Row row) {
    float top = row.reduce(-FLT_MAX, Max{});
    return {top, row.map([=](float x) { return expf(x - top); }).sum()};
  }

  __device__ Softmax operator+(Softmax other) const {
    float both = fmaxf(top, other.top);
    return {both, total * expf(top - both) + other.total * expf(other.top - both)};
  }

  template <typename Row> __device__ void apply(Row row, float *results) const {
    row.map([top = top, scale = 1 / total](float x) { return expf(x - top) * scale; })
        .store(results);
  }
};
