// The loop over n rows of any width and alignment. It gives each row, or each piece of one, to a
// team of threads, and hands a formula the row and its arrays. An output may be one of the inputs.
#pragma once

#include "row_arrays.cuh"

namespace cuspec::rows {

// The shared memory in which a block stages its inputs. Six such blocks fit a multiprocessor of
// Hopper.
constexpr int stage_bytes = 32768;
// Workers have registers for only two blocks on a multiprocessor.
#if CUSPEC_HAS(warpgroup_mma)
constexpr int worker_stage_bytes = 2 * stage_bytes;
#else
constexpr int worker_stage_bytes = stage_bytes;
#endif
constexpr int worker_share = 32;   // the elements of a row that a thread should have room for
constexpr int streamed_share = 4;  // times as many, where none need be kept
constexpr int fewest_members = 8;  // of a team, whose accesses would otherwise scatter
constexpr unsigned int filling_threads = 65536;  // with fewer in all, teams grow
constexpr size_t few_rows = filling_threads / block_threads;
constexpr unsigned int brief_packs = brief_slots * block_threads;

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
  by_streams,   // as by_rows, for a formula that reads each element once
  by_clusters,  // as by_rows, but the blocks of a cluster share each row
  by_pieces,    // for a formula that needs nothing of the whole row
  by_workers,   // a fixed number of teams, each of which takes its rows in turn
};

__host__ __device__ constexpr unsigned int slots_in(int bytes, int staged_bytes) {
  const int fitting = bytes / static_cast<int>(block_threads) / (staged_bytes ? staged_bytes : 1);
  return lesser(most_slots, fitting);
}

// How a block uses its shared memory. Workers spend what more they have on slots if those are too
// few, and else on staging their next row.
template <Walk kind, class Formula, class... Arrays>
struct Staging {
  static constexpr int staged_bytes = (0 + ... + Arrays::staged_bytes);
  static constexpr int room = kind == Walk::by_workers ? worker_stage_bytes : stage_bytes;
  static constexpr bool has_enough =
      slots_in(stage_bytes, staged_bytes) * Formula::lanes >= worker_share;
  static constexpr unsigned int slots = slots_in(has_enough ? stage_bytes : room, staged_bytes);
  static constexpr int row_bytes = slots * block_threads * staged_bytes;
  static constexpr bool holds_two_rows = room > stage_bytes && 2 * row_bytes <= room;
  static constexpr int bytes = (1 + holds_two_rows) * row_bytes;
};

// As small as lets each thread stage all its packs; the launchers' `teams` follows this.
__device__ __forceinline__ unsigned int team_size(size_t packs, unsigned int slots, size_t count) {
  const unsigned int share =
      count < filling_threads ? filling_threads >> (31 - __clz(static_cast<int>(count))) : 1;
  const size_t wanted = lesser(packs, size_t{share > fewest_members ? share : fewest_members});
  const size_t needed = divide_up(packs, slots ? slots : 1);
  return power_of_two(needed > wanted ? needed : wanted, block_threads);
}

// By how many elements the row starts past a pack's alignment.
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
  if (row.path != Path::brief) await_staging();
  if (row.rows_to_next) (arrays.expect_next(row), ...);
  formula(row, arrays...);
}

template <class Formula, class... Arrays>
__device__ __forceinline__ void walk_briefly(
    unsigned int n, size_t columns, unsigned int pieces, Formula formula, Arrays... arrays) {
#pragma unroll 1
  for (unsigned int item = blockIdx.x; item < n * pieces; item += gridDim.x) {
    const unsigned int start = item % pieces * brief_packs * Formula::lanes;
    typename Formula::Row row{Path::brief, {block_threads, 1, 0}, item / pieces, columns, start};
    row.packs = (static_cast<unsigned int>(columns) - start) / Formula::lanes;
    row.is_among_few = true;
    run_row(row, formula, arrays...);
  }
}

