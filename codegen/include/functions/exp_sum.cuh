// The reducer of online softmax: a running maximum, and the sum of exp(x - maximum).
#pragma once

#include "approx.cuh"
#include "reducers.cuh"

namespace cuspec::reducers {

template <class Real>
struct ExpSum : Plain {
  struct State {
    Real peak, sum;
  };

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
    x = at.masked(x, -math::infinity<Real>());
    Real peak = state.peak;
#pragma unroll
    for (const Real value : x.of) peak = math::maximum(peak, value);
    const Real shift = base(peak);
    state = {peak, state.sum * summand(state.peak - shift)};
#pragma unroll
    for (const Real value : x.of) state.sum += summand(value - shift);
  }

  static __device__ __forceinline__ State merge(State a, State b) {
    const State high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    const Real sum = fma(low.sum, summand(low.peak - base(high.peak)), high.sum);
    return {math::maximum(a.peak, b.peak), sum};
  }

  __device__ __forceinline__ Real peak() const { return state.peak; }
  // A row of nothing but -inf has the NaN of -inf - -inf.
  __device__ __forceinline__ Real sum() const { return state.sum + (state.peak - state.peak); }
};

}  // namespace cuspec::reducers
