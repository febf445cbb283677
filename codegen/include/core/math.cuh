// Functions on float and double that CUDA lacks, or defines differently.
#pragma once

#include "pack.cuh"

namespace cuspec::math {

template <class T>
__device__ __forceinline__ T infinity() {
  return from_bits<float>(0x7f800000u);
}

template <class T>
__device__ __forceinline__ T quiet_nan() {
  return from_bits<float>(0x7fc00000u);
}

template <class T>
__device__ __forceinline__ bool is_nan(T x) {
  return x != x;
}

// NaN propagates, and -0 is below +0.
template <class T>
__device__ __forceinline__ T minimum(T a, T b) {
  if (a == b) return from_bits<T>(to_bits(a) | to_bits(b));
  return a < b || a != a ? a : b;
}

template <class T>
__device__ __forceinline__ T maximum(T a, T b) {
  if (a == b) return from_bits<T>(to_bits(a) & to_bits(b));
  return a > b || a != a ? a : b;
}

#if CUSPEC_HAS(nan_min_max)
__device__ __forceinline__ float minimum(float a, float b) {
  float result;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ __forceinline__ float maximum(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
#endif

}  // namespace cuspec::math
