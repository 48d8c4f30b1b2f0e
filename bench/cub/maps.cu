// cub::DeviceTransform uses bulk copies, which the simulator lacks. A float4 for each thread
// reaches the bandwidth of a copy too.
#include "launch.cuh"

constexpr int threads = 256;

// Sets each result to `function(index, inputs[index]...)`.
template <typename Function, typename... Floats>
__global__ void map_kernel(int count, float *results, Function function, const Floats *...inputs) {
  int vector = blockIdx.x * threads + threadIdx.x;
  int at = 4 * vector;
  auto apply = [&](auto... xs) {
    return float4{function(at, xs.x...), function(at + 1, xs.y...), function(at + 2, xs.z...),
                  function(at + 3, xs.w...)};
  };
  if (at + 4 <= count) {
    reinterpret_cast<float4 *>(results)[vector] =
        apply(__ldg(reinterpret_cast<const float4 *>(inputs) + vector)...);
    return;
  }
  for (; at < count; at++) {
    results[at] = function(at, inputs[at]...);
  }
}

template <typename Function, typename... Arrays>
void map(Call &call, Function function, Array<float> xs, Arrays... others) {
  float *results = call.allocate<float>(xs.count);
  int blocks = divide_up(xs.count, 4 * threads);
  call.run(
      [&] { map_kernel<<<blocks, threads>>>(xs.count, results, function, xs.at, others.at...); });
  call.result(results, xs.shape);
}

VARIANT(saxpy) {
  float a = call.scalar<float>();
  auto xs = call.argument<float>();
  auto ys = call.argument<float>();
  map(call, [=] __device__(int, float x, float y) { return a * x + y; }, xs, ys);
}

VARIANT(gelu) {
  auto gelu = [] __device__(int, float x) {
    return 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
  };
  map(call, gelu, call.argument<float>());
}

VARIANT(bias_add) {
  auto xs = call.argument<float>();
  const float *bias = call.argument<float>().at;
  Divisor row_of(xs.columns);
  auto add = [=] __device__(int at, float x) {
    return x + __ldg(bias + at - row_of(at) * xs.columns);
  };
  map(call, add, xs);
}

VARIANT(scale_rows) {
  auto xs = call.argument<float>();
  const float *scales = call.argument<float>().at;
  Divisor row_of(xs.columns);
  map(call, [=] __device__(int at, float x) { return x * __ldg(scales + row_of(at)); }, xs);
}

VARIANT(fours) {
  map(call, [] __device__(int, float x) { return x + x; }, call.argument<float>());
}
