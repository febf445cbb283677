// The loop over n dense rows of any width. It works in place too.
//
// One pass gathers a row's statistics and a second writes it. Each thread keeps its first
// batch of packs in registers in between, and reads any others again.
#pragma once

#include "cache_hints.cuh"
#include "collective.cuh"

namespace cuspec {

// Accesses that the cache need not keep, which leaves it to the rows that await their second pass.
template <class T>
__device__ __forceinline__ auto load_for_the_last_time(const T* address) {
  return reinterpret<Pack<T, lanes_for<T>()>>(
      load_streaming(reinterpret_cast<const uint4*>(address)));
}

template <class T>
__device__ __forceinline__ void store_past_cache(T* address, Pack<T, lanes_for<T>()> pack) {
  store_streaming(reinterpret_cast<uint4*>(address), reinterpret<uint4>(pack));
}

// The most that one thread's batch holds.
constexpr int batch_packs = 4;
constexpr int batch_elements = 32;

// The threads that share a row, and one thread's place among them.
template <class T>
struct Team {
  static constexpr int lanes = lanes_for<T>();
  static constexpr int depth = lesser(int{batch_packs}, batch_elements / lanes);

  unsigned int size, member;
  size_t columns;
  const T* x;
  T* out;
  bool is_spare;  // past the last row: it reads that row again, and writes nothing

  // Teams that share a warp, or a barrier, must go the same way.
  __device__ __forceinline__ bool any(bool holds) const {
    return size <= 32 ? __any_sync(0xffffffffu, holds) : __syncthreads_or(holds);
  }
};

// Returns false, having written nothing, if a row's statistics are out of range.
template <Overflow rule, class Op, class T>
__device__ __forceinline__ bool row_in_packs(const Team<T>& team, const Op& op) {
  using Real = Accumulator<T>;
  constexpr int lanes = Team<T>::lanes, depth = Team<T>::depth;
  // Only a team of the whole block has more than one batch.
  constexpr unsigned int batch = block_threads * lanes * depth;
  const auto columns = static_cast<unsigned int>(team.columns);
  const unsigned int spacing = team.size * lanes, own = team.member * lanes;
  const unsigned int last_batch = (columns - 1) / batch * batch;
  // Loading a pack that is not needed, rather than branching, lets all loads start together.
  const auto within_row = [&](unsigned int column) { return lesser(column, columns - lanes); };

  Pack<T, lanes> packs[depth];
  typename Op::State state = Op::start();
  // Backwards, so that the second pass starts in registers and goes on in the cache.
#pragma unroll 1
  for (unsigned int first = last_batch + own;; first -= batch) {
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      packs[i] = load<lanes>(team.x + within_row(first + i * spacing));
    }
    auto tally = Op::open(cast<Real>(packs[0][0]));
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      if (first + i * spacing < columns) Op::add(tally, widen_lanes<Real>(packs[i]));
    }
    if (first < columns) state = Op::merge(state, Op::close(tally));
    if (first == own) break;
  }
  state = merge_threads<Op>(state, 1, team.size);
  if constexpr (Op::may_overflow) {
    if (team.any(op.rescaling(state) != 1)) return false;
  }

  const auto summary = op.summarize(state, team.columns, 1);
#pragma unroll 1
  for (unsigned int first = own;;) {
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      Values<Real, lanes> values = widen_lanes<Real>(packs[i]);
      op.apply(values, summary, within_row(first + i * spacing));
      packs[i] = narrow_lanes<T, rule>(values);
    }
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const unsigned int column = first + i * spacing;
      if (column < columns && !team.is_spare) store_past_cache(team.out + column, packs[i]);
    }
    first += batch;
    if (first >= columns) return true;
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      packs[i] = load_for_the_last_time(team.x + within_row(first + i * spacing));
    }
  }
}

// A row's statistics. If rescale(factor) says that some row needs another scale, they are gathered
// a second time.
template <class Op, class Gather, class Rescale>
__device__ __forceinline__ auto gather_in_range(const Op& op, Gather gather, Rescale rescale) {
  typename Op::State state;
#pragma unroll 1
  for (bool is_retry = false;; is_retry = true) {
    state = gather();
    if constexpr (Op::may_overflow) {
      if (is_retry) break;
      if (rescale(op.rescaling(state))) continue;
    }
    break;
  }
  return state;
}

// For any width and alignment, and for values whose squares leave the range.
template <Overflow rule, class Op, class T>
__device__ __forceinline__ void row_in_elements(const Team<T>& team, const Op& op) {
  using Real = Accumulator<T>;
  Real scale = 1;
  const auto scaled = [&](size_t i) { return Values<Real, 1>{{cast<Real>(team.x[i]) * scale}}; };

  const auto gather = [&] {
    typename Op::State state = Op::start();
#pragma unroll 4
    for (size_t i = team.member; i < team.columns; i += team.size) {
      const Values<Real, 1> value = scaled(i);
      auto tally = Op::open(value.of[0]);
      Op::add(tally, value);
      state = Op::merge(state, Op::close(tally));
    }
    return merge_threads<Op>(state, 1, team.size);
  };
  const auto state = gather_in_range(op, gather, [&](Real wanted) {
    // Lanes merge in different orders, so they take the answer of their team's first.
    scale = __shfl_sync(0xffffffffu, wanted, 0, lesser(team.size, 32u));
    return team.any(scale != 1);
  });

  const auto summary = op.summarize(state, team.columns, scale);
#pragma unroll 1
  for (size_t i = team.member; i < team.columns && !team.is_spare; i += team.size) {
    Values<Real, 1> value = scaled(i);
    op.apply(value, summary, i);
    team.out[i] = cast<T, rule>(value.of[0]);
  }
}

template <Overflow rule, class Op, class T>
__device__ __forceinline__ void for_each_row(size_t n, size_t columns, const T* x, T* out, Op op) {
  constexpr int lanes = Team<T>::lanes;
  if (columns == 0) return;
  const bool in_packs = columns % lanes == 0 && columns <= 0x7fffffff && is_aligned<lanes>(x) &&
      is_aligned<lanes>(out) && op.template keeps_aligned<lanes>();
  const unsigned int size = power_of_two(divide_up(columns, lanes * Team<T>::depth), block_threads);
  const unsigned int size_bits = 31 - __clz(static_cast<int>(size));
  const size_t rows_per_block = block_threads >> size_bits;

#pragma unroll 1
  for (size_t top = blockIdx.x * rows_per_block; top < n; top += gridDim.x * rows_per_block) {
    const size_t row = top + (threadIdx.x >> size_bits), start = lesser(row, n - 1) * columns;
    const Team<T> team{size, threadIdx.x & (size - 1), columns, x + start, out + start, row >= n};
    if (!in_packs || !row_in_packs<rule>(team, op)) row_in_elements<rule>(team, op);
  }
}

}  // namespace cuspec
