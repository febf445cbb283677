// The search for a position, which the op argmax and a row's argmax() and sample() share.
#pragma once

#include "collective.cuh"

namespace cuspec {

// The reducer for a formula that has identity and beats, such as argmax. It finds the first
// position whose element no other beats.
template <class Formula>
struct Search {
  using Value = decltype(+Formula{}.identity());  // at least an int, which compares faster
  struct State {
    size_t position;
    Value value;
  };

  // Every element ties with the identity or beats it; so if none beats it, position 0 wins.
  static __device__ __forceinline__ State start() { return {0, Formula{}.identity()}; }
  static __device__ __forceinline__ State merge(State a, State b) {
    if (Formula{}.beats(b.value, a.value)) return b;
    return Formula{}.beats(a.value, b.value) || a.position < b.position ? a : b;
  }
  static __device__ __forceinline__ State append(State state, Value x, size_t position) {
    return Formula{}.beats(x, state.value) ? State{position, x} : state;
  }
  // Within a pack the lane stands for the position, since it is a small constant.
  template <int Lanes>
  static __device__ __forceinline__ State append(State state, Values<Value, Lanes> run, size_t at) {
    Value best = run.of[0];
    unsigned int best_lane = 0;
#pragma unroll
    for (int lane = 1; lane < Lanes; ++lane) {
      if (Formula{}.beats(run.of[lane], best)) best = run.of[lane], best_lane = lane;
    }
    return append(state, best, at | best_lane);
  }
  static __device__ __forceinline__ long long finish(State state, size_t) {
    return static_cast<long long>(state.position);
  }
};

}  // namespace cuspec
