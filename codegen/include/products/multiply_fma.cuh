// A tile of a matrix product without tensor cores. multiply.cuh explains the arguments.
#pragma once

#include "sums.cuh"
#include "unaligned.cuh"
#include "weights.cuh"

namespace cuspec {

// What is staged at a time, as floats.
template <class Tile>
constexpr int fma_rows = Tile::rows < 32 ? 8 : 16;
template <class Tile>
constexpr int fma_depth = 128 * Tile::parts;
template <class Tile>
constexpr int fma_packs = fma_rows<Tile> * fma_depth<Tile> / 4;

template <class Tile>
union FmaMemory {
  Pack<float, 4> staged[fma_packs<Tile>];
  PartSums<Tile, Tile::parts == 1 ? 1 : fma_rows<Tile>> gathered;
};

template <class Tile, class Rows>
__device__ __forceinline__ void stage_floats(
    Pack<float, 4>* staged, const Rows& x, unsigned int first_row, size_t top, size_t length) {
#pragma unroll 2
  for (unsigned int i = threadIdx.x; i < fma_packs<Tile>; i += Tile::threads) {
    const unsigned int row = first_row + i / (fma_depth<Tile> / 4);
    const size_t k = top + i % (fma_depth<Tile> / 4) * 4;
    Values<float, 4> four{};
    if (row < x.count && k < length) {
      four = widen_lanes<float>(load_some<4>(x.row(row) + k, x.aligned, length - k));
    }
    staged[i] = reinterpret<Pack<float, 4>>(four);
  }
}

// `x` is where the seat's run would start, if it were eight in a row.
template <class Weights>
__device__ __forceinline__ void add_products(
    FourSums& sums, const Pack<float, 4>* x, const Runs<float>& runs) {
  constexpr bool is_scaled = Weights::template is_scaled_afterwards<float>;
  Pack<float, 4> halves[2]{};
  if constexpr (Weights::is_in_fragment_order) {
    const auto pairs = reinterpret_cast<const Pair<float>*>(x) - 3 * seat_in_quad();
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

// Right for any shape, alignment and scale.
template <class Tile, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_by_fma(
    FmaMemory<Tile>& memory, const Rows& x, const Weights& weights, size_t length,
    Deliver deliver) {
  Pack<float, 4>* const staged = memory.staged;
  constexpr int height = fma_rows<Tile>, stride = 32 * Tile::parts;
  const size_t reach = Weights::is_in_fragment_order ? divide_up(length, 32) * 32 : length;
#pragma unroll 1
  for (unsigned int first_row = 0; first_row < x.count; first_row += height) {
    const unsigned int rows = lesser<unsigned int>(x.count - first_row, height);
    FourSums sums[height]{};
    size_t k = 32 * Tile::part() + 8 * seat_in_quad();
    auto next = weights.template fetch<false>(k, reach);
#pragma unroll 1
    for (size_t top = 0; top < length; top += fma_depth<Tile>) {
      stage_floats<Tile>(staged, x, first_row, top, length);
      __syncthreads();
#pragma unroll 1
      for (; k < lesser(top + fma_depth<Tile>, reach); k += stride) {
        const Runs<float> runs = weights.template runs<float>(next);
        next = weights.template fetch<false>(k + stride, reach);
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
        if (seat_in_quad() == 0) deliver(own);
      } else if (seat_in_quad() == 0) {
        memory.gathered.put(row, sums[0]);
      }
      // Moving the rest down, rather than indexing, keeps them in registers.
#pragma unroll
      for (int later = 1; later < height; ++later) sums[later - 1] = sums[later];
    }
    if constexpr (Tile::parts > 1) memory.gathered.deliver_all(first_row, x.count, deliver);
  }
}

}  // namespace cuspec
