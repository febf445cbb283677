// MXFP8 weights in a stage of multiply_warpgroup.cuh.
#pragma once

#include "minifloat.cuh"
#include "multiply_warpgroup.cuh"
#include "mx_weights.cuh"

namespace cuspec {

template <class Tile, class Code>
struct StagedWeights<Tile, MxWeights<Code>> {
  struct Quad {
    Pack<Code, 16> codes[4][8];
    Pack<unsigned char, 4> scales[4];  // they also keep neighbouring quads off each other's banks
  };

  Quad quads[Tile::columns / 4];

  __device__ __forceinline__ Pack<unsigned char, 4>& own_scales() {
    return quads[threadIdx.x / 4].scales[seat_in_quad()];
  }

  __device__ __forceinline__ void start_filling(
      int quarter, const MxWeights<Code>& weights, unsigned int top, unsigned int length) {
    constexpr int spacing = Tile::threads / 8, count = Tile::columns / spacing / 4;
    const MxMatrix<Code>& matrix = weights.matrix;
    const unsigned int run = threadIdx.x % 8, own = threadIdx.x / 8, k = top + 16 * run;
    start_lines<Tile, count>(
        matrix.codes + k, matrix.depth, k < length ? matrix.columns : 0, quarter * count,
        [&](int i) { return &quads[own / 4 + i * spacing / 4].codes[own % 4][run]; });
    if (quarter < 3) return;
    start_copy(
        &own_scales(), matrix.scales_of(threadIdx.x) + top / mx::block_size,
        matrix.has_aligned_scales && top < length);
  }

  __device__ __forceinline__ void finish_filling(
      const MxWeights<Code>& weights, unsigned int top, unsigned int length) {
    if (weights.matrix.has_aligned_scales) return;
    const unsigned char* scales = weights.matrix.scales_of(threadIdx.x) + top / mx::block_size;
    own_scales() = load_some<4>(scales, false, (length - top) / mx::block_size);
  }

  // By column, in the order that the instructions take x in.
  __device__ __forceinline__ Values<unsigned int, 16> codes_of(int block) const {
    Values<unsigned int, 16> codes;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const void* column = quads[threadIdx.x / 4].codes[i / 4] + 2 * block;
      codes.of[i] = static_cast<const unsigned short*>(column)[i % 4 * 4 + seat_in_quad()];
    }
    return codes;
  }

  __device__ __forceinline__ Pack<unsigned int, 4> scales_of_quad() const {
    return reinterpret<Pack<unsigned int, 4>>(quads[threadIdx.x / 4].scales);
  }

  template <class To>
  static __device__ __forceinline__ Runs<To> runs(
      const Values<unsigned int, 16>& codes, Pack<unsigned int, 4> scales, int block) {
    Runs<To> runs{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const unsigned int scale = __byte_perm(scales[i / 4], 0, 0x4440 + block);
      const Pair<To> pair = convert<To>(minifloat::pair_of_codes<Code>(codes.of[i]));
      runs.of[i / 4].words[i % 4] = Mma<To>::product(pair.words[0], mx::scale_pair(scale));
    }
    return runs;
  }

  // Each thread looks at its own column.
  template <class To>
  __device__ __forceinline__ bool is_exact() const {
    const Quad& quad = quads[threadIdx.x / 4];
    const unsigned int extremes = mx::extreme_scales(quad.scales[seat_in_quad()].words[0]);
    if (!extremes) return true;
    unsigned int bits = 0;
#pragma unroll 1
    for (int run = 0; run < 8; ++run) {
      if (extremes >> 8 * (run / 2) & 0x80) bits |= mx::magnitudes(quad.codes[seat_in_quad()][run]);
    }
    return bits == 0;
  }
};

}  // namespace cuspec
