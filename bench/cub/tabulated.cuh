#pragma once

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

// An iterator over function(0), function(1), and so on, which takes no memory.
template <typename Function> auto tabulated(Function function) {
  return thrust::make_transform_iterator(thrust::counting_iterator<int>(0), function);
}
