// The reducer of a norm's backward: the moments of x and the sum of a * normalized(x), in one pass.
//
// It takes plain sums of d = x - center, with the center at 0, and normalizes them afterwards. That
// is accurate if the mean is small beside the deviation, and all sums are in range. For any other
// row it moves the center or changes the scale, and asks for the pass again.
#pragma once

#include "unfused_sum.cuh"
#include "variance.cuh"

namespace cuspec::reducers {

template <class Moments>
struct Projection : Moments {
  using Real = typename Moments::Real;
  using Moments::is_centered, Moments::large, Moments::center, Moments::factor, Moments::scale;
  enum { squares, products, offset, factors };  // the sums of d^2, a d, d / columns and a
  static constexpr int sums = is_centered ? 4 : 2;
  static constexpr int most_moves = 2;  // the second takes the center to the nearest number
  static constexpr bool is_commutative = true;
  using State = Values<Real, sums>;

  State state = start();
  size_t columns;
  Real share;  // of one column in a mean
  int moves = 0;
  bool is_normalized = false;  // whether the moments are final, and d is normalized(x)
  Real sum = 0;                // of a * normalized(x)

  __device__ __forceinline__ Projection(Real eps, size_t count)
      : Moments{eps}, columns(count), share(1 / static_cast<Real>(count)) {
    factor = 1;
  }

  static __device__ __forceinline__ State start() { return {}; }
  static __device__ __forceinline__ State merge(State a, State b) {
#pragma unroll
    for (int i = 0; i < sums; ++i) a[i] += b[i];
    return a;
  }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(
      Values<Real, Lanes> x, Values<Real, Lanes> a, const Place& at) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!at.has(lane)) continue;
      const Real d = this->normalized(x[lane]);
      state[squares] = fma(d, d, state[squares]);
      state[products] = fma(a[lane], d, state[products]);
      if constexpr (is_centered) {
        state[offset] = fma(d, share, state[offset]);
        state[factors] = UnfusedAddition::apply(state[factors], a[lane]);
      }
    }
  }

  __device__ __forceinline__ Real sum_of_factors() const { return state[factors]; }

  __device__ __forceinline__ Real centered_products() const {
    if constexpr (is_centered) {
      return fma(-state[offset], state[factors], state[products]);
    } else {
      return state[products];
    }
  }

  // It may be called again after the same pass, since neighbouring teams repeat theirs together.
  __device__ __forceinline__ bool rescale() {
    if (is_normalized) return false;
    Moments::state.squares = state[squares];
    if constexpr (is_centered) {
      const Real step = state[offset], moment = step * static_cast<Real>(columns);
      const Real deviations = fma(-step, moment, state[squares]);
      const bool is_near = 4 * step * moment <= deviations;
      if (!is_near && fabs(step) < math::infinity<Real>() && moves < most_moves) {
        center += step, ++moves;
        return true;
      }
      Moments::state.squares = deviations < 0 ? 0 : deviations;
      Moments::state.mean = center + step;
    }
    if (Moments::rescale()) {
      center = 0, moves = 0;
      return true;
    }
    const Real size = fabs(centered_products());
    if (scale == 1 && size > 1 / large && size < large) return false;
    Moments::finish(columns);
    return is_normalized = true;
  }

  __device__ __forceinline__ void finish(size_t) {
    sum = is_normalized ? state[products] : centered_products();
    if (is_normalized) return;
    // As Moments::finish, for a scale of 1.
    this->variance = Moments::state.squares * share;
    factor = Moments::inverse_root(this->variance + this->eps);
    center = this->mean();
    sum *= factor;
  }
};

}  // namespace cuspec::reducers
