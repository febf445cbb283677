// Totals over the whole tensor. Each block of a fixed number reduces its share of the rows to one
// partial result, and a second kernel merges those, so the order does not depend on the grid.
#pragma once

#include "reducers.cuh"
#include "row_parts.cuh"

namespace cuspec::rows {

constexpr size_t partial_results = 2048;  // of each total, which take 8 bytes each

template <class Reducer>
struct PartialResults : Array {
  using Real = decltype(Reducer::start());
  static constexpr bool has_entries = true;

  Real* address;
  using Carry = Reducer;
  Reducer* own = nullptr;  // what this thread has gathered
  bool is_writer = false;

  // `total` says which of the formula's totals over the whole tensor this is.
  __device__ __forceinline__ PartialResults(long long* partials, int total)
      : address(reinterpret_cast<Real*>(partials + total * partial_results)) {}

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    is_writer = row.team.member() == 0;
  }

  template <int Lanes>
  __device__ __forceinline__ void add(Values<Real, Lanes> terms, Place<Lanes> at) const {
    if (exists) own->add(terms, at);
  }

  // A term that the whole row shares.
  __device__ __forceinline__ void add(Real term) const {
    if (exists && is_writer) own->state = Reducer::merge(own->state, term);
  }
};

template <class Real, int Lanes>
struct PartialSums;  // of row_totals.cuh

// The next three are what SummingPartsLoop does with each array: before each item of a worker, at
// its start, and after all items of a block.
template <class Other>
__device__ __forceinline__ Other for_worker(Other array, size_t, bool) {
  return array;
}

template <class Real, int Lanes>
__device__ __forceinline__ auto for_worker(
    PartialSums<Real, Lanes> sums, size_t worker, bool is_first) {
  sums.address += worker * sums.stride;
  sums.is_first = is_first;
  return sums;
}

template <class Other, class Carry>
__device__ __forceinline__ Other with_share(Other array, Carry&&) {
  return array;
}

template <class Reducer>
__device__ __forceinline__ auto with_share(PartialResults<Reducer> total, Reducer&& share) {
  total.own = &share;
  return total;
}

__device__ __forceinline__ void finish_block(Array&, size_t, size_t) {}

template <class Reducer>
__device__ __forceinline__ void finish_block(
    PartialResults<Reducer>& total, size_t block, size_t blocks) {
  const auto result = RowTeam{block_threads}.merge<Reducer>(total.own->state);
  *total.own = {};
  if (threadIdx.x == 0) total.address[block] = result;
  for (size_t spare = blocks + threadIdx.x; block == 0 && spare < partial_results;
       spare += block_threads) {
    total.address[spare] = Reducer::start();
  }
}

// As PartsLoop, where at most `most_workers` teams take the items in turn.
template <class Formula, class CallOperator = decltype(&Formula::operator())>
struct SummingPartsLoop;

template <class Formula, class Row, class... Arrays>
struct SummingPartsLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  using Items = typename Formula::Items;

  template <int Count>
  static __device__ __forceinline__ void for_each_row(
      Items items, bool are_entire_packs, size_t most_workers, const RowLayout<Count>& layout,
      Formula formula, Arrays... arrays) {
    if (are_entire_packs && is_compact(layout, items.n, arrays...)) {
      run<Path::aligned>(
          items, most_workers, layout, formula, with_share(arrays, typename Arrays::Carry{})...);
    } else {
      run<Path::general>(
          items, most_workers, layout, formula, with_share(arrays, typename Arrays::Carry{})...);
    }
  }

  template <Path path, int Count>
  static __device__ __forceinline__ void run(
      Items items, size_t most_workers, const RowLayout<Count>& layout, Formula formula,
      Arrays... arrays) {
    const size_t teams = block_threads >> items.team_bits;
    const size_t workers = lesser(lesser(items.count(), partial_results * teams), most_workers);
    const size_t blocks = divide_up(workers, teams);
#pragma unroll 1
    for (size_t block = blockIdx.x; block < blocks; block += gridDim.x) {
      const size_t worker = block * teams + (threadIdx.x >> items.team_bits);
#pragma unroll 1
      for (size_t done = 0; done + block * teams < items.count(); done += workers) {
        const size_t item = worker < workers ? done + worker : items.count();
        run_parts(items.row(item, path), layout, formula, for_worker(arrays, worker, done == 0)...);
      }
      (finish_block(arrays, block, blocks), ...);
    }
  }
};

// The second kernel's side of a total: n partial results, or none if the tensor has no rows.
template <class Reducer>
struct OverallTotal : Array {
  using Real = decltype(Reducer::start());
  Reducer total;

  __device__ __forceinline__
  OverallTotal(const long long* partials, int which, size_t n, size_t rows) {
    const Real* results = reinterpret_cast<const Real*>(partials + which * partial_results);
#pragma unroll 8
    for (size_t i = threadIdx.x; i < (rows ? n : 0); i += block_threads) {
      total.state = Reducer::merge(total.state, results[i]);
    }
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    total.state = row.team.template merge<Reducer>(total.state);
  }

  __device__ __forceinline__ Real load() const { return total.state; }
};

template <class Formula, class CallOperator = CallOperatorOf<Formula>>
struct OverallLoop;

template <class Formula, class Row, class... Arrays>
struct OverallLoop<Formula, void (Formula::*)(const Row&, Arrays...) const> {
  static __device__ __forceinline__ void finish(Formula formula, Arrays... arrays) {
    if (blockIdx.x != 0) return;
    run_row(rows::Row<1, 1, Path::small_batch>{{block_threads}, 0, 1}, formula, arrays...);
  }
};

}  // namespace cuspec::rows
