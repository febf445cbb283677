// The threads that share a row: part of a warp, or some warps of a block.
#pragma once

#include "collective.cuh"

namespace cuspec {

template <class State>
__device__ __forceinline__ State
shuffle_xor(State state, unsigned int step, unsigned int mask = ~0u) {
  Words<State> words = Words<State>::from(state);
#pragma unroll
  for (unsigned int& word : words.of) word = __shfl_xor_sync(mask, word, step);
  return words.state();
}

// Merges the states within each run of `count` neighbouring lanes. All lanes of a run get the same
// bits.
template <class Reducer, class State>
__device__ __forceinline__ State merge_lanes(State state, unsigned int count) {
  if constexpr (Reducer::merges_lanes) {
    return Reducer::merge_lanes(state, count);
  } else {
#pragma unroll
    for (unsigned int step = 1; step < 32; step *= 2) {
      if (step < count) state = Reducer::merge(state, shuffle_xor(state, step));
    }
    if constexpr (Reducer::is_commutative) return state;
    Words<State> words = Words<State>::from(state);
#pragma unroll
    for (unsigned int& word : words.of) word = __shfl_sync(~0u, word, 0, count);
    return words.state();
  }
}

// All threads of a block must call these functions together.
struct RowTeam {
  static constexpr unsigned int blocks = 1, rank = 0;  // see ClusterTeam
  unsigned int size;                                   // a power of two

  __device__ __forceinline__ unsigned int threads() const { return size; }
  __device__ __forceinline__ unsigned int member() const { return threadIdx.x & (size - 1); }

  __device__ __forceinline__ void prepare() const {}

  // Whether a condition, which is uniform within each team, holds in any team that shares a warp or
  // a barrier with this one. Such teams must all take the same branch.
  __device__ __forceinline__ bool any(bool condition) const {
    if (size == block_threads) return condition;
    return size <= 32 ? __any_sync(~0u, condition) : __syncthreads_or(condition);
  }

  // A barrier for the team, which orders earlier reads before later writes.
  __device__ __forceinline__ void sync() const {
    if (size > 32) {
      __syncthreads();
    } else {
      __syncwarp();
    }
  }

  // An all-reduce over the team. The order is fixed, and every thread gets the same bits.
  template <class Reducer, class State>
  __device__ __forceinline__ State merge(State state) const {
    state = size >= 32 ? merge_lanes<Reducer>(state, 32) : merge_lanes<Reducer>(state, size);
    if (size > 32) {
      __shared__ State warp_states[block_threads / 32];
      const unsigned int warp = threadIdx.x / 32, warps = size / 32;
      if (threadIdx.x % 32 == 0) warp_states[warp] = state;
      __syncthreads();
      state = warp_states[(warp & ~(warps - 1)) + (threadIdx.x & (warps - 1))];
      __syncthreads();
      state = merge_lanes<Reducer>(state, warps);
    }
    return state;
  }
};

// Gives the reducer the state of the entire team. merge_several.cuh does so for more than one.
template <class Team, class Reducer>
__device__ __forceinline__ void merge_all(const Team& team, Reducer& reducer) {
  reducer.state = team.template merge<Reducer>(reducer.state);
}

}  // namespace cuspec
