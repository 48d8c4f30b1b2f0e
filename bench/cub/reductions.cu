#include "call.cuh"

#include <cub/device/device_reduce.cuh>

VARIANT(sum) {
  auto xs = call.argument<float>();
  float *total = call.allocate<float>(1);
  auto reduce = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, xs.at, total, xs.count);
  });
  call.run([&] {
    reduce();
    fetch(total);
  });
  call.result(total, {});
}

struct Largest {
  int64_t place;
  int value;
};

VARIANT(argmax) {
  auto xs = call.argument<int>();
  Largest *largest = call.allocate<Largest>(1);
  auto reduce = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceReduce::ArgMax(scratch, bytes, xs.at, &largest->value, &largest->place,
                                     xs.count);
  });
  call.run([&] {
    reduce();
    Largest on_host;
    check(cudaMemcpy(&on_host, largest, sizeof(int64_t) + sizeof(int), cudaMemcpyDeviceToHost));
  });
  call.result(&largest->value, {});
  call.result(&largest->place, {});
}
