// The codecs of packed 4-bit integers, for row_nibbles.cuh.
#pragma once

#include "row_nibbles.cuh"

namespace cuspec::rows {

// Sign is the weight of a code's sign bit, or 0 if it has none.
template <int Sign>
struct FourBits {
  static __device__ __forceinline__ int value_of(int code) { return (code ^ Sign) - Sign; }

  template <class Wide, int Lanes>
  static __device__ __forceinline__ Values<Wide, Lanes> decode(
      Pack<unsigned char, Lanes / 2> bytes) {
    Values<Wide, Lanes> values;
#pragma unroll
    for (int i = 0; i < Lanes; ++i) values[i] = value_of(bytes[i / 2] >> i % 2 * 4 & 15);
    return values;
  }

  // The formula has brought the values into range.
  template <class Wide, int Lanes>
  static __device__ __forceinline__ Pack<unsigned char, Lanes / 2> encode(
      Values<Wide, Lanes> values) {
    Pack<unsigned char, Lanes / 2> bytes{};
#pragma unroll
    for (int i = 0; i < Lanes; i += 2) {
      const int low = cast<int>(values[i]) & 15, high = cast<int>(values[i + 1]) & 15;
      bytes.set(i / 2, static_cast<unsigned char>(low | high << 4));
    }
    return bytes;
  }
};

using Uint4 = FourBits</*Sign=*/0>;
using Int4 = FourBits</*Sign=*/8>;

}  // namespace cuspec::rows
