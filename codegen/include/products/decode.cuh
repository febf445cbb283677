// Decodes a thread's share of a block of 32 packed weights into the type that is multiplied.
#pragma once

#include "mx_factors.cuh"
#include "packed_layout.cuh"
#include "weights.cuh"

namespace cuspec {

template <class F>
struct BlockCodes {
  Pack<int, 4> packs[F::code_packs];

  // One byte for each column, whose top bit is set if the column has a code other than zero.
  __device__ __forceinline__ unsigned int not_zero() const {
    unsigned int columns = 0;
#pragma unroll
    for (int i = 0; i < 4 * F::code_packs; ++i) {
      const unsigned int magnitudes = F::code_bits == 4 ? 0x77777777u : 0x7f7f7f7fu;
      if (packs[i / 4].words[i % 4] & magnitudes) columns |= 0x80u << 8 * (i / F::code_packs);
    }
    return columns;
  }
};

// For codes that are floats. int4.cuh has the decoder for integers.
template <class F, class To, class Code = typename F::Code>
struct Decoder {
  using Scale = typename F::Scale;
  static constexpr bool is_integer = false;
  static constexpr bool is_mx = IsSame<Scale, unsigned char>::value;
  // With 8-bit float scales, a code times its scale always fits in a half.
  static constexpr bool has_small_scales = !is_mx && sizeof(Scale) == 1;
  static constexpr bool has_float_scales = F::group != 0 && sizeof(Scale) == 4;
  static constexpr bool to_float = IsSame<To, float>::value, to_half = IsSame<To, __half>::value;

  // Scales that cannot go into the weights multiply each block's dot product instead. For example,
  // an e5m2 code leaves a half too little exponent range for its scale. And with RunningScaling,
  // an overflow in one row would change the bits of the others.
  static constexpr bool is_scaled_afterwards = has_float_scales
      ? to_float || F::is_invariant
      : is_mx && (to_float || (to_half && Format<Code>::exponent_bits > 4));

  // values() is too small by a factor of 2^shortfall. An MX scale with enough headroom can absorb
  // that factor.
  static constexpr unsigned int shortfall = F::code_bits == 8 || to_float ? 0 : to_half ? 14 : 126;

  static constexpr int exponent_shift = to_half ? 10 : 7;

  static constexpr int scale_words = F::group == 16 ? 2 : sizeof(Scale);
  using Scales = Values<unsigned int, scale_words>;

  // Where a block's scales start among its quad's words.
  static __device__ __forceinline__ unsigned int first_scale_word(unsigned int block) {
    return F::group == panel_depth ? 0 : block * scale_words;
  }

  // An fp4 code's bits, moved into a wider float's fields, are its value times 2^(1 - bias).
  template <class Tiny>
  static __device__ __forceinline__ unsigned int tiny_pair(unsigned int nibbles, int pair) {
    if constexpr (IsSame<Tiny, __half>::value) {
      const unsigned int magnitudes = pair < 3 ? nibbles << (9 - 4 * pair) : nibbles >> 3;
      return (magnitudes & 0x0e000e00u) | (nibbles << (12 - 4 * pair) & 0x80008000u);
    } else {
      // One multiplication does both shifts, since their results do not overlap.
      const unsigned int own = nibbles >> 8 * (pair / 2) & 0x000f000fu << 4 * (pair % 2);
      return own * (0x1040u >> 4 * (pair % 2)) & 0x81c081c0u;
    }
  }

  // One column's eight values, without their scales. In 16 bits, fp4 is still short by 2^shortfall.
  static __device__ __forceinline__ Pack<To, 8> values(const BlockCodes<F>& codes, int column) {
    const unsigned int* words = codes.packs[column * F::code_packs / 4].words;
    Pack<To, 8> run{};
    if constexpr (F::code_bits == 8) {
      run = convert_run<To>(Pack<Code, 8>{{words[column % 2 * 2], words[column % 2 * 2 + 1]}});
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if constexpr (to_float) {
          const auto tiny = convert<float>(Pair<__half>{{tiny_pair<__half>(words[column], i)}});
          run.set_pair(2 * i, pair_of(tiny[0] * 0x1p14f, tiny[1] * 0x1p14f));
        } else {
          run.words[i] = tiny_pair<To>(words[column], i);
        }
      }
    }
    return run;
  }

  // Multiplies pairs `first` and `first + 1`, the thread's part of half a block, by scales[which].
  static __device__ __forceinline__ void scale_half(
      Pack<To, 8>& run, int first, Pair<To> scales, int which) {
#pragma unroll
    for (int i = first; i < first + 2; ++i) {
      if constexpr (to_float) {
        run.words[2 * i] = to_bits(run[2 * i] * scales[which]);
        run.words[2 * i + 1] = to_bits(run[2 * i + 1] * scales[which]);
      } else {
        run.words[i] = Mma<To>::product(run.words[i], scales.words[0], which);
      }
    }
  }

  // For tensor cores, MX scales arrive as exponent fields of To. Float scales are not applied here,
  // since RunningScaling applies them to the sums.
  static __device__ __forceinline__ Runs<To> runs(
      const BlockCodes<F>& codes, const Scales& scales, bool are_scales_usual = false) {
    Runs<To> runs{};
#pragma unroll
    for (int column = 0; column < 4; ++column) runs.of[column] = values(codes, column);
    if constexpr (shortfall != 0) {
      constexpr unsigned int enlargement = (2 * shortfall + 1) * 0x10001u << exponent_shift;
      if (!are_scales_usual) {
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          unsigned int& pair = runs.of[i / 4].words[i % 4];
          pair = Mma<To>::product(pair, enlargement);
        }
      }
    }
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      Pack<To, 8>& run = runs.of[column];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if constexpr (has_small_scales) {
          const Pair<Scale> two = Pack<Scale, 4>{{scales[half]}}.pair(column / 2 * 2);
          scale_half(run, 2 * half, convert<To>(two), column % 2);
        } else if constexpr (is_mx && !is_scaled_afterwards) {
          const unsigned int two = __byte_perm(scales[0], 0, column < 2 ? 0x4140 : 0x4342);
          scale_half(run, 2 * half, Pair<To>{{two << exponent_shift}}, column % 2);
        } else if constexpr (is_mx) {
          const unsigned int scale = __byte_perm(scales[0], 0, 0x4440 + column);
          runs.factors[column] = to_float ? mx::beyond_ordinary(scale) : mx::any_scale(scale);
          if constexpr (to_float) {
            const float ordinary = mx::normal_scale(mx::nearest_ordinary(scale));
            scale_half(run, 2 * half, pair_of(ordinary, ordinary), 0);
          }
        } else if constexpr (is_scaled_afterwards) {
          runs.factors[column] = from_bits<float>(scales[column]);
        }
      }
    }
    return runs;
  }
};

}  // namespace cuspec
