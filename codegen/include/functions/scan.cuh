// The running sum along a row.
#pragma once

#include "reducers.cuh"
#include "team.cuh"

namespace cuspec::reducers {

// All threads of the block call `scan` together, a team's with packs that follow one another.
template <class Real>
struct RunningSum {
  Real earlier = 0;  // the sum of the packs of earlier calls

  static __device__ __forceinline__ Real plus(Real a, Real b) { return Addition::apply(a, b); }

  template <int Lanes, class Place>
  __device__ __forceinline__ Values<Real, Lanes> scan(
      const RowTeam& team, Values<Real, Lanes> x, const Place& at) {
    Real through = 0;
#pragma unroll
    for (int i = 0; i < Lanes; ++i) x[i] = through = at.has(i) ? plus(through, x[i]) : through;
    const unsigned int width = min(team.size, 32u), lane = threadIdx.x & (width - 1);
#pragma unroll
    for (unsigned int step = 1; step < 32; step *= 2) {
      const Real before = __shfl_up_sync(~0u, through, step);
      if (lane >= step) through = plus(before, through);
    }
    Real before = __shfl_up_sync(~0u, through, 1),
         total = __shfl_sync(~0u, through, width - 1, width);
    if (lane == 0) before = 0;
    if (team.size > 32) {
      constexpr unsigned int warps = block_threads / 32;
      __shared__ Real warp_totals[warps];
      const unsigned int warp = threadIdx.x / 32, first = warp - team.member() / 32;
      if (lane == 0) warp_totals[warp] = total;
      __syncthreads();
      total = 0;
#pragma unroll
      for (unsigned int other = 0; other < warps; ++other) {
        if (other == warp) before = plus(total, before);
        if (other - first < team.size / 32) total = plus(total, warp_totals[other]);
      }
      __syncthreads();
    }
    before = plus(earlier, before);
    earlier = plus(earlier, total);
#pragma unroll
    for (int i = 0; i < Lanes; ++i) x[i] = plus(before, x[i]);
    return x;
  }
};

}  // namespace cuspec::reducers
