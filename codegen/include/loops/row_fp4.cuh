// The codec of packed fp4, for row_nibbles.cuh.
#pragma once

#include "f16.cuh"
#include "f4e2m1.cuh"
#include "minifloat.cuh"
#include "nibbles.cuh"
#include "row_nibbles.cuh"

namespace cuspec::rows {

#if CUSPEC_HAS(fp6_fp4_conversion)
constexpr bool converts_to_fp4 = true;
#else
constexpr bool converts_to_fp4 = false;
#endif

// The fp4 codes of up to eight floats, in half the instructions of a conversion by pairs.
template <int Count>
__device__ __forceinline__ unsigned int fp4_codes(const float* x) {
  unsigned int magnitudes = 0, signs[4] = {};
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    magnitudes += minifloat::on_lines<f4e2m1>(__saturatef(fabsf(x[i]) / 8), 8) << 4 * i;
  }
#pragma unroll
  for (int i = 0; i < Count; i += 2) {  // the conversion to half clears a NaN's sign
    signs[i / 2] = convert<__half>(pair_of(x[i], x[i + 1])).words[0];
  }
  const unsigned int low = __byte_perm(signs[0], signs[1], 0x7351);
  const unsigned int high = __byte_perm(signs[2], signs[3], 0x7351);
  const unsigned int even = __byte_perm(low, high, 0x5410), odd = __byte_perm(low, high, 0x7632);
  magnitudes -= magnitudes >> 3 & 0x11111111u;  // a magnitude code of 8 saturates to 7
  return magnitudes | (even >> 4 & 0x08080808u) | (odd & 0x80808080u);
}

struct Fp4 {
  static __device__ __forceinline__ f4e2m1 value_of(int code) {
    return from_bits<f4e2m1>(static_cast<unsigned char>(code));
  }

  template <class Wide, int Lanes>
  static __device__ __forceinline__ Values<Wide, Lanes> decode(
      Pack<unsigned char, Lanes / 2> bytes) {
    Pack<f4e2m1, Lanes> codes{};
#pragma unroll
    for (int i = 0; i < Lanes / 2; ++i) {
      codes.set_pair(2 * i, minifloat::pair_of_codes<f4e2m1>(minifloat::split_nibbles(bytes[i])));
    }
    return widen_lanes<Wide>(codes);
  }

  template <class Wide, int Lanes>
  static __device__ __forceinline__ Pack<unsigned char, Lanes / 2> encode(
      Values<Wide, Lanes> values) {
    Pack<unsigned char, Lanes / 2> bytes{};
    if constexpr (IsSame<Wide, float>::value && !converts_to_fp4) {
#pragma unroll
      for (int i = 0; i < Lanes; i += 8) {
        const unsigned int codes = fp4_codes<lesser(Lanes, 8)>(values.of + i);
        bytes.words[i / 8] = static_cast<typename decltype(bytes)::Word>(codes);
      }
    } else {
      const auto codes = narrow_lanes<f4e2m1, Overflow::standard>(values);
#pragma unroll
      for (int i = 0; i < Lanes / 2; ++i) {
        bytes.set(i, minifloat::join_nibbles(codes.pair(2 * i).words[0]));
      }
    }
    return bytes;
  }
};

}  // namespace cuspec::rows
