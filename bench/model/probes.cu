// Small programs, each of which times one cost that the timing model has to assume. probes.yaml
// lists them, with the parameters that they bear on.
//
//     probes NAME COUNT REPETITIONS
//
// prints the microseconds that COUNT more of the probe's operations take. COUNT is a power of two.
#include "harness.cuh"

#include <functional>
#include <map>
#include <string>

using Probe = std::function<double(size_t count)>;

constexpr unsigned LANES = 32;
constexpr unsigned ALL_LANES = ~0U;
constexpr unsigned FULL_BLOCK = 1024;
constexpr size_t MIB = 1 << 20;

// The difference leaves out all that a run costs only once. A first run warms the caches.
template <class Work> static double added_time(size_t count, Work work) {
  work(count);
  require(cudaDeviceSynchronize());
  double once = microseconds([&] { work(count); });
  return microseconds([&] { work(2 * count); }) - once;
}

static unsigned multiprocessors() {
  int count = 0;
  require(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

template <class T> static T *zeros(size_t count) {
  T *array = allocate<T>(count);
  require(cudaMemset(array, 0, count * sizeof(T)));
  return array;
}

// Instructions. A step takes the result of the one before, so a lone warp shows its latency, and a
// full block its interval. The compiler cannot see which lanes share a word.

struct Thread {
  unsigned value, operand;
  unsigned *global, *shared;
};

struct Shuffle {
  __device__ void operator()(Thread &t) const {
    t.value = __shfl_xor_sync(ALL_LANES, t.value, 1);
  }
};

struct Vote {
  __device__ void operator()(Thread &t) const {
    t.value = __ballot_sync(ALL_LANES, t.value > threadIdx.x);
  }
};

// Lanes that had equal values get equal masks, so the number of distinct values stays.
struct Match {
  __device__ void operator()(Thread &t) const {
    t.value = __match_any_sync(ALL_LANES, t.value);
  }
};

struct Redux {
  __device__ void operator()(Thread &t) const {
#if __CUDA_ARCH__ >= 800
    t.value = __reduce_add_sync(ALL_LANES, t.value ^ threadIdx.x);
#else
    __trap();
#endif
  }
};

struct Square {
  __device__ void operator()(Thread &t) const {
    t.value *= t.value;
  }
};

struct Barrier {
  __device__ void operator()(Thread &) const {
    __syncthreads();
  }
};

struct Sleep {
  __device__ void operator()(Thread &t) const {
    __nanosleep(t.operand);
  }
};

// As a block publishes its result: a store, and a fence.
struct Publish {
  __device__ void operator()(Thread &t) const {
    *t.global = t.value++;
    __threadfence();
  }
};

template <class T> struct SharedAdd {
  __device__ void operator()(Thread &t) const {
    atomicAdd(reinterpret_cast<T *>(t.shared), static_cast<T>(t.operand));
  }
};

template <class T> struct GlobalAdd {
  __device__ void operator()(Thread &t) const {
    atomicAdd(reinterpret_cast<T *>(t.global), static_cast<T>(t.operand));
  }
};

struct Setting {
  unsigned threads = LANES;
  unsigned distinct = LANES; // How many values and words the lanes of a warp have between them.
  unsigned blocks = 1;
  unsigned operand = 3;
};

template <class Step, unsigned UNROLLED>
__global__ void repeat(unsigned steps, Setting setting, unsigned *words, unsigned *results) {
  __shared__ unsigned shared[LANES];
  if (threadIdx.x < LANES) {
    shared[threadIdx.x] = 0;
  }
  __syncthreads();
  unsigned own = threadIdx.x % setting.distinct;
  Thread thread = {own, setting.operand, &words[own], &shared[own]};
#pragma unroll 1
  for (unsigned step = 0; step < steps; step += UNROLLED) {
#pragma unroll
    for (unsigned i = 0; i < UNROLLED; i++) {
      Step{}(thread);
    }
  }
  __syncthreads();
  results[blockIdx.x * blockDim.x + threadIdx.x] = thread.value + shared[own];
}

// The count is of steps, and each warp takes them all.
template <class Step, unsigned UNROLLED = 32> static Probe latency(Setting setting = {}) {
  return [=](size_t count) {
    unsigned *words = zeros<unsigned>(LANES);
    unsigned *results = allocate<unsigned>(setting.blocks * setting.threads);
    return added_time(count, [=](size_t steps) {
      repeat<Step, UNROLLED><<<setting.blocks, setting.threads>>>(steps, setting, words, results);
    });
  };
}

// The warps of full blocks share the steps.
template <class Step> static Probe interval(unsigned distinct = LANES, unsigned blocks = 1) {
  return [=](size_t count) {
    size_t warps = blocks * FULL_BLOCK / LANES;
    require(count % (warps * 8) == 0, "the count is too small for this probe");
    return latency<Step, 8>({FULL_BLOCK, distinct, blocks})(count / warps);
  };
}

// The host, and the start of blocks.

__global__ void nothing() {
}

template <class Then> static Probe launches(Then then) {
  return [=](size_t count) {
    int *flag = zeros<int>(1);
    return added_time(count, [=](size_t launches) {
      for (size_t i = 0; i < launches; i++) {
        nothing<<<1, LANES>>>();
        then(flag);
      }
    });
  };
}

// Each kernel lasts longer than the host takes to queue the next. The same steps in one launch are
// taken off, which leaves the gaps and the kernels' first and last instructions.
static double time_queued_launches(size_t count) {
  constexpr unsigned STEPS = 4096;
  unsigned *words = zeros<unsigned>(LANES);
  double apart = added_time(count, [=](size_t launches) {
    for (size_t i = 0; i < launches; i++) {
      repeat<Square, 32><<<1, LANES>>>(STEPS, Setting{}, words, words);
    }
  });
  return apart - latency<Square>()(count * STEPS);
}

static Probe empty_blocks(unsigned threads) {
  return [=](size_t count) {
    return added_time(count, [=](size_t blocks) { nothing<<<blocks, threads>>>(); });
  };
}

// Shared memory leaves room for one block on each multiprocessor. The count is of waves.
static double time_turnover(size_t count) {
  int bytes = 0;
  require(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  require(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  unsigned wave = multiprocessors();
  return added_time(count, [=](size_t waves) { nothing<<<waves * wave, LANES, bytes>>>(); });
}

// Passing a value from block to block, as a look-back does.

__device__ unsigned load_relaxed(const unsigned *word) {
  unsigned value = 0;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

__device__ void store_relaxed(unsigned *word, unsigned value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

// The first two blocks take turns to count. Any others poll the word after theirs until the end.
__global__ void relay(unsigned passes, unsigned *words) {
  if (blockIdx.x >= 2) {
    while (load_relaxed(&words[2]) == 0) {
    }
    return;
  }
  for (unsigned pass = blockIdx.x; pass < passes; pass += 2) {
    while (load_relaxed(&words[1 - blockIdx.x]) < pass) {
    }
    store_relaxed(&words[blockIdx.x], pass + 1);
  }
  store_relaxed(&words[2], 1);
}

static Probe relaying(unsigned bystanders) {
  return [=](size_t count) {
    unsigned *words = allocate<unsigned>(3);
    return added_time(count, [=](size_t passes) {
      require(cudaMemsetAsync(words, 0, 3 * sizeof *words));
      relay<<<2 + bystanders, 1>>>(passes, words);
    });
  };
}

// Bandwidth. A sweep goes round and round an array, past the L1 cache, and the count is of KiB.

constexpr unsigned VECTORS_IN_FLIGHT = 4;
constexpr unsigned TILE = FULL_BLOCK * VECTORS_IN_FLIGHT;

// Of each `stride` vectors, a sweep touches the first two, which are one sector.
struct Sweep {
  uint4 *array;
  unsigned array_tiles, tiles, stride;

  __device__ uint4 *vector(unsigned tile, unsigned i) const {
    unsigned index = tile % array_tiles * TILE + i * FULL_BLOCK + threadIdx.x;
    return &array[size_t{index / 2} * stride + index % 2];
  }
};

__global__ void __launch_bounds__(FULL_BLOCK) sweep_reading(Sweep sweep) {
  unsigned bits = 0;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < sweep.tiles; tile += gridDim.x) {
    uint4 vectors[VECTORS_IN_FLIGHT];
    for (unsigned i = 0; i < VECTORS_IN_FLIGHT; i++) {
      vectors[i] = __ldcg(sweep.vector(tile, i));
    }
    for (uint4 vector : vectors) {
      bits |= vector.x | vector.y | vector.z | vector.w;
    }
  }
  // The array holds zeros, which the compiler cannot know.
  if (bits != 0) {
    __trap();
  }
}

__global__ void __launch_bounds__(FULL_BLOCK) sweep_writing(Sweep sweep) {
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < sweep.tiles; tile += gridDim.x) {
    for (unsigned i = 0; i < VECTORS_IN_FLIGHT; i++) {
      __stcg(sweep.vector(tile, i), uint4{tile, i, tile, i});
    }
  }
}

enum Reach {
  ONE_MULTIPROCESSOR,
  WHOLE_DEVICE
};

// With an odd number of blocks, each round gives a tile to another multiprocessor.
static Probe sweeping(void (*kernel)(Sweep), size_t mebibytes, Reach reach, unsigned stride = 2) {
  return [=](size_t count) {
    size_t vectors = mebibytes * MIB / sizeof(uint4);
    uint4 *array = zeros<uint4>(vectors);
    unsigned array_tiles = vectors * 2 / stride / TILE;
    unsigned blocks = reach == WHOLE_DEVICE ? 2 * multiprocessors() - 1 : 1;
    return added_time(count, [=](size_t kibibytes) {
      unsigned tiles = kibibytes * 1024 / sizeof(uint4) / TILE;
      kernel<<<blocks, FULL_BLOCK>>>(Sweep{array, array_tiles, tiles, stride});
    });
  };
}

int main(int count, char **arguments) {
  const std::map<std::string, Probe> probes = {
      {"launch", launches([](int *) {})},
      {"launch-queued", time_queued_launches},
      {"launch-and-wait", launches([](int *) { require(cudaStreamSynchronize(nullptr)); })},
      {"launch-and-read", launches([](int *flag) { read(flag); })},
      {"blocks-of-32", empty_blocks(LANES)},
      {"blocks-of-256", empty_blocks(256)},
      {"blocks-of-1024", empty_blocks(FULL_BLOCK)},
      {"block-turnover", time_turnover},
      {"multiply", latency<Square>()},
      {"multiply-and-branch", latency<Square, 1>()},
      {"barrier-of-32", latency<Barrier>()},
      {"barrier-of-1024", latency<Barrier>({FULL_BLOCK})},
      {"shuffle", latency<Shuffle>()},
      {"shuffle-interval", interval<Shuffle>()},
      {"vote", latency<Vote>()},
      {"redux", latency<Redux>()},
      {"redux-interval", interval<Redux>()},
      {"match-1", latency<Match>({LANES, 1})},
      {"match-32", latency<Match>({LANES, 32})},
      {"match-1-interval", interval<Match>(1)},
      {"match-8-interval", interval<Match>(8)},
      {"match-32-interval", interval<Match>(32)},
      {"sleep-0", latency<Sleep>({LANES, LANES, 1, 0})},
      {"sleep-100", latency<Sleep>({LANES, LANES, 1, 100})},
      {"sleep-1000", latency<Sleep>({LANES, LANES, 1, 1000})},
      {"fence", latency<Publish>()},
      {"relay", relaying(0)},
      {"relay-in-a-crowd", relaying(1000)},
      {"shared-i32-spread", interval<SharedAdd<int>>(LANES)},
      {"shared-i32-one", interval<SharedAdd<int>>(1)},
      {"shared-f32-alone", latency<SharedAdd<float>>()},
      {"shared-f32-spread", interval<SharedAdd<float>>(LANES)},
      {"shared-f32-one", interval<SharedAdd<float>>(1)},
      {"global-i32-line", interval<GlobalAdd<int>>(LANES, 32)},
      {"global-i32-one", interval<GlobalAdd<int>>(1, 32)},
      {"global-f32-line", interval<GlobalAdd<float>>(LANES, 32)},
      {"global-f32-one", interval<GlobalAdd<float>>(1, 32)},
      {"port-read", sweeping(sweep_reading, 4, ONE_MULTIPROCESSOR)},
      {"port-write", sweeping(sweep_writing, 4, ONE_MULTIPROCESSOR)},
      {"read-16-mib", sweeping(sweep_reading, 16, WHOLE_DEVICE)},
      {"read-24-mib", sweeping(sweep_reading, 24, WHOLE_DEVICE)},
      {"read-32-mib", sweeping(sweep_reading, 32, WHOLE_DEVICE)},
      {"read-40-mib", sweeping(sweep_reading, 40, WHOLE_DEVICE)},
      {"read-48-mib", sweeping(sweep_reading, 48, WHOLE_DEVICE)},
      {"read-256-mib", sweeping(sweep_reading, 256, WHOLE_DEVICE)},
      {"read-sectors", sweeping(sweep_reading, 512, WHOLE_DEVICE, 8)},
      {"write-16-mib", sweeping(sweep_writing, 16, WHOLE_DEVICE)},
      {"write-256-mib", sweeping(sweep_writing, 256, WHOLE_DEVICE)},
  };
  require(count == 4 && probes.count(arguments[1]) != 0, "usage: probes NAME COUNT REPETITIONS");
  repetitions = std::max(std::atoi(arguments[3]), 1);
  std::printf("%.3f\n", probes.at(arguments[1])(std::strtoull(arguments[2], nullptr, 10)));
}
