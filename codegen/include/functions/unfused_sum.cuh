// A sum whose bits do not depend on the loop's path. The compiler may fuse a product into Addition
// on one path and not on another.
#pragma once

#include "reducers.cuh"

namespace cuspec::reducers {

struct UnfusedAddition : Addition {
  using Addition::apply;
  static __device__ __forceinline__ float apply(float a, float b) { return __fadd_rn(a, b); }
  static __device__ __forceinline__ double apply(double a, double b) { return __dadd_rn(a, b); }
};

template <class Real>
using UnfusedSum = Fold<Real, UnfusedAddition>;

}  // namespace cuspec::reducers
