// Keys as unsigned words in the same order, to be packed with something else. -0 comes before 0.
#pragma once

#include <cub/util_type.cuh>
#include <cuda/std/bit>

template <typename Key> __device__ uint32_t ordered_word(Key key) {
  return cub::Traits<Key>::TwiddleIn(cuda::std::bit_cast<uint32_t>(key));
}

template <typename Key> __device__ Key key_of(uint32_t word) {
  return cuda::std::bit_cast<Key>(cub::Traits<Key>::TwiddleOut(word));
}
