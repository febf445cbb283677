// A tile of a matrix product without tensor cores. multiply.cuh explains the arguments.
#pragma once

#include "sums.cuh"
#include "unaligned.cuh"
#include "weights.cuh"

namespace cuspec {

// The part of x that is staged in shared memory at a time, as floats.
template <class Tile>
constexpr int fma_rows = Tile::rows < 32 ? 8 : 16;
template <class Tile>
constexpr int fma_depth = 128 * Tile::parts;
template <class Tile>
constexpr int fma_packs = fma_rows<Tile> * fma_depth<Tile> / 4;

template <class Tile>
union FmaMemory {
  Pack<float, 4> staged[fma_packs<Tile>];
  PartSums<Tile, Tile::parts == 1 ? 1 : fma_rows<Tile>> part_sums;
};

template <class Tile, class Rows>
__device__ __forceinline__ void stage_floats(
    Pack<float, 4>* staged, const Rows& x, unsigned int first_row, size_t k0, size_t length) {
#pragma unroll 2
  for (unsigned int i = threadIdx.x; i < fma_packs<Tile>; i += Tile::threads) {
    const unsigned int row = first_row + i / (fma_depth<Tile> / 4);
    const size_t k = k0 + i % (fma_depth<Tile> / 4) * 4;
    Values<float, 4> four{};
    if (row < x.count && k < length) {
      const auto* source = x.row(row) + k;
      four = widen_lanes<float>(load_some<4>(source, is_aligned<4>(source), length - k));
    }
    staged[i] = reinterpret<Pack<float, 4>>(four);
  }
}

// `x` points to where this lane's run starts in the blocked arrangement of weights.cuh.
template <class Weights>
__device__ __forceinline__ void add_products(
    FourSums& sums, const Pack<float, 4>* x, const Runs<float>& runs) {
  constexpr bool is_scaled = Weights::template is_scaled_afterwards<float>;
  Pack<float, 4> halves[2]{};
  if constexpr (Weights::is_in_fragment_order) {
    const auto pairs = reinterpret_cast<const Pair<float>*>(x) - 3 * lane_in_quad();
#pragma unroll
    for (int i = 0; i < 4; ++i) halves[i / 2].set_pair(i % 2 * 2, pairs[4 * i]);
  } else {
    halves[0] = x[0], halves[1] = x[1];
  }
#pragma unroll
  for (int column = 0; column < 4; ++column) {
    float sum = is_scaled ? -0.0f : sums.of[column];
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(halves[i / 4][i % 4], runs.of[column][i], sum);
    sums.of[column] = is_scaled ? fmaf(sum, runs.factors[column], sums.of[column]) : sum;
  }
}

// This loop is correct for any shape, alignment and scale.
template <class Tile, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_by_fma(
    FmaMemory<Tile>& memory, const Rows& x, const Weights& weights, size_t length,
    Deliver deliver) {
  Pack<float, 4>* const staged = memory.staged;
  constexpr int height = fma_rows<Tile>, stride = 32 * Tile::parts;
  const size_t padded_length = Weights::is_in_fragment_order ? divide_up(length, 32) * 32 : length;
#pragma unroll 1
  for (unsigned int first_row = 0; first_row < x.count; first_row += height) {
    const unsigned int rows = lesser<unsigned int>(x.count - first_row, height);
    FourSums sums[height]{};
    size_t k = 32 * Tile::part() + 8 * lane_in_quad();
    auto next = weights.template fetch</*Aligned=*/false>(k, padded_length);
#pragma unroll 1
    for (size_t k0 = 0; k0 < length; k0 += fma_depth<Tile>) {
      stage_floats<Tile>(staged, x, first_row, k0, length);
      __syncthreads();
#pragma unroll 1
      for (; k < lesser(k0 + fma_depth<Tile>, padded_length); k += stride) {
        const Runs<float> runs = weights.template runs<float>(next);
        next = weights.template fetch</*Aligned=*/false>(k + stride, padded_length);
#pragma unroll
        for (unsigned int row = 0; row < height; ++row) {
          if (row % 4 == 0 && row >= rows) break;
          add_products<Weights>(
              sums[row], staged + (row * fma_depth<Tile> + k % fma_depth<Tile>) / 4, runs);
        }
      }
      __syncthreads();
    }
#pragma unroll 1
    for (unsigned int row = 0; row < rows; ++row) {
#pragma unroll
      for (float& sum : sums[0].of) {
        sum += __shfl_xor_sync(0xffffffffu, sum, 1);
        sum += __shfl_xor_sync(0xffffffffu, sum, 2);
      }
      if constexpr (Tile::parts == 1) {
        SumRows<1, 1> own{first_row + row, x.count, {sums[0]}};
        if (lane_in_quad() == 0) deliver(own);
      } else if (lane_in_quad() == 0) {
        memory.part_sums.put(row, sums[0]);
      }
      // Shifting the sums down, rather than indexing them, keeps them in registers.
#pragma unroll
      for (int later = 1; later < height; ++later) sums[later - 1] = sums[later];
    }
    if constexpr (Tile::parts > 1) memory.part_sums.deliver_all(first_row, x.count, deliver);
  }
}

}  // namespace cuspec
