// The reducer of the norms: the sum of a row's squares, scaled so that it stays in range.
// Approximate allows the approximate reciprocal and rsqrt instructions.
#pragma once

#include "approx.cuh"
#include "collective.cuh"
#include "math.cuh"

namespace cuspec::reducers {

template <bool Approximate, class Real>
__device__ __forceinline__ Real divide(Real a, Real b) {
  if constexpr (Approximate) {
    return a * approx::reciprocal_normal(b);
  } else {
    return a / b;
  }
}

// The state for squares around zero. variance.cuh has the one around the mean.
template <class Real, bool Approximate>
struct Squares {
  static constexpr bool is_centered = false;
  static constexpr Real mean = 0;
  Real squares;

  static __device__ __forceinline__ Squares merge(Squares a, Squares b) {
    return {a.squares + b.squares};
  }

  template <int Lanes, class Place>
  static __device__ __forceinline__ Squares of(Values<Real, Lanes> x, const Place& at, Real scale) {
    Real squares = 0;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) squares = fma(x[lane] * scale, x[lane] * scale, squares);
    }
    return {squares};
  }
};

template <class Number, template <class, bool> class Sums, bool Approximate>
struct Moments {
  using Real = Number;
  using State = Sums<Real, Approximate>;
  static constexpr bool is_centered = State::is_centered;
  static constexpr bool may_rescale = true, is_commutative = !is_centered, merges_lanes = false;
  static constexpr Real large = static_cast<Real>(sizeof(Real) == 4 ? 0x1p90 : 0x1p600);

  Real eps = 0;
  Real scale = 1;  // a power of two that keeps the squares in range
  State state = start();
  Real variance = 0, center = 0, factor = 0;

  static __device__ __forceinline__ State start() { return {}; }
  static __device__ __forceinline__ State merge(State a, State b) { return State::merge(a, b); }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    if (at.has(0)) state = merge(state, State::of(x, at, scale));
  }

  __device__ __forceinline__ Real mean() const { return state.mean; }

  // If the squares overflowed or underflowed, sets a scale that avoids it and returns true.
  __device__ __forceinline__ bool rescale() {
    if (scale != 1) return false;
    // A mean among the subnormals has lost bits, which a small eps would magnify.
    const bool is_tiny = state.squares == 0 && fabs(mean()) < 1 / large;
    if (!(state.squares < math::infinity<Real>())) {
      scale = 1 / large;
    } else if (is_centered && !Approximate && is_tiny && eps >= 1 / large && eps < 1) {
      scale = Real{0x1p60};
    } else if (state.squares + fabs(eps) < 1 / large && fabs(mean()) < 1) {
      scale = large;
    } else {
      return false;
    }
    return true;
  }

  static __device__ __forceinline__ Real inverse_root(Real x) {
    return Approximate ? rsqrt(x) : 1 / sqrt(x);
  }

  __device__ __forceinline__ void finish(size_t columns) {
    const Real scaled_variance = divide<Approximate>(state.squares, static_cast<Real>(columns));
    variance = scaled_variance / scale / scale;
    // A scaled-down eps may underflow, but a row of equal values still needs it.
    const Real total =
        scaled_variance == 0 && scale < 1 ? eps : fma(eps * scale, scale, scaled_variance);
    factor = inverse_root(total);
    center = mean();
    // A scale this small would flush x's small elements to zero, so the factor takes most of it.
    if (scale < 1) {
      factor *= 4 * scale;
      center *= large / 4;
      scale = Real{0.25};
    }
  }

  // 1 / sqrt(variance + eps)
  __device__ __forceinline__ Real inverse() const { return factor * scale; }

  // (x - mean) / sqrt(variance + eps)
  __device__ __forceinline__ Real normalized(Real x) const {
    return (is_centered ? fma(x, scale, -center) : x * scale) * factor;
  }
};

template <class Real>
using MeanSquare = Moments<Real, Squares, /*Approximate=*/false>;
template <class Real>
using ApproxMeanSquare = Moments<Real, Squares, /*Approximate=*/true>;

}  // namespace cuspec::reducers
