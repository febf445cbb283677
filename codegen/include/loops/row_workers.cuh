// The teams of a persistent kernel, the workers, each of which takes many rows in turn.
#pragma once

#include "pinning.cuh"
#include "rows.cuh"

namespace cuspec::rows {

// Persistent kernels use so many registers that only two blocks fit on an SM, so each can have more
// shared memory.
#if CUSPEC_HAS(warpgroup_mma)
constexpr int worker_stage_bytes = 2 * stage_bytes;
#else
constexpr int worker_stage_bytes = stage_bytes;
#endif
constexpr int worker_share = 32;  // the elements of a row that a worker's thread should stage

// BufferBytes is the size of each of two buffers in shared memory, or 0 if there is only one.
template <int BufferBytes>
struct Worker : RowTeam {
  static constexpr bool is_persistent = true;
  size_t index = 0;         // which partial sums over all rows its rows add to
  size_t rows_to_next = 0;  // the distance to its next row, or 0 after its last
  // Where this row's buffer starts, and the distance in bytes to the other, if it uses both.
  int stage_offset = 0, to_next_stage = 0;
  bool has_staged_row = false;  // whether it staged this row during the previous one

  __device__ __forceinline__ explicit Worker(unsigned int threads) : RowTeam{threads} {}

  template <Path path, class Run>
  __device__ __forceinline__ void take_rows(
      size_t worker, size_t workers, size_t n, bool is_idle, Run run) {
    index = worker;
    unsigned int turn = 0;
#pragma unroll 1
    for (size_t done = 0; done < n; done += workers, ++turn) {
      const size_t row = lesser(done + worker, n - 1);
      rows_to_next = row + workers < n ? workers : 0;
      if constexpr (BufferBytes != 0 && path != Path::general) {
        stage_offset = turn % 2 * BufferBytes;
        to_next_stage = turn % 2 ? -BufferBytes : BufferBytes;
        has_staged_row = row != worker;
      }
      run(row, 0, is_idle || done + worker >= n);
    }
  }

  template <class Row, class... Arrays>
  __device__ __forceinline__ void prefetch_next(const Row& row, const Arrays&... arrays) const {
    if (rows_to_next) (prefetch_array(row, &arrays), ...);
  }

 private:
  template <class Row>
  __device__ __forceinline__ void prefetch_array(const Row&, const Array*) const {}

  template <class Row, class Real, int Lanes, class T>
  __device__ __forceinline__ void prefetch_array(
      const Row& row, const Input<Real, Lanes, T>* input) const {
    if (!input->exists || input->is_located) return;
    const T* next = input->address + rows_to_next * input->stride;
    pin_address(next);
    Pack<T, Lanes>* target = input->staged + to_next_stage / input->staged_bytes;
    row.for_each_in_body([&](Place<Lanes> at) {
      if (to_next_stage) {
        start_staging(target + at.slot * block_threads, next + at.column);
      } else if (at.is_cached) {
        prefetch(next + at.column);
      }
    });
  }
};

// The extra shared memory goes on more slots if there are too few, and otherwise on a second buffer
// for the next row.
template <class Formula, int StagedBytes>
struct Staging<Mapping::persistent, Formula, StagedBytes> {
  static constexpr bool has_enough_slots =
      slots_in(stage_bytes, StagedBytes) * Formula::lanes >= worker_share;
  static constexpr unsigned int slots =
      slots_in(has_enough_slots ? stage_bytes : worker_stage_bytes, StagedBytes);
  static constexpr int row_bytes = slots * block_threads * StagedBytes;
  static constexpr bool is_double_buffered =
      worker_stage_bytes > stage_bytes && 2 * row_bytes <= worker_stage_bytes;
  static constexpr int bytes = (1 + is_double_buffered) * row_bytes;
  using Team = Worker<is_double_buffered ? row_bytes : 0>;
};

}  // namespace cuspec::rows
