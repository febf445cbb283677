// The loop over n rows of any width and alignment. It gives each row, or each piece of one, to a
// team of threads, and hands a formula the row and its arrays. An output may be one of the inputs.
#pragma once

#include "row_arrays.cuh"

namespace cuspec::rows {

// The shared memory in which a block stages its inputs. Six such blocks fit a multiprocessor of
// Hopper, or five of the wide kind.
constexpr int stage_bytes = 32768;
constexpr int wide_stage_bytes = 45056;
constexpr int most_slots = 8;      // packs for each thread, in the first
constexpr int piece_slots = 4;     // the same where a row can go in pieces
constexpr int fewest_members = 8;  // of a team, whose accesses would otherwise scatter
constexpr unsigned int filling_threads = 65536;  // with fewer in all, teams grow

// What a formula derives from. Real is the type that it computes in, and Group its largest group.
template <class Real, int Count, int Group = 0>
struct Formula {
  static constexpr int lanes = Count;
  static constexpr bool has_groups = Group != 0;
  static constexpr int group = has_groups ? Group : Count;
  using Row = rows::Row<Count, group>;
  using Place = rows::Place<Count>;
  template <class T = Real>
  using Lanes = Values<T, Count>;
  template <class T>
  using Input = rows::Input<Real, Count, T>;
  template <class T>
  using PerColumn = rows::PerColumn<Real, Count, T>;
  template <class T, Overflow rule = Overflow::standard>
  using Output = rows::Output<Count, T, rule>;
};

enum class Walk {
  by_rows,
  by_clusters,  // as by_rows, but the blocks of a cluster share each row
  by_pieces,    // for a formula that needs nothing of the whole row
  by_workers,   // a fixed number of teams, each of which takes its rows in turn
};

template <Walk kind>
__device__ constexpr unsigned int slots_for(int staged_bytes) {
  const int bytes = kind == Walk::by_clusters ? wide_stage_bytes : stage_bytes;
  const int most = kind == Walk::by_clusters ? 2 * most_slots
      : kind == Walk::by_pieces              ? piece_slots
                                             : most_slots;
  return staged_bytes ? lesser(most, bytes / static_cast<int>(block_threads) / staged_bytes) : 1;
}

// As small as lets each thread stage all its packs; the launchers' `teams` follows this.
__device__ __forceinline__ unsigned int team_size(size_t packs, unsigned int slots, size_t count) {
  const unsigned int share =
      count < filling_threads ? filling_threads >> (31 - __clz(static_cast<int>(count))) : 1;
  const size_t wanted = lesser(packs, size_t{share > fewest_members ? share : fewest_members});
  const size_t needed = divide_up(packs, slots ? slots : 1);
  return power_of_two(needed > wanted ? needed : wanted, block_threads);
}

// By how many elements the row's first pack starts ahead of it.
template <class... Arrays>
__device__ __forceinline__ unsigned int lead_of(size_t row, const Arrays&... arrays) {
  constexpr int highest = ((Arrays::rank == 2) || ...) ? 2 : 1;
  unsigned int lead = 0;
  static_cast<void>(((Arrays::rank == highest && (lead = arrays.lead(row), true)) || ...));
  return lead;
}

template <class Formula, class... Arrays>
__device__ __forceinline__ void run_row(
    typename Formula::Row row, Formula formula, Arrays... arrays) {
  (arrays.open(row), ...);
  (arrays.finish_opening(row), ...);
  await_staging();
  formula(row, arrays...);
}

template <Walk kind, bool Plain, class Formula, class... Arrays>
__device__ __forceinline__ void walk_staged(
    unsigned char* stage, size_t n, size_t columns, size_t workers, Formula formula,
    Arrays... arrays) {
  using Row = typename Formula::Row;
  constexpr unsigned int slots = slots_for<kind>((0 + ... + Arrays::staged_bytes));
  constexpr unsigned int piece = block_threads * (slots ? slots : 1);
  constexpr bool may_lead = !Plain && !Formula::has_groups && ((Arrays::rank >= 0) && ...);
  const auto packs_for = [](size_t width) {
    return divide_up(width, Formula::group) * Row::group_threads;
  };

  const size_t most_packs = packs_for(columns + (may_lead ? Formula::lanes - 1 : 0));
  const size_t pieces = kind == Walk::by_pieces ? divide_up(most_packs, piece) : 1;
  const size_t count = workers * pieces;
  RowTeam team{block_threads, 1, 0};
  if constexpr (kind == Walk::by_clusters) {
    team.blocks = blocks_in_cluster();
    team.rank = blockIdx.x % team.blocks;
  } else {
    team.size = team_size(most_packs, slots, count);
    if (team.size < Row::group_threads) team.size = Row::group_threads;
  }

  const auto run = [&](size_t worker, size_t index, size_t first_pack, bool is_spare) {
    const unsigned int lead = may_lead ? lead_of(index, arrays...) : 0;
    const size_t all = packs_for(columns + lead);
    size_t packs = is_spare || all < first_pack ? 0 : all - first_pack;
    if (kind == Walk::by_pieces) packs = lesser(packs, size_t{piece});
    const auto origin = static_cast<long long>(first_pack / Row::group_threads * Formula::group);
    const bool is_inner = index > 0 && index + 1 < n,
               is_among_few = count < filling_threads / block_threads;
    run_row(
        Row{team, index, columns, origin - lead, static_cast<unsigned int>(packs), slots, stage,
            worker, is_spare, Plain, is_inner, is_among_few},
        formula, arrays...);
  };

  const unsigned int size_bits = 31 - __clz(static_cast<int>(team.size));
  const size_t teams = block_threads >> size_bits, step = gridDim.x / team.blocks * teams;
#pragma unroll 1
  for (size_t top = blockIdx.x / team.blocks * teams; top < count; top += step) {
    const size_t own = top + (threadIdx.x >> size_bits), item = lesser(own, count - 1);
    if constexpr (kind == Walk::by_workers) {
#pragma unroll 1
      for (size_t done = 0; done < n; done += workers) {
        run(item, lesser(done + item, n - 1), 0, own >= count || done + item >= n);
      }
    } else {
      const size_t index = pieces == 1 ? item : n == 1 ? 0 : item / pieces;
      run(0, index, (item - index * pieces) * piece, own >= count);
    }
  }
}

template <Walk kind, class Formula, class... Arrays>
__device__ __forceinline__ void walk(
    size_t n, size_t columns, size_t workers, Formula formula, Arrays... arrays) {
  constexpr int staged_bytes = (0 + ... + Arrays::staged_bytes);
  __shared__ Pack<unsigned int, 32>
      memory[slots_for<kind>(staged_bytes) * block_threads * staged_bytes / 128 + 1];
  auto* stage = reinterpret_cast<unsigned char*>(memory);
  if (!Formula::Row::has_idle_lanes && columns % Formula::group == 0 &&
      (arrays.is_plain(n) && ...)) {
    walk_staged<kind, true>(stage, n, columns, workers, formula, arrays...);
  } else {
    walk_staged<kind, false>(stage, n, columns, workers, formula, arrays...);
  }
}

template <Walk kind, class Formula, class... Arrays>
__device__ __forceinline__ void for_each_row(
    size_t n, size_t columns, Formula formula, Arrays... arrays) {
  walk<kind>(n, columns, n, formula, arrays...);
}

}  // namespace cuspec::rows
