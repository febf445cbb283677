// The loop over n rows of any width and alignment. It gives each row, or each piece of one, to a
// team of threads, and calls a formula with the row and its arrays. A row's packs are striped over
// the team, as row.cuh shows. An output may be one of the inputs.
#pragma once

#include "row_arrays.cuh"

namespace cuspec {
struct ClusterTeam;  // of cluster.cuh
}

namespace cuspec::rows {

// The shared memory in which a block stages its inputs. Six such blocks fit on one Hopper SM.
constexpr int stage_bytes = 32768;
// A streaming formula caches nothing, so each thread takes this many times as many packs.
constexpr int streamed_share = 4;
constexpr int fewest_members = 8;                // the smallest team whose accesses still coalesce
constexpr unsigned int filling_threads = 65536;  // teams grow until the grid has this many threads
constexpr size_t few_rows = filling_threads / block_threads;
constexpr unsigned int small_batch_packs = small_batch_slots * block_threads;

// The base class of a formula. Real is the type that it computes in, Count the lanes of a pack, and
// Group the size of its largest group.
template <class Real, int Count, int Group = 0>
struct Formula {
  static constexpr int lanes = Count;
  static constexpr bool has_groups = Group != 0;
  static constexpr int group = has_groups ? Group : Count;
  static constexpr bool has_fast_paths = !Row<Count, group, Path::general>::has_idle_lanes;
  static constexpr bool is_streaming = false;
  static constexpr bool has_layout = false;    // see Broadcast, in row_broadcast.cuh
  static constexpr bool is_invariant = false;  // see Invariant, in row_invariant.cuh
  using Place = rows::Place<Count>;
  template <class T = Real>
  using Lanes = Values<T, Count>;
  template <class T>
  using Input = rows::Input<Real, Count, T>;
  template <class T>
  using PerColumn = rows::PerColumn<Real, Count, T>;
  template <class T, Overflow rule = Overflow::standard>
  using Output = rows::Output<Count, T, rule>;

