// Approximations, as in approx.cuh, of expm1, log1p and softplus.
#pragma once

#include "approx.cuh"

namespace cuspec::approx {

// One instruction, which may flush a subnormal input to zero.
__device__ __forceinline__ float log2_normal(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Near zero the direct forms of expm1 and log1p cancel, so a Taylor series is used there.
__device__ __forceinline__ float expm1(float x) {
  const float series = polynomial(x, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120);
  return fabsf(x) < 0.1875f ? x * series : exp2_normal(x * log2_e) - 1.0f;
}

__device__ __forceinline__ float log1p(float x) {
  const float series = polynomial(x, 1.0f, -1.0f / 2, 1.0f / 3, -1.0f / 4, 1.0f / 5);
  return fabsf(x) < 0.09375f ? x * series : log2_normal(1.0f + x) * (1.0f / log2_e);
}

// log(1 + e) is 2 atanh(e / (2 + e)). The polynomial is a minimax fit.
__device__ __forceinline__ float softplus(float x) {
  const float decay = exp(-fabsf(x));
  const float s = decay * reciprocal_normal(decay + 2.0f);
  const float series = polynomial(s * s, 1.9999996f, 0.66676587f, 0.39572275f, 0.34348083f);
  return fmaf(s, series, fmaxf(x, 0.0f));
}

}  // namespace cuspec::approx
