// How the scales of packed weights are applied on tensor cores. Only int4 rounds a weight.
//
// `prepare_scales(words, not_zero)` rewrites a quad's scales for one panel into the form that the
// decoder needs, and returns whether that is exact. not_zero(block) is BlockCodes::not_zero; codes
// that are all zero can take any scale. `are_scales_usual` says whether the decoder can take its
// fast path: MX scales then include its factor 2^shortfall, which saves a multiplication.
#pragma once

#include "decode.cuh"

namespace cuspec {

struct Scaling : PlainFeed {
  static constexpr unsigned int ones = 0x01010101u, top_bits = 0x80808080u;
  bool are_scales_usual = false;
};

// For scales that always fit into the weights, or that are applied afterwards.
struct PlainScaling : Scaling {
  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int*, NotZero) const {
    return true;
  }
};

// For MX scales on bf16 weights, which hold any ordinary scale (see mx_factors.cuh).
template <unsigned int Shortfall>
struct OrdinaryScaling : Scaling {
  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero not_zero) {
    // Bytes from 64 to 191 are quick to recognize, and those up to 127 can absorb the shortfall.
    unsigned int usual = top_bits, inexact = 0;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      usual &= Shortfall ? ~words[block] & words[block] << 1 : words[block] ^ words[block] << 1;
    }
    are_scales_usual = !in_any_lane(usual != top_bits);
    if (are_scales_usual) {
#pragma unroll
      for (int block = 0; block < 4; ++block) words[block] += Shortfall * ones;
      return true;
    }
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      inexact |= mx::extreme_scales(words[block]) & not_zero(block);
    }
    return !inexact;
  }
};

// For MX scales on half weights. A half holds a code times a scale only for a narrow range of
// scales, `reach` binades to each side of a centre. Each column takes its centre from its first
// block with a nonzero code, and its weights are scaled relative to that centre.
template <class Code, unsigned int Shortfall>
struct RelativeScaling : Scaling {
  static constexpr bool has_units = true;
  static constexpr unsigned int reach = (29 - (1 << (Format<Code>::exponent_bits - 1))) / 2;
  static constexpr unsigned int centre_field = reach + 1;
  // Only the lower scales in reach can absorb a shortfall, so the centre is then set higher.
  static constexpr unsigned int lift = Shortfall ? 2 : 0, usual_reach = Shortfall ? 7 : reach;
  static constexpr unsigned int usual_field =
      Shortfall ? 30 - Shortfall - usual_reach : centre_field;

  unsigned int centres = 127 * ones, unset = top_bits;

  // Sets the top bit of each byte in which the two words differ by more than `most`.
  static __device__ __forceinline__ unsigned int differ(
      unsigned int scales, unsigned int others, unsigned int most) {
    const unsigned int distances = __vabsdiffu4(scales, others);
    return (distances | (distances + (127 - most) * ones)) & top_bits;
  }

  static __device__ __forceinline__ unsigned int select_bytes(
      unsigned int chosen, unsigned int bytes, unsigned int others) {
    const unsigned int mask = (chosen >> 7) * 255;
    return (bytes & mask) | (others & ~mask);
  }

  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero not_zero) {
    unsigned int unusual = unset, inexact = 0;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      unusual |= differ(words[block], centres - (centre_field - usual_field) * ones, usual_reach);
    }
    are_scales_usual = !in_any_lane(unusual);
    if (!are_scales_usual) {
      unsigned int nonzero[4];
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        nonzero[block] = not_zero(block);
#pragma unroll
        for (int step = 1; step < 4; step *= 2) {  // the quad must agree on its centres
          nonzero[block] |= __shfl_xor_sync(0xffffffffu, nonzero[block], step);
        }
        centres = select_bytes(unset & nonzero[block], words[block] + lift * ones, centres);
        unset &= ~nonzero[block];
      }
      inexact = mx::extreme_scales(centres);
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        inexact |= ((words[block] & ~top_bits) + ones) & words[block] & top_bits;  // NaN
        words[block] = select_bytes(nonzero[block], words[block], centres);
        inexact |= differ(words[block], centres, reach);
      }
    }
    const unsigned int to_field =
        (centre_field + (are_scales_usual ? Shortfall : 0)) * ones - centres;
#pragma unroll
    for (int block = 0; block < 4; ++block) words[block] += to_field;
    return !inexact;
  }

  __device__ __forceinline__ FourSums units() const {
    FourSums factors;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      factors[i] = mx::normal_scale((centres >> 8 * i & 255) + 15 - centre_field);
    }
    return factors;
  }
};

// For float scales, which no 16-bit weight can hold. The sums are kept in units of the latest
// scale. One scale covers a panel's depth in all four columns of a quad.
struct RunningScaling : Scaling {
  static constexpr bool has_units = true, changes_units = true;

  float unit = 1, ratio = 1;

  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero not_zero) {
    const float scale = from_bits<float>(words[0]);
    const bool is_usual = fabsf(scale) >= 0x1p-32f && fabsf(scale) <= 0x1p32f;
    ratio = is_usual ? __fdividef(unit, scale) : 1;
    unit = is_usual ? scale : unit;
    if (!in_any_lane(!is_usual)) return true;
    const bool is_finite = (words[0] & 0x7f800000u) != 0x7f800000u;
    return is_usual || (is_finite && !(not_zero(0) | not_zero(1) | not_zero(2) | not_zero(3)));
  }

  __device__ __forceinline__ FourSums to_new_units() const {
    return {{ratio, ratio, ratio, ratio}};
  }
  __device__ __forceinline__ FourSums units() const { return {{unit, unit, unit, unit}}; }
};

template <class To, int Words>
struct Int4Scaling;  // of int4.cuh

template <class F, class To, unsigned int Shortfall, class D = Decoder<F, To>>
using FloatScalingFor = IfElse<
    D::has_float_scales && !D::is_scaled_afterwards, RunningScaling,
    IfElse<
        !D::is_mx || D::is_scaled_afterwards, PlainScaling,
        IfElse<
            D::to_half, RelativeScaling<typename F::Code, Shortfall>, OrdinaryScaling<Shortfall>>>>;

template <class F, class To, unsigned int Shortfall>
using ScalingFor = IfElse<
    Decoder<F, To>::is_integer, Int4Scaling<To, 4 * F::scale_packs>,
    FloatScalingFor<F, To, Shortfall>>;

}  // namespace cuspec
