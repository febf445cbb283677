// The loop for formulas that address memory: with tables, parts of a row, or a fixed width.
//
// A part is a run of columns, whose packs are striped over the team as row.cuh shows. Parts of one
// width line up, so a thread has the same pack of each, and values never pass between threads. For
// the two halves of a row of 8 packs, and a team of 4 threads:
//   pack    0 1 2 3 | 4 5 6 7
//   thread  0 1 2 3 | 0 1 2 3
// A formula first reads each part that it needs into registers, which starts all loads together.
#pragma once

#include "pinning.cuh"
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
template <class Real, int Lanes, int Group, int Slots, bool HasRest>
struct Part {
  static constexpr unsigned int group_threads = threads_for_group(Group, Lanes);

  RowTeam team;
  size_t columns, first_pack;  // the latter is this thread's
  bool is_padding;
  Path path;
  bool is_small_batch;
  unsigned int slots;  // those in use
  bool is_thin = false, is_in_step = false;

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

  // The threads of a group all visit it, even those whose lanes lie outside the part.
  template <class Visit>
  __device__ __forceinline__ bool visit_pack(size_t pack, unsigned int slot, Visit visit) const {
    const size_t group_start = is_thin ? pack : pack / group_threads * Group;
    if ((is_in_step ? (pack - team.member()) / group_threads * Group : group_start) >= columns) {
      return false;
    }
    const int in_group = is_thin ? 0 : pack % group_threads * Lanes;
    const size_t column = group_start + in_group;
    int count = Lanes;
    if (is_thin || group_start >= columns) {
      count = is_thin;
    } else if (path == Path::general) {
      count =
          lesser(static_cast<int>(lesser(columns - group_start, size_t{Group})) - in_group, Lanes);
    } else if (Group > Lanes && (in_group >= Group || column >= columns)) {
      count = 0;
    }
    Place<Lanes> at{static_cast<long long>(column), count, slot, /*is_cached=*/false, path};
    const unsigned int ahead = Slots * team.size * Lanes;
    if (slot == Slots && column + ahead < columns) at.prefetch_distance = ahead;
    visit(at);
    return true;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_slot(Visit visit) const {
#pragma unroll
    for (unsigned int slot = 0; slot < Slots; ++slot) {
      if (slot < slots) visit_pack(first_pack + slot * team.size, slot, visit);
    }
  }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_slot(visit);
    if (HasRest && !is_small_batch) {
#pragma unroll 1
      for (size_t pack = first_pack + Slots * team.size; visit_pack(pack, Slots, visit);) {
        pack += team.size;
      }
    }
  }

