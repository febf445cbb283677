// The reducers of the first position at which a row is largest or smallest. NaN beats any number.
#pragma once

#include "reducers.cuh"
#include "search.cuh"

namespace cuspec::reducers {

template <class Real, bool Largest>
struct FirstExtremum : SinglePass {
  struct Contest {
    __device__ __forceinline__ Real identity() const {
      return Extremum<Largest>::template identity<Real>();
    }
    template <class Value>
    __device__ __forceinline__ bool beats(Value a, Value b) const {
      return b == b && !(Largest ? a <= b : a >= b);
    }
  };
  using Rule = Search<Contest>;
  using State = typename Rule::State;

  State state = start();

  static __device__ __forceinline__ State start() { return Rule::start(); }
  static __device__ __forceinline__ State merge(State a, State b) { return Rule::merge(a, b); }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    Values<typename Rule::Value, Lanes> run;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) run[lane] = at.has(lane) ? x[lane] : start().value;
    State best = Rule::append(start(), run, 0);
    best.position += at.column;
    if (at.has(0)) state = merge(state, best);
  }

  __device__ __forceinline__ int position() const { return static_cast<int>(state.position); }
};

template <class Real>
using ArgMax = FirstExtremum<Real, /*Largest=*/true>;
template <class Real>
using ArgMin = FirstExtremum<Real, /*Largest=*/false>;

}  // namespace cuspec::reducers
