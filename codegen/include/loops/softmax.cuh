// Softmax and its logarithm, by the online algorithm: a running maximum, and a sum below it.
#pragma once

#include "approx.cuh"
#include "rows.cuh"

namespace cuspec {

template <class T, bool Logarithm>
struct Softmax {
  using Real = Accumulator<T>;
  static constexpr bool may_overflow = false;
  struct State {
    Real peak, sum;  // the largest x, and the sum of exp(x - peak)
  };

  static __device__ __forceinline__ Real exponential(Real x) {
    if constexpr (sizeof(T) <= 2) {
      return approx::exp(x);
    } else {
      return exp(x);
    }
  }

  // The same for a term of a sum that is at least 1, to which subnormals add nothing.
  static __device__ __forceinline__ Real summand(Real x) {
    if constexpr (sizeof(T) <= 2) {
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

  // A tally gathers the few packs of one batch.
  using Tally = State;
  static __device__ __forceinline__ Tally open(Real first) { return {first, 0}; }
  static __device__ __forceinline__ State close(Tally tally) { return tally; }

  template <int Lanes>
  static __device__ __forceinline__ void add(Tally& tally, const Values<Real, Lanes>& x) {
    Real peak = tally.peak;
#pragma unroll
    for (const Real value : x.of) peak = fmax(peak, value);
    const Real shift = base(peak);
    tally = {peak, tally.sum * summand(tally.peak - shift)};
#pragma unroll
    for (const Real value : x.of) tally.sum += summand(value - shift);
  }

  static __device__ __forceinline__ State merge(State a, State b) {
    const State high = a.peak > b.peak ? a : b, low = a.peak > b.peak ? b : a;
    return {high.peak, fma(low.sum, summand(low.peak - base(high.peak)), high.sum)};
  }

  template <int Lanes>
  __device__ __forceinline__ bool keeps_aligned() const {
    return true;
  }

  // `sum` becomes what each entry needs of it.
  __device__ __forceinline__ State summarize(State state, size_t, Real) const {
    return {state.peak, Logarithm ? log(state.sum) : 1 / state.sum};
  }

  template <int Lanes>
  __device__ __forceinline__ void apply(Values<Real, Lanes>& x, State row, size_t) const {
#pragma unroll
    for (Real& value : x.of) {
      value = Logarithm ? value - row.peak - row.sum : exponential(value - row.peak) * row.sum;
    }
  }
};

template <Overflow rule = Overflow::standard, class T>
__device__ __forceinline__ void softmax(size_t n, size_t columns, const T* x, T* out) {
  for_each_row<rule>(n, columns, x, out, Softmax<T, false>{});
}

template <Overflow rule = Overflow::standard, class T>
__device__ __forceinline__ void log_softmax(size_t n, size_t columns, const T* x, T* out) {
  for_each_row<rule>(n, columns, x, out, Softmax<T, true>{});
}

}  // namespace cuspec