  // The input's columns from `start` on.
  template <int Step = 1, class Source>
  __device__ __forceinline__ View<Real, Lanes, Source, Slots, Step> read(
      Source source, size_t start = 0) const {
    source.is_staged = false;
    View<Real, Lanes, Source, Slots, Step> view{source, start, slots};
    for_each_slot([&](Place<Lanes> at) {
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

template <class T, int Axes, int Alignment>
struct Table;  // of row_tables.cuh

template <class... Widths>
__host__ __device__ constexpr size_t widest(Widths... widths) {
  size_t most = 0;
  ((most = static_cast<size_t>(widths) > most ? widths : most), ...);
  return most;
}

__host__ __device__ constexpr int log2_of(unsigned int power) {
  return power > 1 ? 1 + log2_of(power / 2) : 0;
}

// What the base classes below share. No team has fewer than Fewest threads.
template <
    class Real, int Count, int Group, unsigned int Threads, int Slots, bool SplitsRows,
    unsigned int Fewest = 1>
struct PartsFormula : Formula<Real, Count, Group> {
  using Formula<Real, Count, Group>::group;
  static constexpr unsigned int group_threads = threads_for_group(group, Count);

  template <class T, int Axes = 1, int Alignment = Count>
  using Table = rows::Table<T, Axes, Alignment>;

  static __host__ __device__ constexpr size_t packs_in(size_t columns) {
    return divide_up(columns, group) * group_threads;
  }

  struct Row {
    RowTeam team;
    size_t index, columns, first_pack;
    bool is_padding;  // whether the team is past the last row, and only joins the barriers
    Path path;        // aligned or general
    bool is_small_batch;

    template <size_t Columns>
    __device__ __forceinline__ auto part() const {
      constexpr unsigned int slots =
          Columns && Threads ? divide_up(packs_in(Columns), Threads | !Threads) : 1;
      return Part<Real, Count, group, slots, /*HasRest=*/false>{
          team, Columns, first_pack, is_padding, path, is_small_batch, slots};
    }

    __device__ __forceinline__ Part<Real, Count, group, Slots, !SplitsRows> part(
        size_t width) const {
      return {
          team, width, first_pack, is_padding, path, is_small_batch, is_small_batch ? 1u : Slots};
    }

    template <class Pass, class... Reducer>
    __device__ __forceinline__ void reduce(Pass pass, Reducer&... reducers) const {
      reduce_over(team, pass, reducers...);
    }
  };

  // How n rows, whose widest part has `columns`, are shared out. An item is what one team takes.
  struct Items {
    size_t n, columns, pieces = 1;  // of each row
    static constexpr bool is_fixed = Threads != 0;
    static constexpr int fixed_bits = log2_of(Threads), slot_bits = log2_of(Slots);
    static constexpr int fewest_bits = log2_of(widest(group_threads, fewest_members, Fewest));
    int team_bits = fixed_bits;  // the log2 of a team's size
    bool is_small_batch = false;

    // The log2 of a team with a thread for each pack, or of one of `most` threads.
    __device__ __forceinline__ int bits_for_packs(unsigned int most) const {
      return 32 -
          __clz(static_cast<int>(
                    lesser(widest(packs_in(columns | !columns), Fewest), size_t{most})) -
                1);
    }

    __device__ __forceinline__ Items(size_t rows, size_t width) : n(rows), columns(width) {
      if constexpr (Threads == 0) {
        if (SplitsRows) pieces = divide_up(packs_in(columns | !columns), block_threads * Slots);
        const int bits = bits_for_packs(block_threads * Slots);
        team_bits = max(bits - slot_bits, min(bits, fewest_bits));
      }
    }

    // Whether the rows are too few to fill the GPU, even with a thread for each pack.
    __device__ __forceinline__ bool are_few() const {
      return (Threads != 0 || packs_in(columns) <= block_threads) &
          (n <= filling_threads >> bits_for_packs(block_threads));
    }

    __device__ __forceinline__ Items as_small_batch() const {
      Items items = *this;
      items.pieces = 1;
      items.team_bits = bits_for_packs(block_threads);
      items.is_small_batch = true;
      return items;
    }

    __device__ __forceinline__ size_t count() const { return n * pieces; }

    __device__ __forceinline__ Row row(size_t item, Path path) const {
      const bool is_padding = item >= count();
      const size_t own = is_padding ? 0 : item;
      const size_t index = pieces == 1 ? own : n == 1 ? 0 : own / pieces;
      const RowTeam team{1u << team_bits};
      unsigned int thread = threadIdx.x;
      // Most threads take one item, so work that is hoisted out of the loop only costs registers.
      pin(thread);
      const size_t first_pack =
          (own - index * pieces) * block_threads * Slots + (thread & (team.size - 1));
      return {team, index, columns, first_pack, is_padding, path, is_small_batch};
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

// For a formula with topk, whose teams have a thread for each of the k entries. Threads may be 0.
template <class Real, int Lanes, unsigned int Threads, int Slots, int Group = 0>
using RankedRows =
    PartsFormula<Real, Lanes, Group, Threads, Slots, /*SplitsRows=*/false, /*Fewest=*/32>;

// Only an array with an entry for each row or group has anything to do before the formula starts.
template <class Row, class Own>
__device__ __forceinline__ void enter(Row row, Own& array) {
  array.exists = array.exists && !row.is_padding;
  if constexpr (Own::has_entries) array.open(row);
}

template <class Row, int Count, class Formula, class... Arrays>
__device__ __forceinline__ void run_parts(
    const Row& row, const RowLayout<Count>& layout, Formula formula, Arrays... arrays) {
  move_to_row(layout, row, arrays...);
  (enter(row, arrays), ...);
  formula(row, arrays...);
}

// As in rows.cuh, the formula's signature gives the types of its arrays.
template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct PartsLoop;

template <class Formula, class Row, class... Arrays>
struct PartsLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  using Items = typename Formula::Items;

  template <int Count>
  static __device__ __forceinline__ void for_each_row(
      Items items, bool are_entire_packs, const RowLayout<Count>& layout, Formula formula,
      Arrays... arrays) {
    const bool is_aligned = are_entire_packs & is_compact(layout, items.n, arrays...);
    // The small batch comes first, since a taken branch adds to its latency.
    if (__builtin_expect(is_aligned & items.are_few(), true)) {
      run<Path::aligned>(items.as_small_batch(), layout, formula, arrays...);
    } else if (is_aligned) {
      run<Path::aligned>(items, layout, formula, arrays...);
    } else {
      // With fixed widths, the larger team leaves this path fewer slots, and so fewer registers.
      run<Path::general>(
          Items::is_fixed ? items.as_small_batch() : items, layout, formula, arrays...);
    }
  }

  template <Path path, int Count>
  static __device__ __forceinline__ void run(
      Items items, const RowLayout<Count>& layout, Formula formula, Arrays... arrays) {
    const size_t teams = block_threads >> items.team_bits;
#pragma unroll 1
    for (size_t first = blockIdx.x * teams; first < items.count(); first += gridDim.x * teams) {
      const size_t item = first + (threadIdx.x >> items.team_bits);
      run_parts(items.row(item, path), layout, formula, arrays...);
    }
  }
};

}  // namespace cuspec::rows
