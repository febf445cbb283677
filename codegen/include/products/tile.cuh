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

  // The whole block must call this together, though a team need wait only for its own threads.
  static __device__ __forceinline__ void sync_part() {
    if (Columns == 32) return __syncwarp();
#if CUSPEC_HAS(async_copy)
    if constexpr (Parts > 1) {
      asm volatile("bar.sync %0, %1;" ::"r"(1 + part()), "n"(Columns) : "memory");
    } else
#endif
    {
      __syncthreads();
    }
  }
};

__device__ __forceinline__ unsigned int seat_in_quad() { return threadIdx.x % 4; }

// A branch on this keeps the warp together, which lets the main loop count in uniform registers.
__device__ __forceinline__ bool in_any_lane(bool holds) { return __any_sync(0xffffffffu, holds); }

// One row's results in the columns of a quad.
using FourSums = Values<float, 4>;

template <bool IsFirst, class First, class Second>
struct Chosen {
  using type = First;
};
template <class First, class Second>
struct Chosen<false, First, Second> {
  using type = Second;
};
template <bool IsFirst, class First, class Second>
using Either = typename Chosen<IsFirst, First, Second>::type;

}  // namespace cuspec
