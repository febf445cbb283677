// Correct rounding of one function within a longer formula.
#pragma once

#include "bounds.cuh"

namespace cuspec::bounds {

// The function's correctly rounded T. Where the ends round differently, `in_double` decides.
template <class T, class InDouble>
__device__ __forceinline__ float settled(float x, Bounds ends, InDouble in_double) {
  const T inner = cast<T>(ends.inner), outer = cast<T>(ends.outer);
  return cast<float>(to_bits(inner) == to_bits(outer) ? inner : cast<T>(in_double(x)));
}

}  // namespace cuspec::bounds
