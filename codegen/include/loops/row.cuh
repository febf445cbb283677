// One row as one thread sees it: which packs are its own, and the passes over them.
#pragma once

#include "shifted.cuh"
#include "team.cuh"

namespace cuspec::rows {

// One pack of a row.
template <int Lanes>
struct Place {
  size_t offset;      // in elements, from the row's origin
  long long column;   // of lane 0; negative in a first pack that starts ahead of the row
  unsigned int slot;  // how many of the thread's packs come before it
  int first, past;    // the lanes that lie in the row
  bool is_plain;      // known to be whole, and aligned in every array
  bool has_margin;    // the row goes on far enough on both sides for load_shifted

  __device__ __forceinline__ bool is_whole() const { return past - first == Lanes; }
  __device__ __forceinline__ bool has(int lane) const { return first <= lane && lane < past; }

  template <class Real>
  __device__ __forceinline__ Values<Real, Lanes> masked(Values<Real, Lanes> x, Real outside) const {
    if (!is_whole()) {
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) x[lane] = has(lane) ? x[lane] : outside;
    }
    return x;
  }
};

// The threads that share a group. One whose size is no power of two leaves some lanes idle.
__host__ __device__ constexpr unsigned int threads_for_group(int group, int lanes) {
  unsigned int threads = 1;
  while (static_cast<int>(threads) * lanes < group) threads *= 2;
  return threads;
}

// Group is the formula's largest, or Lanes if it has none.
template <int Lanes, int Group>
struct Row {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);
  static constexpr bool has_idle_lanes = group_threads * Lanes != Group;

  RowTeam team;
  size_t index, columns;
  long long origin;      // the column of pack 0
  unsigned int packs;    // none for a team that has no row, and only keeps the others company
  unsigned int slots;    // how many packs of each input a thread keeps in shared memory
  unsigned char* stage;  // what is left of that memory
  size_t worker;         // which share of the sums over all rows this row adds to
  bool is_spare;         // past the last row
  bool is_plain;         // as for a Place
  bool is_inner;         // rows lie before it and after it
  bool is_among_few;     // too few to keep the GPU busy, so that waiting counts

  __device__ __forceinline__ Place<Lanes> place(unsigned int pack, unsigned int slot) const {
    size_t offset = size_t{pack} * Lanes;
    if (is_plain) {
      return {offset, origin + static_cast<long long>(offset), slot, 0, Lanes, true, false};
    }
    long long room = Lanes;
    if constexpr (has_idle_lanes) {
      const int in_group = pack % group_threads * Lanes;
      offset = size_t{pack / group_threads} * Group + in_group;
      room = lesser(Group - in_group, Lanes);
    }
    const long long column = origin + static_cast<long long>(offset);
    const long long left = static_cast<long long>(columns) - column;
    const int first = column < 0 ? static_cast<int>(-column) : 0;
    const int past = static_cast<int>(lesser(left, room));
    const bool has_margin = column >= 2 * shift_margin && left >= Lanes + 2 * shift_margin;
    return {offset, column, slot, first, past < first ? first : past, false, has_margin};
  }

  // Visits the thread's packs, or the first few of them.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit, unsigned int most = ~0u) const {
    unsigned int slot = 0;
#pragma unroll 1
    for (unsigned int pack = team.member(); pack < packs && slot < most; pack += team.threads()) {
      visit(place(pack, slot++));
    }
  }

  // A pass that adds to some reducers, and leaves the whole row's result in each. It is made again
  // if one of them then finds that the row needs another scale.
  template <class Visit, class... Reducer>
  __device__ __forceinline__ void gather(Visit visit, Reducer&... reducers) const {
#pragma unroll 1
    for (bool is_retry = false;; is_retry = true) {
      ((reducers.state = Reducer::start()), ...);
      for_each(visit);
      ((reducers.state = team.merge<Reducer>(reducers.state)), ...);
      if constexpr ((Reducer::may_rescale || ...)) {
        if (!is_retry && team.any((0 + ... + reducers.rescale()) != 0)) continue;
      }
      break;
    }
    (reducers.finish(columns), ...);
  }

  // Over the group of Size elements in which this pack lies.
  template <class Reducer, int Size, class Real>
  __device__ __forceinline__ Real of_group(Values<Real, Lanes> x, Place<Lanes> at) const {
    constexpr unsigned int threads = threads_for_group(Size, Lanes);
    const unsigned int mask = ~0u >> (32 - threads) << (threadIdx.x % 32 / threads * threads);
    Reducer reducer;
    reducer.add(x, at);
#pragma unroll
    for (unsigned int step = 1; step < threads; step *= 2) {
      reducer.state = Reducer::merge(reducer.state, shuffled(reducer.state, step, mask));
    }
    return reducer.state;
  }

  // The elements of that group; the last of a row may have fewer.
  template <int Size>
  __device__ __forceinline__ int group_size(Place<Lanes> at) const {
    const size_t start = static_cast<size_t>(at.column) / Size * Size;
    return static_cast<int>(lesser(columns - start, size_t{Size}));
  }
};

}  // namespace cuspec::rows
