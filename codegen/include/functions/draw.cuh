// The reducer that draws a position in proportion to a row's weights.
//
// It is an exponential race: each element waits for a random time over its weight, and the first to
// arrive wins. So no sum can fall short, and the result does not depend on which thread has what.
#pragma once

#include "approx_logarithm.cuh"
#include "argmax.cuh"
#include "random.cuh"

namespace cuspec::reducers {

template <class Real>
struct Draw : ArgMax<float> {
  long long seed;
  unsigned int stream;
  size_t first;  // the position of the row's first random number

  __device__ __forceinline__ Draw(long long seed, unsigned int stream, size_t first)
      : seed(seed), stream(stream), first(first) {}

  // The log2 of the inverse of the time. Short times decide, so these use all 32 random bits.
  static __device__ __forceinline__ float speed(Real weight, unsigned int bits) {
    constexpr float below_one = 1 - 0x1p-24f;
    const float uniform = fminf(fmaf(static_cast<float>(bits), 0x1p-32f, 0x1p-33f), below_one);
    const float log_of_time = approx::log2_normal(-approx::log1p(-uniform));
    if constexpr (IsSame<Real, double>::value) {
      return static_cast<float>(log2(weight)) - log_of_time;
    } else {
      return __log2f(weight) - log_of_time;
    }
  }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> weights, const Place& at) {
    bool has_weight = false;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) has_weight |= weights[lane] > 0;
    if (!has_weight) return;  // as most packs after a top-k
    const auto bits = random::words<Lanes>(seed, stream, first + at.column);
    Values<float, Lanes> speeds;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const float own = speed(weights[lane], bits[lane]);
      speeds[lane] = weights[lane] > 0 ? own : -math::infinity<float>();
    }
    ArgMax<float>::add(speeds, at);
  }
};

}  // namespace cuspec::reducers