  // The loop calls this before it touches a row. See Dependent, in dependent_launch.cuh.
  static __device__ __forceinline__ void await_inputs() {}
};

// How rows are mapped to threads.
enum class Mapping {
  team_per_row,
  cluster_per_row,  // the blocks of a cluster share each row
  split_rows,       // a block for each piece of a row, where no step needs the entire row
};

__host__ __device__ constexpr unsigned int slots_in(int bytes, int staged_bytes) {
  const int fitting = bytes / static_cast<int>(block_threads) / (staged_bytes ? staged_bytes : 1);
  return lesser(most_slots, fitting);
}

// How many packs of each input a thread caches, and in how much shared memory.
template <Mapping mapping, class Formula, int StagedBytes>
struct Staging {
  using Team = IfElse<mapping == Mapping::cluster_per_row, ClusterTeam, RowTeam>;
  static constexpr unsigned int slots = slots_in(stage_bytes, StagedBytes);
  static constexpr bool may_take_more = Formula::has_layout && mapping == Mapping::team_per_row;
  static constexpr int bytes = may_take_more ? stage_bytes : slots * block_threads * StagedBytes;
};

// Those of a short last group count, but not the single elements that may be peeled off.
template <class Formula>
__device__ __forceinline__ size_t packs_of(size_t columns) {
  return divide_up(columns / Formula::lanes * Formula::lanes, Formula::group) *
      threads_for_group(Formula::group, Formula::lanes);
}

// The smallest team in which each thread can stage all its packs, made larger if the grid would not
// fill the GPU. The launchers' `teams` function computes the same size.
template <class Formula>
__device__ __forceinline__ unsigned int team_size(size_t packs, unsigned int slots, size_t count) {
  constexpr unsigned int group_threads = threads_for_group(Formula::group, Formula::lanes);
  const bool grows = !Formula::is_invariant && count < filling_threads;
  const unsigned int share = grows ? filling_threads >> (31 - __clz(static_cast<int>(count))) : 1;
  const unsigned int each = (slots ? slots : 1) * (Formula::is_streaming ? streamed_share : 1);
  const auto own = static_cast<unsigned int>(lesser(packs, size_t{each * block_threads}));
  const unsigned int wanted = lesser(own, max(share, unsigned{fewest_members}));
  return max(power_of_two(max((own + each - 1) / each, wanted), block_threads), group_threads);
}

// By how many elements the row starts past a pack boundary, in the array of highest priority.
template <class... Arrays>
__device__ __forceinline__ unsigned int row_misalignment(size_t row, const Arrays&... arrays) {
  constexpr int highest = ((Arrays::alignment_priority == 2) || ...) ? 2 : 1;
  unsigned int elements = 0;
  static_cast<void>(
      ((Arrays::alignment_priority == highest && (elements = arrays.misalignment(row), true)) ||
       ...));
  return elements;
}

template <class Row, class Formula, class... Arrays>
__device__ __forceinline__ void run_row(Row row, Formula formula, Arrays... arrays) {
  if constexpr (Formula::has_layout) formula.move_to(row, arrays...);
  formula.await_inputs();
  (arrays.open(row), ...);
  (arrays.finish_opening(row), ...);
  if (row.path == Path::aligned || row.path == Path::general) await_staging();
  formula(row, arrays...);
}

template <class Formula, class... Arrays>
__device__ __forceinline__ void run_small_batch(
    unsigned int n, size_t columns, unsigned int pieces, [[maybe_unused]] unsigned int usual_team,
    Formula formula, Arrays... arrays) {
#pragma unroll 1
  for (unsigned int item = blockIdx.x; item < n * pieces; item += gridDim.x) {
    const unsigned int start = item % pieces * small_batch_packs * Formula::lanes;
    Row<Formula::lanes, Formula::group, Path::small_batch> row{
        {block_threads}, item / pieces, columns, start};
    row.packs = (static_cast<unsigned int>(columns) - start) / Formula::lanes;
    row.is_latency_bound = true;
    if constexpr (Formula::is_invariant) {
      run_row(Formula::in_small_batch(row, usual_team), formula, arrays...);
    } else {
      run_row(row, formula, arrays...);
    }
  }
}

template <Mapping mapping, Path path, class Formula, class... Arrays>
__device__ __forceinline__ void run_staged(
    unsigned char* stage, size_t n, size_t columns, Formula formula, Arrays... arrays) {
  constexpr bool is_general = path == Path::general;
  using Memory = Staging<mapping, Formula, (0 + ... + Arrays::staged_bytes)>;
  using Row = rows::Row<Formula::lanes, Formula::group, path, typename Memory::Team>;
  unsigned int slots = Memory::slots;
  if constexpr (Formula::has_layout) slots = formula.slots;
  constexpr unsigned int piece = block_threads * (Memory::slots ? Memory::slots : 1);
  constexpr bool is_peeled = is_general && !Formula::has_groups && !Formula::is_invariant &&
      ((Arrays::alignment_priority >= 0) && ...);

  // On the aligned path a short last group is part of the body, and some of its packs are empty.
  const size_t body = columns + (Row::has_empty_packs ? Formula::group - 1 : 0);
  const size_t most_packs = body / Formula::group * Row::group_threads;
  const size_t pieces =
      mapping == Mapping::split_rows && most_packs ? divide_up(most_packs, piece) : 1;
  const size_t count = n * pieces;
  typename Memory::Team team{block_threads};
  team.prepare();
  if constexpr (mapping != Mapping::cluster_per_row) {
    team.size = team_size<Formula>(packs_of<Formula>(columns), slots, count);
  }

  const unsigned int size_bits = 31 - __clz(static_cast<int>(team.size));
  const unsigned int teams = block_threads >> size_bits;
#pragma unroll 1
  for (size_t first_item = size_t{blockIdx.x / team.blocks} * teams; first_item < count;
       first_item += size_t{gridDim.x / team.blocks} * teams) {
    const size_t team_item = first_item + (threadIdx.x >> size_bits);
    const size_t item = lesser(team_item, count - 1);
    const size_t index = pieces == 1 ? item : n == 1 ? 0 : item / pieces;
    const size_t first_pack = (item - index * pieces) * piece;
    const size_t to_aligned = is_peeled ? -row_misalignment(index, arrays...) % Formula::lanes : 0;
    const size_t head = lesser(to_aligned, columns);
    const size_t packs = (body - head) / Formula::group * Row::group_threads - first_pack;
    Row row{team, index, columns, head + first_pack / Row::group_threads * Formula::group};
    row.is_padding = team_item >= count;
    if (!row.is_padding) {
      row.packs = static_cast<unsigned int>(
          mapping == Mapping::split_rows ? lesser(packs, size_t{piece}) : packs);
      if (is_general && first_pack == 0) {
        row.head = static_cast<unsigned int>(head);
        row.tail = static_cast<unsigned int>((columns - head) % Formula::group);
      }
    }
    row.is_peeled = is_peeled;
    row.slots = slots;
    row.stage = stage;
    // A formula with more inputs, and so fewer slots, has no registers to spare for reading ahead.
    row.reads_ahead =
        mapping == Mapping::cluster_per_row && path == Path::aligned && slots == most_slots;
    row.is_latency_bound = count <= few_rows;
    run_row(row, formula, arrays...);
  }
}

// All kernels that stage the same number of bytes share one array. With -rdc, the linker puts an
// array that only one kernel has after those that others share, where it would not fit.
template <unsigned int Bytes>
__device__ __forceinline__ unsigned char* stage_memory() {
  __shared__ Pack<unsigned int, 32> memory[Bytes / 128 + 1];
  return reinterpret_cast<unsigned char*>(memory);
}

template <Mapping mapping, class Formula, class... Arrays>
__device__ __forceinline__ void run_rows(
    size_t n, size_t columns, Formula formula, Arrays... arrays) {
  using Memory = Staging<mapping, Formula, (0 + ... + Arrays::staged_bytes)>;
  unsigned int slots = Memory::slots;
  unsigned char* const stage = stage_memory<Memory::bytes>();
  const size_t packs = packs_of<Formula>(columns);
  const size_t threads = typename Memory::Team{block_threads}.threads();
  bool all_aligned = Formula::has_fast_paths && columns % Formula::lanes == 0 &&
      (arrays.has_aligned_rows(n) && ...);
  if constexpr (Formula::has_layout) {
    formula.template prepare<mapping>(n, all_aligned, slots, arrays...);
  } else if constexpr (mapping != Mapping::cluster_per_row) {
    // The small-batch path comes first, since a taken branch adds to its latency.
    constexpr bool splits = mapping == Mapping::split_rows;
    const size_t pieces = splits ? divide_up(packs, small_batch_packs) : 1;
    const bool is_small_batch = all_aligned && columns % Formula::group == 0 &&
        packs > block_threads / 2 && n * pieces <= few_rows &&
        (splits || packs <= small_batch_packs);
    if (__builtin_expect(is_small_batch, true)) {
      return run_small_batch(
          static_cast<unsigned int>(n), columns, static_cast<unsigned int>(pieces),
          team_size<Formula>(packs, slots, n), formula, arrays...);
    }
  }
  const bool fits = slots != 0 && (mapping == Mapping::split_rows || packs <= slots * threads);
  if (all_aligned && (Formula::is_streaming || fits)) {
    run_staged<mapping, Formula::is_streaming ? Path::streamed : Path::aligned>(
        stage, n, columns, formula, arrays...);
  } else {
    run_staged<mapping, Path::general>(stage, n, columns, formula, arrays...);
  }
}

template <class Formula>
using CallOperatorOf =
    decltype(&Formula::template operator()<Row<Formula::lanes, Formula::group, Path::general>>);

// The formula's signature gives the types of its arrays. So a kernel passes each array as the
// arguments of its constructor, in braces: {x, stride}.
template <class Formula, Mapping mapping, class CallOperator = CallOperatorOf<Formula>>
struct Loop;

template <class Formula, Mapping mapping, class Base, class Row, class... Arrays>
struct Loop<Formula, mapping, void (Base::*)(const Row&, Arrays...) const> {
  static __device__ __forceinline__ void for_each_row(
      size_t n, size_t columns, Formula formula, Arrays... arrays) {
    run_rows<mapping>(n, columns, formula, arrays...);
  }
};

}  // namespace cuspec::rows
