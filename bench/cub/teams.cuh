// A team is the threads that share one row or segment: a thread, part of a warp, a warp or a block.
// It goes through its elements in batches, and issues all the loads of a batch before it uses any.
#pragma once

#include "launch.cuh"

#include <cstring>

// The header of cuda::std::plus would take nvcc longer than these kernels do.
struct Add {
  template <typename Item> __device__ Item operator()(Item a, Item b) const {
    return a + b;
  }
};

// Applies a shuffle to each word of a value.
template <typename Item, typename Shuffle>
__device__ Item shuffle(Item item, Shuffle shuffle_word) {
  int words[sizeof item / sizeof(int)];
  memcpy(words, &item, sizeof item);
  for (int &word : words) {
    word = shuffle_word(word);
  }
  memcpy(&item, words, sizeof item);
  return item;
}

// One thread's part of a batch. Its elements are `Stride` apart, and those from `stop` are padding.
template <typename Item, int Count, int Stride> struct Batch {
  int first, stop;
  Item items[Count];

  __device__ int index(int i) const {
    return first + i * Stride;
  }

  template <typename Use> __device__ void for_each(Use use) const {
#pragma unroll
    for (int i = 0; i < Count; i++) {
      if (index(i) < stop) {
        use(index(i), items[i]);
      }
    }
  }
};

template <int Threads, int Items> struct Team {
  static constexpr int threads = Threads;
  static constexpr int items = Items;          // Of each thread, in a batch.
  static constexpr int span = Threads * Items; // The elements of a batch.
  static constexpr int lanes = Threads < warp_size ? Threads : warp_size;
  static constexpr int warps = Threads / lanes;
  static constexpr int block = Threads > warp_size ? Threads : 256;
  static constexpr bool shares_warp = Threads > 1 && Threads < warp_size;

  // Gives a team to each job. Spare teams repeat the last job if their warp's shuffles need them.
  template <typename Body> static void for_each_job(int count, Body body) {
    launch<block>(divide_up(count, block / Threads), [=] __device__ {
      int job = blockIdx.x * (block / Threads) + threadIdx.x / Threads;
      if (shares_warp || job < count) {
        body(min(job, count - 1));
      }
    });
  }

  __device__ static bool is_leader() {
    return threadIdx.x % Threads == 0;
  }

  // Teams that share a warp must agree on whether to shuffle.
  __device__ static bool any(bool condition) {
    return shares_warp ? __any_sync(all_lanes, condition) : condition;
  }

  // Each warp takes consecutive elements. Past the end it reads the last again, to save a branch.
  template <typename Load> __device__ static auto load_batch(int start, int stop, Load load) {
    int rank = threadIdx.x % Threads;
    Batch<decltype(load(0)), Items, lanes> batch;
    batch.first = start + rank / lanes * lanes * Items + rank % lanes;
    batch.stop = stop;
#pragma unroll
    for (int i = 0; i < Items; i++) {
      batch.items[i] = load(min(batch.index(i), max(stop - 1, 0)));
    }
    return batch;
  }

  // Calls `use(index, load(index))` for each element.
  template <typename Load, typename Use>
  __device__ static void visit(int start, int stop, Load load, Use use) {
#pragma unroll 1
    for (int at = start; at < stop; at += span) {
      load_batch(at, stop, load).for_each(use);
    }
  }

  // Combines an item of each thread, and gives the total to all. The operator must commute.
  template <typename Item, typename Combine>
  __device__ static Item join(Item item, Combine combine) {
    item = join_lanes<lanes>(item, combine);
    if constexpr (warps > 1) {
      item = join_lanes<warps>(gather_warps(item), combine);
    }
    return item;
  }

  template <typename Item, typename Load, typename Combine>
  __device__ static Item reduce(int start, int stop, Load load, Item total, Combine combine) {
    visit(start, stop, load, [&](int, Item item) { total = combine(total, item); });
    return join(total, combine);
  }

  template <typename Load> __device__ static auto sum(int start, int stop, Load load) {
    return reduce(start, stop, load, decltype(load(0))(0), Add{});
  }

  __device__ static void running_sums(int start, int stop, const int *xs, int *sums) {
    int carry = 0;
#pragma unroll 1
    for (int at = start; any(at < stop); at += span) {
      auto batch = load_batch(at, stop, [=](int index) { return __ldg(xs + index); });
      int total = 0;
#pragma unroll
      for (int &item : batch.items) {
        item = total + scan_lanes<lanes>(item);
        total = lanes > 1 ? __shfl_sync(all_lanes, item, lanes - 1, lanes) : item;
      }
      int before = carry;
      if constexpr (warps > 1) {
        int running = scan_lanes<warps>(gather_warps(total));
        before += __shfl_sync(all_lanes, running, threadIdx.x / warp_size) - total;
        total = __shfl_sync(all_lanes, running, warps - 1);
      }
      carry += total;
      batch.for_each([=](int index, int item) { sums[index] = before + item; });
    }
  }

private:
  template <int Width, typename Item, typename Combine>
  __device__ static Item join_lanes(Item item, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < Width; distance *= 2) {
      auto swap = [=](int word) { return __shfl_xor_sync(all_lanes, word, distance); };
      item = combine(item, shuffle(item, swap));
    }
    return item;
  }

  template <int Width> __device__ static int scan_lanes(int item) {
#pragma unroll
    for (int distance = 1; distance < Width; distance *= 2) {
      int earlier = __shfl_up_sync(all_lanes, item, distance, Width);
      item += threadIdx.x % Width >= distance ? earlier : 0;
    }
    return item;
  }

  // Gives the item of warp n to lane n of every warp.
  template <typename Item> __device__ static Item gather_warps(Item item) {
    __shared__ Item of_warps[warps];
    __syncthreads();
    if (threadIdx.x % warp_size == 0) {
      of_warps[threadIdx.x / warp_size] = item;
    }
    __syncthreads();
    return of_warps[threadIdx.x % warps];
  }
};

