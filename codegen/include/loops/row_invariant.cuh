// For a formula of rows.cuh whose bits depend on a row's values and width alone.
//
// The width gives the team, and so the order of each reduction: a thread merges its packs one after
// another, and the threads then merge as a tree. A small batch has a block for each row all the
// same, which follows that order. For a team of 2 threads, with the state of each pack:
//   ((p0 + p2) + p4) + ((p1 + p3) + p5)
#pragma once

#include "row_shifted.cuh"
#include "rows.cuh"

namespace cuspec::rows {

template <int Lanes, int Group>
struct InvariantSmallBatch : Row<Lanes, Group, Path::small_batch> {
  RowTeam usual;  // the team that the row has in a large batch

  template <class Visit, class... Reducer>
  __device__ __forceinline__ void reduce(Visit visit, Reducer&... reducers) const {
    const auto pass = [&] {
#pragma unroll
      for (unsigned int slot = 0; slot < small_batch_slots; ++slot) {
        const unsigned int first = slot * block_threads, pack = first + threadIdx.x;
        if (first >= this->packs) break;
        if (threadIdx.x >= usual.size) ((reducers.state = Reducer::start()), ...);
        if (pack < this->packs) visit(this->place_of(pack, slot));
        (merge_in_order(reducers, lesser(this->packs - first, block_threads)), ...);
      }
    };
    reduce_over(usual, pass, reducers...);
    (reducers.finish(this->columns), ...);
  }

  // Each thread gets the state of the usual team's thread with its place, from the first `count`.
  template <class Reducer>
  __device__ __forceinline__ void merge_in_order(Reducer& reducer, unsigned int count) const {
    __shared__ decltype(Reducer::start()) states[block_threads];
    states[threadIdx.x] = reducer.state;
    __syncthreads();
    reducer.state = states[usual.member()];
#pragma unroll 1
    for (unsigned int next = usual.member() + usual.size; next < count; next += usual.size) {
      reducer.state = Reducer::merge(reducer.state, states[next]);
    }
    __syncthreads();
  }
};

template <class Base>
struct Invariant : Base {
  static constexpr bool is_invariant = true;
  // Peeling a row's head to align its stores would make the order of sums depend on its address.
  template <class T, Overflow rule = Overflow::standard>
  using Output = ShiftedOutput<Base::lanes, T, rule>;

  template <class Row>
  static __device__ __forceinline__ InvariantSmallBatch<Base::lanes, Base::group> in_small_batch(
      Row row, unsigned int usual_team) {
    return {row, {usual_team}};
  }
};

}  // namespace cuspec::rows
