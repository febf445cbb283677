// The reducer of online softmax: a running maximum, and the sum of exp(x - maximum).
#pragma once

#include "approx.cuh"
#include "reducers.cuh"
#include "team.cuh"

namespace cuspec::reducers {

template <class Real>
struct ExpSum : SinglePass {
  struct State {
    Real peak, sum;
  };

  static constexpr bool merges_lanes = true;
  State state = start();

  // exp(x) as a term of the sum. The sum is at least 1, so subnormal terms may be flushed to zero.
  static __device__ __forceinline__ Real exp_term(Real x) {
    if constexpr (sizeof(Real) == 4) {
      return approx::exp2_normal(x * approx::log2_e);
    } else {
      return exp(x);
    }
  }

  // What to subtract before exp: 0 while all elements are -inf, since -inf - -inf is NaN.
  static __device__ __forceinline__ Real shift_for(Real peak) {
    return peak == -math::infinity<Real>() ? Real{0} : peak;
  }

  static __device__ __forceinline__ State start() { return {-math::infinity<Real>(), 0}; }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    gather</*IsFirst=*/false>(x, at);
  }

  template <bool IsFirst, int Lanes, class Place>
  __device__ __forceinline__ void gather(Values<Real, Lanes> x, const Place& at) {
    Real peak = state.peak;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) peak = math::maximum(peak, x[lane]);
    }
    const Real shift = shift_for(peak);
    state = {peak, IsFirst ? 0 : state.sum * exp_term(state.peak - shift)};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) state.sum += exp_term(x[lane] - shift);
    }
  }

  static __device__ __forceinline__ State merge(State a, State b) {
    const State high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    const Real sum = fma(low.sum, exp_term(low.peak - shift_for(high.peak)), high.sum);
    return {math::maximum(a.peak, b.peak), sum};
  }

  // The lanes agree on the maximum first, so that each rescales its sum only once.
  static __device__ __forceinline__ State merge_lanes(State own, unsigned int count) {
    const Real peak = cuspec::merge_lanes<Max<Real>>(own.peak, count);
    return {
        peak,
        cuspec::merge_lanes<Sum<Real>>(own.sum * exp_term(own.peak - shift_for(peak)), count)};
  }

  __device__ __forceinline__ Real peak() const { return state.peak; }
  // peak - peak makes the sum NaN for a row of only -inf, as exp(x - max) would.
  __device__ __forceinline__ Real sum() const { return state.sum + (state.peak - state.peak); }
};

// Adding a pack gives the bits that merging its own state would, whichever thread has it.
template <class Real>
struct PackwiseExpSum : ExpSum<Real> {
  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    ExpSum<Real> own;
    own.template gather</*IsFirst=*/true>(x, at);
    this->state = ExpSum<Real>::merge(this->state, own.state);
  }
};

}  // namespace cuspec::reducers
