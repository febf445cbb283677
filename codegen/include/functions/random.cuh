// Random numbers that depend only on a seed and an element's position, and stochastic rounding.
#pragma once

#include "collective.cuh"
#include "math.cuh"

namespace cuspec::random {

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
__device__ __forceinline__ Values<unsigned int, 4> philox(
    Values<unsigned int, 4> counter, unsigned long long key) {
  auto low_key = static_cast<unsigned int>(key), high_key = static_cast<unsigned int>(key >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9u, high_key += 0xbb67ae85u) {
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

// Random bits for the elements from `first` on. Four consecutive elements share one Philox counter.
template <int Lanes>
__device__ __forceinline__ Values<unsigned int, Lanes> words(
    long long seed, unsigned int stream, size_t first) {
  constexpr int counters = (Lanes + 3) / 4;
  unsigned int words[4 * counters + 4]{};
  const auto draw = [&](int quad) {
    const unsigned long long counter = first / 4 + quad;
    const Values<unsigned int, 4> drawn = philox(
        {{static_cast<unsigned int>(counter), static_cast<unsigned int>(counter >> 32), stream, 0}},
        static_cast<unsigned long long>(seed));
#pragma unroll
    for (int i = 0; i < 4; ++i) words[4 * quad + i] = drawn[i];
  };
#pragma unroll
  for (int quad = 0; quad < counters; ++quad) draw(quad);
  if (first % 4 != 0) {
    if (Lanes > 1) draw(counters);
#pragma unroll
    for (int shift = 1; shift < 4; shift *= 2) {
#pragma unroll
      for (int i = 0; i + shift < Lanes + 3; ++i)
        words[i] = first & shift ? words[i + shift] : words[i];
    }
  }
  Values<unsigned int, Lanes> own;
#pragma unroll
  for (int i = 0; i < Lanes; ++i) own[i] = words[i];
  return own;
}

// Uniform multiples of 2^-24 in [0, 1).
template <class Real, int Lanes>
__device__ __forceinline__ Values<Real, Lanes> uniform(
    long long seed, unsigned int stream, size_t first) {
  const Values<unsigned int, Lanes> bits = words<Lanes>(seed, stream, first);
  Values<Real, Lanes> numbers;
#pragma unroll
  for (int i = 0; i < Lanes; ++i) numbers[i] = static_cast<Real>(bits[i] >> 8) * Real{0x1p-24};
  return numbers;
}

// Stochastic rounding: one of x's two neighbours in a format, the nearer one more often, so that
// the mean is x. The conversion that follows changes the result only if it overflows.
template <int MantissaBits, int LowestExponent, class Real>
__device__ __forceinline__ Real dither(Real x, Real noise) {
  using Word = Bits<Real>;
  constexpr int real_bits = sizeof(Real) == 4 ? 23 : 52, bias = sizeof(Real) == 4 ? 127 : 1023;
  if constexpr (LowestExponent > 1 - bias) {
    const auto power = [](int exponent) {
      return from_bits<Real>(Word(bias + exponent) << real_bits);
    };
    if (fabs(x) < power(LowestExponent)) {  // among the format's subnormals
      const Real steps = fabs(x) * power(-LowestExponent) * power(MantissaBits),
                 below = floor(steps);
      const Real chosen = noise < steps - below ? below + 1 : below;
      return copysign(chosen * power(-MantissaBits) * power(LowestExponent), x);
    }
  }
  constexpr Word dropped = (Word{1} << (real_bits - MantissaBits)) - 1;
  const auto threshold = static_cast<Word>(noise * static_cast<Real>(dropped + 1));
  return math::is_nan(x) ? x : from_bits<Real>((to_bits(x) + (dropped - threshold)) & ~dropped);
}

}  // namespace cuspec::random
