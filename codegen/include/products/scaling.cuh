// How the scales of packed weights reach the sums of tensor cores, with no weight rounded.
//
// `prepare_scales(words, not_zero)` takes a quad's scales for a panel, leaves them as the decoder
// needs them, and tells whether that worked. not_zero(block) is as in BlockCodes: zeros take any
// scale.
// `makes_up` says whether the scales now include the decoder's shortfall, which saves a product.
#pragma once

#include "decode.cuh"

namespace cuspec {

struct Scaling : PlainFeed {
  static constexpr unsigned int each = 0x01010101u, tops = 0x80808080u;
  bool makes_up = false;
};

// Scales that always fit into the weights, or that are applied afterwards.
struct PlainScaling : Scaling {
  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int*, NotZero) const {
    return true;
  }
};

// An ordinary MX scale fits into a bf16 weight.
template <unsigned int Shortfall>
struct OrdinaryScaling : Scaling {
  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero not_zero) {
    // Bytes from 64 to 191 are quick to tell, and those up to 127 have room for the shortfall.
    unsigned int usual = tops, spoiled = 0;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      usual &= Shortfall ? ~words[block] & words[block] << 1 : words[block] ^ words[block] << 1;
    }
    makes_up = !in_any_lane(usual != tops);
    if (makes_up) {
#pragma unroll
      for (int block = 0; block < 4; ++block) words[block] += Shortfall * each;
      return true;
    }
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      spoiled |= mx::extreme_scales(words[block]) & not_zero(block);
    }
    return !spoiled;
  }
};

// A half holds a code times a scale from only so many binades. So each column takes its centre from
// its first scale that counts, and the weights get their scales relative to that.
template <class Code, unsigned int Shortfall>
struct RelativeScaling : Scaling {
  static constexpr bool has_units = true;
  static constexpr unsigned int reach = (29 - (1 << (Format<Code>::exponent_bits - 1))) / 2;
  static constexpr unsigned int centre_field = reach + 1;
  // Only the lower part of the reach has room for a shortfall, so the centre then lies higher.
  static constexpr unsigned int lift = Shortfall ? 2 : 0, usual_reach = Shortfall ? 7 : reach;
  static constexpr unsigned int usual_field =
      Shortfall ? 30 - Shortfall - usual_reach : centre_field;

  unsigned int centres = 127 * each, unset = tops;

  static __device__ __forceinline__ unsigned int apart(
      unsigned int scales, unsigned int others, unsigned int most) {
    const unsigned int distances = __vabsdiffu4(scales, others);
    return (distances | (distances + (127 - most) * each)) & tops;
  }

  static __device__ __forceinline__ unsigned int where(
      unsigned int chosen, unsigned int bytes, unsigned int others) {
    const unsigned int mask = (chosen >> 7) * 255;
    return (bytes & mask) | (others & ~mask);
  }

  template <class NotZero>
  __device__ __forceinline__ bool prepare_scales(unsigned int* words, NotZero not_zero) {
    unsigned int unusual = unset, spoiled = 0;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      unusual |= apart(words[block], centres - (centre_field - usual_field) * each, usual_reach);
    }
    makes_up = !in_any_lane(unusual);
    if (!makes_up) {
      unsigned int counting[4];
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        counting[block] = not_zero(block);
#pragma unroll
        for (int seat = 1; seat < 4; seat *= 2) {  // the quad must agree on its centres
          counting[block] |= __shfl_xor_sync(0xffffffffu, counting[block], seat);
        }
        centres = where(unset & counting[block], words[block] + lift * each, centres);
        unset &= ~counting[block];
      }
      spoiled = mx::extreme_scales(centres);
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        spoiled |= ((words[block] & ~tops) + each) & words[block] & tops;  // NaN
        words[block] = where(counting[block], words[block], centres);
        spoiled |= apart(words[block], centres, reach);
      }
    }
    const unsigned int to_field = (centre_field + (makes_up ? Shortfall : 0)) * each - centres;
#pragma unroll
    for (int block = 0; block < 4; ++block) words[block] += to_field;
    return !spoiled;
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

// A float scale fits no weight, so the sums are kept in units of the latest. It covers a whole
// panel, and all the columns of a quad.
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

template <class F, class To, unsigned int Shortfall, class D = Decoder<F, To>>
using ScalingFor = Either<
    D::has_float_scales, RunningScaling,
    Either<
        !D::is_mx || D::is_scaled_afterwards, PlainScaling,
        Either<
            D::to_half, RelativeScaling<typename F::Code, Shortfall>, OrdinaryScaling<Shortfall>>>>;

}  // namespace cuspec
