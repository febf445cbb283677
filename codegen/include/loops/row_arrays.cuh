// The arrays of a row kernel that have an entry for each element or for each column.
//
// For each row, the loop calls `open` and then `finish_opening` on every array. A null input reads
// as its default value. Elements convert to and from Real unless the formula names another type.
#pragma once

#include "row.cuh"

namespace cuspec::rows {

// Starts to copy a pack into shared memory. The copy is asynchronous on GPUs that have cp.async.
template <class T, int Lanes>
__device__ __forceinline__ void start_staging(Pack<T, Lanes>* target, const T* source) {
#if CUSPEC_HAS(async_copy)
  constexpr int bytes = sizeof *target;
  [[maybe_unused]] const auto offset = static_cast<unsigned int>(__cvta_generic_to_shared(target));
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(offset), "l"(source) : "memory");
  } else if constexpr (bytes == 4 || bytes == 8 || bytes == 32) {
#pragma unroll
    for (int i = 0; i < bytes; i += 16) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(offset + i),
                   "l"(source + i / sizeof(T)), "n"(lesser(bytes, 16))
                   : "memory");
    }
  } else
#endif
  {
    *target = load<Lanes>(source);
  }
}

__device__ __forceinline__ void await_staging() {
#if CUSPEC_HAS(async_copy)
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The members that the loop uses on every array, with defaults that do nothing.
struct Array {
  static constexpr int staged_bytes = 0;  // the shared memory that one pack takes
  static constexpr int column_bytes = 0;  // the same for a per-column input, which a worker stages
  // A row's packs follow the alignment of the first array with the highest priority. An array with
  // a priority of -1 needs the packs to start at column 0.
  static constexpr int alignment_priority = 0;
  static constexpr bool has_entries = false;  // for each row or group
  static constexpr int alignment = 1;         // in elements, that of a row whose packs are vectors

  bool exists = true;
  // Only a kernel with a RowLayout changes these.
  bool is_located = false;  // whether the loop moves `address` to each row
  bool is_staged = true;
  long long column_stride = 1;

  __device__ __forceinline__ bool has_aligned_rows(size_t) const { return true; }
  __device__ __forceinline__ unsigned int misalignment(size_t) const { return 0; }
  __device__ __forceinline__ void move_to(size_t) {}
  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row&) {}
};

// Rows that lie `stride` elements apart.
template <class T, int Lanes>
struct Strided : Array {
  static constexpr int alignment = Lanes;
  T* address;
  size_t stride;

  __device__ __forceinline__ Strided(T* first, size_t step = 0) : address(first), stride(step) {}

  __device__ __forceinline__ bool has_aligned_rows(size_t n) const {
    return is_aligned<Lanes>(address) && (stride % Lanes == 0 || n == 1);
  }

  __device__ __forceinline__ unsigned int misalignment(size_t row) const {
    return cuspec::misalignment<Lanes>(address + row * stride);
  }

  __device__ __forceinline__ void move_to(size_t row) { address += row * stride; }
};

// Loads one pack of the row that starts at `row`. Lanes outside the row are zero.
template <int Lanes, class T>
__device__ __forceinline__ Pack<T, Lanes> fetch(
    const T* row, Place<Lanes> at, long long stride = 1) {
  const T* source = row + at.column * stride;
  if (at.path != Path::general && stride == 1)
    return at.has(0) ? load<Lanes>(source) : Pack<T, Lanes>{};
  if (at.is_full() && stride == 1) {
    if (is_aligned<Lanes>(source)) return load<Lanes>(source);
    if (at.may_shift) return load_shifted<Lanes>(source);
  }
  Pack<T, Lanes> pack{};
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) {
    if (at.has(lane)) pack.set(lane, load<1>(source + lane * stride)[0]);
  }
  return pack;
}

template <int Lanes, class T>
__device__ __forceinline__ Pack<T, Lanes> repeated(T value) {
  Pack<T, Lanes> pack{};
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) pack.set(lane, value);
  return pack;
}

// An input with an entry for each element. Each thread stages its first packs in shared memory that
// no other thread reads, so no barrier is needed. Packs beyond those are loaded again in each pass.
template <class Real, int Lanes, class T>
struct Input : Strided<const T, Lanes> {
  using Base = Strided<const T, Lanes>;
  using Base::address, Base::column_stride, Base::exists, Base::is_staged;
  static constexpr int staged_bytes = sizeof(Pack<T, Lanes>), alignment_priority = 1;

  Pack<T, Lanes>* staged = nullptr;
  // The packs of a small batch or of a worker's turn, or else the thread's first peeled element.
  Pack<T, Lanes> registers[most_slots] = {};
  unsigned int received_slots = 0;  // those of a worker's turn
  T fallback{};

  using Base::Base;
  template <class Number>
  __device__ __forceinline__ Input(const T* first, size_t step, Number if_null)
      : Base(first, step), fallback(cast<T>(if_null)) {
    exists = first;
  }

