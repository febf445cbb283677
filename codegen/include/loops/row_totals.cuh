// Sums over all rows, such as a weight's gradient. Each worker of row_workers.cuh sums its rows
// into one row of the workspace, and a second kernel adds up those.
#pragma once

#include "reducers.cuh"
#include "row_workers.cuh"

namespace cuspec::rows {

using reducers::Addition;

constexpr size_t most_workers = 256;           // about as many blocks as a large GPU runs at once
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

// Gives the threads of the block's first team the sums over all its teams, in a fixed order.
template <class Real, int Lanes>
__device__ __forceinline__ void add_teams(Values<Real, Lanes>& own, unsigned int team_size) {
  if (team_size == block_threads) return;
  __shared__ Real shares[Lanes][block_threads];
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) shares[lane][threadIdx.x] = own[lane];
  __syncthreads();
#pragma unroll 1
  for (unsigned int i = threadIdx.x; i < team_size * Lanes; i += block_threads) {
    Real* const first = &shares[i % Lanes][i / Lanes];
    Real sum = 0;
#pragma unroll 2
    for (unsigned int other = 0; other < block_threads; other += team_size) {
      sum = Addition::apply(sum, first[other]);
    }
    *first = sum;
  }
  __syncthreads();
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) own[lane] = shares[lane][threadIdx.x];
}

// One worker's sums for one part of the row. Those of a thread's first Slots packs stay in its
// registers. A longer row has just one team, which adds the rest to the workspace at each turn.
template <class Real, int Lanes, int Slots>
struct PartialSums : Output<Lanes, Real, Overflow::standard> {
  using Sums = Values<Real, Lanes>;
  Real* first_worker;
  size_t workers, width;
  bool is_first_turn = true;
  Sums held[Slots] = {};
  Values<Real, 1> peeled = {};

  // `total` says which of the formula's sums over all rows this is.
  __device__ __forceinline__ PartialSums(Real* workspace, int total, size_t n, size_t columns)
      : PartialSums(workspace, total, n, columns, /*start=*/0, columns) {}

  __device__ __forceinline__ PartialSums(
      Real* workspace, int total, size_t n, size_t columns, size_t start, size_t part_width,
      int step = 1)
      : Output<Lanes, Real, Overflow::standard>(
            workspace + total * workers_for(n, columns) * columns + start, columns),
        first_worker(this->address),
        workers(workers_for(n, columns)),
        width(part_width) {
    this->column_stride = step;
  }

  static constexpr int alignment = 1;  // so that the loop leaves its address alone
  __device__ __forceinline__ void move_to(size_t) {}

  static __device__ __forceinline__ Sums merge(Sums a, Sums b) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) a[lane] = Addition::apply(a[lane], b[lane]);
    return a;
  }

  __device__ __forceinline__ void add(Sums terms, Place<Lanes> at) {
    if (!at.has(0)) return;
    if (at.slot < Slots) {
      held[at.slot] = merge(held[at.slot], terms);
    } else if (at.is_peeled) {
      peeled[0] = Addition::apply(peeled[0], terms[0]);
    } else if (is_first_turn) {
      this->store(terms, at);
    } else {
      const auto sums = fetch<Lanes, Real>(this->address, at, this->column_stride);
      this->store(merge(widen_lanes<Real>(sums), terms), at);
    }
  }

  friend __device__ __forceinline__ void count_workers(const PartialSums& sums, size_t& count) {
    count = sums.workers;
  }

  friend __device__ __forceinline__ void begin_turn(
      PartialSums& sums, size_t worker, bool is_first) {
    sums.address = sums.first_worker + worker * sums.stride;
    sums.is_first_turn = is_first;
  }

  // The block's teams add up their sums, and the first team stores them.
  template <class Row>
  friend __device__ __forceinline__ void end_work(
      PartialSums& sums, const Row& row, size_t worker, size_t) {
#pragma unroll
    for (Sums& own : sums.held) add_teams(own, row.team.size);
    if (row.is_peeled) add_teams(sums.peeled, row.team.size);
    begin_turn(sums, worker, /*is_first=*/true);
    row.template start_of_part<Slots>(sums.width).for_each([&](Place<Lanes> at) {
      if (threadIdx.x >= row.team.size) return;
      sums.store(at.is_peeled ? Sums{{sums.peeled[0]}} : sums.held[at.slot % Slots], at);
    });
#pragma unroll
    for (Sums& own : sums.held) own = {};
    sums.peeled = {};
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

template <class Formula, class CallOperator = CallOperatorOf<Formula>>
struct TotalsLoop;

template <class Formula, class Base, class Row, class... Arrays>
struct TotalsLoop<Formula, void (Base::*)(const Row&, Arrays...) const> {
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
