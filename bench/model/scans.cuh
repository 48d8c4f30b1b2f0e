// Textbook prefix sums of i32, in blocks of 512 threads: with decoupled look-back, where tiles are
// taken by ticket and descriptors are read and written by atomics, and in several kernels.
#pragma once

#include "harness.cuh"

constexpr int SCAN_THREADS = 512;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFF;

__device__ inline int scan_warp(int value) {
  for (int distance = 1; distance < 32; distance *= 2) {
    int earlier = __shfl_up_sync(WHOLE_WARP, value, distance);
    value += threadIdx.x % 32 >= distance ? earlier : 0;
  }
  return value;
}

__device__ inline int scan_block(int value) {
  constexpr int WARPS = SCAN_THREADS / 32;
  __shared__ int totals[WARPS];
  unsigned warp = threadIdx.x / 32;
  value = scan_warp(value);
  if (threadIdx.x % 32 == 31) {
    totals[warp] = value;
  }
  __syncthreads();
  if (warp == 0) {
    int total = scan_warp(threadIdx.x < WARPS ? totals[threadIdx.x] : 0);
    if (threadIdx.x < WARPS) {
      totals[threadIdx.x] = total;
    }
  }
  __syncthreads();
  return value + (warp > 0 ? totals[warp - 1] : 0);
}

// A descriptor has its status in the upper half, and a sum in the lower.
using Descriptor = unsigned long long;
enum Status : Descriptor {
  EMPTY,
  AGGREGATE,
  PREFIX,
};

__device__ inline void publish(Descriptor *descriptor, Status status, int sum) {
  atomicExch(descriptor, status << 32 | static_cast<unsigned>(sum));
  __threadfence();
}

__device__ inline Descriptor await(Descriptor *descriptor) {
  Descriptor found = 0;
  do {
    found = atomicAdd(descriptor, 0);
  } while (found >> 32 == EMPTY);
  return found;
}

// Returns the sum of the tiles before this one. It is called by LANES threads, which is 1 or 32.
template <int LANES> __device__ int look_back(Descriptor *descriptors, int tile) {
  int before = 0;
  unsigned prefixes = tile == 0;
  for (int other = tile - 1 - threadIdx.x; prefixes == 0; other -= LANES) {
    Descriptor found = other >= 0 ? await(&descriptors[other]) : PREFIX << 32;
    int sum = static_cast<int>(found);
    prefixes = found >> 32 == PREFIX;
    if (LANES > 1) {
      prefixes = __ballot_sync(WHOLE_WARP, prefixes);
      sum = prefixes % (1U << threadIdx.x) == 0 ? sum : 0;
      for (int distance = LANES / 2; distance > 0; distance /= 2) {
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
      }
    }
    before += sum;
  }
  return before;
}

// Turns the last thread's sum of the tile into every thread's sum of all tiles before.
template <int LANES> __device__ int exchange_sums(Descriptor *descriptors, int tile, int own) {
  __shared__ int total;
  __shared__ int before;
  if (threadIdx.x == SCAN_THREADS - 1) {
    total = own;
  }
  __syncthreads();
  if (threadIdx.x < LANES) {
    if (threadIdx.x == 0) {
      publish(&descriptors[tile], AGGREGATE, total);
    }
    __syncwarp(LANES > 1 ? WHOLE_WARP : 1);
    int found = look_back<LANES>(descriptors, tile);
    if (threadIdx.x == 0) {
      before = found;
      publish(&descriptors[tile], PREFIX, found + total);
    }
  }
  __syncthreads();
  return before;
}

__device__ inline int take_ticket(int *tickets) {
  __shared__ int ticket;
  if (threadIdx.x == 0) {
    ticket = atomicAdd(tickets, 1);
  }
  __syncthreads();
  return ticket;
}

template <int LANES>
__global__ void scan_scalars(const int *__restrict__ from, int *__restrict__ to, int length,
                             Descriptor *descriptors, int *tickets) {
  int tile = take_ticket(tickets);
  int index = tile * SCAN_THREADS + threadIdx.x;
  int sum = scan_block(index < length ? from[index] : 0);
  sum += exchange_sums<LANES>(descriptors, tile, sum);
  if (index < length) {
    to[index] = sum;
  }
}

