// The arrays of a row kernel that have an entry for each element or for each column.
//
// The loop calls `open` and then `finish_opening` on each array for each row, and `expect_next` if
// the same worker takes another. A null input reads as its default.
// Elements are converted to and from Real unless the formula names another type.
#pragma once

#include "prefetch.cuh"
#include "row.cuh"

namespace cuspec::rows {

// Starts to copy a pack into shared memory, in the background where the GPU can.
template <class T, int Lanes>
__device__ __forceinline__ void start_staging(Pack<T, Lanes>* target, const T* source) {
#if CUSPEC_HAS(async_copy)
  constexpr int bytes = sizeof *target;
  if constexpr (bytes == 4 || bytes == 8 || bytes == 16 || bytes == 32) {
    const auto offset = static_cast<unsigned int>(__cvta_generic_to_shared(target));
    if constexpr (bytes == 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(offset), "l"(source)
                   : "memory");
    } else {
#pragma unroll
      for (int i = 0; i < bytes; i += 16) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(offset + i),
                     "l"(source + i / sizeof(T)), "n"(lesser(bytes, 16))
                     : "memory");
      }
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

// What the loop asks of every array, for those that have nothing to say.
struct Array {
  static constexpr int staged_bytes = 0;  // of each pack
  // The packs are lined up with the first array of the highest rank. -1 needs them at column 0.
  static constexpr int rank = 0;
  struct Kept {};  // what lasts from one of a worker's rows to the next

  __device__ __forceinline__ bool is_plain(size_t) const { return true; }
  __device__ __forceinline__ unsigned int lead(size_t) const { return 0; }
  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row&) {}
  template <class Row>
  __device__ __forceinline__ void expect_next(const Row&) const {}
};

// Rows that lie `stride` elements apart.
template <class T, int Lanes>
struct Strided : Array {
  T* address;
  size_t stride;

  __device__ __forceinline__ Strided(T* first, size_t step) : address(first), stride(step) {}

  __device__ __forceinline__ bool is_plain(size_t n) const {
    return is_aligned<Lanes>(address) && (stride % Lanes == 0 || n == 1);
  }

  __device__ __forceinline__ unsigned int lead(size_t row) const {
    return misalignment<Lanes>(address + row * stride);
  }
};

