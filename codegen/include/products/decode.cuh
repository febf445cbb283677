// From a thread's share of 32 packed weights along the depth, to what the multipliers take.
#pragma once

#include "mx_factors.cuh"
#include "packed_layout.cuh"
#include "weights.cuh"

namespace cuspec {

template <class F>
struct Decoder {
  using Code = typename F::Code;
  using Scale = typename F::Scale;
  static constexpr bool is_mx = IsSame<Scale, unsigned char>::value;
  static constexpr bool has_small_scales = !is_mx && sizeof(Scale) == 1;  // any weight fits a half

  template <class To>
  static constexpr bool is_scaled_afterwards =
      is_mx ? !IsSame<To, __nv_bfloat16>::value : F::group != 0 && !has_small_scales;

  static constexpr int scale_words = F::group == 16 ? 2 : sizeof(Scale);

  struct Codes {
    Pack<int, 4> packs[F::code_packs];
  };
  using Scales = Values<unsigned int, scale_words>;

  // Where a block's scales start among its quad's words.
  static __device__ __forceinline__ unsigned int first_scale_word(unsigned int block) {
    return F::group == panel_depth ? 0 : block * scale_words;
  }

  // An fp4 code's bits, moved into a wider float's fields, are its value times 2^(1 - bias).
  template <class To>
  static __device__ __forceinline__ unsigned int tiny_pair(unsigned int nibbles, int pair) {
    constexpr int lowest = IsSame<To, __half>::value ? 9 : 6;
    const int shift = lowest - 4 * pair;
    const unsigned int magnitudes = shift > 0 ? nibbles << shift : nibbles >> -shift;
    return (magnitudes & 0x00070007u << lowest) | (nibbles << (12 - 4 * pair) & 0x80008000u);
  }

  // One column's eight codes, without their scales.
  template <class To>
  static __device__ __forceinline__ Pack<To, 8> values(const Codes& codes, int column) {
    const unsigned int* words = codes.packs[column * F::code_packs / 4].words;
    Pack<To, 8> run{};
    if constexpr (F::code_bits == 8) {
      run = convert_run<To>(Pack<Code, 8>{{words[column % 2 * 2], words[column % 2 * 2 + 1]}});
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if constexpr (IsSame<To, float>::value) {
          const auto tiny = convert<float>(Pair<__half>{{tiny_pair<__half>(words[column], i)}});
          run.set_pair(2 * i, pair_of(tiny[0] * 0x1p14f, tiny[1] * 0x1p14f));
        } else {
          constexpr unsigned int bias = IsSame<To, __half>::value ? 0x74007400u : 0x7e807e80u;
          run.words[i] = Mma<To>::product(tiny_pair<To>(words[column], i), bias);
        }
      }
    }
    return run;
  }

  // Multiplies pairs `first` and `first + 1`, which are 16 of the depth, by a scale that fits To.
  template <class To>
  static __device__ __forceinline__ void scale_half(Pack<To, 8>& run, int first, Pair<To> scale) {
#pragma unroll
    for (int i = first; i < first + 2; ++i) {
      if constexpr (IsSame<To, float>::value) {
        run.words[2 * i] = to_bits(run[2 * i] * scale[0]);
        run.words[2 * i + 1] = to_bits(run[2 * i + 1] * scale[0]);
      } else {
        run.words[i] = Mma<To>::product(run.words[i], scale.words[0]);
      }
    }
  }

  template <class To>
  static __device__ __forceinline__ Runs<To> runs(const Codes& codes, const Scales& scales) {
    Runs<To> runs{};
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      runs.of[column] = values<To>(codes, column);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if constexpr (has_small_scales) {
          const unsigned int twice = __byte_perm(scales[half], 0, 0x4400 + 0x11 * column);
          const Pair<Scale> scale{{static_cast<unsigned short>(twice)}};
          scale_half(runs.of[column], 2 * half, convert<To>(scale));
        } else if constexpr (is_mx) {
          const unsigned int scale = __byte_perm(scales[0], 0, 0x4440 + column);
          if constexpr (IsSame<To, float>::value) {
            const float ordinary = mx::normal_scale(mx::nearest_ordinary(scale));
            scale_half(runs.of[column], 2 * half, pair_of(ordinary, ordinary));
            runs.factors[column] = mx::beyond_ordinary(scale);
          } else if constexpr (is_scaled_afterwards<To>) {
            runs.factors[column] = mx::any_scale(scale);
          } else {
            scale_half(runs.of[column], 2 * half, Pair<To>{{mx::scale_pair(scale)}});
          }
        } else if constexpr (F::group != 0) {
          runs.factors[column] = from_bits<float>(scales[column]);
        }
      }
    }
    return runs;
  }

  // Whether To holds these weights exactly.
  template <class To>
  static __device__ __forceinline__ bool is_exact(const Codes& codes, const Scales& scales) {
    if constexpr (is_mx && !is_scaled_afterwards<To>) {
      const unsigned int extremes = mx::extreme_scales(scales[0]);
      if (!extremes) return true;
      unsigned int bits = 0;
#pragma unroll
      for (int i = 0; i < 4 * F::code_packs; ++i) {
        if (extremes >> 8 * (i / F::code_packs) & 0x80) bits |= codes.packs[i / 4].words[i % 4];
      }
      return (bits & (F::code_bits == 4 ? 0x77777777u : 0x7f7f7f7fu)) == 0;
    } else {
      return true;
    }
  }
};

}  // namespace cuspec
