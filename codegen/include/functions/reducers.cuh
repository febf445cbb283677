// Reductions over a row. Each thread adds its packs to a reducer's state, and the threads' states
// are then merged. `at` says which of a pack's lanes lie inside the row.
#pragma once

#include "collective.cuh"
#include "math.cuh"

namespace cuspec::reducers {

// The base of reducers that never repeat a pass and have no final step.
struct SinglePass {
  static constexpr bool may_rescale = false;
  static constexpr bool is_commutative = true;  // whether merge(a, b) has the bits of merge(b, a)
  static constexpr bool merges_lanes = false;   // whether its merge_lanes beats merging by pairs

  __device__ __forceinline__ bool rescale() { return false; }
  __device__ __forceinline__ void finish(size_t) {}
};

template <class Real, class Operation>
struct Fold : SinglePass {
  Real state = start();

  static __device__ __forceinline__ Real start() { return Operation::template identity<Real>(); }
  static __device__ __forceinline__ Real merge(Real a, Real b) { return Operation::apply(a, b); }

  // The lanes are combined as a tree, so that the steps of one level are independent.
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
    if constexpr (is_floating<Real>) {
      return a + b;
    } else {  // it wraps, which for a signed type C++ leaves undefined
      return static_cast<Real>(static_cast<unsigned long long>(a) + b);
    }
  }
};

template <bool Largest>
struct Extremum {
  template <class Real>
  static __device__ __forceinline__ Real identity() {
    if constexpr (is_floating<Real>) {
      return Largest ? -math::infinity<Real>() : math::infinity<Real>();
    } else {
      return Largest ? Range<Real>::lowest : Range<Real>::highest;
    }
  }
  template <class Real>
  static __device__ __forceinline__ Real apply(Real a, Real b) {
    return Largest ? math::maximum(a, b) : math::minimum(a, b);
  }
};

template <class Real>
using Sum = Fold<Real, Addition>;
template <class Real>
using Max = Fold<Real, Extremum</*Largest=*/true>>;
template <class Real>
using Min = Fold<Real, Extremum</*Largest=*/false>>;

}  // namespace cuspec::reducers
