// Random numbers that follow from a seed and an element's position alone, and stochastic rounding.
#pragma once

#include "collective.cuh"
#include "math.cuh"

namespace cuspec::random {

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
__device__ __forceinline__ Values<unsigned int, 4> philox(
    Values<unsigned int, 4> counter, unsigned long long key) {
  auto low_key = static_cast<unsigned int>(key), high_key = static_cast<unsigned int>(key >> 32);
#pragma unroll
  for (int turn = 0; turn < 10; ++turn, low_key += 0x9e3779b9u, high_key += 0xbb67ae85u) {
    const unsigned long long first = 0xd2511f53ull * counter[0];
    const unsigned long long second = 0xcd9e8d57ull * counter[2];
    counter = {
        {static_cast<unsigned int>(second >> 32) ^ counter[1] ^ low_key,
         static_cast<unsigned int>(second),
         static_cast<unsigned int>(first >> 32) ^ counter[3] ^ high_key,
         static_cast<unsigned int>(first)}};
  }
  return counter;
}

// Multiples of 2^-24 below 1, for the elements from `first` on. Four neighbours share a counter.
template <class Real, int Lanes>
__device__ __forceinline__ Values<Real, Lanes> uniform(
    long long seed, unsigned int stream, size_t first) {
  constexpr int counters = (Lanes + 3) / 4;
  unsigned int words[4 * counters + 4]{};
  const auto draw = [&](int place) {
    const unsigned long long four = first / 4 + place;
    const Values<unsigned int, 4> drawn = philox(
        {{static_cast<unsigned int>(four), static_cast<unsigned int>(four >> 32), stream, 0}},
        static_cast<unsigned long long>(seed));
#pragma unroll
    for (int i = 0; i < 4; ++i) words[4 * place + i] = drawn[i];
  };
#pragma unroll
  for (int place = 0; place < counters; ++place) draw(place);
  if (first % 4 != 0) {
    if (Lanes > 1) draw(counters);
#pragma unroll
    for (int shift = 1; shift < 4; shift *= 2) {
#pragma unroll
      for (int i = 0; i + shift < Lanes + 3; ++i)
        words[i] = first & shift ? words[i + shift] : words[i];
    }
  }
  Values<Real, Lanes> shares;
#pragma unroll
  for (int i = 0; i < Lanes; ++i) shares[i] = static_cast<Real>(words[i] >> 8) * Real{0x1p-24};
  return shares;
}

// One of x's two neighbours in a format, and the nearer one more often, so that the mean is x. The
// rounding that follows changes it only if it overflows.
template <int MantissaBits, int LowestExponent, class Real>
__device__ __forceinline__ Real dither(Real x, Real noise) {
  using Word = Bits<Real>;
  constexpr int own_bits = sizeof(Real) == 4 ? 23 : 52, bias = sizeof(Real) == 4 ? 127 : 1023;
  if constexpr (LowestExponent > 1 - bias) {
    const auto power = [](int exponent) {
      return from_bits<Real>(Word(bias + exponent) << own_bits);
    };
    if (fabs(x) < power(LowestExponent)) {  // among the format's subnormals
      const Real steps = fabs(x) * power(-LowestExponent) * power(MantissaBits),
                 below = floor(steps);
      const Real chosen = noise < steps - below ? below + 1 : below;
      return copysign(chosen * power(-MantissaBits) * power(LowestExponent), x);
    }
  }
  constexpr Word dropped = (Word{1} << (own_bits - MantissaBits)) - 1;
  const auto threshold = static_cast<Word>(noise * static_cast<Real>(dropped + 1));
  return math::is_nan(x) ? x : from_bits<Real>((to_bits(x) + (dropped - threshold)) & ~dropped);
}

}  // namespace cuspec::random
