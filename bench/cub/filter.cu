#include "call.cuh"

#include <cub/device/device_select.cuh>

struct IsPositive {
  __device__ bool operator()(int x) const {
    return x > 0;
  }
};

VARIANT(filter) {
  auto xs = call.argument<int>();
  int *kept = call.allocate<int>(xs.count);
  int *count = call.allocate<int>(1);
  auto select = call.prepare([&](void *scratch, size_t &bytes) {
    return cub::DeviceSelect::If(scratch, bytes, xs.at, kept, count, xs.count, IsPositive{});
  });
  int length = 0;
  call.run([&] {
    select();
    length = fetch(count);
  });
  call.result(kept, {1, {length}});
}
