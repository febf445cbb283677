// The loop that keeps rows in registers. It serves formulas with tables, parts of a row, a fixed
// width, selection or totals.
#pragma once

#include "pinning.cuh"
#include "row_locate.cuh"
#include "row_part.cuh"
#include "rows.cuh"

namespace cuspec::rows {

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
    unsigned int Fewest = 1, class Team = RowTeam>
struct PartsFormula : Formula<Real, Count, Group> {
  using Formula<Real, Count, Group>::group;
  static constexpr unsigned int group_threads = threads_for_group(group, Count);
  static constexpr int slots = Slots;
  static constexpr bool peels = !IsSame<Team, RowTeam>::value && Group == 0;

  template <class T, int Axes = 1, int Alignment = Count>
  using Table = rows::Table<T, Axes, Alignment>;
  template <class T, Overflow rule = Overflow::standard>
  using Output = IfElse<peels, ShiftedOutput<Count, T, rule>, rows::Output<Count, T, rule>>;

  static __host__ __device__ constexpr size_t packs_in(size_t columns) {
    return peels ? columns / Count : divide_up(columns, group) * group_threads;
  }

  struct Row {
    Team team;
    size_t index, columns, origin;
    unsigned int member;
    bool is_padding;  // whether the team is past the last row, and only joins the barriers
    Path path;        // aligned or general
    bool is_small_batch, is_peeled;

    template <size_t Columns>
    __device__ __forceinline__ auto part() const {
      constexpr int used =
          Columns && Threads ? divide_up(packs_in(Columns), Threads | !Threads) : 1;
      auto fixed = start_of_part<used>(Columns);
      fixed.is_fixed = true;
      return fixed;
    }

    // As much of a part as fits in so many slots.
    template <int Used>
    __device__ __forceinline__ Part<Real, Count, group, Used, /*HasRest=*/false, Team>
    start_of_part(size_t width) const {
      return {team, width, origin, member, is_padding, path, is_small_batch, Used, is_peeled};
    }

    __device__ __forceinline__ Part<Real, Count, group, Slots, !SplitsRows, Team> part(
        size_t width) const {
      return {team,       width, origin,         member,
              is_padding, path,  is_small_batch, is_small_batch ? 1u : Slots,
              is_peeled};
    }

    template <class Pass, class... Reducer>
    __device__ __forceinline__ void reduce(Pass pass, Reducer&... reducers) const {
      reduce_over(team, pass, reducers...);
    }
  };

  // How n rows, whose widest part has `columns`, are shared out. An item is what one team takes.
  struct Items {
    static constexpr bool is_fixed = Threads != 0;
    static constexpr int fixed_bits = log2_of(Threads), block_bits = log2_of(block_threads);
    static constexpr int fewest_bits =
        log2_of(widest(group_threads, peels ? fewest_members / 2 : fewest_members, Fewest));
    static constexpr int lane_bits = log2_of(Count);
    size_t n, columns, pieces = 1;  // of each row
    Team cluster;                   // the threads of this block, or of all in its cluster
    int team_bits = fixed_bits;     // the log2 of a team's threads in one block
    bool is_small_batch = false;

    // The log2 of the smallest team in which no thread has more than `share` packs, or of a block.
    __device__ __forceinline__ int bits_for(unsigned int share) const {
      const size_t packs = widest(packs_in(columns | !columns), Fewest);
      const auto threads = static_cast<unsigned int>(lesser(packs, size_t{block_threads * share}));
      return 32 - __clz(static_cast<int>((threads - 1) / share));
    }

    __device__ __forceinline__ Items(size_t rows, size_t width, Team all = Team{block_threads})
        : n(rows), columns(width), cluster(all) {
      if constexpr (Threads == 0) {
        if (SplitsRows) pieces = divide_up(packs_in(columns | !columns), block_threads * Slots);
        team_bits = max(bits_for(Slots), min(bits_for(1), fewest_bits));
        if (peels && columns % Count != 0) team_bits = max(team_bits, lane_bits);
      }
      if (cluster.blocks > 1) team_bits = block_bits;
    }

    // Whether the rows are too few to fill the GPU, even with a thread for each pack.
    __device__ __forceinline__ bool are_few() const {
      return (Threads != 0 || packs_in(columns) <= block_threads) &
          (n <= filling_threads >> bits_for(1));
    }

    __device__ __forceinline__ Items as_small_batch() const {
      Items items = *this;
      items.pieces = 1;
      items.team_bits = bits_for(1);
      items.is_small_batch = true;
      return items;
    }

    __device__ __forceinline__ size_t count() const { return n * pieces; }

