// The loop for formulas that address memory: with tables, parts of a row, or a fixed width.
//
// A part is a run of columns, whose packs are striped over the team as row.cuh shows. Parts of one
// width line up, so a thread has the same pack of each, and values never pass between threads. For
// the two halves of a row of 8 packs, and a team of 4 threads:
//   pack    0 1 2 3 | 4 5 6 7
//   thread  0 1 2 3 | 0 1 2 3
// A formula first reads each part that it needs into registers, which starts all loads together.
#pragma once

#include "row_locate.cuh"
#include "rows.cuh"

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
  at.count = lesser(Step * at.count - which * Lanes, Lanes);
  return at;
}

// One part of an input. A thread's first Slots packs are in registers.
template <class Real, int Lanes, class Source, int Slots, int Step>
struct View {
  Source source;
  size_t start;
  decltype(source.pack(Place<Lanes>{})) packs[Slots][Step] = {};

  // With a Step of 2, `phase` is 0 for the first column of each pair, and 1 for the second.
  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at, int phase = 0) const {
    Values<Wide, Lanes> spanned[Step], values;
#pragma unroll
    for (int i = 0; i < Step; ++i) {
      spanned[i] = widen_lanes<Wide>(
          at.slot < Slots ? packs[at.slot][i] : source.pack(in_memory<Step>(at, i) + start));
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
template <class Real, int Lanes, int Group, int Slots, bool HasRest>
struct Part {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);
  static constexpr bool has_idle_lanes = group_threads * Lanes != Group;

  RowTeam team;
  size_t columns, first_pack;
  bool is_padding;

  // The threads of a group all visit it, even those whose lanes lie outside the part.
  template <class Visit>
  __device__ __forceinline__ bool visit_pack(size_t pack, unsigned int slot, Visit visit) const {
    const size_t group_start = pack / group_threads * Group;
    if (group_start >= columns) return false;
    const int in_group = pack % group_threads * Lanes;
    const int size = columns % Group ? static_cast<int>(lesser(columns - group_start, size_t{Group})) : Group;
    const int count = size == Group && !has_idle_lanes ? Lanes : lesser(size - in_group, Lanes);
    const auto column = static_cast<long long>(group_start + in_group);
    visit(Place<Lanes>{column, count, slot, /*is_cached=*/false, Path::general});
    return true;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_slot(Visit visit) const {
#pragma unroll
    for (unsigned int slot = 0; slot < Slots; ++slot) {
      visit_pack(first_pack + team.member() + slot * team.size, slot, visit);
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_slot(visit);
    if constexpr (HasRest) {
#pragma unroll 1
      for (size_t pack = team.member() + Slots * team.size; visit_pack(pack, Slots, visit);) {
        pack += team.size;
      }
    }
  }

  // The input's columns from `start` on.
  template <int Step = 1, class Source>
  __device__ __forceinline__ View<Real, Lanes, Source, Slots, Step> read(
      Source source, size_t start = 0) const {
    source.is_staged = false;
    View<Real, Lanes, Source, Slots, Step> view{source, start};
    const auto load_all = [&](Path path) {
      for_each_slot([&](Place<Lanes> at) {
        at.path = path;
#pragma unroll
        for (int i = 0; i < Step; ++i) view.packs[at.slot][i] = source.pack(in_memory<Step>(at, i) + start);
      });
    };
    const bool are_vectors = source.exists && source.column_stride == 1 &&
        source.has_aligned_rows(1) && start % Lanes == 0 && columns % Group == 0 && !has_idle_lanes;
    if (__builtin_expect(are_vectors, true)) {
      load_all(Path::aligned);
    } else {
      load_all(Path::general);
    }
    return view;
  }
};

// What the three base classes below share.
template <class Real, int Count, int Group, unsigned int Threads, int Slots, bool SplitsRows>
struct PartsFormula : Formula<Real, Count, Group> {
  using Formula<Real, Count, Group>::group;
  static constexpr unsigned int group_threads = threads_for_group(group, Count);

  static __host__ __device__ constexpr size_t packs_in(size_t columns) {
    return divide_up(columns, group) * group_threads;
  }

  struct Row {
    RowTeam team;
    size_t index, columns, first_pack;
    bool is_padding;  // whether the team is past the last row, and only joins the barriers

    template <size_t Columns>
    __device__ __forceinline__ auto part() const {
      constexpr int slots = divide_up(packs_in(Columns), Threads);
      return Part<Real, Count, group, slots, /*HasRest=*/false>{team, Columns, 0, is_padding};
    }

    __device__ __forceinline__ Part<Real, Count, group, Slots, !SplitsRows> part(size_t width) const {
      return {team, width, first_pack, is_padding};
    }

    template <class Pass, class... Reducer>
    __device__ __forceinline__ void reduce(Pass pass, Reducer&... reducers) const {
      reduce_over(team, pass, reducers...);
    }
  };

  // How n rows, whose widest part has `columns`, are shared out. An item is what one team takes.
  struct Items {
    size_t n, columns, pieces = 1;  // of each row
    RowTeam team{Threads};

    __device__ __forceinline__ Items(size_t rows, size_t width) : n(rows), columns(width) {
      if constexpr (Threads == 0) {
        const size_t packs = packs_in(columns);
        if (SplitsRows && packs) pieces = divide_up(packs, block_threads * Slots);
        team.size = team_size(packs, Slots, count());
        if (team.size < group_threads) team.size = group_threads;
      }
    }

    __device__ __forceinline__ size_t count() const { return n * pieces; }
    __device__ __forceinline__ unsigned int size_bits() const {
      return 31 - __clz(static_cast<int>(team.size));
    }

    __device__ __forceinline__ Row operator[](size_t item) const {
      const bool is_padding = item >= count();
      const size_t own = is_padding ? 0 : item, index = pieces == 1 ? own : n == 1 ? 0 : own / pieces;
      return {team, index, columns, (own - index * pieces) * block_threads * Slots, is_padding};
    }
  };
};

// The base class of a formula whose widths are constants. A team of Threads has a row in registers.
template <class Real, int Lanes, unsigned int Threads, int Group = 0>
using FixedRows = PartsFormula<Real, Lanes, Group, Threads, /*Slots=*/1, /*SplitsRows=*/false>;

// With other widths, the team is as small as gives each thread at most Slots packs of a part.
template <class Real, int Lanes, int Slots, int Group = 0>
using EntireRows = PartsFormula<Real, Lanes, Group, /*Threads=*/0, Slots, /*SplitsRows=*/false>;

// Likewise where no step needs an entire row, so that several teams can share a long one.
template <class Real, int Lanes, int Slots, int Group = 0>
using SplitRows = PartsFormula<Real, Lanes, Group, /*Threads=*/0, Slots, /*SplitsRows=*/true>;

template <class... Widths>
__device__ __forceinline__ size_t widest(Widths... widths) {
  size_t most = 0;
  ((most = static_cast<size_t>(widths) > most ? widths : most), ...);
  return most;
}

// Only an array with an entry for each row or group has anything to do before the formula starts.
template <class Row, class Own>
__device__ __forceinline__ void enter(Row row, Own& array) {
  array.exists = array.exists && !row.is_padding;
  if constexpr (Own::has_entries) array.open(row);
}

template <class Row, int Count, class Formula, class... Arrays>
__device__ __forceinline__ void run_parts(
    const Row& row, const RowLayout<Count>& layout, Formula formula, Arrays... arrays) {
  locate_arrays(layout, row.index, arrays...);
  (enter(row, arrays), ...);
  formula(row, arrays...);
}

// As in rows.cuh, the formula's signature gives the types of its arrays.
template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct PartsLoop;

template <class Formula, class Row, class... Arrays>
struct PartsLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  template <int Count>
  static __device__ __forceinline__ void for_each_row(
      size_t n, size_t columns, const RowLayout<Count>& layout, Formula formula, Arrays... arrays) {
    const typename Formula::Items items(n, columns);
    const size_t teams = block_threads >> items.size_bits();
#pragma unroll 1
    for (size_t first = blockIdx.x * teams; first < items.count(); first += gridDim.x * teams) {
      run_parts(items[first + (threadIdx.x >> items.size_bits())], layout, formula, arrays...);
    }
  }
};

}  // namespace cuspec::rows
