// Integer arithmetic that is defined for every input: it wraps, and x / 0 is 0.
#pragma once

#include "approx.cuh"

namespace cuspec::integer {

// Unsigned, and wide enough not to be promoted to int, whose overflow is undefined.
template <class T>
__device__ __forceinline__ auto modular(T x) {
  return static_cast<typename UnsignedOfSize<(sizeof(T) < 4 ? 4 : sizeof(T))>::type>(x);
}

template <class T>
__device__ __forceinline__ bool is_negative(T x) {
  return x != 0 && !(x > 0);  // x < 0 draws a warning for unsigned types
}

template <class T>
__device__ __forceinline__ T add(T a, T b) {
  return static_cast<T>(modular(a) + modular(b));
}

template <class T>
__device__ __forceinline__ T sub(T a, T b) {
  return static_cast<T>(modular(a) - modular(b));
}

template <class T>
__device__ __forceinline__ T mul(T a, T b) {
  return static_cast<T>(modular(a) * modular(b));
}

template <class T>
__device__ __forceinline__ T neg(T x) {
  return sub<T>(0, x);
}

// By two additions, which are faster than the conversion.
__device__ __forceinline__ float short_to_float(int x) {
  return from_bits<float>(0x4b400000 + x) - 0x1.8p23f;
}

template <class T>
__device__ __forceinline__ T div(T a, T b) {
  if constexpr (sizeof(T) <= 2) {
    // The factor lifts a whole quotient clear of the rounding errors, and no other to the next.
    const float inverse = approx::reciprocal_normal(short_to_float(b));
    const float quotient = short_to_float(a) * (1 + 0x1p-20f) * inverse;
    return static_cast<T>(static_cast<int>(b == 0 ? 0.0f : quotient));
  } else {
    if (b == 0) return 0;
    if (is_negative(b) && b == static_cast<T>(-1)) return neg(a);  // the lowest value overflows
    return static_cast<T>(a / b);
  }
}

template <class T>
__device__ __forceinline__ T abs(T x) {
  return is_negative(x) ? neg(x) : x;
}

template <class T>
__device__ __forceinline__ T sign(T x) {
  return static_cast<T>(x > 0 ? 1 : x == 0 ? 0 : -1);
}

// -1, 0 or 1 as `whole` is below, at or above `real`, or NaN. A double holds each of the two parts.
template <class Real>
__device__ __forceinline__ Real compare(long long whole, Real real) {
  const long long low = whole % 2048;
  return static_cast<Real>(math::sign(static_cast<double>(whole - low) - real + low));
}

template <class T>
__device__ __forceinline__ T minimum(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__device__ __forceinline__ T maximum(T a, T b) {
  return a > b ? a : b;
}

}  // namespace cuspec::integer
