// The sign of a number, as -1 or 1. Zeros and NaN stay as they are.
#pragma once

namespace cuspec::math {

template <class T>
__device__ __forceinline__ T sign(T x) {
  return x > 0 ? T{1} : x < 0 ? T{-1} : x;
}

}  // namespace cuspec::math
