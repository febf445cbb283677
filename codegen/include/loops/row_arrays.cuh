// The arrays of a row kernel that have an entry for each element or for each column.
//
// The loop calls `open` and then `finish_opening` on each array for each row. A null input reads as its
// default. Elements are converted to and from Real unless the formula names another type.
#pragma once

#include "prefetch.cuh"
#include "row.cuh"

namespace cuspec::rows {

// Starts to copy a pack into shared memory, in the background where the GPU can.
template <class T, int Lanes>
__device__ __forceinline__ void start_staging(Pack<T, Lanes>* target, const T* source) {
#if CUSPEC_HAS(async_copy)
  constexpr int bytes = sizeof *target;
  if constexpr (bytes == 4 || bytes == 8 || bytes == 16) {
    const auto offset = static_cast<unsigned int>(__cvta_generic_to_shared(target));
    if constexpr (bytes == 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(offset), "l"(source)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(offset), "l"(source),
                   "n"(bytes)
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

// What the loop asks of every array, for those that have nothing to say.
struct Array {
  static constexpr int staged_bytes = 0;  // of each pack
  // The packs are lined up with the first array of the highest rank. -1 needs them at column 0.
  static constexpr int rank = 0;

  __device__ __forceinline__ bool is_plain(size_t) const { return true; }
  __device__ __forceinline__ unsigned int lead(size_t) const { return 0; }
  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row&) {}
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

// If `is_roomy`, all around the row is memory of the same array.
template <int Lanes, class T>
__device__ __forceinline__ Pack<T, Lanes> fetch(const T* source, Place<Lanes> at, bool is_roomy) {
  if (at.is_plain) return load<Lanes>(source);
  if (is_aligned<Lanes>(source) && (at.is_whole() || is_roomy)) return load<Lanes>(source);
  if (at.has_margin || is_roomy) return load_shifted<Lanes>(source);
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
  unsigned int slots = 0;
  bool is_roomy = false, exists;
  T otherwise;

  __device__ __forceinline__ Input(const T* first, size_t step)
      : Strided<const T, Lanes>(first, step), exists(true), otherwise() {}
  __device__ __forceinline__ Input(const T* first, size_t step, Real fallback)
      : Strided<const T, Lanes>(first, step), exists(first), otherwise(cast<T>(fallback)) {}

  __device__ __forceinline__ bool is_copied_whole(Place<Lanes> at, const T* source) const {
    return at.is_plain || (is_aligned<Lanes>(source) && (at.is_whole() || is_roomy));
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    staged = reinterpret_cast<Pack<T, Lanes>*>(row.stage) + threadIdx.x;
    slots = row.slots;
    row.stage += slots * block_threads * staged_bytes;
    if (!exists) return;
    address += row.index * this->stride + row.origin;
    is_roomy =
        row.is_inner && this->stride >= Row::group_threads * Lanes + 2 * Lanes + shift_margin;
    row.for_each(
        [&](Place<Lanes> at) {
          if (is_copied_whole(at, address + at.offset)) {
            start_staging(staged + at.slot * block_threads, address + at.offset);
          } else if (at.has(0)) {
            prefetch(address + at.offset);
          }
        },
        slots);
  }

  template <class Row>
  __device__ __forceinline__ void finish_opening(const Row& row) {
    if (row.is_plain || !exists) return;
    if (is_roomy && !Row::has_idle_lanes && is_aligned<Lanes>(address)) return;
    row.for_each(
        [&](Place<Lanes> at) {
          if (is_copied_whole(at, address + at.offset)) return;
          staged[at.slot * block_threads] = fetch(address + at.offset, at, is_roomy);
        },
        slots);
  }

  __device__ __forceinline__ Pack<T, Lanes> pack(Place<Lanes> at) const {
    if (!exists) return repeated<Lanes>(otherwise);
    if (at.slot < slots) return staged[at.slot * block_threads];
    return fetch(address + at.offset, at, is_roomy);
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

template <class Real, int Lanes, class T>
struct PerColumn : Array {
  const T* address;
  bool exists;
  T otherwise;

  __device__ __forceinline__ PerColumn(const T* first)
      : address(first), exists(true), otherwise() {}
  __device__ __forceinline__ PerColumn(const T* first, Real fallback)
      : address(first), exists(first), otherwise(cast<T>(fallback)) {}

  __device__ __forceinline__ bool is_plain(size_t) const { return is_aligned<Lanes>(address); }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    if (!exists) return;
    address += row.origin;
    if (!row.is_among_few) return;
    row.for_each([&](Place<Lanes> at) {
      if (at.has(0)) prefetch(address + at.offset);
    });
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(
        exists ? fetch(address + at.offset, at, false) : repeated<Lanes>(otherwise));
  }
};

template <int Lanes, class T, Overflow rule>
struct Output : Strided<T, Lanes> {
  using Strided<T, Lanes>::Strided;
  static constexpr int rank = 2;

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->address += row.index * this->stride + row.origin;
  }

  __device__ __forceinline__ void put(Pack<T, Lanes> pack, Place<Lanes> at) const {
    T* target = this->address + at.offset;
    if (at.is_plain || (at.is_whole() && is_aligned<Lanes>(target))) {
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
