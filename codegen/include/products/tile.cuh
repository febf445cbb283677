// The shape of the work that one block does on a matrix product.
#pragma once

#include "collective.cuh"

namespace cuspec {

// A block computes Rows x Columns results. It has Parts teams, which take turns along the depth
// (sliced-K) and each have a thread for every column. A quad is four neighbouring threads, which
// share four columns.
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

  // A barrier for one team. All threads of the block must call it, since it may be a block barrier.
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

__device__ __forceinline__ unsigned int lane_in_quad() { return threadIdx.x % 4; }

// A branch on this vote is warp-uniform, which lets the main loop count in uniform registers.
__device__ __forceinline__ bool in_any_lane(bool vote) { return __any_sync(0xffffffffu, vote); }

// One row's results in the columns of a quad.
using FourSums = Values<float, 4>;

}  // namespace cuspec
