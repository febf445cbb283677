// RMS and layer normalization. Variances merge by Chan's rule.
#pragma once

#include "approx.cuh"
#include "rows.cuh"

namespace cuspec {

// (x - mean) / sqrt(variance + eps) * weight + bias; unless Centered, the mean counts as zero.
template <class T, bool Centered>
struct Norm {
  using Real = Accumulator<T>;
  static constexpr bool may_overflow = true;
  struct State {
    Real count, mean, squares;  // the sum of squared distances from the mean
  };
  struct Summary {
    Real mean, factor;
  };

  const T* weight;  // either may be null
  const T* bias;
  Real eps;

  static __device__ __forceinline__ State start() { return {0, 0, 0}; }

  // Sums of distances from a batch's first value: so few cannot cancel much, and equal values
  // get an exact mean.
  struct Tally {
    Real origin, count, sum, squares;
  };

  static __device__ __forceinline__ Tally open(Real first) {
    return {Centered ? first : Real{0}, 0, 0, 0};
  }

  template <int Lanes>
  static __device__ __forceinline__ void add(Tally& tally, const Values<Real, Lanes>& x) {
    tally.count += Lanes;
#pragma unroll
    for (const Real value : x.of) {
      const Real distance = value - tally.origin;
      tally.sum += distance;
      tally.squares = fma(distance, distance, tally.squares);
    }
  }

  static __device__ __forceinline__ State close(Tally tally) {
    const Real offset = Centered ? share(tally.sum, fmax(tally.count, Real{1})) : Real{0};
    return {
        tally.count, tally.origin + offset,
        Centered ? fma(-offset, tally.sum, tally.squares) : tally.squares};
  }

  static __device__ __forceinline__ Real share(Real part, Real whole) {
    if constexpr (sizeof(T) <= 2) {
      return part * approx::reciprocal_normal(whole);
    } else {
      return part / whole;
    }
  }

  // Merging means and spreads never subtracts two large sums.
  static __device__ __forceinline__ State merge(State a, State b) {
    if constexpr (Centered) {
      const Real count = a.count + b.count;
      const Real gap = b.mean - a.mean;
      const Real move = gap * share(b.count, fmax(count, Real{1}));
      const Real mean = a.count == 0 ? b.mean : a.mean + move;
      return {count, mean, a.squares + b.squares + move * a.count * gap};
    } else {
      return {0, 0, a.squares + b.squares};
    }
  }

  template <int Lanes>
  __device__ __forceinline__ bool keeps_aligned() const {
    return is_aligned<Lanes>(weight) && is_aligned<Lanes>(bias);
  }

  // A power of two that brings the squares back into range, or 1 if they are in it.
  __device__ __forceinline__ Real rescaling(State state) const {
    constexpr Real large = static_cast<Real>(sizeof(Real) == 4 ? 0x1p90 : 0x1p600);
    if (!(state.squares < math::infinity<Real>())) return 1 / large;
    // A mean among the subnormals has lost bits, which a small eps would magnify.
    const bool is_faint = state.squares == 0 && fabs(state.mean) < 1 / large;
    if (Centered && sizeof(T) >= 4 && is_faint && eps >= 1 / large && eps < 1) return Real{0x1p60};
    return state.squares + eps < 1 / large && fabs(state.mean) < 1 ? large : Real{1};
  }

  __device__ __forceinline__ Summary summarize(State state, size_t columns, Real scale) const {
    const Real variance = share(state.squares, static_cast<Real>(columns));
    // Scaled down, eps may vanish; a row of equal values still needs it.
    const Real total = variance == 0 && scale < 1 ? eps : variance + eps * scale * scale;
    return {state.mean, sizeof(T) <= 2 ? rsqrt(total) : 1 / sqrt(total)};
  }

  template <int Lanes>
  __device__ __forceinline__ void apply(Values<Real, Lanes>& x, Summary row, size_t column) const {
    const auto weights = widen_lanes<Real>(load_or<Lanes>(weight, column, 1.0f));
    const auto biases = widen_lanes<Real>(load_or<Lanes>(bias, column, -0.0f));
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const Real normed = (x.of[lane] - row.mean) * row.factor;
      x.of[lane] =
          Centered ? fma(normed, weights.of[lane], biases.of[lane]) : normed * weights.of[lane];
    }
  }

  template <int Lanes>
  static __device__ __forceinline__ auto load_or(const T* row, size_t column, float otherwise) {
    Pack<T, Lanes> pack{};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) pack.set(lane, cast<T>(otherwise));
    return row ? load<Lanes>(row + column) : pack;
  }
};

template <Overflow rule = Overflow::standard, class T>
__device__ __forceinline__ void rms_norm(
    size_t n, size_t columns, const T* x, const T* weight, Accumulator<T> eps, T* out) {
  for_each_row<rule>(n, columns, x, out, Norm<T, false>{weight, nullptr, eps});
}

template <Overflow rule = Overflow::standard, class T>
__device__ __forceinline__ void layer_norm(
    size_t n, size_t columns, const T* x, const T* weight, const T* bias, Accumulator<T> eps,
    T* out) {
  for_each_row<rule>(n, columns, x, out, Norm<T, true>{weight, bias, eps});
}

}  // namespace cuspec
