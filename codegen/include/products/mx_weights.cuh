// MXFP8 weights: columns x depth codes, with a scale byte to every 32. They have the members that
// weights.cuh explains.
#pragma once

#include "mx_factors.cuh"
#include "weights.cuh"

namespace cuspec {
namespace mx {

// Not 0 if any code is not zero.
template <class Code>
__device__ __forceinline__ unsigned int magnitudes(Pack<Code, 16> codes) {
  return (codes.words[0] | codes.words[1] | codes.words[2] | codes.words[3]) & 0x7f7f7f7fu;
}

}  // namespace mx

// A tile's weights, from its first column and the start of its depth.
template <class Code>
struct MxMatrix {
  const Code* codes;
  const unsigned char* scales;
  size_t depth;  // of a whole column
  unsigned int columns;
  bool has_aligned_scales;  // for reading four at a time

  __device__ __forceinline__ const unsigned char* scales_of(unsigned int column) const {
    return scales + lesser(column, columns - 1) * (depth / mx::block_size);
  }
};

template <class Code>
struct MxWeights {
  template <class To>
  static constexpr bool is_scaled_afterwards = !IsSame<To, __nv_bfloat16>::value;
  static constexpr bool is_in_fragment_order = false;

  MxMatrix<Code> matrix;
  unsigned int first;  // of the quad's columns
  bool aligned;

  static __device__ __forceinline__ MxWeights at(const MxMatrix<Code>& matrix, unsigned int first) {
    // Tensor cores are short of registers, so they keep 32-bit offsets into the tile.
    return {matrix, first, is_aligned<16>(matrix.codes) && matrix.depth < 1u << 23};
  }

  // Columns past the last read that again.
  template <class Index>
  __device__ __forceinline__ Index offset(unsigned int column) const {
    return lesser(first + column, matrix.columns - 1) * static_cast<Index>(matrix.depth);
  }

  struct Fetched {
    Pack<Code, 8> codes[4];
    unsigned int scales[4];
  };

  __device__ __forceinline__ Fetched fetch(size_t k, size_t length) const {
    Fetched fetched{};
#pragma unroll
    for (int column = 0; column < 4 && k < length; ++column) {
      const size_t at = offset<size_t>(column) + k;
      fetched.codes[column] = load_some<8>(matrix.codes + at, aligned);
      fetched.scales[column] = matrix.scales[at / mx::block_size];
    }
    return fetched;
  }

  template <class To>
  __device__ __forceinline__ Runs<float> runs(const Fetched& fetched) const {
    Runs<float> runs;
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      const unsigned int scale = fetched.scales[column];
      const unsigned int ordinary = mx::nearest_ordinary(scale);
      Values<float, 8> values = widen_lanes<float>(fetched.codes[column]);
#pragma unroll
      for (float& value : values.of) value *= mx::normal_scale(ordinary);
      runs.of[column] = reinterpret<Pack<float, 8>>(values);
      runs.factors[column] = mx::beyond_ordinary(scale);
    }
    return runs;
  }

  // Four blocks of each column. Each seat fetches the scales of one column.
  struct Slab {
    static constexpr int steps = 2;
    Pack<Code, 16> codes[steps][4];
    unsigned int fetched_scales;
    unsigned int block_scales, scales[2];  // a byte to a column: of this seat's block, of each half
  };

  template <class To>
  static __device__ __forceinline__ unsigned int run_in_step(int half) {
    const unsigned int seat = seat_in_quad();
    return is_scaled_afterwards<To> ? 4 * half + 2 * (seat % 2) + seat / 2 : 2 * seat + half;
  }

  __device__ __forceinline__ const unsigned char* own_scales(unsigned int top) const {
    return matrix.scales + (offset<unsigned int>(seat_in_quad()) + top) / mx::block_size;
  }

  __device__ __forceinline__ void refill(
      Slab& slab, int step, int half, unsigned int top, unsigned int length) const {
    if (step == 0 && half == 0) {
      const bool exists = matrix.has_aligned_scales && top < length;
      slab.fetched_scales = load_word_or_zero(own_scales(top), exists);
    }
    const unsigned int k = top + step * step_depth + 16 * seat_in_quad();
#pragma unroll
    for (int column = 0; column < 4 && half == 1; ++column) {
      const Code* source = matrix.codes + (offset<unsigned int>(column) + k);
      slab.codes[step][column] = load_or_zeros(source, k < length);
    }
  }

  // Seat i gets byte i of each seat.
  static __device__ __forceinline__ unsigned int transpose_in_quad(unsigned int bytes) {
    const unsigned int seat = seat_in_quad();
    bytes = __byte_perm(bytes, __shfl_xor_sync(0xffffffffu, bytes, 1), seat & 1 ? 0x3715 : 0x6240);
    return __byte_perm(bytes, __shfl_xor_sync(0xffffffffu, bytes, 2), seat & 2 ? 0x3276 : 0x5410);
  }

  // Seats 0 and 1 hold one block, and 2 and 3 the next. Afterwards each half lies in one block.
  static __device__ __forceinline__ void trade_halves(Pack<Code, 16>& pack) {
    const bool is_early = seat_in_quad() < 2;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const unsigned int first = pack.words[i], second = pack.words[2 + i];
      const unsigned int got = __shfl_xor_sync(0xffffffffu, is_early ? second : first, 2);
      pack.words[i] = is_early ? first : got;
      pack.words[2 + i] = is_early ? got : second;
    }
  }

  static __device__ __forceinline__ bool only_zeros_are_extreme(const Slab& slab, int step) {
    unsigned int bits = 0;
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      const bool is_extreme = mx::extreme_scales(slab.scales[0]) >> 8 * column & 0x80;
      if (is_extreme) bits |= mx::magnitudes(slab.codes[step][column]);
    }
    return bits == 0;
  }

  template <class To>
  __device__ __forceinline__ bool unpack(
      Slab& slab, int step, unsigned int top, unsigned int length) const {
    if (step == 0 && !matrix.has_aligned_scales && top < length) {
      const unsigned int blocks = (length - top) / mx::block_size;
      slab.fetched_scales = load_some<4>(own_scales(top), false, blocks).words[0];
    }
    if (step == 0) slab.block_scales = transpose_in_quad(slab.fetched_scales);
    const auto of_block = [&](unsigned int block) {
      return __shfl_sync(0xffffffffu, slab.block_scales, 2 * step + block, 4);
    };
    if constexpr (is_scaled_afterwards<To>) {
      slab.scales[0] = of_block(0);
      slab.scales[1] = of_block(1);
#pragma unroll
      for (Pack<Code, 16>& pack : slab.codes[step]) trade_halves(pack);
      return true;
    } else {
      slab.scales[0] = slab.scales[1] = of_block(seat_in_quad() / 2);
      return !mx::extreme_scales(slab.scales[0]) || only_zeros_are_extreme(slab, step);
    }
  }

  template <class To>
  __device__ __forceinline__ Runs<To> runs(const Slab& slab, int step, int half) const {
    Runs<To> runs{};
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      const unsigned int* words = slab.codes[step][column].words + 2 * half;
      const unsigned int scale = __byte_perm(slab.scales[half], 0, 0x4440 + column);
      runs.of[column] = convert_run<To>(Pack<Code, 8>{{words[0], words[1]}});
      if constexpr (is_scaled_afterwards<To>) {
        runs.factors[column] = mx::any_scale(scale);
      } else {
#pragma unroll
        for (unsigned int& pair : runs.of[column].words) {
          pair = Mma<To>::product(pair, mx::scale_pair(scale));
        }
      }
    }
    return runs;
  }
};

}  // namespace cuspec
