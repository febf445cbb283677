// Bounds, as in bounds.cuh, of the logarithms.
#pragma once

#include "approx_logarithm.cuh"
#include "bounds.cuh"

namespace cuspec::bounds {

constexpr float ln_2 = 0.693147182f;

// One instruction, after a scaling for subnormal inputs.
__device__ __forceinline__ float log2_of(float x) {
  asm("lg2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// Near 1 the instruction loses relative accuracy. There, log((1 + s) / (1 - s)) = 2 atanh(s).
__device__ __forceinline__ Bounds logarithm(float s, float log2_of_x, bool in_base_2) {
  const float series = s * approx::polynomial(s * s, 2.0f, 0.6666778f, 0.3989352f, 0.31440127f);
  if (in_base_2) return around(fabsf(s) < 0.25f ? series * approx::log2_e : log2_of_x, 6);
  return around(fabsf(s) < 0.25f ? series : log2_of_x * ln_2, 6);
}

__device__ __forceinline__ float log_ratio(float x) {
  return fabsf(x) < 2.0f ? (x - 1.0f) * approx::reciprocal_normal(x + 1.0f) : 1.0f;
}

__device__ __forceinline__ Bounds log(float x) {
  return logarithm(log_ratio(x), log2_of(x), /*in_base_2=*/false);
}

__device__ __forceinline__ Bounds log2(float x) {
  return logarithm(log_ratio(x), log2_of(x), /*in_base_2=*/true);
}

__device__ __forceinline__ Bounds log1p(float x) {
  const float s = fabsf(x) < 1.0f ? x * approx::reciprocal_normal(x + 2.0f) : 1.0f;
  return logarithm(s, approx::log2_normal(x + 1.0f), /*in_base_2=*/false);
}

}  // namespace cuspec::bounds

namespace cuspec::on_doubt {

// Where 1 + x is inexact, log1p(x) rounds to x and is never in doubt.
__device__ __forceinline__ double log1p(double x) { return log(1 + x); }

}  // namespace cuspec::on_doubt
