// One row as one thread sees it: which packs are its own, and the passes over them.
#pragma once

#include "shifted.cuh"
#include "team.cuh"

namespace cuspec::rows {

// The loop has one version of a formula for each of these.
enum class Path {
  brief,    // a few short rows, whose packs a block keeps in registers
  plain,    // rows of whole packs, aligned in every array, that fit in shared memory
  general,  // any rows
};
constexpr int brief_slots = 2;
constexpr int most_slots = 8;  // packs for each thread

// One pack of a row.
template <int Lanes>
struct Place {
  long long column;   // of lane 0
  int count;          // of the lanes that lie in the row
  unsigned int slot;  // how many of the thread's packs come before it
  bool is_kept;       // whether the thread has a copy of the inputs here
  Path path;
  bool is_peeled = false;  // one element of a row's ends
  unsigned int ahead = 0;  // the columns to the pack that the thread takes after the next, if any

  __device__ __forceinline__ bool is_whole() const { return count == Lanes; }
  __device__ __forceinline__ bool has(int lane) const { return lane < count; }
};

// The threads that share a group. One whose size is no power of two leaves some lanes idle.
__host__ __device__ constexpr unsigned int threads_for_group(int group, int lanes) {
  unsigned int threads = 1;
  while (static_cast<int>(threads) * lanes < group) threads *= 2;
  return threads;
}

// A row has a middle of whole packs, or of whole groups, and its ends. Group is the formula's
// largest, or Lanes if it has none.
template <int Lanes, int Group>
struct Row {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);
  static constexpr bool has_idle_lanes = group_threads * Lanes != Group;

  Path path;
  RowTeam team;
  size_t index, columns;
  size_t start = 0;        // the column of pack 0
  unsigned int packs = 0;  // none for a team that has no row, and only keeps the others company
  unsigned int head = 0, tail = 0;  // the elements before and after the middle
  bool is_peeled = false;          // whether those go one to a thread, or the tail as a short group
  unsigned int slots = 0;          // how many packs of each input a thread keeps
  unsigned char* stage = nullptr;  // what is left of the shared memory for those
  size_t worker = 0;               // which share of the sums over all rows this row adds to
  size_t rows_to_next = 0;         // that the same worker takes, if there is one
  int to_next_stage = 0;           // in bytes, if that row is staged while this one is worked on
  bool is_staged = false;          // already, in that way
  bool is_unrolled = false;        // so that what a thread keeps for each slot can be in registers
  bool is_spare = false;           // past the last row
  bool reads_ahead = false;        // in arrays by column, which are too long for the L1 cache
  bool is_among_few = false;       // too few to keep the GPU busy, so that waiting counts

  __device__ __forceinline__ Place<Lanes> place(unsigned int pack, unsigned int slot) const {
    size_t offset = size_t{pack} * Lanes;
    int count = Lanes;
    if constexpr (has_idle_lanes) {
      const int in_group = pack % group_threads * Lanes;
      offset = size_t{pack / group_threads} * Group + in_group;
      count = lesser(Group - in_group, Lanes);
    }
    const bool is_kept = path != Path::general || (slot < slots && !has_idle_lanes);
    Place<Lanes> at{static_cast<long long>(start + offset), count, slot, is_kept, path};
    const unsigned int steps = 2 * team.threads();
    if (!has_idle_lanes && pack + steps < packs) at.ahead = steps * Lanes;
    return at;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_in_middle(Visit visit) const {
    if (path == Path::brief) {
#pragma unroll
      for (unsigned int slot = 0; slot < brief_slots; ++slot) {
        const unsigned int pack = threadIdx.x + slot * block_threads;
        if (pack < packs) visit(place(pack, slot));
      }
      return;
    }
    if (is_unrolled) {
#pragma unroll
      for (unsigned int slot = 0; slot < most_slots; ++slot) {
        const unsigned int pack = team.member() + slot * team.threads();
        if (slot < slots && pack < packs) visit(place(pack, slot));
      }
      return;
    }
    unsigned int slot = 0;
#pragma unroll 1
    for (unsigned int pack = team.member(); pack < packs; pack += team.threads()) {
      visit(place(pack, slot++));
    }
  }

  // The ends go to the last members, which have the fewest packs.
  template <class Visit>
  __device__ __forceinline__ void for_each_in_ends(Visit visit) const {
    const unsigned int from_last = team.threads() - 1 - team.member();
    if (is_peeled) {
#pragma unroll 1
      for (unsigned int i = from_last; i < head + tail; i += team.threads()) {
        const size_t column = i < head ? i : columns - 1 - (i - head);
        visit(Place<Lanes>{static_cast<long long>(column), 1, 0, i == from_last, path, true});
      }
    } else if (tail != 0 && from_last < group_threads) {
      const int offset = (group_threads - 1 - from_last) * Lanes;
      const int count = lesser(static_cast<int>(tail) - offset, Lanes);
      visit(Place<Lanes>{static_cast<long long>(columns - tail + offset), count, 0, false, path});
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_in_middle(visit);
    for_each_in_ends(visit);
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
