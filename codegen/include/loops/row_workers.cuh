// The loop for formulas with totals over all rows. A fixed number of workers take the rows in turn,
// so the order of additions does not depend on the grid. A worker is a block, or a cluster. With 2
// workers of 2 teams each:
//   row     0 1 2 3 4 5 6 7
//   worker  0 0 1 1 0 0 1 1
//   turn    0 0 0 0 1 1 1 1
// A formula takes its totals by reference, since their threads keep them from turn to turn.
#pragma once

#include "row_parts.cuh"

namespace cuspec::rows {

constexpr size_t partial_results = 2048;  // the most workers, if no total has columns

// The shared memory for a worker's next row and for its weights. Only two blocks fit on an SM.
#if CUSPEC_HAS(warpgroup_mma)
constexpr int worker_stage_bytes = 2 * stage_bytes;
#else
constexpr int worker_stage_bytes = stage_bytes;
#endif

template <class T>
struct Unreferenced {
  using type = T;
};
template <class T>
struct Unreferenced<T&> {
  using type = T;
};

// What the loop does with each array: at its start, before each turn, and after a worker's last.
// Totals overload these.
__device__ __forceinline__ void count_workers(const Array&, size_t&) {}
__device__ __forceinline__ void begin_turn(Array&, size_t, bool) {}
template <class Row>
__device__ __forceinline__ void end_work(Array&, const Row&, size_t, size_t) {}

// Few threads are resident, so each input's next row is copied to shared memory during a turn, and
// moves to registers at the start of the next. A misaligned row only goes as far as the L2 cache.
template <class Place>
__device__ __forceinline__ void send_for(const Array&, Place) {}
template <class Real, int Lanes, class T>
__device__ __forceinline__ void send_for(const Input<Real, Lanes, T>& input, Place<Lanes> at) {
  if (!input.exists || !at.has(0) || input.column_stride != 1) return;
  if (at.path == Path::general) return prefetch(input.address + at.column);
  start_staging(input.staged + at.slot * block_threads, input.address + at.column);
}

template <int Slots>
__device__ __forceinline__ void receive(Array&, unsigned char*&) {}
template <int Slots, class Real, int Lanes, class T>
__device__ __forceinline__ void receive(Input<Real, Lanes, T>& input, unsigned char*& stage) {
  input.staged = reinterpret_cast<Pack<T, Lanes>*>(stage) + threadIdx.x;
  stage += Slots * block_threads * input.staged_bytes;
  input.received_slots = Slots;
#pragma unroll
  for (int slot = 0; slot < Slots; ++slot)
    input.registers[slot] = input.staged[slot * block_threads];
}

// A load from the L1 cache would queue behind those copies, so weights lie in shared memory too.
template <class Part>
__device__ __forceinline__ void stage_columns(Array&, const Part&, unsigned char*&) {}
template <class Part, class Real, int Lanes, class T>
__device__ __forceinline__ void stage_columns(
    PerColumn<Real, Lanes, T>& input, const Part& part, unsigned char*& stage) {
  Pack<T, Lanes>* const staged = reinterpret_cast<Pack<T, Lanes>*>(stage) + threadIdx.x;
  stage += part.slots * block_threads * input.column_bytes;
  part.for_each_slot([&](Place<Lanes> at) { staged[at.slot * block_threads] = input.pack(at); });
  input.staged = staged, input.staged_slots = part.slots;
}

template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct WorkersLoop;

template <class Formula, class Row, class... Arrays>
struct WorkersLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  using Items = typename Formula::Items;
  static constexpr int row_bytes =
      Formula::slots * block_threads * (0 + ... + Unreferenced<Arrays>::type::staged_bytes);
  static constexpr int all_bytes = row_bytes +
      Formula::slots * block_threads * (0 + ... + Unreferenced<Arrays>::type::column_bytes);

  template <class Layout>
  static __device__ __forceinline__ void for_each_row(
      Items items, bool are_entire_packs, const Layout& layout, Formula formula,
      typename Unreferenced<Arrays>::type... arrays) {
    const size_t teams = block_threads >> items.team_bits;
    size_t workers = lesser(divide_up(items.count(), teams), partial_results);
    (count_workers(arrays, workers), ...);
    items.cluster.prepare();
    if (are_entire_packs && is_compact(layout, items.n, arrays...)) {
      run<Path::aligned>(items, workers, layout, formula, arrays...);
    } else {
      run<Path::general>(items, workers, layout, formula, arrays...);
    }
  }

  template <Path path, class Layout>
  static __device__ __forceinline__ void run(
      Items items, size_t workers, const Layout& layout, Formula formula, Arrays... arrays) {
    const size_t teams = block_threads >> items.team_bits, step = workers * teams;
    const unsigned int blocks = items.cluster.blocks, team = threadIdx.x >> items.team_bits;
    // With parts, a thread's packs of an input are not those of the row.
    constexpr bool looks_ahead = IsSame<decltype(items.cluster), ClusterTeam>::value &&
        (path == Path::general || all_bytes <= worker_stage_bytes);
    const auto row_at = [&](size_t first) { return items.row(first + team, path, threadIdx.x); };
    if constexpr (looks_ahead && path == Path::aligned) {
      unsigned char* stage = stage_memory<all_bytes>() + row_bytes;
      const Row any = items.row(/*item=*/0, path, threadIdx.x);
      (stage_columns(arrays, any.template start_of_part<Formula::slots>(any.columns), stage), ...);
    }
    const auto turn_to = [&](size_t next) {
      if constexpr (looks_ahead && path == Path::aligned) {
        unsigned char* stage = stage_memory<all_bytes>();
        await_staging();
        (receive<Formula::slots>(arrays, stage), ...);
      }
      if constexpr (looks_ahead) send_for_row(row_at(next), layout, arrays...);
    };
#pragma unroll 1
    for (size_t worker = blockIdx.x / blocks; worker < workers; worker += gridDim.x / blocks) {
      turn_to(worker * teams);
#pragma unroll 1
      for (size_t first = worker * teams; first < items.count(); first += step) {
        (begin_turn(arrays, worker, /*is_first=*/first < step), ...);
        turn_to(first + step);
        PartsLoop<Formula>::run_row(row_at(first), layout, formula, arrays...);
      }
      (end_work(arrays, items.row(/*item=*/0, path, threadIdx.x), worker, workers), ...);
    }
  }

  template <class Layout>
  static __device__ __forceinline__ void send_for_row(
      const Row& row, const Layout& layout, typename Unreferenced<Arrays>::type... arrays) {
    move_to_row(layout, row, arrays...);
    row.template start_of_part<Formula::slots>(row.columns)
        .for_each_slot([&](typename Formula::Place at) { (send_for(arrays, at), ...); });
  }
};

}  // namespace cuspec::rows
