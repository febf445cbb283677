// candle's reductions. `info` has the reduced axes last, and output b takes the `count` elements
// from b * count on.
#pragma once

#include "candle_map.cuh"
#include "reduce.cuh"

namespace cuspec::candle {

// The elements of one output.
template <class T>
struct Reduced {
  const T* x;
  Strides<1> strides;
  size_t first, count;
  const T* start = x;
  size_t step = 1;
  bool is_evenly_spaced = true;  // whether the elements lie `step` apart from `start` on

  __device__ __forceinline__ void inspect() {
    size_t covered = 1;
#pragma unroll 1
    for (size_t axis = strides.rank; covered < count; covered *= strides.info[axis]) {
      const size_t stride = strides.of(0, --axis);
      if (covered == 1) step = stride;
      is_evenly_spaced &= strides.info[axis] == 1 || stride == step * covered;
    }
    if (count > 0) start += strides.locate(first).of[0];
  }

  __device__ __forceinline__ const T* at(size_t i) const {
    return is_evenly_spaced ? start + i * step : x + strides.locate(first + i).of[0];
  }
};

// Calls finish(row, state, elements) in one thread for each output.
template <class Reducer, class T, class Finish>
__device__ __forceinline__ void reduce_rows(
    size_t count, size_t rank, const size_t* info, const T* x, Finish finish) {
  using Value = typename Reducer::Value;
  constexpr int lanes = lesser(lanes_for<T>(), 8);
  const Team team(count / (4 * lanes));
  if (team.is_idle) return;
  Reduced<T> elements{x, {rank, info}, team.row * count, count};
  elements.inspect();

  typename Reducer::State state = Reducer::start();
  const bool in_packs = count > team.size && elements.is_evenly_spaced && elements.step == 1 &&
      is_aligned<lanes>(elements.start);
  const size_t packed = in_packs ? count - count % lanes : 0;
#pragma unroll 2
  for (size_t i = team.member * lanes; i < packed; i += team.size * lanes) {
    const auto values = widen_lanes<Value>(load<lanes>(elements.start + i));
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
      state = Reducer::append(state, values.of[lane], i + lane);
    }
  }
#pragma unroll 1
  for (size_t i = packed + team.member; i < count; i += team.size) {
    state = Reducer::append(state, cast<Value>(*elements.at(i)), i);
  }
  state = team.merge<Reducer>(state);
  if (team.member == 0 && !team.is_padding) finish(team.row, state, elements);
}

template <class Formula, class T>
__device__ __forceinline__ void fold(
    size_t, size_t count, size_t rank, const size_t* info, const T* x, T* out) {
  using Reducer = Fold<Formula>;
  const auto finish = [&](size_t row, typename Reducer::State total, const Reduced<T>&) {
    out[row] = cast<T, rule_for<T>>(Reducer::finish(total, count));
  };
  reduce_rows<Reducer>(count, rank, info, x, finish);
}

// The reduction for short rows, with one thread for each of the n outputs.
template <class Formula, class T>
__device__ __forceinline__ void fold_few(
    size_t n, size_t count, size_t rank, const size_t* info, const T* x, T* out) {
  using Reducer = Fold<Formula>;
  using Value = typename Reducer::Value;
  constexpr int lanes = lesser(lanes_for<T>(), 8);
  Strides<1> strides{rank, info};
  strides.inspect<1>();
  const bool in_packs = !strides.info && count % lanes == 0 && is_aligned<lanes>(x);
  for_each_element(n, [&](size_t row) {
    typename Reducer::State total = Reducer::start();
    if (in_packs) {
#pragma unroll 2
      for (size_t i = 0; i < count; i += lanes) {
        const auto values = widen_lanes<Value>(load<lanes>(x + row * count + i));
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane)
          total = Reducer::append(total, values[lane], i + lane);
      }
    } else {
      Reduced<T> elements{x, {rank, info}, row * count, count};
      elements.inspect();
#pragma unroll 1
      for (size_t i = 0; i < count; ++i)
        total = Reducer::append(total, cast<Value>(*elements.at(i)), i);
    }
    out[row] = cast<T, rule_for<T>>(Reducer::finish(total, count));
  });
}

enum class Find { value, position };

// NaN behaves as in a serial search: a NaN in the first position is never beaten, and a later NaN
// never wins.
template <class Formula, Find find, class T, class Out>
__device__ __forceinline__ void search(
    size_t, size_t count, size_t rank, const size_t* info, const T* x, Out* out) {
  using Reducer = Search<Formula>;
  const auto finish = [&](size_t row, typename Reducer::State best, const Reduced<T>& elements) {
    const auto first = cast<typename Reducer::Value>(*elements.start);
    if (!Formula{}.beats(best.value, first)) best = {0, first};
    if constexpr (find == Find::position) {
      out[row] = static_cast<Out>(best.position);
    } else {
      out[row] = cast<T>(best.value);
    }
  };
  reduce_rows<Reducer>(count, rank, info, x, finish);
}

}  // namespace cuspec::candle
