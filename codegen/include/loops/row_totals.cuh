// Sums over all rows, such as a weight's gradient. The rows are striped over a fixed number of
// workers, and each worker sums its rows into one row of the workspace. A second kernel adds up the
// workspace, so the order of additions does not depend on the grid.
#pragma once

#include "reducers.cuh"
#include "row_workers.cuh"

namespace cuspec::rows {

using reducers::Addition;

constexpr size_t most_workers = 512;
constexpr size_t most_partial_sums = 4194304;  // for each total, unless one row is wider

__device__ __forceinline__ size_t workers_for(size_t n, size_t columns) {
  const size_t fitting =
      columns < most_partial_sums ? most_partial_sums / (columns ? columns : 1) : 1;
  return lesser(n, lesser(fitting, size_t{most_workers}));
}

// For sums of another type than the workspace's, which then has a spare element to align them by.
template <class Sum, class Element>
__device__ __forceinline__ Sum* workspace_as(Element* workspace) {
  return reinterpret_cast<Sum*>(
      workspace + reinterpret_cast<size_t>(workspace) % 8 / sizeof(Element));
}

template <class Real, int Lanes>
struct PartialSums : Output<Lanes, Real, Overflow::standard> {
  static constexpr int alignment_priority = -1;
  bool is_first = true, is_last = true;
  unsigned int slots = 0;
  // The sums for a thread's cached packs stay in registers until the worker's last row.
  struct Carry {
    Values<Real, Lanes> sums[most_slots];
  };
  Values<Real, Lanes>* carry = nullptr;

  // `total` says which of the formula's sums over all rows this is.
  __device__ __forceinline__ PartialSums(Real* workspace, int total, size_t n, size_t columns)
      : Output<Lanes, Real, Overflow::standard>(
            workspace + total * workers_for(n, columns) * columns, columns) {}

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->address += row.team.index * this->stride;
    is_first = row.index == row.team.index;
    is_last = row.team.rows_to_next == 0;
    slots = row.slots;
  }

  __device__ __forceinline__ void add(Values<Real, Lanes> terms, Place<Lanes> at) const {
    if (at.is_cached) {
#pragma unroll
      for (unsigned int slot = 0; slot < most_slots; ++slot) {
        if (slot >= slots || slot != at.slot) continue;
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
          carry[slot][lane] = Addition::apply(carry[slot][lane], terms[lane]);
        }
        if (is_last) this->store(carry[slot], at), carry[slot] = {};
      }
      return;
    }
    if (!is_first && this->exists) {
      const auto sums = fetch<Lanes, Real>(this->address, at);
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane)
        terms[lane] = Addition::apply(terms[lane], sums[lane]);
    }
    this->store(terms, at);
  }
};

// The second kernel treats the totals as one row. A block takes this many columns at a time, and
// its warps divide the workers' partial sums among them.
constexpr unsigned int total_columns = 32;

template <class Real>
struct Total : Array {
  const Real* address;
  size_t workers, columns;
  Real sum = 0;

  __device__ __forceinline__ Total(const Real* workspace, int total, size_t n, size_t width)
      : address(workspace), workers(workers_for(n, width)), columns(width) {
    address += total * workers * columns;
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    constexpr unsigned int warps = block_threads / total_columns, in_flight = 16;
    __shared__ Real warp_sums[warps][total_columns];
    const unsigned int warp = threadIdx.x / total_columns, lane = threadIdx.x % total_columns;
    const Real* column = address + lesser(row.start + lane, columns - 1);
    Real warp_sum = 0;
#pragma unroll 1
    for (size_t first = warp; first < workers; first += warps * in_flight) {
      Values<Real, in_flight> terms;
#pragma unroll
      for (unsigned int i = 0; i < in_flight; ++i) {
        const size_t worker = first + i * warps;
        terms[i] = worker < workers ? column[worker * columns] : 0;
      }
#pragma unroll
      for (const Real term : terms.of) warp_sum = Addition::apply(warp_sum, term);
    }
    warp_sums[warp][lane] = warp_sum;
    __syncthreads();
#pragma unroll
    for (unsigned int other = 0; other < warps; ++other)
      sum = Addition::apply(sum, warp_sums[other][lane]);
    __syncthreads();
  }

  __device__ __forceinline__ Values<Real, 1> load(Place<1>) const { return {{sum}}; }
};

template <class Other>
__device__ __forceinline__ Other with_carry(Other array, Array::Carry&&) {
  return array;
}

template <class Real, int Lanes>
__device__ __forceinline__ auto with_carry(
    PartialSums<Real, Lanes> array, typename PartialSums<Real, Lanes>::Carry&& carry) {
  array.carry = carry.sums;
  return array;
}

// As Loop, for the two kernels of a formula with sums over all rows.
template <class Formula, class CallOperator = CallOperatorOf<Formula>>
struct SummingLoop;

template <class Formula, class Base, class Row, class... Arrays>
struct SummingLoop<Formula, void (Base::*)(const Row&, Arrays...) const> {
  static __device__ __forceinline__ void for_each_row(
      size_t n, size_t columns, Formula formula, Arrays... arrays) {
    run_rows<Mapping::persistent>(
        n, columns, workers_for(n, columns), formula,
        with_carry(arrays, typename Arrays::Carry{})...);
  }

  static __device__ __forceinline__ void for_each_total(
      size_t n, Formula formula, Arrays... arrays) {
#pragma unroll 1
    for (size_t start = size_t{blockIdx.x} * total_columns; start < n;
         start += size_t{gridDim.x} * total_columns) {
      rows::Row<Formula::lanes, Formula::group, Path::aligned> row{{total_columns}, 0, n, start};
      if (threadIdx.x < total_columns) {
        row.packs = static_cast<unsigned int>(lesser(n - start, size_t{total_columns}));
      }
      run_row(row, formula, arrays...);
    }
  }
};

}  // namespace cuspec::rows
