// Fast approximations of float functions, for results that are then rounded to 16 bits or fewer.
// The error is a small fraction of such a result's ulp, over all of bf16's range.
#pragma once

namespace cuspec::approx {

constexpr float log2_e = 1.44269502f;

// The next two are one instruction each, and may flush subnormal inputs and results to zero.
__device__ __forceinline__ float exp2_normal(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ float reciprocal_normal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The coefficients start with the constant term.
template <class... Higher>
__device__ __forceinline__ float polynomial(float x, float lowest, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return lowest;
  } else {
    return fmaf(x, polynomial(x, higher...), lowest);
  }
}

// Squaring exp(x / 2) reaches the subnormal results that the instruction would flush.
__device__ __forceinline__ float exp(float x) {
  const float root = exp2_normal(x * (log2_e / 2));
  return root * root;
}

}  // namespace cuspec::approx
