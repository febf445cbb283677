// One tile of a matrix product, by the fastest loop that suits its operands. Every loop sums in
// f32.
//
// `x` has `count` rows, at `row(i)`, which pass through shared memory. `deliver(rows)` is the
// epilogue: one thread of each quad calls it with a row's sums, as SumRows. The tensor-core loop
// needs aligned operands, and delivers nothing if its type cannot hold a weight. The FMA loop then
// runs instead.
#pragma once

#include "main_loop.cuh"
#include "multiply_fma.cuh"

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

// Rows that take the tensor-core loop wherever they start, if their length allows that at all.
template <class T>
struct ShiftedRows : DenseRows<T> {};

// The tensor cores' operand type for T. fp8 widens to half exactly. float would lose bits, so it
// stays float and takes the FMA loop.
template <class T>
using MmaOperand = IfElse<sizeof(T) == 1, __half, T>;

template <class Tile, class T, class Weights, bool HasCores = Mma<T>::exists>
union TileMemory {
  FmaMemory<Tile> fma;
  MainLoop<Tile, T, typename Weights::template Feed<Tile, T>> loop;
};
template <class Tile, class T, class Weights>
union TileMemory<Tile, T, Weights, /*HasCores=*/false> {
  FmaMemory<Tile> fma;
};

template <class Tile, class T, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_in(
    TileMemory<Tile, T, Weights>& memory, const Rows& x, const Weights& weights, size_t length,
    Deliver deliver) {
  if constexpr (Mma<T>::exists) {
    const auto short_length = static_cast<unsigned int>(length);
    const bool fits_tensor_cores = x.aligned && weights.aligned && length <= 0x7fffffff;
    if (fits_tensor_cores && memory.loop.multiply(x, weights, short_length, deliver)) return;
  }
  multiply_by_fma(memory.fma, x, weights, length, deliver);
}

// All threads of the block must call this together.
template <class Tile, class Rows, class Weights, class Deliver>
__device__ __forceinline__ void multiply_tile(
    const Rows& x, const Weights& weights, size_t length, Deliver deliver) {
  __shared__ TileMemory<Tile, MmaOperand<typename Rows::Element>, Weights> memory;
  multiply_in(memory, x, weights, length, deliver);
}

}  // namespace cuspec
