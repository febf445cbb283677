// Sums over all rows. The rows are dealt out to workers, each of which adds its own to a row of the
// workspace. A second kernel adds those up, so the order does not depend on the grid.
#pragma once

#include "rows.cuh"

namespace cuspec::rows {

constexpr size_t most_workers = 512;
constexpr size_t most_partial_sums = 4194304;  // for each total, unless one row is wider

__device__ __forceinline__ size_t workers_for(size_t n, size_t columns) {
  const size_t fitting =
      columns < most_partial_sums ? most_partial_sums / (columns ? columns : 1) : 1;
  return lesser(n, lesser(fitting, size_t{most_workers}));
}

template <class Real, int Lanes>
struct PartialSums : Output<Lanes, Real, Overflow::standard> {
  static constexpr int rank = -1;
  bool is_first = true, is_last = true;
  unsigned int slots = 0;
  // The sums of the packs that a thread stages stay in registers until its last row.
  struct Kept {
    Values<Real, Lanes> sums[most_slots];
  };
  Values<Real, Lanes>* kept = nullptr;

  // Of the formula's total with this number.
  __device__ __forceinline__ PartialSums(Real* workspace, int total, size_t n, size_t columns)
      : Output<Lanes, Real, Overflow::standard>(
            workspace + total * workers_for(n, columns) * columns, columns) {}

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->address += row.worker * this->stride;
    is_first = row.index == row.worker;
    is_last = row.rows_to_next == 0;
    slots = row.slots;
  }

  __device__ __forceinline__ void add(Values<Real, Lanes> terms, Place<Lanes> at) const {
    if (at.is_kept) {
#pragma unroll
      for (unsigned int slot = 0; slot < most_slots; ++slot) {
        if (slot >= slots || slot != at.slot) continue;
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
          kept[slot][lane] += terms[lane];
        }
        if (is_last) this->store(kept[slot], at), kept[slot] = {};
      }
      return;
    }
    if (!is_first) {
      const auto sums = fetch<Lanes, Real>(this->address, at);
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) terms[lane] += sums[lane];
    }
    this->store(terms, at);
  }
};

// The second kernel sees the workspace as one row of totals. A block takes a few columns at a time,
// and its warps share the workers.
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
    constexpr unsigned int warps = block_threads / total_columns, together = 16;
    __shared__ Real shares[warps][total_columns];
    const unsigned int warp = threadIdx.x / total_columns, place = threadIdx.x % total_columns;
    const Real* column = address + lesser(row.start + place, columns - 1);
    Real share = 0;
#pragma unroll 1
    for (size_t first = warp; first < workers; first += warps * together) {
      Values<Real, together> terms;
#pragma unroll
      for (unsigned int i = 0; i < together; ++i) {
        const size_t worker = first + i * warps;
        terms[i] = worker < workers ? column[worker * columns] : 0;
      }
#pragma unroll
      for (const Real term : terms.of) share += term;
    }
    shares[warp][place] = share;
    __syncthreads();
#pragma unroll
    for (unsigned int other = 0; other < warps; ++other) sum += shares[other][place];
    __syncthreads();
  }

  __device__ __forceinline__ Values<Real, 1> load(Place<1>) const { return {{sum}}; }
};

template <class Formula, class... Arrays>
__device__ __forceinline__ void for_each_total(size_t n, Formula formula, Arrays... arrays) {
#pragma unroll 1
  for (size_t start = size_t{blockIdx.x} * total_columns; start < n;
       start += size_t{gridDim.x} * total_columns) {
    typename Formula::Row row{Path::plain, {total_columns, 1, 0}, 0, n, start};
    if (threadIdx.x < total_columns) {
      row.packs = static_cast<unsigned int>(lesser(n - start, size_t{total_columns}));
    }
    run_row(row, formula, arrays...);
  }
}

template <class Other>
__device__ __forceinline__ Other keeping(Other array, Array::Kept&&) {
  return array;
}

template <class Real, int Lanes>
__device__ __forceinline__ auto keeping(
    PartialSums<Real, Lanes> array, typename PartialSums<Real, Lanes>::Kept&& kept) {
  array.kept = kept.sums;
  return array;
}

template <class Formula, class... Arrays>
__device__ __forceinline__ void for_each_row_by_workers(
    size_t n, size_t columns, Formula formula, Arrays... arrays) {
  walk<Walk::by_workers>(
      n, columns, workers_for(n, columns), formula, keeping(arrays, typename Arrays::Kept{})...);
}

}  // namespace cuspec::rows
