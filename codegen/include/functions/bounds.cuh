// For an f16 or bf16 argument, two floats between which a function's exact value lies. Errors are
// relative, in units of 2^-24, and polynomials are minimax fits. Where the two round differently,
// a function of the namespace on_doubt decides. It needs 40 good bits rather than 53, and is
// written to take few registers from the loop that calls it.
#pragma once

#include "convert.cuh"

namespace cuspec {

// `inner` is the bound nearer to zero.
struct Bounds {
  float inner, outer;
};

}  // namespace cuspec

namespace cuspec::bounds {

constexpr float unit = 0x1p-24f;
constexpr float exp_growth = 1.125f;  // how much the error of exp(x) grows for each unit of |x|

// `error` must be even. Rounding up keeps the bounds apart among subnormals too, where the results
// of SiLU and GELU lie just above a rounding midpoint.
__device__ __forceinline__ Bounds around(float y, int error) {
  return {__fmul_ru(y, 1 - error * unit), __fmul_ru(y, 1 + error * unit)};
}

// Bounds for an exponential, whose error grows with its argument. Beyond 256 the result is 0 or
// inf, so the growth stops there.
__device__ __forceinline__ Bounds around(float y, int error, float argument, float growth) {
  const float magnitude = fminf(fabsf(argument), 256.0f);
  return {
      __fmul_ru(y, fmaf(magnitude, -growth * unit, 1 - error * unit)),
      __fmul_ru(y, fmaf(magnitude, growth * unit, 1 + error * unit))};
}

}  // namespace cuspec::bounds
