// Correct rounding to 16 bits, by Ziv's strategy. A formula first computes a lower and an upper
// bound in float. If both round to one value, that is the result. The rare lanes that remain in
// doubt are settled by computing them again in double.
#pragma once

#include "bounds.cuh"
#include "elementwise.cuh"

namespace cuspec {

// The slow path is not inlined, so that the loop around it stays short.
template <class T, class Formula>
__device__ __noinline__ unsigned int settle_pair(
    unsigned int inputs, unsigned int low, unsigned int high) {
#pragma unroll 1
  for (unsigned int doubts = low ^ high; doubts != 0;) {
    const int shift = doubts & 0xffff ? 0 : 16;
    const float x = cast<float>(from_bits<T>(static_cast<unsigned short>(inputs >> shift)));
    const unsigned int result = to_bits(cast<T>(Formula{}(x)));
    low = (low & ~(0xffffu << shift)) | result << shift;
    doubts &= ~(0xffffu << shift);
  }
  return low;
}

template <class Formula>
struct Settled {
  template <int Lanes, class T>
  __device__ __forceinline__ Pack<T, Lanes> apply(Pack<T, Lanes> x) const {
    if constexpr (Lanes == 1) {
      return {{to_bits(apply<2>(pair_of(x[0], x[0]))[0])}};
    } else {
      Pack<T, Lanes> low, high;
      unsigned int doubts = 0;
#pragma unroll
      for (int i = 0; i < Lanes / 2; ++i) {
        const Pair<float> wide = convert<float>(x.pair(2 * i));
        const Bounds first = Formula{}.bounds(wide[0]), second = Formula{}.bounds(wide[1]);
        low.words[i] = convert<T>(pair_of(first.inner, second.inner)).words[0];
        high.words[i] = convert<T>(pair_of(first.outer, second.outer)).words[0];
        doubts |= low.words[i] ^ high.words[i];
      }
      if (doubts == 0) return low;
#pragma unroll
      for (int i = 0; i < Lanes / 2; ++i) {
        if (low.words[i] == high.words[i]) continue;
        low.words[i] = settle_pair<T, Formula>(x.words[i], low.words[i], high.words[i]);
      }
      return low;
    }
  }
};

template <class T, class Formula>
__device__ __forceinline__ void map_settled(size_t n, T* out, Formula, const T* in) {
  for_each_pack(n, out, Settled<Formula>{}, in);
}

// The form for a Layout, which also needs strided.cuh.
template <class Layout, class T, class Formula>
__device__ __forceinline__ void map_settled(
    size_t n, const Layout& layout, T* out, Formula, const T* in) {
  for_each_pack(n, layout, out, Settled<Formula>{}, in);
}

}  // namespace cuspec
