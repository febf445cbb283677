// What a pass over a row gathers. A reducer adds each pack of a thread to its state, and the
// threads' states are then merged. `at` says which of a pack's lanes count.
#pragma once

#include "collective.cuh"
#include "math.cuh"

namespace cuspec::reducers {

// For those that need no second try, and nothing done at the end.
struct Plain {
  static constexpr bool may_rescale = false;
  static constexpr bool is_commutative = true;  // whether merge(a, b) has the bits of merge(b, a)
  static constexpr bool merges_lanes = false;   // whether it has a faster way than pair by pair

  __device__ __forceinline__ bool rescale() { return false; }
  __device__ __forceinline__ void finish(size_t) {}
};

template <class Real, class Operation>
struct Fold : Plain {
  Real state = start();

  static __device__ __forceinline__ Real start() { return Operation::template identity<Real>(); }
  static __device__ __forceinline__ Real merge(Real a, Real b) { return Operation::apply(a, b); }

  // As a tree, whose steps do not wait for one another.
  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
#pragma unroll
    for (int step = 1; step < Lanes; step *= 2) {
#pragma unroll
      for (int lane = 0; lane < Lanes; lane += 2 * step) {
        if (at.has(lane + step)) x[lane] = merge(x[lane], x[lane + step]);
      }
    }
    if (at.has(0)) state = merge(state, x[0]);
  }
};

struct Addition {
  template <class Real>
  static __device__ __forceinline__ Real identity() {
    return 0;
  }
  template <class Real>
  static __device__ __forceinline__ Real apply(Real a, Real b) {
    return a + b;
  }
};

template <bool Largest>
struct Extremum {
  template <class Real>
  static __device__ __forceinline__ Real identity() {
    return Largest ? -math::infinity<Real>() : math::infinity<Real>();
  }
  template <class Real>
  static __device__ __forceinline__ Real apply(Real a, Real b) {
    return Largest ? math::maximum(a, b) : math::minimum(a, b);
  }
};

template <class Real>
using Sum = Fold<Real, Addition>;
template <class Real>
using Max = Fold<Real, Extremum<true>>;
template <class Real>
using Min = Fold<Real, Extremum<false>>;

}  // namespace cuspec::reducers
