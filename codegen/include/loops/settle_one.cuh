// The correct rounding of settle.cuh, for a single value.
#pragma once

#include "settle.cuh"

namespace cuspec {

template <class Formula, class T>
__device__ __forceinline__ T settle_one(T x) {
  return Settled<Formula>{}.apply(pair_of(x, x))[0];
}

}  // namespace cuspec
