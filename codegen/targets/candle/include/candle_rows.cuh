// candle's softmax, norms and rotary embeddings, on dense rows.
#pragma once

#include "candle_grid.cuh"
#include "norm.cuh"
#include "rotation.cuh"
#include "softmax.cuh"

namespace cuspec::candle {

// Calls visit(packs, first column, spacing) for each batch of a thread's packs. Those past the
// row's end repeat its last.
template <int Lanes, int Depth, class T, class Visit>
__device__ __forceinline__ void for_each_batch(
    const Team& team, unsigned int columns, const T* x, Visit visit) {
  const unsigned int spacing = team.size * Lanes;
#pragma unroll 1
  for (unsigned int first = team.member * Lanes; first < columns; first += Depth * spacing) {
    Pack<T, Lanes> packs[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      packs[i] = load<Lanes>(x + lesser(first + i * spacing, columns - Lanes));
    }
    visit(packs, first, spacing);
  }
}

template <int Lanes, int Depth, class Op, class T>
__device__ __forceinline__ void transform_row(
    const Team& team, unsigned int columns, const T* x, T* out, const Op& op) {
  using Real = Accumulator<T>;
  using Batch = const Pack<T, Lanes>*;
  // The mean of a row of tiny values would otherwise round as a subnormal, at every merge.
  Real scale = Op::may_overflow ? 256 : 1;
  const auto scaled = [&](Pack<T, Lanes> pack) {
    Values<Real, Lanes> values = widen_lanes<Real>(pack);
#pragma unroll
    for (Real& value : values.of) value *= scale;
    return values;
  };

  typename Op::State state;
  const auto gather = [&](Batch packs, unsigned int first, unsigned int spacing) {
    auto tally = Op::open(scaled(packs[0]).of[0]);
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      if (first + i * spacing < columns) Op::add(tally, scaled(packs[i]));
    }
    state = Op::merge(state, Op::close(tally));
  };
  const auto gather_row = [&] {
    state = Op::start();
    for_each_batch<Lanes, Depth>(team, columns, x, gather);
    return team.merge<Op>(state);
  };
  state = gather_in_range(op, gather_row, [&](Real wanted) {
    const Real other = __shfl_sync(team.lanes(), wanted, 0, lesser(team.size, 32u));
    if (other != 1) scale = other;
    return __syncthreads_or(other != 1);
  });

  if (team.is_spare || team.member * Lanes >= columns) return;
  const auto summary = op.summarize(state, columns, scale);
  const auto write = [&](Batch packs, unsigned int first, unsigned int spacing) {
#pragma unroll
    for (int i = 0; i < Depth && first + i * spacing < columns; ++i) {
      Values<Real, Lanes> values = scaled(packs[i]);
      op.apply(values, summary, first + i * spacing);
      store(out + first + i * spacing, narrow_lanes<T, rule_for<T>>(values));
    }
  };
  for_each_batch<Lanes, Depth>(team, columns, x, write);
}

template <int Depth, class Op, class T>
__device__ __forceinline__ void transform_rows(const T* x, T* out, int width, const Op& op) {
  constexpr int lanes = lesser(lanes_for<T>(), 8);
  const auto columns = static_cast<unsigned int>(width);
  const Team team(columns / (4 * lanes));
  if (team.is_idle) return;
  const size_t start = team.row * columns;
  if (columns % lanes == 0 && is_aligned<lanes>(x) && is_aligned<lanes>(out) &&
      op.template keeps_aligned<lanes>()) {
    transform_row<lanes, Depth>(team, columns, x + start, out + start, op);
  } else {
    transform_row<1, 4>(team, columns, x + start, out + start, op);
  }
}

template <class T>
__device__ __forceinline__ void softmax(const T* x, T* out, int columns) {
  transform_rows<4>(x, out, columns, Softmax<T, false>{});
}

template <class T>
__device__ __forceinline__ void rmsnorm(
    const T* x, T* out, const T* weight, int columns, int, float eps) {
  transform_rows<2>(x, out, columns, Norm<T, false>{weight, nullptr, eps});
}

template <class T>
__device__ __forceinline__ void layernorm(
    const T* x, T* out, const T* weight, const T* bias, int columns, int, float eps) {
  transform_rows<2>(x, out, columns, Norm<T, true>{weight, bias, eps});
}

// Rows of `half` pairs. Each of the table's `positions` serves `repeats` rows in turn, and each
// `batch_stride` elements have a table of their own, unless that is 0.
template <class T>
struct Rotation {
  const T* x;
  const T* cos;
  const T* sin;
  T* out;
  size_t rows;
  unsigned int half, repeats, positions, batch_stride;

  template <bool Interleaved, int Lanes, class Index>
  __device__ __forceinline__ void turn(Index pair) const {
    using Real = Accumulator<T>;
    const Index row = pair / half, column = pair % half;
    const Index first = 2 * pair - (Interleaved ? 0 : column);
    const Index second = first + (Interleaved ? Lanes : half);
    Index line = positions == 1 ? 0 : (repeats == 1 ? row : row / repeats) % positions;
    if (batch_stride) line += first / batch_stride * positions;
    const auto c = widen_lanes<Real>(load<Lanes>(cos + line * half + column));
    const auto s = widen_lanes<Real>(load<Lanes>(sin + line * half + column));
    Values<Real, Lanes> both[] = {
        widen_lanes<Real>(load<Lanes>(x + first)), widen_lanes<Real>(load<Lanes>(x + second))};
    turn_pairs<Interleaved>(both, c, s);
    store(out + first, narrow_lanes<T, rule_for<T>>(both[0]));
    store(out + second, narrow_lanes<T, rule_for<T>>(both[1]));
  }

  template <bool Interleaved>
  __device__ __forceinline__ void run() const {
    constexpr int lanes = lesser(lanes_for<T>(), 4);
    const size_t n = rows * half;
    if (is_small(n)) {
      if (own_element() < n) turn<Interleaved, 1>(own_element());
      return;
    }
    if (is_idle<5>()) return;
    Share<5> share(n);
    if (half % lanes == 0 && is_aligned<lanes>(x) && is_aligned<lanes>(cos) &&
        is_aligned<lanes>(sin) && is_aligned<lanes>(out)) {
      share.for_each<lanes>([&](size_t i) { turn<Interleaved, lanes>(i); });
    }
    share.for_each([&](size_t i) { turn<Interleaved, 1>(i); });
  }
};

template <class T>
__device__ __forceinline__ void rope_i(
    const T* x, const T* cos, const T* sin, T* out, unsigned int heads, unsigned int head_size,
    unsigned int batch_stride) {
  Rotation<T>{x, cos, sin, out, heads, head_size / 2, 1, 1, batch_stride}.template run<true>();
}

template <class T>
__device__ __forceinline__ void rope(
    const T* x, const T* cos, const T* sin, T* out, unsigned int heads, unsigned int head_size,
    unsigned int width, unsigned int batch_stride) {
  const unsigned int positions = head_size / width;
  const size_t rows = size_t{heads} * positions;
  Rotation<T>{x, cos, sin, out, rows, width / 2, 1, positions, batch_stride}.template run<false>();
}

template <class T>
__device__ __forceinline__ void rope_thd(
    const T* x, const T* cos, const T* sin, T* out, unsigned int batch, unsigned int positions,
    unsigned int heads, unsigned int width, unsigned int batch_stride) {
  const size_t rows = size_t{batch} * positions * heads;
  const Rotation<T> rotation{x, cos, sin, out, rows, width / 2, heads, positions, batch_stride};
  rotation.template run<false>();
}

}  // namespace cuspec::candle