// Each thread moves VECTORS of four elements, which shared memory turns into a run of its own.
// It goes there a word at a time and with no padding, so the banks conflict.
template <int VECTORS>
__global__ void __launch_bounds__(SCAN_THREADS, 4)
    scan_vectors(const int *__restrict__ from, int *__restrict__ to, int length,
                 Descriptor *descriptors, int *tickets) {
  constexpr int ITEMS = 4 * VECTORS;
  __shared__ int staged[ITEMS * SCAN_THREADS];
  int *run = &staged[threadIdx.x * ITEMS];
  int tile = take_ticket(tickets);
  int first = tile * VECTORS * SCAN_THREADS + threadIdx.x;
  int4 vectors[VECTORS];
  for (int i = 0; i < VECTORS; i++) {
    int index = first + i * SCAN_THREADS;
    vectors[i] = 4 * index < length ? reinterpret_cast<const int4 *>(from)[index] : int4{};
  }
  for (int i = 0; i < VECTORS; i++) {
    int *words = &staged[4 * (i * SCAN_THREADS + threadIdx.x)];
    words[0] = vectors[i].x;
    words[1] = vectors[i].y;
    words[2] = vectors[i].z;
    words[3] = vectors[i].w;
  }
  __syncthreads();
  int sums[ITEMS];
  for (int i = 0; i < ITEMS; i++) {
    sums[i] = run[i] + (i > 0 ? sums[i - 1] : 0);
  }
  __syncthreads();
  int through = scan_block(sums[ITEMS - 1]);
  int before = through - sums[ITEMS - 1] + exchange_sums<32>(descriptors, tile, through);
  for (int i = 0; i < ITEMS; i++) {
    run[i] = before + sums[i];
  }
  __syncthreads();
  for (int i = 0; i < VECTORS; i++) {
    const int *words = &staged[4 * (i * SCAN_THREADS + threadIdx.x)];
    vectors[i] = {words[0], words[1], words[2], words[3]};
  }
  __syncthreads();
  for (int i = 0; i < VECTORS; i++) {
    int index = first + i * SCAN_THREADS;
    if (4 * index < length) {
      reinterpret_cast<int4 *>(to)[index] = vectors[i];
    }
  }
}

__global__ void scan_tiles(const int *__restrict__ from, int *__restrict__ to, int length,
                           int *totals) {
  int index = blockIdx.x * SCAN_THREADS + threadIdx.x;
  int sum = scan_block(index < length ? from[index] : 0);
  if (index < length) {
    to[index] = sum;
  }
  if (threadIdx.x == SCAN_THREADS - 1) {
    totals[blockIdx.x] = sum;
  }
}

__global__ void add_prefixes(int *sums, int length, const int *prefixes) {
  int index = blockIdx.x * SCAN_THREADS + threadIdx.x;
  if (blockIdx.x > 0 && index < length) {
    sums[index] += prefixes[blockIdx.x - 1];
  }
}

inline void scan_in_levels(const int *from, int *to, int length, int *scratch) {
  int tiles = (length + SCAN_THREADS - 1) / SCAN_THREADS;
  int *totals = scratch;
  int *prefixes = scratch + tiles;
  scan_tiles<<<tiles, SCAN_THREADS>>>(from, to, length, totals);
  if (tiles > 1) {
    scan_in_levels(totals, prefixes, tiles, prefixes + tiles);
    add_prefixes<<<tiles, SCAN_THREADS>>>(to, length, prefixes);
  }
}

// `prepare` is given an array of ones and room for their sums, and returns the work.
template <class T, class Prepare>
double time_summing(size_t length, size_t checked, Prepare prepare) {
  T *from = generate<T>(length, [](size_t) { return T(1); });
  T *to = allocate<T>(length);
  double time = microseconds(prepare(from, to));
  require(read(&to[checked - 1]) == T(static_cast<int>(checked)), "the scan is wrong");
  return time;
}

using LookBackKernel = void (*)(const int *, int *, int, Descriptor *, int *);

template <LookBackKernel KERNEL, int ITEMS> double time_look_back(size_t length) {
  size_t tiles = (length - 1) / (SCAN_THREADS * ITEMS) + 1;
  auto *descriptors = allocate<Descriptor>(tiles + 1);
  return time_summing<int>(length, length, [=](const int *from, int *to) {
    return [=] {
      require(cudaMemsetAsync(descriptors, 0, (tiles + 1) * sizeof *descriptors));
      KERNEL
        <<<tiles, SCAN_THREADS>>>(from, to, length, descriptors,
                                  reinterpret_cast<int *>(descriptors + tiles));
    };
  });
}

inline double time_scan_in_levels(size_t length) {
  int *scratch = allocate<int>(length / 128 + 64);
  return time_summing<int>(length, length, [=](const int *from, int *to) {
    return [=] { scan_in_levels(from, to, length, scratch); };
  });
}
