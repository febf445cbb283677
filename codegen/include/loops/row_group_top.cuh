// The K largest elements of each group of Size.
#pragma once

#include "reducers.cuh"
#include "row.cuh"
#include "top.cuh"

namespace cuspec::selection {

template <class Real, int K>
struct TopOfGroup : Leaders<Real, K> {
  Real sum = 0;
};

template <int K, int Size, class Real, int Lanes>
__device__ __forceinline__ TopOfGroup<Real, K> top_of_group(
    Values<Real, Lanes> x, rows::Place<Lanes> at) {
  constexpr unsigned int threads = rows::threads_for_group(Size, Lanes);
  const unsigned int mask = ~0u >> (32 - threads) << (threadIdx.x % 32 / threads * threads);
  TopOfGroup<Real, K> top;
  top.add(x, at);
#pragma unroll
  for (int turn = 0; turn < K; ++turn) {
    top.take(Highest<Real>::merge_lanes(top.own[0], threads, mask));
    const Real value = top.last.precedence() ? value_of<Real>(top.last.order()) : Real{0};
    top.sum = reducers::Addition::apply(top.sum, value);
  }
  return top;
}

// Whether each lane is among them.
template <int K, int Size, class Real, int Lanes>
__device__ __forceinline__ Values<bool, Lanes> in_top_of_group(
    Values<Real, Lanes> x, rows::Place<Lanes> at) {
  const TopOfGroup<Real, K> top = top_of_group<K, Size>(x, at);
  Values<bool, Lanes> found;
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) found[lane] = top.has(x[lane], at.column + lane);
  return found;
}

}  // namespace cuspec::selection