  template <class Row>
  __device__ __forceinline__ bool is_body_aligned(const Row& row) const {
    return row.path != Path::general || is_aligned<Lanes>(address + row.start);
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    if (!is_staged) return;
    staged = reinterpret_cast<Pack<T, Lanes>*>(row.stage) + threadIdx.x;
    row.stage += row.slots * block_threads * staged_bytes;
    if (!exists) return;
    this->move_to(row.index);
    if (row.path == Path::streamed) return;
    Row filled = row;  // without the empty packs of a short last group
    const size_t most_packs = Row::has_empty_packs ? (row.columns - row.start) / Lanes : row.packs;
    filled.packs = static_cast<unsigned int>(lesser(most_packs, size_t{row.packs}));
    filled.for_each([&](Place<Lanes> at) {
      if (row.path == Path::small_batch || at.is_peeled) {
        if (at.is_cached) registers[at.slot] = fetch(address, at);
      } else if (at.is_cached && is_body_aligned(row)) {
        start_staging(staged + at.slot * block_threads, address + at.column);
      } else if (at.has(0) && at.slot < row.slots) {
        prefetch(address + at.column);
      }
    });
  }

  // Stages a misaligned row, which cp.async cannot copy.
  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row& row) {
    if (!exists || !is_staged || Row::has_idle_lanes || is_body_aligned(row)) return;
    constexpr unsigned int in_flight = 2;  // packs whose loads overlap
    const unsigned int step = row.team.threads();
#pragma unroll 1
    for (unsigned int slot = 0; slot < row.slots; slot += in_flight) {
      const unsigned int first = row.team.member() + slot * step;
      if (first >= row.packs) break;
      Pack<T, Lanes> read[in_flight];
#pragma unroll
      for (unsigned int i = 0; i < in_flight; ++i) {
        // Past the end it reads its own pack again: another thread's may be overwritten by now.
        const size_t pack = first + i * step < row.packs ? first + i * step : first;
        read[i] = load_shifted<Lanes>(address + row.start + pack * Lanes);
      }
#pragma unroll
      for (unsigned int i = 0; i < in_flight; ++i) {
        if (slot + i < row.slots) staged[(slot + i) * block_threads] = read[i];
      }
    }
  }

  __device__ __forceinline__ Pack<T, Lanes> pack(Place<Lanes> at) const {
    if (!exists) return repeated<Lanes>(fallback);
    if (at.slot < received_slots) return registers[at.slot];
    if (at.is_cached && is_staged) {
      return at.path == Path::small_batch || at.is_peeled ? registers[at.slot]
                                                          : staged[at.slot * block_threads];
    }
    if (at.prefetch_distance && !at.is_cached && column_stride == 1) {
      prefetch(address + at.column + at.prefetch_distance);
    }
    return fetch(address, at, is_staged ? 1 : column_stride);
  }

  __device__ __forceinline__ T element(long long column) const {
    return exists ? cuspec::load<1>(address + column * column_stride)[0] : fallback;
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

// An input with one entry for each column, such as a norm's weight.
template <class Real, int Lanes, class T>
struct PerColumn : Array {
  static constexpr int alignment = Lanes, column_bytes = sizeof(Pack<T, Lanes>);
  const T* address;
  const Pack<T, Lanes>* staged = nullptr;
  unsigned int staged_slots = 0;
  mutable Pack<T, Lanes> registers[small_batch_slots] = {};
  bool reads_ahead = false;
  unsigned int step = 0;  // the columns to the thread's next pack
  size_t columns = 0;
  T fallback;

  __device__ __forceinline__ PerColumn(const T* first) : address(first), fallback() {}
  template <class Number>
  __device__ __forceinline__ PerColumn(const T* first, Number if_null)
      : address(first), fallback(cast<T>(if_null)) {
    exists = first;
  }

  __device__ __forceinline__ bool has_aligned_rows(size_t) const {
    return is_aligned<Lanes>(address);
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    reads_ahead = row.reads_ahead;
    step = row.team.threads() * Lanes;
    columns = row.columns;
    if (!exists || !row.is_latency_bound) return;
    row.for_each_in_body([&](Place<Lanes> at) {
      if (row.path == Path::small_batch) {
        registers[at.slot] = fetch(address, at);
      } else if (at.has(0)) {
        prefetch(address + at.column);
      }
    });
  }

  __device__ __forceinline__ Pack<T, Lanes> pack(Place<Lanes> at) const {
    if (at.slot < staged_slots) return staged[at.slot * block_threads];
    if (!exists) return repeated<Lanes>(fallback);
    if (reads_ahead) {
      const Pack<T, Lanes> current = at.slot == 0 ? fetch(address, at) : registers[0];
      if (static_cast<size_t>(at.column) + step < columns) registers[0] = fetch(address + step, at);
      return current;
    }
    return at.path == Path::small_batch ? registers[at.slot] : fetch(address, at, column_stride);
  }

  __device__ __forceinline__ T element(long long column) const {
    return exists ? cuspec::load<1>(address + column * column_stride)[0] : fallback;
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

template <int Lanes, class T, Overflow rule>
struct Output : Strided<T, Lanes> {
  using Strided<T, Lanes>::Strided;
  static constexpr int alignment_priority = 2;

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->move_to(row.index);
  }

  __device__ __forceinline__ void put(Pack<T, Lanes> pack, Place<Lanes> at) const {
    if (!this->exists || (at.path != Path::general && !at.has(0))) return;
    T* target = this->address + at.column * this->column_stride;
    const bool is_vector = at.path != Path::general || (at.is_full() && is_aligned<Lanes>(target));
    if (is_vector && this->column_stride == 1) return cuspec::store(target, pack);
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) target[lane * this->column_stride] = pack[lane];
    }
  }

  template <class Wide>
  __device__ __forceinline__ void store(Values<Wide, Lanes> values, Place<Lanes> at) const {
    put(narrow_lanes<T, rule>(values), at);
  }
};

}  // namespace cuspec::rows
