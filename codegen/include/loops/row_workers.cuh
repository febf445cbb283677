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

__device__ __forceinline__ void prefetch_column(const Array&, size_t) {}
template <class Real, int Lanes, class T>
__device__ __forceinline__ void prefetch_column(const Input<Real, Lanes, T>& input, size_t column) {
  if (input.exists && input.column_stride == 1) prefetch(input.address + column);
}

template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct WorkersLoop;

template <class Formula, class Row, class... Arrays>
struct WorkersLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  using Items = typename Formula::Items;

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
#pragma unroll 1
    for (size_t worker = blockIdx.x / blocks; worker < workers; worker += gridDim.x / blocks) {
#pragma unroll 1
      for (size_t first = worker * teams; first < items.count(); first += step) {
        (begin_turn(arrays, worker, /*is_first=*/first < step), ...);
        prefetch_row(items.row(first + step + team, path, threadIdx.x), layout, arrays...);
        const Row row = items.row(first + team, path, threadIdx.x);
        PartsLoop<Formula>::run_row(row, layout, formula, arrays...);
      }
      (end_work(arrays, items.row(/*item=*/0, path, threadIdx.x), worker, workers), ...);
    }
  }

  // Few threads are resident, so the next row must be on its way while they work on this one.
  template <class Layout>
  static __device__ __forceinline__ void prefetch_row(
      const Row& row, const Layout& layout, typename Unreferenced<Arrays>::type... arrays) {
    const unsigned int column = row.member * Formula::slots * Formula::lanes;
    if (row.is_padding || column >= row.columns) return;
    move_to_row(layout, row, arrays...);
    (prefetch_column(arrays, column), ...);
  }
};

}  // namespace cuspec::rows
