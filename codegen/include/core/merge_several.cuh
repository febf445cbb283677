// Merges several reducers as one, so that they share barriers.
#pragma once

#include "team.cuh"

namespace cuspec {

template <class First, class Second>
struct Both {
  static constexpr bool merges_lanes = true;
  struct State {
    decltype(First::start()) first;
    decltype(Second::start()) second;
  } state;

  static __device__ __forceinline__ State start() { return {First::start(), Second::start()}; }
  static __device__ __forceinline__ State merge_lanes(State own, unsigned int count) {
    return {
        cuspec::merge_lanes<First>(own.first, count),
        cuspec::merge_lanes<Second>(own.second, count)};
  }
};

template <class Team, class First, class Second, class... Others>
__device__ __forceinline__ void merge_all(
    const Team& team, First& first, Second& second, Others&... others) {
  Both<First, Second> both{{first.state, second.state}};
  merge_all(team, both, others...);
  first.state = both.state.first;
  second.state = both.state.second;
}

}  // namespace cuspec
