// What a variant is given: its arguments, room for its results, and a way to be run. Each .cu file
// here is a program, with main.cc, and holds the variants of one workload or of a few related ones.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

constexpr int max_rank = 4;

struct Shape {
  int rank;
  int64_t sizes[max_rank];
};

template <typename Item> struct Array {
  Item *at; // On the device.
  int count;
  int rows;    // The size of the first axis.
  int columns; // The size of the second.
  Shape shape;
};

template <typename Item> constexpr const char *type_name = nullptr;
template <> constexpr const char *type_name<uint8_t> = "  u8";
template <> constexpr const char *type_name<int8_t> = "  i8";
template <> constexpr const char *type_name<int32_t> = " i32";
template <> constexpr const char *type_name<int64_t> = " i64";
template <> constexpr const char *type_name<float> = " f32";

// These end the program on a failure.
void require(bool condition, const char *problem);
void check(cudaError_t result);

template <typename Item> Item fetch(const Item *address) {
  Item item;
  check(cudaMemcpy(&item, address, sizeof item, cudaMemcpyDeviceToHost));
  return item;
}

template <typename Item> void clear(Item *at, size_t count) {
  check(cudaMemsetAsync(at, 0, count * sizeof *at));
}

class Call {
public:
  explicit Call(bool is_timed) : is_timed(is_timed) {
  }

  // The next value of stdin.
  template <typename Item> Array<Item> argument() {
    Shape shape;
    auto *at = static_cast<Item *>(read(type_name<Item>, sizeof(Item), shape));
    return {at, int(count(shape)), int(shape.sizes[0]), int(shape.sizes[1]), shape};
  }

  template <typename Item> Item scalar() {
    return fetch(argument<Item>().at);
  }

  template <typename Item> Item *allocate(size_t count) {
    void *address = nullptr;
    check(cudaMalloc(&address, (count ? count : 1) * sizeof(Item)));
    return static_cast<Item *>(address);
  }

  template <typename Item> void result(const Item *at, Shape shape) {
    write(type_name<Item>, sizeof(Item), shape, at);
  }

  // Gives one of CUB's algorithms its scratch memory, and returns a function that runs it.
  // `algorithm(scratch, bytes)` only sets `bytes` when `scratch` is null.
  template <typename Algorithm> auto prepare(Algorithm algorithm) {
    size_t bytes = 1;
    check(algorithm(nullptr, bytes));
    void *scratch = allocate<char>(bytes);
    return [=] {
      size_t room = bytes;
      check(algorithm(scratch, room));
    };
  }

  // Runs what is measured: a function of no arguments, or an algorithm as above. Like heddle's
  // entries, it must bring scalar results and sizes to the host.
  template <typename Work> void run(Work work) {
    if constexpr (std::is_invocable_v<Work>) {
      do {
        start();
        work();
      } while (stop());
    } else {
      run(prepare(work));
    }
  }

private:
  static int64_t count(Shape shape);
  void *read(const char *type, size_t item_bytes, Shape &shape);
  void write(const char *type, size_t item_bytes, Shape shape, const void *at);
  void start();
  bool stop(); // Returns whether to run again.

  bool is_timed;
  int calls = 0;
  cudaEvent_t started = nullptr;
  cudaEvent_t stopped = nullptr;
};

bool add_variant(const char *name, void (*run)(Call &));

// A variant has the name of its workload's program or entry, with `_by_METHOD` if there are
// several. driver/cub_variants.py finds it by this macro, takes it to end at the next brace in the
// first column, and says on which shapes it is tried.
#define VARIANT(name)                                                                              \
  static void name(Call &call);                                                                    \
  static const bool name##_is_added = add_variant(#name, name);                                    \
  static void name(Call &call)
