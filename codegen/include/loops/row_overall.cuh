// Totals over the whole tensor. Each worker of row_workers.cuh reduces its rows to one partial
// result, and a second kernel merges those.
#pragma once

#include "reducers.cuh"
#include "row_workers.cuh"

namespace cuspec::rows {

template <class Reducer>
struct PartialResults : Array {
  using Real = decltype(Reducer::start());
  static constexpr bool has_entries = true;

  Real* address;
  Reducer own;  // what this thread has gathered
  bool is_writer = false;

  // `total` says which of the formula's totals this is. Each partial result has 8 bytes.
  __device__ __forceinline__ PartialResults(long long* partials, int total)
      : address(reinterpret_cast<Real*>(partials + total * partial_results)) {}

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    is_writer = row.team.member() == 0 && !row.is_padding;
  }

  template <int Lanes>
  __device__ __forceinline__ void add(Values<Real, Lanes> terms, Place<Lanes> at) {
    own.add(terms, at);
  }

  // A term that the whole row shares.
  __device__ __forceinline__ void add(Real term) {
    if (is_writer) own.state = Reducer::merge(own.state, term);
  }

  template <class Row>
  friend __device__ __forceinline__ void end_work(
      PartialResults& total, const Row&, size_t worker, size_t workers) {
    const Real result = RowTeam{block_threads}.merge<Reducer>(total.own.state);
    total.own = {};
    if (threadIdx.x == 0) total.address[worker] = result;
    for (size_t spare = workers + threadIdx.x; worker == 0 && spare < partial_results;
         spare += block_threads) {
      total.address[spare] = Reducer::start();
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
