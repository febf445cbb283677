// One tile of a matrix product, in the fastest way that suits its operands. All sum in f32.
//
// `x` has `count` rows, at `row(i)`, which pass through shared memory. `deliver(i, sums)` gets row
// i's sums from one thread of each quad. Tensor cores need aligned operands, and give up without
// delivering anything if their type cannot hold a weight.
#pragma once

#include "multiply_fma.cuh"
#include "multiply_mma.cuh"

namespace cuspec {

template <class T>
struct DenseRows {
  using Element = T;

  const T* start;
  size_t stride;
  unsigned int count;
  bool aligned;

  __device__ __forceinline__ const T* row(unsigned int i) const { return start + i * stride; }
};

template <class T>
__device__ __forceinline__ DenseRows<T> dense_rows(
    const T* matrix, size_t depth, size_t first, unsigned int count, size_t begin) {
  return {matrix + first * depth + begin, depth, count, depth % 8 == 0 && is_aligned<8>(matrix)};
}

// What tensor cores would take T as. fp8 widens without loss; floats would lose bits, and stay.
template <class T, bool IsByte = sizeof(T) == 1>
struct MmaOperand {
  using type = T;
};
template <class T>
struct MmaOperand<T, true> {
  using type = __half;
};

template <class Tile, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_part(
    Pack<float, 4>* staged, const Rows& x, const Weights& weights, size_t length, Deliver deliver) {
  using T = typename MmaOperand<typename Rows::Element>::type;
  if constexpr (Mma<T>::exists) {
    const auto stages = reinterpret_cast<Pack<T, 8>*>(staged);
    const auto short_length = static_cast<unsigned int>(length);
    const bool suits = x.aligned && weights.aligned && length <= 0x7fffffff;
    if (suits && multiply_by_mma<Tile>(stages, x, weights, short_length, deliver)) return;
  }
  multiply_by_fma<Tile>(staged, x, weights, length, deliver);
}

// The whole block must call this together.
template <class Tile, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_tile(
    const Rows& x, const Weights& weights, size_t length, Deliver deliver) {
  using T = typename MmaOperand<typename Rows::Element>::type;
  static_assert(mma_packs<Tile> >= fma_packs<Tile>, "either must fit");
  __shared__ Pack<float, 4> staged[Mma<T>::exists ? mma_packs<Tile> : fma_packs<Tile>];
  if constexpr (Tile::parts == 1) {
    multiply_part<Tile>(staged, x, weights, length, deliver);
  } else {
    __shared__ Pack<float, 4> of_parts[Tile::parts][Tile::rows][Tile::columns / 4];
    const unsigned int quad = Tile::member() / 4;
    multiply_part<Tile>(staged, x, weights, length, [&](unsigned int row, FourSums sums) {
      of_parts[Tile::part()][row][quad] = reinterpret<Pack<float, 4>>(sums);
    });
    __syncthreads();
#pragma unroll 1
    for (unsigned int row = 4 * Tile::part() + seat_in_quad(); row < x.count;
         row += 4 * Tile::parts) {
      FourSums sums{};
#pragma unroll
      for (int i = 0; i < 4 * Tile::parts; ++i) sums.of[i % 4] += of_parts[i / 4][row][quad][i % 4];
      deliver(row, sums);
    }
    __syncthreads();
  }
}

}  // namespace cuspec
