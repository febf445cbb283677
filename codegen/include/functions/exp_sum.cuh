// The reducer of online softmax: a running maximum, and the sum of exp(x - maximum).
#pragma once

#include "approx.cuh"
#include "reducers.cuh"
#include "team.cuh"

namespace cuspec::reducers {

template <class Real>
struct ExpSum : Plain {
  struct State {
    Real peak, sum;
  };

  static constexpr bool merges_lanes = true;
  State state = start();

  // For a term of a sum that is at least 1, to which subnormals add nothing.
  static __device__ __forceinline__ Real summand(Real x) {
    if constexpr (sizeof(Real) == 4) {
      return approx::exp2_normal(x * approx::log2_e);
    } else {
      return exp(x);
    }
  }

  // Where all entries so far are masked, -inf - peak must not be NaN.
  static __device__ __forceinline__ Real base(Real peak) {
    return peak == -math::infinity<Real>() ? Real{0} : peak;
  }

  static __device__ __forceinline__ State start() { return {-math::infinity<Real>(), 0}; }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    Real peak = state.peak;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) peak = math::maximum(peak, x[lane]);
    }
    const Real shift = base(peak);
    state = {peak, state.sum * summand(state.peak - shift)};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) state.sum += summand(x[lane] - shift);
    }
  }

  static __device__ __forceinline__ State merge(State a, State b) {
    const State high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    const Real sum = fma(low.sum, summand(low.peak - base(high.peak)), high.sum);
    return {math::maximum(a.peak, b.peak), sum};
  }

  // With the maximum known first, each lane rescales its sum once.
  static __device__ __forceinline__ State merge_lanes(State own, unsigned int count) {
    const Real peak = cuspec::merge_lanes<Max<Real>>(own.peak, count);
    return {peak, cuspec::merge_lanes<Sum<Real>>(own.sum * summand(own.peak - base(peak)), count)};
  }

  __device__ __forceinline__ Real peak() const { return state.peak; }
  // A row of nothing but -inf has the NaN of -inf - -inf.
  __device__ __forceinline__ Real sum() const { return state.sum + (state.peak - state.peak); }
};

}  // namespace cuspec::reducers
