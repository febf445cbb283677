// One row as one thread sees it: the packs that the thread owns, and the passes over them.
//
// A pack is the elements of one vector access, and a team is the threads that share a row. Packs
// are striped over the team, so that a warp's accesses coalesce. A thread's nth pack is in its slot
// n. With a team of 4 threads:
//   pack    0 1 2 3 4 5 6 7 8 9
//   thread  0 1 2 3 0 1 2 3 0 1
//   slot    0 0 0 0 1 1 1 1 2 2
#pragma once

#include "team.cuh"

namespace cuspec::rows {

// The row loop compiles a formula once for each of these paths.
enum class Path {
  small_batch,  // a few short rows, whose packs stay in registers
  aligned,      // rows of full packs, aligned in every array, that fit in shared memory
  streamed,     // the same of any length, for a formula that reads each element once
  general,      // any rows
};
constexpr int small_batch_slots = 2;
constexpr int most_slots = 8;  // the packs of one input that a thread can cache

// Where one pack lies in its row, and where the thread has cached it.
template <int Lanes>
struct Place {
  long long column;   // the column of lane 0
  int count;          // how many lanes lie inside the row
  unsigned int slot;  // how many of the thread's packs come before it
  bool is_cached;     // whether the inputs' packs are in registers or shared memory
  Path path;
  bool is_peeled = false;  // whether this is a single element of the row's head or tail
  // The distance in columns to the thread's pack after next, or 0 if it has no such pack.
  unsigned int prefetch_distance = 0;
  bool may_shift = true;  // whether a misaligned pack is worth the code of load_shifted

  __device__ __forceinline__ bool is_full() const { return count == Lanes; }
  __device__ __forceinline__ bool has(int lane) const { return lane < count; }
};

// How many threads share a group of elements. The count is a power of two, so a group of any other
// size leaves some lanes idle.
__host__ __device__ constexpr unsigned int threads_for_group(int group, int lanes) {
  unsigned int threads = 1;
  while (static_cast<int>(threads) * lanes < group) threads *= 2;
  return threads;
}

// Runs a pass that adds to the reducers, each of which ends with the state of the entire team. The
// pass runs again while a reducer finds that the row needs another scale.
template <class Team, class Pass, class... Reducer>
__device__ __forceinline__ void reduce_over(const Team& team, Pass pass, Reducer&... reducers) {
#pragma unroll 1
  for (bool is_due = true; is_due;) {
    ((reducers.state = Reducer::start()), ...);
    pass();
    merge_all(team, reducers...);
    is_due = (Reducer::may_rescale || ...) && team.any((0 + ... + reducers.rescale()) != 0);
  }
}

// A row has a body of full packs or full groups, between a head and a tail. Group is the size of
// the formula's largest group, or Lanes if the formula has no groups.
//
// The path is part of the type, so that each pass is inlined only into the loops of that path. A
// compiler that must first find the others dead takes twice as long.
template <int Lanes, int Group, Path OwnPath, class Team = RowTeam>
struct Row {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);
  static constexpr bool has_idle_lanes = group_threads * Lanes != Group;
  static constexpr bool has_empty_packs =
      (OwnPath == Path::aligned || OwnPath == Path::streamed) && Group > Lanes;

  Team team;
  size_t index, columns;
  size_t start = 0;                 // the column of pack 0
  unsigned int packs = 0;           // 0 in a team that has no row, and only joins the barriers
  unsigned int head = 0, tail = 0;  // the elements before and after the body
  // Whether head and tail go one element to a thread. If not, the tail is one short group.
  bool is_peeled = false;
  unsigned int slots = 0;          // how many packs of each input a thread caches
  unsigned char* stage = nullptr;  // the shared memory that no input has claimed yet
  bool is_padding = false;         // whether the team is past the last row
  // Whether per-column inputs are loaded one pack early, since they are too long for the L1 cache.
  bool reads_ahead = false;
  bool is_latency_bound = false;  // whether there are too few rows to keep the GPU busy
  Path path = OwnPath;            // as a static member, it would cost some kernels 8 more registers

  __device__ __forceinline__ Place<Lanes> place_of(unsigned int pack, unsigned int slot) const {
    size_t offset = size_t{pack} * Lanes;
    int count = Lanes;
    if constexpr (has_idle_lanes) {
      const int in_group = pack % group_threads * Lanes;
      offset = size_t{pack / group_threads} * Group + in_group;
      count = lesser(Group - in_group, Lanes);
    }
    if (has_empty_packs && start + offset >= columns) count = 0;
    const bool is_cached =
        path == Path::general ? slot < slots && !has_idle_lanes : path != Path::streamed;
    Place<Lanes> at{static_cast<long long>(start + offset), count, slot, is_cached, path};
    const unsigned int steps = 2 * team.threads();
    if (path == Path::general && !has_idle_lanes && pack + steps < packs)
      at.prefetch_distance = steps * Lanes;
    return at;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_in_body(Visit visit) const {
    if constexpr (OwnPath == Path::small_batch) {
#pragma unroll
      for (unsigned int slot = 0; slot < small_batch_slots; ++slot) {
        const unsigned int pack = threadIdx.x + slot * block_threads;
        if (pack < packs) visit(place_of(pack, slot));
      }
    } else if constexpr (OwnPath == Path::streamed) {
      stream_packs(*this, visit);  // of row_formulas.cuh
    } else {
      unsigned int slot = 0;
#pragma unroll 1
      for (unsigned int pack = team.member(); pack < packs; pack += team.threads()) {
        visit(place_of(pack, slot++));
      }
    }
  }

  // The head and tail go to the team's last threads, which have the fewest packs.
  template <class Visit>
  __device__ __forceinline__ void for_each_in_head_and_tail(Visit visit) const {
    const unsigned int from_last = team.threads() - 1 - team.member();
    if (is_peeled) {
#pragma unroll 1
      for (unsigned int i = from_last; i < head + tail; i += team.threads()) {
        const size_t column = i < head ? i : columns - 1 - (i - head);
        const bool is_cached = i == from_last;
        visit(
            Place<Lanes>{
                static_cast<long long>(column), /*count=*/1, /*slot=*/0, is_cached, path,
                /*is_peeled=*/true});
      }
    } else if (tail != 0 && from_last < group_threads) {
      const int offset = (group_threads - 1 - from_last) * Lanes;
      const int count = lesser(static_cast<int>(tail) - offset, Lanes);
      visit(
          Place<Lanes>{
              static_cast<long long>(columns - tail + offset), count, /*slot=*/0,
              /*is_cached=*/false, path});
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_in_body(visit);
    if constexpr (OwnPath == Path::general) for_each_in_head_and_tail(visit);
  }

  // A pass in which `visit` adds each pack to the reducers.
  template <class Visit, class... Reducer>
  __device__ __forceinline__ void reduce(Visit visit, Reducer&... reducers) const {
    reduce_over(team, [&] { for_each(visit); }, reducers...);
    (reducers.finish(columns), ...);
  }
};

}  // namespace cuspec::rows
