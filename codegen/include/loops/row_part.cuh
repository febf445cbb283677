// One part of a row as one thread sees it, with the thread's packs of each input in registers.
//
// A part is a run of columns, whose packs are striped over the team as row.cuh shows. Parts of one
// width line up, so a thread has the same pack of each, and values never pass between threads. For
// the two halves of a row of 8 packs, and a team of 4 threads:
//   pack    0 1 2 3 | 4 5 6 7
//   thread  0 1 2 3 | 0 1 2 3
// A formula first reads each part that it needs into registers, which starts all loads together.
#pragma once

#include "row_shifted.cuh"

namespace cuspec::rows {

template <int Lanes>
__device__ __forceinline__ Place<Lanes> operator+(Place<Lanes> at, size_t columns) {
  at.column += columns;
  return at;
}

// A part with a Step of 2 takes every other column, so each of its packs spans two in memory.
template <int Step, int Lanes>
__device__ __forceinline__ Place<Lanes> in_memory(Place<Lanes> at, int which) {
  at.column = Step * at.column + which * Lanes;
  if (at.path == Path::general) at.count = lesser(Step * at.count - which * Lanes, Lanes);
  return at;
}

// One part of an input. A thread's first `kept` packs are in registers.
template <class Real, int Lanes, class Source, int Slots, int Step>
struct View {
  Source source;
  size_t start;
  unsigned int kept;
  using Raw = decltype(source.pack(Place<Lanes>{}));
  Raw packs[Slots][Step] = {};

  __device__ __forceinline__ Raw fetch(Place<Lanes> at, int which) const {
    return at.has(0) ? source.pack(in_memory<Step>(at, which) + start) : Raw{};
  }

  // With a Step of 2, `phase` is 0 for the first column of each pair, and 1 for the second.
  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at, int phase = 0) const {
    Values<Wide, Lanes> spanned[Step], values;
#pragma unroll
    for (int i = 0; i < Step; ++i) {
      spanned[i] = widen_lanes<Wide>(at.slot < kept ? packs[at.slot][i] : fetch(at, i));
    }
#pragma unroll
    for (int i = 0; i < Lanes; ++i) {
      values[i] = spanned[(Step * i + phase) / Lanes][(Step * i + phase) % Lanes];
    }
    return values;
  }
};

// Hands `take` the two packs that hold these columns in turn, as interleave does.
template <class Wide, int Lanes, class Take>
__device__ __forceinline__ void interleave(
    Values<Wide, Lanes> even, Values<Wide, Lanes> odd, Place<Lanes> at, Take take) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    Values<Wide, Lanes> values;
#pragma unroll
    for (int i = 0; i < Lanes; ++i) {
      const int column = which * Lanes + i;
      values[i] = column % 2 ? odd[column / 2] : even[column / 2];
    }
    take(values, in_memory<2>(at, which));
  }
}

// If HasRest, the part may be longer than the team's slots. Each pass then loads the rest again.
template <class Real, int Lanes, int Group, int Slots, bool HasRest, class Team>
struct Part {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);

  static constexpr unsigned int far = 1u << 30;  // more columns than any team's slots hold

  Team team;
  size_t columns;
  size_t origin;        // the column of the team's first pack
  unsigned int member;  // this thread's place in the team
  bool is_padding;      // if so, the team has no columns
  Path path;
  bool is_small_batch;
  unsigned int slots;  // those in use
  // Whether the columns after the last full pack go one to a thread, so that no pack is partial.
  bool is_peeled;
  bool is_thin = false, is_in_step = false;
  // Whether `columns` is a constant. A slot then needs no branch of its own, and so the loads of
  // all slots can start together.
  bool is_fixed = false;

  // For a part of at most a warp's columns. A thread takes one, so that none waits for a pack.
  __device__ __forceinline__ Part one_each() const {
    Part part = *this;
    part.is_thin = true, part.path = Path::general;
    return part;
  }

  // For a scan, which all threads of the team must join, even those past the part's end.
  __device__ __forceinline__ Part in_step() const {
    Part part = *this;
    part.is_in_step = true;
    return part;
  }

  // Visits the pack that lies so many packs after the column `from`, unless the part ends before.
  // The threads of a group all visit it, even those whose lanes lie outside the part.
  template <class Visit>
  __device__ __forceinline__ void visit_pack(
      size_t from, unsigned int pack, unsigned int slot, Visit visit) const {
    const auto remaining =
        static_cast<unsigned int>(lesser(columns - lesser(from, columns), size_t{far}));
    const unsigned int end = is_padding ? 0 : is_peeled ? remaining / Lanes * Lanes : remaining;
    const unsigned int group_start = is_thin ? pack : pack / group_threads * Group;
    if (is_in_step ? (pack - member) / group_threads * Group >= remaining : group_start >= end) {
      return;
    }
    const int in_group = is_thin ? 0 : pack % group_threads * Lanes;
    const unsigned int column = group_start + in_group;
    int count = Lanes;
    if (is_thin || group_start >= end) {
      count = is_thin;
    } else if (path == Path::general && !is_peeled) {
      count = lesser(lesser(static_cast<int>(end - group_start), Group) - in_group, Lanes);
    } else if (Group > Lanes && (in_group >= Group || column >= end)) {
      count = 0;
    }
    Place<Lanes> at{static_cast<long long>(from + column), count, slot, /*is_cached=*/false, path};
    at.may_shift = is_peeled;
    const unsigned int ahead = Slots * team.threads() * Lanes;
    if (slot == Slots && column + ahead < end) at.prefetch_distance = ahead;
    visit(at);
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_slot(Visit visit) const {
    if (is_fixed && is_padding && !is_in_step) return;  // one branch for all slots
#pragma unroll
    for (unsigned int slot = 0; slot < Slots; ++slot) {
      if (slot < slots) visit_pack(origin, member + slot * team.threads(), slot, visit);
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_slot(visit);
    if (HasRest && !is_small_batch) {
      const unsigned int step = team.threads() / group_threads * Group;
#pragma unroll 1
      for (size_t from = Slots * step; from < columns; from += step) {
        visit_pack(from, member, Slots, visit);
      }
    }
    if (is_peeled && member < columns % Lanes && !is_padding) {
      const auto column = static_cast<long long>(columns / Lanes * Lanes + member);
      visit(Place<Lanes>{column, /*count=*/1, Slots, /*is_cached=*/false, path, is_peeled});
    }
  }

  // The input's columns from `start` on.
  template <int Step = 1, class Source>
  __device__ __forceinline__ View<Real, Lanes, Source, Slots, Step> read(
      Source source, size_t start = 0) const {
    source.is_staged = false;
    Part reader = *this;
    if (is_fixed) {  // a padding team reads a null array, which takes no branch
      source.exists = source.exists && !is_padding;
      reader.is_padding = false;
    }
    View<Real, Lanes, Source, Slots, Step> view{source, start, slots};
    reader.for_each_slot([&](Place<Lanes> at) {
#pragma unroll
      for (int i = 0; i < Step; ++i) view.packs[at.slot][i] = view.fetch(at, i);
    });
    return view;
  }

  // The same for an input that only a later pass needs. Loading it there leaves registers for
  // more threads, which a small batch does not have.
  template <int Step = 1, class Source>
  __device__ __forceinline__ View<Real, Lanes, Source, Slots, Step> read_later(
      Source source, size_t start = 0) const {
    if (is_small_batch) return read<Step>(source, start);
    source.is_staged = false;
    return {source, start, /*kept=*/0};
  }
};

}  // namespace cuspec::rows