// From a row that starts at this address.
template <int Lanes, class T>
__device__ __forceinline__ Pack<T, Lanes> fetch(const T* row, Place<Lanes> at) {
  const T* source = row + at.column;
  if (at.path != Path::general) return load<Lanes>(source);
  if (at.is_whole()) {
    return is_aligned<Lanes>(source) ? load<Lanes>(source) : load_shifted<Lanes>(source);
  }
  Pack<T, Lanes> pack{};
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) {
    if (at.has(lane)) pack.set(lane, load<1>(source + lane)[0]);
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

// Each thread stages its first packs in shared memory, which no other thread reads. It reads any
// further ones again in each pass.
template <class Real, int Lanes, class T>
struct Input : Strided<const T, Lanes> {
  using Strided<const T, Lanes>::address;
  static constexpr int staged_bytes = sizeof(Pack<T, Lanes>), rank = 1;

  Pack<T, Lanes>* staged = nullptr;
  Pack<T, Lanes> held[brief_slots] = {};  // on the brief path, or the thread's first peeled element
  bool exists;
  T otherwise;

  __device__ __forceinline__ Input(const T* first, size_t step)
      : Strided<const T, Lanes>(first, step), exists(true), otherwise() {}
  __device__ __forceinline__ Input(const T* first, size_t step, Real fallback)
      : Strided<const T, Lanes>(first, step), exists(first), otherwise(cast<T>(fallback)) {}

  template <class Row>
  __device__ __forceinline__ bool is_lined_up(const Row& row) const {
    return row.path != Path::general || is_aligned<Lanes>(address + row.start);
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    staged = reinterpret_cast<Pack<T, Lanes>*>(row.stage) + threadIdx.x;
    row.stage += row.slots * block_threads * staged_bytes;
    if (!exists) return;
    address += row.index * this->stride;
    if (row.is_staged) return;
    row.for_each([&](Place<Lanes> at) {
      if (row.path == Path::brief || at.is_peeled) {
        if (at.is_kept) held[at.slot] = fetch(address, at);
      } else if (at.is_kept && is_lined_up(row)) {
        start_staging(staged + at.slot * block_threads, address + at.column);
      } else if (at.has(0) && at.slot < row.slots) {
        prefetch(address + at.column);
      }
    });
  }

  template <class Row>
  __device__ __forceinline__ void expect_next(const Row& row) const {
    if (!exists) return;
    const T* next = address + row.rows_to_next * this->stride;
    pin_address(next);
    Pack<T, Lanes>* target = staged + row.to_next_stage / staged_bytes;
    row.for_each_in_middle([&](Place<Lanes> at) {
      if (row.to_next_stage) {
        start_staging(target + at.slot * block_threads, next + at.column);
      } else if (at.is_kept) {
        prefetch(next + at.column);
      }
    });
  }

  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row& row) {
    if (!exists || Row::has_idle_lanes || is_lined_up(row)) return;
    constexpr unsigned int together = 2;  // whose loads overlap
    const unsigned int step = row.team.threads();
#pragma unroll 1
    for (unsigned int slot = 0; slot < row.slots; slot += together) {
      const unsigned int first = row.team.member() + slot * step;
      if (first >= row.packs) break;
      Pack<T, Lanes> read[together];
#pragma unroll
      for (unsigned int i = 0; i < together; ++i) {
        const size_t pack = lesser(first + i * step, row.packs - 1);
        read[i] = load_shifted<Lanes>(address + row.start + pack * Lanes);
      }
#pragma unroll
      for (unsigned int i = 0; i < together; ++i) {
        if (slot + i < row.slots) staged[(slot + i) * block_threads] = read[i];
      }
    }
  }

  __device__ __forceinline__ Pack<T, Lanes> pack(Place<Lanes> at) const {
    if (!exists) return repeated<Lanes>(otherwise);
    if (at.is_kept) {
      return at.path == Path::brief || at.is_peeled ? held[at.slot]
                                                    : staged[at.slot * block_threads];
    }
    if (at.ahead) prefetch(address + at.column + at.ahead);
    return fetch(address, at);
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

template <class Real, int Lanes, class T>
struct PerColumn : Array {
  const T* address;
  mutable Pack<T, Lanes> held[brief_slots] = {};
  bool exists, reads_ahead = false;
  unsigned int step = 0;  // the columns to the thread's next pack
  size_t columns = 0;
  T otherwise;

  __device__ __forceinline__ PerColumn(const T* first)
      : address(first), exists(true), otherwise() {}
  __device__ __forceinline__ PerColumn(const T* first, Real fallback)
      : address(first), exists(first), otherwise(cast<T>(fallback)) {}

  __device__ __forceinline__ bool is_plain(size_t) const { return is_aligned<Lanes>(address); }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    reads_ahead = row.reads_ahead;
    step = row.team.threads() * Lanes;
    columns = row.columns;
    if (!exists || !row.is_among_few) return;
    row.for_each_in_middle([&](Place<Lanes> at) {
      if (row.path == Path::brief) {
        held[at.slot] = fetch(address, at);
      } else if (at.has(0)) {
        prefetch(address + at.column);
      }
    });
  }

  __device__ __forceinline__ Pack<T, Lanes> pack(Place<Lanes> at) const {
    if (!exists) return repeated<Lanes>(otherwise);
    if (reads_ahead) {
      const Pack<T, Lanes> own = at.slot == 0 ? fetch(address, at) : held[0];
      if (static_cast<size_t>(at.column) + step < columns) held[0] = fetch(address + step, at);
      return own;
    }
    return at.path == Path::brief ? held[at.slot] : fetch(address, at);
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

template <int Lanes, class T, Overflow rule>
struct Output : Strided<T, Lanes> {
  using Strided<T, Lanes>::Strided;
  static constexpr int rank = 2;

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->address += row.index * this->stride;
  }

  __device__ __forceinline__ void put(Pack<T, Lanes> pack, Place<Lanes> at) const {
    T* target = this->address + at.column;
    if (at.path != Path::general || (at.is_whole() && is_aligned<Lanes>(target))) {
      return cuspec::store(target, pack);
    }
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (at.has(lane)) target[lane] = pack[lane];
    }
  }

  template <class Wide>
  __device__ __forceinline__ void store(Values<Wide, Lanes> values, Place<Lanes> at) const {
    put(narrow_lanes<T, rule>(values), at);
  }
};

}  // namespace cuspec::rows
