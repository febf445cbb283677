// Weights of 4-bit integers. A weight is (code - zero point) * scale, rounded once to x's type.
//
// A group has one word: its f16 or bf16 scale as an f32, with the zero point in the lowest 4 bits.
#pragma once

#include "scaling.cuh"

namespace cuspec {

template <class Weight>
struct Int4Code {};

template <class Weight>
struct Format<Int4Code<Weight>> {
  static constexpr int exponent_bits = 0, mantissa_bits = 3;  // so that BlockFormat counts four
};

namespace int4_words {

constexpr unsigned int zero_point_bits = 15;
constexpr unsigned int beyond_bf16 = 0xe000;  // the three bits of an f16 scale that bf16 lacks

// The bits of 1024 as a half, or of 128 as a bf16. A code in its lowest bits is added to that.
template <class To>
constexpr unsigned int anchor = IsSame<To, __half>::value ? 0x6400 : 0x4300;

__device__ __forceinline__ float scale_of(unsigned int word) {
  return from_bits<float>(word & ~zero_point_bits);
}

// The pair of -(anchor + zero point) and the scale, which bf16 may have to cut short.
template <class To>
__device__ __forceinline__ unsigned int as_pair(unsigned int word) {
  constexpr unsigned int sign = 0x8000;
  if constexpr (IsSame<To, __half>::value) {
    word = to_bits(__float2half_rn(scale_of(word))) << 16 | (word & zero_point_bits);
  }
  return (word & (0xffff0000 | zero_point_bits)) | sign | anchor<To>;
}

}  // namespace int4_words

// Converts each group's word with as_pair. If To cannot hold a scale exactly, the result is false,
// and the FMA loop does the tile again. bf16 cannot hold most f16 scales. If the first panel has
// such a scale, the tile leaves the fast path, and its words stay as they are.
template <class To, int Words>
struct Int4Scaling : Scaling {
  static constexpr bool to_half = IsSame<To, __half>::value;
  static constexpr FastPath fast_path = to_half ? FastPath::none : FastPath::per_tile;

  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero) {
    if (!to_half && !are_scales_usual) return true;
    unsigned int lost = 0;
#pragma unroll
    for (int i = 0; i < Words; ++i) {
      const float scale = int4_words::scale_of(words[i]);
      lost |= to_half ? fabsf(scale - __half2float(__float2half_rn(scale))) > 0
                      : words[i] & int4_words::beyond_bf16;
      words[i] = int4_words::as_pair<To>(words[i]);
    }
    return !lost;
  }
};

template <class F, class To, class Weight>
struct Decoder<F, To, Int4Code<Weight>> {
  static constexpr bool is_integer = true, is_mx = false, has_float_scales = false;
  static constexpr bool is_scaled_afterwards = false, to_half = IsSame<To, __half>::value;
  static constexpr unsigned int shortfall = 0;
  static constexpr int scale_words = 4;
  using Scales = Values<unsigned int, scale_words>;

  static __device__ __forceinline__ unsigned int first_scale_word(unsigned int block) {
    return F::group == panel_depth ? 0 : block * scale_words;
  }

  // A pair's codes, less the zero point. The subtraction is exact.
  static __device__ __forceinline__ unsigned int levels(
      unsigned int nibbles, int pair, unsigned int group) {
    constexpr unsigned int both = 0x10001;
    unsigned int anchored;  // (codes & mask) | anchor, which the compiler would do in two steps
    asm("lop3.b32 %0, %1, %2, %3, 0xea;"
        : "=r"(anchored)
        : "r"(nibbles >> 4 * pair), "n"(15 * both), "n"(int4_words::anchor<To> * both));
    return Mma<To>::sum(anchored, group, 0);
  }

  static __device__ __forceinline__ Runs<To> runs(
      const BlockCodes<F>& codes, const Scales& scales, bool are_scales_usual = false) {
    Runs<To> runs{};
    const unsigned int* nibbles = codes.packs[0].words;
    if constexpr (IsSame<To, float>::value) {
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const int column = i / 8, code = nibbles[column] >> (i % 2 * 16 + i / 2 % 4 * 4) & 15;
        const int zero_point = scales[column] & int4_words::zero_point_bits;
        const float exact =
            static_cast<float>(code - zero_point) * int4_words::scale_of(scales[column]);
        runs.of[column].set(i % 8, cast<float>(cast<Weight>(exact)));
      }
    } else if (to_half || are_scales_usual) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const unsigned int group = scales[i / 4];
        runs.of[i / 4].words[i % 4] =
            Mma<To>::product(levels(nibbles[i / 4], i % 4, group), group, 1);
      }
    } else if constexpr (!to_half) {
      // The scale is the sum of two bf16s, and a level times the smaller one is exact.
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const unsigned int word = scales[i / 4], group = int4_words::as_pair<To>(word);
        const float cut = int4_words::scale_of(word) - from_bits<float>(word & 0xffff0000);
        const unsigned int rest = word & int4_words::beyond_bf16 ? to_bits(cut) : 0;
        const unsigned int level = levels(nibbles[i / 4], i % 4, group);
        runs.of[i / 4].words[i % 4] =
            Mma<To>::fused(level, group, 1, Mma<To>::product(level, rest, 1));
      }
    }
    return runs;
  }
};

// Puts each row of x into the order of its weights, for a checkpoint whose groups are scattered
// along the depth. A matrix then has one more strip, with the source of each position, or -1.
// `offsets` is null, or has the first row of each expert.
template <class F, class T>
__device__ __forceinline__ void reorder(
    size_t n, size_t columns, size_t depth, size_t source_depth, size_t experts, const T* unordered,
    const int* strips, const unsigned char* /* label */, const long long* offsets, T* reordered) {
  const size_t words = 4 * F::strip_packs(depth), last = divide_up(columns, strip_columns);
#pragma unroll 1
  for (size_t i = thread_in_grid(); i < n * depth; i += threads_in_grid()) {
    const size_t row = i / depth;
    size_t expert = 0;
    for (size_t past = offsets ? experts : 1; past - expert > 1;) {
      const size_t middle = (expert + past) / 2;
      (static_cast<size_t>(offsets[middle]) <= row ? expert : past) = middle;
    }
    const auto source =
        static_cast<size_t>(strips[(expert * (last + 1) + last) * words + i % depth]);
    reordered[i] = source < source_depth ? unordered[row * source_depth + source] : T{};
  }
}

}  // namespace cuspec
