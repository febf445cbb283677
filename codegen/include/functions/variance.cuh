// The reducer of a row's mean and variance.
#pragma once

#include "moments.cuh"

namespace cuspec::reducers {

// The state for squares around the mean.
template <class Real, bool Approximate>
struct Deviations {
  static constexpr bool is_centered = true;
  Real squares, count, mean;

  // Chan's parallel rule never subtracts two large sums, so it does not cancel.
  static __device__ __forceinline__ Deviations merge(Deviations a, Deviations b) {
    const Real count = a.count + b.count;
    const Real delta = b.mean - a.mean;
    const Real weight = divide<Approximate>(b.count, fmax(count, Real{1}));
    const Real mean = a.count == 0 ? b.mean : fma(delta, weight, a.mean);
    return {fma(delta * weight * a.count, delta, a.squares + b.squares), count, mean};
  }

  // A pack is summed as deviations from its first value. So few terms cannot cancel much, and equal
  // values get an exact mean.
  template <int Lanes, class Place>
  static __device__ __forceinline__ Deviations
  of(Values<Real, Lanes> x, const Place& at, Real scale) {
    const Real origin = x[0] * scale;
    Real sum = 0, squares = 0;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!at.has(lane)) continue;
      const Real deviation = fma(x[lane], scale, -origin);
      sum += deviation;
      squares = fma(deviation, deviation, squares);
    }
    const auto count = static_cast<Real>(at.count);
    const Real offset = at.is_full() ? sum * (Real{1} / Lanes) : divide<Approximate>(sum, count);
    return {fma(-offset, sum, squares), count, origin + offset};
  }
};

template <class Real>
using Variance = Moments<Real, Deviations, /*Approximate=*/false>;
template <class Real>
using ApproxVariance = Moments<Real, Deviations, /*Approximate=*/true>;

}  // namespace cuspec::reducers
