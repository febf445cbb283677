// The K largest entries of a row, in one pass. Each thread keeps its own K largest in order, and
// the team then takes the largest of those K times.
#pragma once

#include "ranks.cuh"

namespace cuspec::selection {

// The reducer of the highest rank.
template <class Real>
struct Highest {
  static constexpr bool merges_lanes = true;

  static __device__ __forceinline__ Rank<Real> start() { return {}; }

  static __device__ __forceinline__ Rank<Real> merge_lanes(
      Rank<Real> own, unsigned int count, unsigned int mask = ~0u) {
#if CUSPEC_HAS(warp_reduction)
    if constexpr (sizeof(Real) <= 4) {
      if (count == 32) {
        const unsigned int order = __reduce_max_sync(~0u, own.order());
        return {order, __reduce_max_sync(~0u, own.order() == order ? own.precedence() : 0)};
      }
    }
#endif
#pragma unroll
    for (unsigned int step = 1; step < 32; step *= 2) {
      if (step >= count) break;
      own.keep_higher(shuffle_xor(own, step, mask));
    }
    return own;
  }
};

template <class Real, int K, int Group = 1>
struct Leaders : Chosen<Real, Group> {
  Rank<Real> own[K];  // the highest first

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      Rank<Real> rank(order_of(x[lane]), precedence_of(at.column + lane));
      const bool may_be_full = at.slot * Lanes >= K;
      if (!this->is_entry(at, lane) || (may_be_full && rank < own[K - 1])) continue;
#pragma unroll
      for (Rank<Real>& held : own) rank = held.keep_higher(rank);
    }
  }

  // `highest` is that of all threads' first ranks. It is 0 once the row has run out.
  __device__ __forceinline__ void take(Rank<Real> highest) {
    this->last = highest;
    const bool is_own = own[0].precedence() == highest.precedence();
#pragma unroll
    for (int i = 0; i < K; ++i)
      own[i] = !is_own ? own[i] : i + 1 < K ? own[(i + 1) % K] : Rank<Real>{};
  }

  template <class Team, class Pass>
  __device__ __forceinline__ void select(const Team& team, Pass pass) {
    pass();
#pragma unroll
    for (int turn = 0; turn < K; ++turn) take(team.template merge<Highest<Real>>(own[0]));
  }
};

// It also lists them, for a team of at least a warp. Each of a formula's lists has its own Number.
template <class Real, int K, int Number>
struct Ranking : Leaders<Real, K> {
  struct Entry {
    Real value;
    int position;
  };
  Entry* list;

  template <class Pass>
  __device__ __forceinline__ void select(const RowTeam& team, Pass pass) {
    __shared__ Entry lists[block_threads / 32][K];
    list = lists[(threadIdx.x - team.member()) / 32];
    pass();
    Rank<Real> mine;
#pragma unroll 8
    for (unsigned int turn = 0; turn < K; ++turn) {
      this->take(team.merge<Highest<Real>>(this->own[0]));
      if (team.member() == turn) mine = this->last;
    }
    if (team.member() < K)
      list[team.member()] = {value_of<Real>(mine.order()), column_of(mine.precedence())};
    team.sync();
  }

  __device__ __forceinline__ Entry operator[](long long place) const {
    return list[static_cast<size_t>(place) < K ? place : 0];
  }
};

}  // namespace cuspec::selection
