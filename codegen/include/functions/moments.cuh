// The reducer of the norms: a row's mean, and its squared distances from that. Variances merge by
// Chan's rule. Unless Centered, the mean counts as zero. Short allows approximate instructions.
#pragma once

#include "approx.cuh"
#include "collective.cuh"

namespace cuspec::reducers {

template <class Real, bool Centered>
struct MomentsState {
  Real squares, count, mean;
};
template <class Real>
struct MomentsState<Real, false> {
  Real squares;
};

template <class Real, bool Centered, bool Short>
struct Moments {
  static constexpr bool may_rescale = true, is_commutative = !Centered, merges_lanes = false;
  using State = MomentsState<Real, Centered>;

  static constexpr Real large = static_cast<Real>(sizeof(Real) == 4 ? 0x1p90 : 0x1p600);

  Real eps = 0;
  Real scale = 1;  // a power of two that keeps the squares in range
  State state = start();
  Real variance = 0, center = 0, factor = 0;

  static __device__ __forceinline__ State start() { return {}; }

  static __device__ __forceinline__ Real share(Real part, Real whole) {
    if constexpr (Short) {
      return part * approx::reciprocal_normal(whole);
    } else {
      return part / whole;
    }
  }

  // Sums of distances from a pack's first value: so few cannot cancel much, and equal values get an
  // exact mean.
  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    if (!at.has(0)) return;
    const Real origin = Centered ? x[0] * scale : Real{0};
    Real sum = 0, squares = 0;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!at.has(lane)) continue;
      const Real distance = Centered ? fma(x[lane], scale, -origin) : x[lane] * scale;
      sum += distance;
      squares = fma(distance, distance, squares);
    }
    if constexpr (Centered) {
      const auto count = static_cast<Real>(at.count);
      const Real offset = at.is_whole() ? sum * (Real{1} / Lanes) : share(sum, count);
      state = merge(state, {fma(-offset, sum, squares), count, origin + offset});
    } else {
      state.squares += squares;
    }
  }

  // Merging means and spreads never subtracts two large sums.
  static __device__ __forceinline__ State merge(State a, State b) {
    if constexpr (Centered) {
      const Real count = a.count + b.count;
      const Real gap = b.mean - a.mean;
      const Real move = gap * share(b.count, fmax(count, Real{1}));
      const Real mean = a.count == 0 ? b.mean : a.mean + move;
      return {a.squares + b.squares + move * a.count * gap, count, mean};
    } else {
      return {a.squares + b.squares};
    }
  }

  __device__ __forceinline__ Real mean() const {
    if constexpr (Centered) {
      return state.mean;
    } else {
      return 0;
    }
  }

  // Takes a scale that brings the squares back into range, if they are out of it.
  __device__ __forceinline__ bool rescale() {
    // A mean among the subnormals has lost bits, which a small eps would magnify.
    const bool is_faint = state.squares == 0 && fabs(mean()) < 1 / large;
    if (!(state.squares < math::infinity<Real>())) {
      scale = 1 / large;
    } else if (Centered && !Short && is_faint && eps >= 1 / large && eps < 1) {
      scale = Real{0x1p60};
    } else if (state.squares + fabs(eps) < 1 / large && fabs(mean()) < 1) {
      scale = large;
    } else {
      return false;
    }
    return true;
  }

  __device__ __forceinline__ void finish(size_t columns) {
    const Real spread = share(state.squares, static_cast<Real>(columns));
    variance = spread / scale / scale;
    // Scaled down, eps may vanish; a row of equal values still needs it.
    const Real total = spread == 0 && scale < 1 ? eps : spread + eps * scale * scale;
    factor = Short ? rsqrt(total) : 1 / sqrt(total);
    center = mean();
    if (scale < 1) {  // which would flush the row's small elements to zero
      factor *= 4 * scale;
      center *= large / 4;
      scale = Real{0.25};
    }
  }

  // 1 / sqrt(variance + eps)
  __device__ __forceinline__ Real inverse() const { return factor * scale; }

  // (x - mean) / sqrt(variance + eps)
  __device__ __forceinline__ Real normalized(Real x) const {
    return (Centered ? fma(x, scale, -center) : x * scale) * factor;
  }
};

}  // namespace cuspec::reducers