using Thread = Team<1, 4>;
using EightLanes = Team<8, 4>;
using Warp = Team<warp_size, 8>;
using Block = Team<128, 8>;

// Floats that a team goes over several times. Their first batch stays in registers, and only the
// rest is loaded again.
template <typename Owner, typename Load> struct Held {
  using Rest = Team<Owner::threads, (Owner::items < 8 ? Owner::items : 8)>;

  int start, stop;
  Load load;
  Batch<float, Owner::items, Owner::lanes> batch;

  template <typename Function> __device__ auto map(Function function) const {
    auto composed = [function, load = load](int index) { return function(load(index)); };
    Held<Owner, decltype(composed)> mapped{start, stop, composed, batch};
#pragma unroll
    for (float &item : mapped.batch.items) {
      item = function(item);
    }
    return mapped;
  }

  template <typename Combine> __device__ float reduce(float total, Combine combine) const {
    for_each([&](int, float item) { total = combine(total, item); });
    return Owner::join(total, combine);
  }

  __device__ float sum() const {
    return reduce(0, Add{});
  }

  __device__ void store(float *results) const {
    for_each([=](int index, float item) { results[index] = item; });
  }

  template <typename Use> __device__ void for_each(Use use) const {
    batch.for_each(use);
    Rest::visit(start + Owner::span, stop, load, use);
  }
};

template <typename Owner, typename Load> __device__ auto hold(int start, int stop, Load load) {
  return Held<Owner, Load>{start, stop, load, Owner::load_batch(start, stop, load)};
}

// Loads from an array that the kernel does not write.
template <typename Item> struct Read {
  const Item *at;
  __device__ Item operator()(int index) const {
    return __ldg(at + index);
  }
};

template <typename Item> Read(Item *) -> Read<Item>;
