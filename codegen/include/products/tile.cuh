// The shape of the work that one block does on a matrix product.
#pragma once

#include "collective.cuh"

namespace cuspec {

// A block has Parts teams that take turns along the depth, each with a thread for every column.
// Four neighbouring threads, a quad, share four columns.
template <int Rows, int Columns, int Parts = 1>
struct Tile {
  static constexpr int rows = Rows, columns = Columns, parts = Parts, threads = Columns * Parts;

  static __device__ __forceinline__ unsigned int part() {
    return Parts == 1 ? 0 : threadIdx.x / Columns;
  }
  static __device__ __forceinline__ unsigned int member() {
    return Parts == 1 ? threadIdx.x : threadIdx.x % Columns;
  }
  static __device__ __forceinline__ unsigned int column_of_quad() { return member() & ~3u; }
};

__device__ __forceinline__ unsigned int seat_in_quad() { return threadIdx.x % 4; }

// One row's results in the columns of a quad.
using FourSums = Values<float, 4>;

}  // namespace cuspec