template <Walk kind, Path path, class Formula, class... Arrays>
__device__ __forceinline__ void walk_staged(
    unsigned char* stage, size_t n, size_t columns, size_t workers, Formula formula,
    Arrays... arrays) {
  using Row = typename Formula::Row;
  using Memory = Staging<kind, Formula, Arrays...>;
  constexpr unsigned int slots = Memory::slots;
  constexpr unsigned int piece = block_threads * (slots ? slots : 1);
  constexpr bool is_general = path == Path::general;
  constexpr bool is_peeled = is_general && !Formula::has_groups && ((Arrays::rank >= 0) && ...);

  const size_t most_packs = columns / Formula::group * Row::group_threads;
  const size_t pieces = kind == Walk::by_pieces && most_packs ? divide_up(most_packs, piece) : 1;
  const size_t count = workers * pieces;
  RowTeam team{block_threads, 1, 0};
  if constexpr (kind == Walk::by_clusters) {
    team.blocks = blocks_in_cluster();
    team.rank = blockIdx.x % team.blocks;
  } else {
    team.size =
        team_size(most_packs, kind == Walk::by_streams ? streamed_share * slots : slots, count);
    if (team.size < Row::group_threads) team.size = Row::group_threads;
  }

  const auto run = [&](size_t worker, size_t index, size_t first_pack, bool is_spare,
                       unsigned int turn) {
    const size_t to_aligned = is_peeled ? -lead_of(index, arrays...) % Formula::lanes : 0;
    const size_t head = lesser(to_aligned, columns);
    const size_t packs = (columns - head) / Formula::group * Row::group_threads - first_pack;
    Row row{path, team, index, columns, head + first_pack / Row::group_threads * Formula::group};
    if (!is_spare) {
      row.packs =
          static_cast<unsigned int>(kind == Walk::by_pieces ? lesser(packs, size_t{piece}) : packs);
      if (is_general && first_pack == 0) {
        row.head = static_cast<unsigned int>(head);
        row.tail = static_cast<unsigned int>((columns - head) % Formula::group);
      }
    }
    row.is_peeled = is_peeled;
    row.slots = slots;
    row.stage = stage;
    row.worker = worker;
    if (kind == Walk::by_workers && index + workers < n) row.rows_to_next = workers;
    row.is_unrolled = kind == Walk::by_workers && !is_general;
    if constexpr (Memory::holds_two_rows && !is_general) {
      row.stage += turn % 2 * Memory::row_bytes;
      row.to_next_stage = turn % 2 ? -Memory::row_bytes : Memory::row_bytes;
      row.is_staged = index != worker;
    }
    row.is_spare = is_spare;
    // With more inputs, there are no registers to spare for it.
    row.reads_ahead = kind == Walk::by_clusters && !is_general && slots == most_slots;
    row.is_among_few = count <= few_rows;
    run_row(row, formula, arrays...);
  };

  const unsigned int size_bits = 31 - __clz(static_cast<int>(team.size));
  const size_t teams = block_threads >> size_bits, step = gridDim.x / team.blocks * teams;
#pragma unroll 1
  for (size_t top = blockIdx.x / team.blocks * teams; top < count; top += step) {
    const size_t own = top + (threadIdx.x >> size_bits), item = lesser(own, count - 1);
    if constexpr (kind == Walk::by_workers) {
      unsigned int turn = 0;
#pragma unroll 1
      for (size_t done = 0; done < n; done += workers) {
        run(item, lesser(done + item, n - 1), 0, own >= count || done + item >= n, turn++);
      }
    } else {
      const size_t index = pieces == 1 ? item : n == 1 ? 0 : item / pieces;
      run(0, index, (item - index * pieces) * piece, own >= count, 0);
    }
  }
}

// One array for all kernels of a size. With -rdc, the linker puts an array that only one kernel has
// after those that others share, where it would not fit.
template <unsigned int Bytes>
__device__ __forceinline__ unsigned char* stage_memory() {
  __shared__ Pack<unsigned int, 32> memory[Bytes / 128 + 1];
  return reinterpret_cast<unsigned char*>(memory);
}

template <Walk kind, class Formula, class... Arrays>
__device__ __forceinline__ void walk(
    size_t n, size_t columns, size_t workers, Formula formula, Arrays... arrays) {
  using Memory = Staging<kind, Formula, Arrays...>;
  constexpr unsigned int slots = Memory::slots;
  unsigned char* const stage = stage_memory<Memory::bytes>();
  const size_t packs = columns / Formula::lanes;
  const size_t threads = kind == Walk::by_clusters ? block_threads * blocks_in_cluster()
      : kind == Walk::by_streams                   ? team_size(packs, streamed_share * slots, n)
                                                   : block_threads;
  const bool is_plain =
      !Formula::Row::has_idle_lanes && columns % Formula::group == 0 && (arrays.is_plain(n) && ...);
  const size_t brief_pieces = divide_up(packs, brief_packs);
  const bool is_brief = is_plain && packs > block_threads / 2 &&
      (kind == Walk::by_pieces ? n * brief_pieces <= few_rows
                               : (kind == Walk::by_rows || kind == Walk::by_streams) &&
               n <= few_rows && packs <= brief_packs);
  if (__builtin_expect(is_brief, true)) {  // puts first the path for which a jump takes long
    const size_t pieces = kind == Walk::by_pieces ? brief_pieces : 1;
    walk_briefly(
        static_cast<unsigned int>(n), columns, static_cast<unsigned int>(pieces), formula,
        arrays...);
  } else if (is_plain && slots != 0 && (kind == Walk::by_pieces || packs <= slots * threads)) {
    walk_staged<kind, Path::plain>(stage, n, columns, workers, formula, arrays...);
  } else {
    walk_staged<kind, Path::general>(stage, n, columns, workers, formula, arrays...);
  }
}

template <Walk kind, class Formula, class... Arrays>
__device__ __forceinline__ void for_each_row(
    size_t n, size_t columns, Formula formula, Arrays... arrays) {
  walk<kind>(n, columns, n, formula, arrays...);
}

}  // namespace cuspec::rows