    __device__ __forceinline__ Row row(size_t item, Path path, unsigned int thread) const {
      const bool is_padding = item >= count();
      const size_t own = is_padding ? 0 : item;
      const size_t index = pieces == 1 ? own : n == 1 ? 0 : own / pieces;
      Team team = cluster;
      team.size = 1u << team_bits;
      const unsigned int member = team.rank * block_threads + (thread & (team.size - 1));
      const size_t origin =
          (own - index * pieces) * (block_threads / group_threads * group * Slots);
      return {team,   index,          columns,
              origin, member,         is_padding,
              path,   is_small_batch, peels && path == Path::general};
    }
  };
};

// The base class of a formula whose widths are constants. A team of Threads has a row in registers.
template <class Real, int Lanes, unsigned int Threads, int Slots, int Group = 0>
using FixedRows = PartsFormula<Real, Lanes, Group, Threads, Slots, /*SplitsRows=*/false>;

// With other widths, the team is as small as gives each thread at most Slots packs of a part.
template <class Real, int Lanes, int Slots, int Group = 0>
using EntireRows = PartsFormula<Real, Lanes, Group, /*Threads=*/0, Slots, /*SplitsRows=*/false>;

// Likewise where no step needs an entire row, so that several teams can share a long one.
template <class Real, int Lanes, int Slots, int Group = 0>
using SplitRows = PartsFormula<Real, Lanes, Group, /*Threads=*/0, Slots, /*SplitsRows=*/true>;

// Likewise where the blocks of a cluster, if it is launched in such, share each row.
template <class Real, int Lanes, int Slots, int Group = 0>
using ClusterRows = PartsFormula<
    Real, Lanes, Group, /*Threads=*/0, Slots, /*SplitsRows=*/false, /*Fewest=*/1, ClusterTeam>;

// For a formula with topk, whose teams have a thread for each of the k entries. Threads may be 0.
template <class Real, int Lanes, unsigned int Threads, int Slots, int Group = 0>
using RankedRows =
    PartsFormula<Real, Lanes, Group, Threads, Slots, /*SplitsRows=*/false, /*Fewest=*/32>;

// Stands for the layout in a kernel whose arrays each come with the stride between their rows.
struct OwnStrides {};

template <class... Arrays>
__device__ __forceinline__ bool is_compact(OwnStrides, size_t n, const Arrays&... arrays) {
  return (arrays.has_aligned_rows(n) & ...);
}

// The compiler would otherwise compute a row's address again for each slot.
template <class Own>
__device__ __forceinline__ void pin_row(Own& array) {
  if constexpr (Own::alignment > 1) pin_address(array.address);
}

template <class Row, class... Arrays>
__device__ __forceinline__ void move_to_row(OwnStrides, const Row& row, Arrays&... arrays) {
  (arrays.move_to(row.index), ...);
  (pin_row(arrays), ...);
}

// Only an array with an entry for each row or group has anything to do before the formula starts.
template <class Row, class Own>
__device__ __forceinline__ void enter(Row row, Own& array) {
  if constexpr (Own::has_entries) array.open(row);
}

// As in rows.cuh, the formula's signature gives the types of its arrays. The layout is a RowLayout,
// or OwnStrides.
template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct PartsLoop;

template <class Formula, class Row, class... Arrays>
struct PartsLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  using Items = typename Formula::Items;

  template <class Layout>
  static __device__ __forceinline__ void for_each_row(
      Items items, bool are_entire_packs, const Layout& layout, Formula formula, Arrays... arrays) {
    const bool is_aligned = are_entire_packs & is_compact(layout, items.n, arrays...);
    // The small batch comes first, since a taken branch adds to its latency.
    if (__builtin_expect(!Formula::is_invariant & is_aligned & items.are_few(), true)) {
      run<Path::aligned>(items.as_small_batch(), layout, formula, arrays...);
    } else if (is_aligned) {
      run<Path::aligned>(items, layout, formula, arrays...);
    } else {
      // With fixed widths, the larger team leaves this path fewer slots, and so fewer registers.
      constexpr bool grows = Items::is_fixed && !Formula::is_invariant;
      run<Path::general>(grows ? items.as_small_batch() : items, layout, formula, arrays...);
    }
  }

  template <Path path, class Layout>
  static __device__ __forceinline__ void run(
      Items items, const Layout& layout, Formula formula, Arrays... arrays) {
    const size_t teams = block_threads >> items.team_bits;
#pragma unroll 1
    for (size_t first = blockIdx.x * teams; first < items.count(); first += gridDim.x * teams) {
      const size_t item = first + (threadIdx.x >> items.team_bits);
      unsigned int thread = threadIdx.x;
      // Most threads take one item, so work that is hoisted out of the loop only costs registers.
      pin(thread);
      run_row(items.row(item, path, thread), layout, formula, arrays...);
    }
  }

  template <class Layout>
  static __device__ __forceinline__ void run_row(
      const Row& row, const Layout& layout, Formula formula, Arrays... arrays) {
    move_to_row(layout, row, arrays...);
    formula.await_inputs();
    (enter(row, arrays), ...);
    formula(row, arrays...);
  }
};

}  // namespace cuspec::rows
